// What WebGPU does to the process around it: what it prints, whether it ends, and how it is declined.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { afterAll, expect, test } from "vitest";

const DIST = fileURLToPath(new URL("../../dist", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "tierwise-webgpu-"));
afterAll(() => rmSync(folder, { recursive: true }));

function run(program, { dist = DIST, env = {} } = {}) {
  const from = (file) => JSON.stringify(pathToFileURL(join(dist, "backends", file)).href);
  const file = join(folder, "program.mjs");
  writeFileSync(
    file,
    `import { findCards } from ${from("webgpu/index.js")};
    import { NoCards } from ${from("gpu/device.js")};
    import { Region } from ${from("memory.js")};
    import { Tensor } from ${from("tensor.js")};
    async function double(device, value) {
      const [x, values] = [new Tensor(new Region(64).allocate(device), 0, 1, 1), Float32Array.of(value)];
      device.upload(new Uint8Array(values.buffer), x);
      device.kernels.mix(x, 1, x, 1, x);
      device.download(x, new Uint8Array(values.buffer));
      await device.wait();
      return values[0];
    }
    ${program}`,
  );
  const options = { encoding: "utf8" as const, env: { ...process.env, ...env }, timeout: 120_000 };
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--expose-gc", file], options);
  return { status, stdout: stdout.trim(), stderr };
}

const success = (stdout) => ({ status: 0, stdout, stderr: "" });

test("a device that is left open prints nothing, outlives a collection, and lets the process end", () => {
  const program = `
    const [card] = await findCards();
    const device = await card.open();
    gc();
    console.log(card.api, card.index, await double(device, 21));`;
  expect(run(program)).toEqual(success("webgpu 0 42"));
});

test("workers open devices in turn and together, and may end without closing them", () => {
  const program = `
    import { once } from "node:events";
    import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
    async function inWorker(value) {
      const worker = new Worker(new URL(import.meta.url), { workerData: value });
      const [result] = await once(worker, "message");
      await worker.terminate();
      return result;
    }
    if (isMainThread) {
      console.log(await inWorker(1), await inWorker(2), ...(await Promise.all([3, 4].map(inWorker))), await inWorker(5));
    } else {
      const [card] = await findCards();
      await (await card.open()).close();
      const device = await card.open();
      const result = await double(device, workerData);
      if (workerData % 2) await device.close();
      parentPort.postMessage(result);
    }`;
  expect(run(program)).toMatchObject({ status: 0, stdout: "2 4 6 8 10" });
});

test("the process may exit while a worker waits for the card", () => {
  const program = `
    import { once } from "node:events";
    import { isMainThread, parentPort, Worker } from "node:worker_threads";
    import { installExitGate } from ${JSON.stringify(pathToFileURL(join(DIST, "platform/exit-gate.js")).href)};
    if (isMainThread) {
      installExitGate();
      await once(new Worker(new URL(import.meta.url)), "message");
      process.exit();
    }
    const device = await (await findCards())[0].open();
    const x = new Tensor(new Region(4 << 20).allocate(device), 0, 1024, 1024);
    while (true) {
      device.kernels.mix(x, 1, x, 1, x);
      const waiting = double(device, 1);
      parentPort.postMessage("waiting");
      await waiting;
    }`;
  expect(run(program)).toEqual(success(""));
});

const DECLINING = "await findCards(true).catch((error) => console.log(error instanceof NoCards, error.message));";

test.runIf(process.platform === "linux")("without a driver there are no cards", () => {
  const env = { VK_ICD_FILENAMES: join(folder, "none.json"), VK_DRIVER_FILES: join(folder, "none.json") };
  expect(run(DECLINING, { env })).toEqual(success("true no GPU with a Vulkan driver was found"));
});

test.each([
  ["is absent", undefined, "the optional package webgpu is not installed"],
  ["does not load", "throw new Error('wrong libc');", "the package webgpu does not load (wrong libc)"],
  ["crashes", "process.kill(process.pid, 'SIGKILL');", "the graphics driver crashed while GPUs were listed (SIGKILL)"],
])("a package that %s is declined", (name, source, reason) => {
  const root = join(folder, name);
  for (const part of ["backends", "platform", "quant", "numbers.js", "errors.js"])
    cpSync(join(DIST, part), join(root, "dist", part), { recursive: true });
  writeFileSync(join(root, "package.json"), '{ "type": "module" }');
  if (source) {
    mkdirSync(join(root, "node_modules/webgpu"), { recursive: true });
    writeFileSync(join(root, "node_modules/webgpu/package.json"), '{ "main": "index.js" }');
    writeFileSync(join(root, "node_modules/webgpu/index.js"), source);
  }
  expect(run(DECLINING, { dist: join(root, "dist") })).toEqual(success(`true ${reason}`));
});
