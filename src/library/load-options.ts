import { resolve } from "node:path";
import * as z from "zod/mini";
import type { GpuApi } from "../backends/gpu/device.js";
import { GPU_PATTERN, parseGpu } from "../backends/gpu/select.js";
import { BACKENDS, type Draft, HEADS, PRECISIONS, type RuntimeOptions, TRUNKS } from "../engine/planning/options.js";
import { MOST_DRAFTS } from "../policy/draft-length.js";
import { HOMES, parsePlacing } from "../policy/placement/place-list.js";
import { abortSignal, callback, countOrAuto, field, oneOf, sizeOrAuto } from "./fields.js";
import { checkOptions, type OptionNamer } from "./validate.js";

/** Downloading and loading count bytes; a prompt counts tokens. */
export interface Progress {
  phase: "download" | "load" | "prompt";
  done: number;
  total: number;
}

export interface LoadOptions {
  /** The most memory that the process may hold: bytes, a size such as `"8G"`, or `"auto"`. */
  ram?: number | string;
  /** The part of it that keeps experts between uses. */
  expertCache?: number | string;
  backend?: (typeof BACKENDS)[number];
  precision?: (typeof PRECISIONS)[number];
  /** Quantises a float trunk as it loads. `"auto"` does so only when the model would not fit otherwise. */
  trunk?: (typeof TRUNKS)[number];
  /** `"auto"` computes only the logits that could be among the top k, where sampling allows. `"full"` computes all. */
  head?: (typeof HEADS)[number];
  /** How many tokens are guessed and verified in each pass. `"auto"` goes by measured gain. On a CPU it changes no token. */
  draft?: "auto" | "off" | number;
  /** A GGUF with the model's prediction head. An `mtp-*.gguf` beside the model is found without this. */
  draftModel?: string;
  /** A GGUF with the model's vision tower. An `mmproj-*.gguf` beside the model is found without this. */
  mmproj?: string;
  /** The most tokens of one picture. A larger one is scaled down. The default is 2048. */
  imageMaxTokens?: number | "auto";
  /** An API, perhaps with the numbers of its cards, as in `"cuda:0,1"`. */
  gpu?: "auto" | "off" | GpuApi | `${GpuApi}:${string}`;
  /** The most memory to take on each card. */
  vram?: number | string;
  /** What of the trunk goes on the cards: `"auto"`, `"all"`, `"off"`, or a list such as `"lmhead=0,experts=all"`. */
  place?: string;
  /** How several cards share the experts. */
  home?: (typeof HOMES)[number];
  /** Whether automatic placement may time the cards first. */
  probe?: boolean;
  /** Tokens that a conversation may reach. */
  context?: number | "auto";
  threads?: number | "auto";
  /** Prompt tokens per pass. */
  chunk?: number | "auto";
  /** Where the use of experts is remembered between runs: `"auto"`, `"off"` or a file. */
  heat?: string;
  directIo?: "auto" | "on" | "off";
  /** How many answers are decoded together. Each has a context of its own. The default is 1. */
  parallel?: number | "auto";
  /** The most that prompts' saved state may take on disk: a size, or `"auto"`. The default is 0, which saves none. */
  prefixDisk?: number | string;
  /** Aborts downloading and loading. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Hears of fallbacks, such as a missing addon. They go to `process.emitWarning` otherwise. */
  onNotice?: (message: string) => void;
}

/** Where notices go without `onNotice`. */
export const warn = (message: string): void => process.emitWarning(message, "TierwiseWarning");

const MAX_TOKENS = 2 ** 31 - 1;
const MAX_THREADS = 1024;
const MAX_PARALLEL = 64;
const MAX_IMAGE_TOKENS = 16384;

const schema = z.strictObject({
  ram: sizeOrAuto(),
  expertCache: sizeOrAuto(),
  backend: oneOf(BACKENDS),
  precision: oneOf(PRECISIONS),
  trunk: oneOf(TRUNKS),
  head: oneOf(HEADS),
  draft: field<Draft>(
    `auto, off or a whole number from 0 to ${MOST_DRAFTS}`,
    (draft) =>
      draft === "auto" ||
      draft === "off" ||
      (Number.isInteger(draft) && Number(draft) >= 0 && Number(draft) <= MOST_DRAFTS),
  ),
  draftModel: field<string>("a file's path", (path) => typeof path === "string" && path !== ""),
  mmproj: field<string>("a file's path", (path) => typeof path === "string" && path !== ""),
  imageMaxTokens: countOrAuto(MAX_IMAGE_TOKENS),
  gpu: field<string>(
    "auto, off, webgpu or cuda, perhaps with cards as in cuda:0,1",
    (gpu) => typeof gpu === "string" && GPU_PATTERN.test(gpu),
  ),
  vram: sizeOrAuto(),
  place: field<string>("auto, all, off or a list", (place) => typeof place === "string"),
  home: oneOf(HOMES),
  probe: z.optional(z.boolean("true or false")),
  context: countOrAuto(MAX_TOKENS),
  threads: countOrAuto(MAX_THREADS),
  chunk: countOrAuto(MAX_TOKENS),
  heat: field<string>("auto, off or a file's path", (heat) => typeof heat === "string" && heat !== ""),
  directIo: oneOf(["auto", "on", "off"]),
  parallel: countOrAuto(MAX_PARALLEL),
  prefixDisk: sizeOrAuto(),
  signal: abortSignal(),
  onProgress: callback<Progress>(),
  onNotice: callback<string>(),
});

export interface CheckedLoadOptions extends Pick<LoadOptions, "signal" | "onProgress" | "onNotice"> {
  runtime: RuntimeOptions;
  prefixDiskBytes?: number | "auto";
}

export function checkLoadOptions(options: unknown, nameOf?: OptionNamer): CheckedLoadOptions {
  const {
    ram,
    expertCache,
    gpu = "auto",
    vram,
    place,
    signal,
    onProgress,
    onNotice,
    parallel,
    prefixDisk,
    ...rest
  } = checkOptions(schema, options, nameOf);
  // The schema drops `auto`, which for these two is not the default.
  const given = options as LoadOptions;
  const sequences = given.parallel === "auto" ? "auto" : parallel;
  const prefixDiskBytes = given.prefixDisk === "auto" ? "auto" : prefixDisk;
  return {
    runtime: {
      ...rest,
      draft: rest.draft === 0 ? "off" : rest.draft,
      draftModel: rest.draftModel && resolve(rest.draftModel),
      mmproj: rest.mmproj && resolve(rest.mmproj),
      ramBytes: ram,
      expertCacheBytes: expertCache,
      sequences,
      gpu: parseGpu(gpu),
      vramBytes: vram,
      place: place === undefined ? undefined : parsePlacing(place),
    },
    prefixDiskBytes,
    signal,
    onProgress,
    onNotice,
  };
}
