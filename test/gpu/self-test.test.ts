import { afterAll, expect, test } from "vitest";
import { selfTest } from "../../src/backends/gpu/self-test.js";
import { chooseBackend } from "../../src/backends/select.js";
import { Tensor } from "../../src/backends/tensor.js";
import { hostCard } from "./host-device.js";
import { MODEL_ENCODINGS } from "./kernel-cases.js";

const cpu = chooseBackend().start(1, 1);
afterAll(() => cpu.close());

const named = (...names) => MODEL_ENCODINGS.filter(({ name }) => names.includes(name));

async function verdict(encodings, planes, spoil = () => {}, options = {}) {
  const device = await hostCard(options).open();
  try {
    spoil(device.kernels, { ...device.kernels });
    return await selfTest(device, cpu, encodings, planes);
  } finally {
    expect(device.usedBytes).toBe(0);
    await device.close();
  }
}

test.each([0, 1, 2])("a sound card passes with every encoding and %i planes", async (planes) => {
  expect(await verdict(MODEL_ENCODINGS, planes)).toBeUndefined();
});

test.each([
  ...["norm", "mix", "gate", "rotate", "center", "agreement", "decay", "blend", "sumRows", "convolve", "deltaRule"].map(
    (name) => [name, name],
  ),
  ...["softCap", "combine", "weighStreams"].map((name) => [name, name]),
  ["poolKeys", "pooled keys"],
  ["attendPooled", "pooled keys"],
  ["storeKeys", "attention"],
  ["attend", "attention"],
  ["quantize", "Q4_K products"],
  ["multiply", "Q4_K products"],
])("a %s that does nothing is found", async (kernel, name) => {
  const spoil = (kernels) => Object.assign(kernels, { [kernel]() {} });
  expect(await verdict(named("Q4_K"), 2, spoil)).toContain(`its results for ${name}`);
});

test.each([1, 3, 33])("one wrong number in one encoding's product of %i rows is found", async (rows) => {
  const spoil = (kernels, sound) => {
    kernels.multiply = (products) => {
      sound.multiply(products);
      const [{ matrix, out }] = products;
      const last = new Tensor(out.region, out.offset + 4 * (out.rows * out.cols - 1), 1, 1);
      if (matrix.encoding.name === "Q6_K" && out.rows === rows) sound.mix(last, -1, last, 0, last);
    };
  };
  expect(await verdict(named("Q4_K"), 0, spoil)).toBeUndefined();
  expect(await verdict(named("Q4_K", "Q6_K"), 0, spoil)).toMatch(/Q6_K products differ from the CPU's by [\d.]+ %/);
});

test("results that are not numbers are found", async () => {
  const spoil = (kernels, sound) => {
    kernels.mix = (a, _, ...rest) => sound.mix(a, Number.NaN, ...rest);
  };
  expect(await verdict([], 0, spoil)).toBe("its results for mix are not numbers");
});

test("what a card lacks is not tried", async () => {
  expect(await verdict(named("Q4_K", "VQ3R"), 2, undefined, { lacks: ["Q4_K", "attend"] })).toBeUndefined();
});
