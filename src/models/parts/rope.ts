import { Rope } from "../../layers/rope.js";
import type { Builder } from "../builder.js";
import type { Name, Settings } from "../settings.js";

/**
 * transformers 5 gathers these settings in `rope_parameters`, within `compress` where only compressed layers scale their
 * RoPE. Older files have them in `rope_scaling` or outside.
 */
export function ropeName(settings: Settings, key: string, gguf: string): Name {
  return settings.either(
    [`rope_parameters.${key}`, `rope_parameters.compress.${key}`, `rope_scaling.${key}`, key],
    gguf,
  );
}

export function ropeScaling(settings: Settings): string {
  const name = ropeName(settings, "rope_type", "rope.scaling.type");
  return settings.choice(
    settings.has(name) ? name : ["rope_scaling.type", name[1]],
    ["default", "none", "linear", "llama3", "yarn"],
    // To llama.cpp, a factor without a type is linear.
    settings.isGguf && ropeFactor(settings) !== 1 ? "linear" : "default",
  );
}

export const ropeFactor = (settings: Settings): number =>
  settings.positive(ropeName(settings, "factor", "rope.scaling.factor"), 1);

/** YaRN's correction of the attention's temperature. */
export const yarnGain = (factor: number, strength = 1): number =>
  factor <= 1 ? 1 : 1 + 0.1 * strength * Math.log(factor);

/** For each pair, how much of the scaling applies: 0 keeps its frequency and 1 divides it by the whole factor. */
type Ramp = (pair: number, frequency: number) => number;

const between = (value: number, low: number, high: number): number =>
  Math.min(Math.max((value - low) / (high - low), 0), 1);

function ramp(model: Builder, size: number, base: number, roundsRamp: boolean): Ramp {
  const { settings } = model;
  const setting = (key: string, gguf: string, fallback?: number): number =>
    settings.positive(ropeName(settings, key, gguf), fallback);
  const trained = (): number =>
    setting("original_max_position_embeddings", "rope.scaling.original_context_length", model.maxContext);
  switch (ropeScaling(settings)) {
    case "linear":
      return () => 1;
    case "llama3": {
      const [low, high, length] = [setting("low_freq_factor", ""), setting("high_freq_factor", ""), trained()];
      return (_, frequency) => 1 - between((length * frequency) / (2 * Math.PI), low, high);
    }
    case "yarn": {
      const pairTurning = (turns: number): number =>
        (size * Math.log(trained() / (turns * 2 * Math.PI))) / (2 * Math.log(base));
      const fast = pairTurning(setting("beta_fast", "rope.scaling.yarn_beta_fast", 32));
      const slow = pairTurning(setting("beta_slow", "rope.scaling.yarn_beta_slow", 1));
      const rounded = settings.flag(ropeName(settings, "truncate", "rope.scaling.yarn_truncate"), roundsRamp);
      const low = Math.max(rounded ? Math.floor(fast) : fast, 0);
      const high = Math.min(rounded ? Math.ceil(slow) : slow, size - 1);
      return (pair) => between(pair, low, high === low ? high + 0.001 : high);
    }
    default:
      return () => 0;
  }
}

export interface RopeOptions {
  readonly adjacent?: boolean;
  /** The columns that turn, where the settings do not give them as a share of the head. */
  readonly size?: number;
  /** In place of YaRN's usual one. */
  readonly gain?: number;
  /** Whether the ends of YaRN's ramp are whole pairs, where the settings do not say. */
  readonly roundsRamp?: boolean;
  /** In place of the usual setting, for a model whose layers differ in it. */
  readonly base?: number;
  /** Whether the settings' scaling, and a GGUF's divisors, are meant for other layers. */
  readonly unscaled?: boolean;
  /** Where only the first pairs turn, with the frequencies that they have among all. */
  readonly turningPairs?: number;
}

function usualGain(settings: Settings): number {
  if (ropeScaling(settings) !== "yarn") return 1;
  return settings.positive(
    ropeName(settings, "attention_factor", "rope.scaling.yarn_attn_factor"),
    yarnGain(ropeFactor(settings)),
  );
}

export function rope(model: Builder, headSize: number, options: RopeOptions = {}): Rope {
  const { settings, body } = model;
  const share = settings.positive(ropeName(settings, "partial_rotary_factor", ""), 1);
  const size = options.size ?? settings.size(["", "rope.dimension_count"], Math.floor(headSize * share));
  if (size > headSize || size % 2 !== 0) settings.refuse(`RoPE cannot turn ${size} columns of a head of ${headSize}`);
  const base = options.base ?? settings.positive(ropeName(settings, "rope_theta", "rope.freq_base"), 10000);
  const factor = ropeFactor(settings);
  const scaled: Ramp = options.unscaled ? () => 0 : ramp(model, size, base, options.roundsRamp ?? true);
  // llama.cpp's converter turns some kinds of scaling into a divisor for each frequency.
  const stored: Name = ["", "rope_freqs"];
  const divisors = settings.isGguf && !options.unscaled && body.has(stored) ? body.values(stored, size / 2) : undefined;
  return new Rope({
    size,
    adjacent: options.adjacent ?? false,
    gain: options.gain ?? (options.unscaled ? 1 : usualGain(settings)),
    frequencies: (): Float32Array =>
      (divisors?.() ?? new Float32Array(size / 2).fill(1)).map((divisor: number, pair: number): number => {
        if (pair >= (options.turningPairs ?? size)) return 0;
        const frequency = 1 / Math.fround(base ** Math.fround((2 * pair) / size));
        const share = scaled(pair, frequency);
        return (frequency * (1 - share + share / factor)) / divisor;
      }),
  });
}
