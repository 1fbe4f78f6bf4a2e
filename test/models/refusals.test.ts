import { expect, test } from "vitest";
import { describeModel, planRuntime } from "../../src/engine/runtime/load.js";
import { TierwiseError } from "../../src/errors.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { fixture } from "../support/files.js";
import { logitsOf, MODELS, recording, withRuntime } from "../support/runtime.js";

const path = fixture("models", "qwen3_moe");
const checkpoint = openCheckpoint(path);

const withSettings = (changes, base = checkpoint) => ({ ...base, config: { ...base.config, ...changes } });

function withTensor(name, changes) {
  const tensors = new Map(checkpoint.tensors);
  if (changes) tensors.set(name, { ...tensors.get(name), ...changes });
  else tensors.delete(name);
  return { ...checkpoint, tensors };
}

const LAST_EXPERT = "model.layers.3.mlp.experts.7.down_proj.weight";

test.each([
  ["an unknown architecture", { ...checkpoint, architecture: "mamba" }, /"mamba", which is unsupported.*qwen3_moe/],
  ["no tensors", { ...checkpoint, tensors: new Map() }, /holds no tensors/],
  ["a missing setting", withSettings({ hidden_size: null }), /settings lack hidden_size/],
  ["a size given as text", withSettings({ hidden_size: "64" }), /hidden_size is "64", and must be a whole number/],
  ["a size of 64 bits", withSettings({ hidden_size: 2n ** 63n }), /hidden_size is 9223372036854775808, and/],
  ["a list of such sizes", withSettings({ hidden_size: [2n ** 63n] }), /hidden_size is \["9223372036854775808"\]/],
  ["a size unlike the tensors'", withSettings({ hidden_size: 32 }), /tensor .* is 64, but its settings make it 32/],
  ["more layers than tensors", withSettings({ num_hidden_layers: 5 }), /no tensor model\.layers\.4\./],
  ["a million layers", withSettings({ num_hidden_layers: 1e6 }), /1000000 layers, and 1 to 1024/],
  ["heads that cannot share", withSettings({ num_key_value_heads: 3 }), /4 heads cannot share 3/],
  ["more experts a token than exist", withSettings({ num_experts_per_tok: 9 }), /9 of only 8 experts/],
  ["an unknown activation", withSettings({ hidden_act: "relu6" }), /hidden_act is "relu6"/],
  ["an unknown RoPE scaling", withSettings({ rope_scaling: { rope_type: "spiral" } }), /rope_type is "spiral"/],
  ["a missing head", withTensor("lm_head.weight"), /no tensor lm_head/],
  ["a missing expert", withTensor(LAST_EXPERT), /no tensor model\.layers\.3\.mlp\.experts\.7\.down_proj/],
  ["a transposed expert", withTensor(LAST_EXPERT, { shape: [32, 64] }), /is 32 x 64, but its settings make it 64 x 32/],
  ["an expert unlike its peers", withTensor(LAST_EXPERT, { encoding: ENCODINGS.Q8_0 }), /expert 7 is encoded unlike/],
  ["weights that are integers", withTensor("lm_head.weight", { encoding: ENCODINGS.I32 }), /stored as I32/],
])("a model with %s is refused before loading", (_, spoilt, message) => {
  expect(() => describeModel(spoilt)).toThrow(TierwiseError);
  expect(() => describeModel(spoilt)).toThrow(message);
});

const HOSTILE_VALUES = [null, 0, -1, 1.5, 2 ** 24, 1e300, Number.NaN, "x", [], {}];

/** Copies of some settings, each with one value replaced, at any depth. */
function* spoil(settings, prefix = "") {
  for (const [key, value] of Object.entries(settings)) {
    for (const hostile of HOSTILE_VALUES) {
      yield [`${prefix}${key} = ${JSON.stringify(hostile)}`, { ...settings, [key]: hostile }];
    }
    if (value?.constructor !== Object || key.endsWith("text_config")) continue;
    for (const [change, inner] of spoil(value, `${prefix}${key}.`)) yield [change, { ...settings, [key]: inner }];
  }
}

test.each(MODELS)("any value of any setting of $name is accepted or clearly refused", (model) => {
  const sound = openCheckpoint(model.path);
  const crashes = [];
  for (const [change, config] of spoil(sound.config)) {
    try {
      describeModel({ ...sound, config });
    } catch (error) {
      if (!(error instanceof TierwiseError)) crashes.push(`${change}: ${error}`);
    }
  }
  expect(crashes).toEqual([]);
});

test("a budget below the minimum, or above the machine's RAM, is refused before loading", async () => {
  const { minimumBytes } = (await planRuntime(checkpoint, {})).plan;
  await expect(planRuntime(checkpoint, { ramBytes: minimumBytes })).resolves.toBeDefined();
  await expect(planRuntime(checkpoint, { ramBytes: minimumBytes - 1 })).rejects.toThrow(/needs at least/);
  await expect(planRuntime(checkpoint, { ramBytes: 2 ** 50 })).rejects.toThrow(/this machine allows/);
});

test("a pass that cannot run is refused, and changes nothing", async () => {
  await withRuntime(path, { context: 8, chunk: 6 }, async (runtime) => {
    const state = runtime.createSequence();
    await logitsOf(runtime, [1, 2, 3, 4, 5], 5, state);
    const feed = (...lists) => runtime.forward(lists.map((tokens) => recording(state, tokens, [])));
    for (const token of [384, -1, 0.5]) await expect(feed([token])).rejects.toThrow(/not in this model's vocabulary/);
    await expect(feed([1, 2, 3, 4])).rejects.toThrow(/9 tokens do not fit the context of 8/);
    await expect(feed([1, 2, 3, 4, 5, 6, 7])).rejects.toThrow(/at most 6 tokens/);
    await expect(feed([1], [2])).rejects.toThrow(/distinct/);
    expect(state.position).toBe(5);
    expect(await feed([1, 2, 3])).toBe(true);
  });
});
