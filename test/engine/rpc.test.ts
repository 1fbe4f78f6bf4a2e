import { Worker } from "node:worker_threads";
import { afterEach, expect, test } from "vitest";
import { RpcClient } from "../../src/engine/worker/rpc.js";
import { TierwiseError } from "../../src/errors.js";

const dist = (path) => JSON.stringify(new URL(`../../dist/${path}`, import.meta.url).href);
const SOURCE = `
  import { parentPort } from "node:worker_threads";
  import { serve } from ${dist("engine/worker/rpc.js")};
  import { TierwiseError } from ${dist("errors.js")};
  serve(parentPort, () => ({
    echo: (input) => input,
    spin(_, caller) { caller.emit("spinning"); while (!caller.cancelled()); },
    refuse() { throw new TierwiseError("Mend it.", { code: "too_large" }); },
    fail() { throw new RangeError("A bug."); },
    exit() { process.exit(3); },
  }));`;

let worker: Worker;
function connect() {
  worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(SOURCE)}`), { execArgv: [] });
  return new RpcClient("The thread", worker);
}
afterEach(() => worker.terminate());

test("an abort reaches a method that never yields", async () => {
  const client = connect();
  const stopper = new AbortController();
  const spinning = client.call("spin", null, { signal: stopper.signal, onEvent: () => stopper.abort("enough") });
  await expect(spinning).rejects.toBe("enough");
  expect(await client.call("echo", 7)).toBe(7);
});

test("a listener that throws stops its call", async () => {
  const client = connect();
  await expect(client.call("spin", null, { onEvent: () => JSON.parse("{") })).rejects.toThrow(SyntaxError);
  expect(await client.call("echo", 7)).toBe(7);
});

test("errors keep their kind, and fail only their own call", async () => {
  const client = connect();
  await expect(client.call("refuse")).rejects.toEqual(new TierwiseError("Mend it.", { code: "too_large" }));
  await expect(client.call("fail")).rejects.toThrow(RangeError);
  expect(await client.call("echo", 7)).toBe(7);
});

test("a dead worker rejects the calls that wait, and later ones", async () => {
  const client = connect();
  const results = await Promise.allSettled([client.call("exit"), client.call("echo", 1)]);
  for (const { reason } of results) expect(reason.message).toMatch(/has stopped: it exited with code 3/);
  await expect(client.call("echo", 1)).rejects.toThrow(/has stopped/);
});
