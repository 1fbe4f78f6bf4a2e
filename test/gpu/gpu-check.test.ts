import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { rowPrinter } from "../../bench/report.js";
import { DeviceFailure } from "../../src/backends/gpu/device.js";
import { checkCard, checkCards } from "./check/card.js";
import { Report } from "./check/report.js";
import { hostCard } from "./host-device.js";

async function reportOf(parts, only, spoil = () => {}, options = {}) {
  const [card, lines] = [hostCard({ software: true, ...options }), []];
  const open = async () => {
    const device = await card.open();
    spoil(device, { ...device.kernels });
    return device;
  };
  const report = new Report(undefined, (text) => lines.push(text));
  await checkCard({ ...card, open }, { parts, only, precision: "high" }, report);
  return { text: lines.join("\n"), failures: report.failures };
}

test("a sound card passes, and what it may lack is listed", async () => {
  const only = /^center|exact Q5_0|fp8/;
  const { text, failures } = await reportOf(["self-test", "suite", "models"], only, undefined, { lacks: ["Q5_0"] });
  expect(text).toMatch(/1 of 2 passed, 1 skipped for lack of Q5_0 products.*Self-test: passed.*Tiny models: 1 of 1/s);
  expect(text).toMatch(/ok center\nskipped multiply exact Q5_0: the device lacks Q5_0.*ok model qwen3_5_moe_fp8/s);
  expect(failures).toBe(0);
});

test("a wrong kernel fails the self-test, the suite and the models", async () => {
  const spoil = ({ kernels }, { norm }) => {
    kernels.norm = (x, weight, width, _, out) => norm(x, weight, width, 0.01, out);
  };
  const { text, failures } = await reportOf(["self-test", "suite", "models"], /^norm|fp8/, spoil);
  expect(text).toMatch(/FAILED norm: .* is off by.*FAILED self-test: .*FAILED model qwen3_5_moe_fp8/s);
  expect(failures).toBe(3);
});

test("CUDA's suite comes first, and each result is printed before the next check starts", async () => {
  const events = [];
  const list = async (api) => {
    events.push(`list ${api}`);
    if (api === "webgpu") return "WebGPU is unavailable: no driver";
    const card = hostCard({ software: true });
    const open = async () => {
      const device = await card.open();
      const { center } = device.kernels;
      device.kernels.center = (...args) => {
        events.push("run center");
        return center(...args);
      };
      return device;
    };
    return [{ ...card, api, open }];
  };
  const options = { gpu: { api: "auto" }, parts: ["self-test", "suite"], only: /^(mix|center)$/, precision: "high" };
  const cards = await checkCards(options, new Report(undefined, (text) => events.push(text.trim())), list);
  expect(cards.map(({ api }) => api)).toEqual(["cuda"]);
  expect([...new Set(events)]).toEqual([
    "list cuda",
    expect.stringMatching(/^## cuda:0/),
    "ok mix",
    "run center",
    "ok center",
    "Kernel suite: 2 of 2 passed",
    "Self-test: passed",
    "list webgpu",
    "- WebGPU is unavailable: no driver",
  ]);
});

test("a table of timings grows a row at a time", () => {
  const lines = [];
  const printRow = rowPrinter((line) => lines.push(line));
  printRow({ Part: "attend", µs: "12" });
  expect(lines).toEqual(["| Part   | µs  |", "| ---    | --- |", "| attend | 12  |"]);
  printRow({ Part: "norm", µs: "3" });
  expect(lines.slice(3)).toEqual(["| norm   | 3   |"]);
});

let turn = 0;
test.each([
  ["lacks what is required", /exact Q4_0/, "which every device must have", () => {}, { lacks: ["Q4_0"] }],
  ["forgets to join", /staging follows/, "round 1", (device) => Object.assign(device, { join() {} })],
  [
    "writes beyond its output",
    /^center/,
    "wrote outside its outputs",
    (device, { center }) => {
      device.kernels.center = (x, out) => {
        center(x, out);
        device.upload(new Uint8Array(4), { region: out.region, offset: out.offset - 4 });
      };
    },
  ],
  [
    "does not repeat itself",
    /^mix/,
    "differs from run to run",
    ({ kernels }, { mix }) => {
      kernels.mix = (a, scale, ...rest) => mix(a, scale * (1 + 1e-6 * (turn++ % 2)), ...rest);
    },
  ],
])("the suite fails a card that %s", async (_, only, reason, spoil, options = {}) => {
  expect(await reportOf(["suite"], only, spoil, options)).toEqual({
    text: expect.stringContaining(reason),
    failures: 1,
  });
});

test("a card that does not open is reported, without the user's paths", async () => {
  const spoil = (device) => {
    void device.close();
    throw new DeviceFailure(`${join(homedir(), "driver.so")} is broken`);
  };
  expect((await reportOf(["suite"], /norm/, spoil)).text).toContain(
    `FAILED to open: ${join("<home>", "driver.so")} is broken`,
  );
});
