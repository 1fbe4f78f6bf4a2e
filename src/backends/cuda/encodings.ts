// Which kernels multiply each encoding. This mirrors native/cuda/encodings.cuh and the families in its modules.
import type { Encoding } from "../../quant/encoding.js";
import type { VqCodec, VqEncoding } from "../../quant/vq.js";
import { declareKernel, type Kernel } from "./modules.js";

/** Kernels for one token and for a few, in which so many threads cover a panel's rows. */
export interface Family {
  readonly oneToken: Kernel;
  readonly fewTokens: Kernel;
  readonly sliceThreads: number;
}

export interface EncodingKernels {
  readonly id: number;
  /** For quantised activations if it has `tiles`, and otherwise for aligned floats. */
  readonly family?: Family;
  /** For many tokens, by their planes less one. */
  readonly tiles?: readonly Kernel[];
  /** For a few tokens with codebooks, in blocks of `LOOKUP_TILE`. */
  readonly lookups?: Kernel;
}

const declareFamily = (module: string, sliceThreads: number, hasMma = false): Family => ({
  oneToken: declareKernel(module, `${module}_one_token`),
  fewTokens: declareKernel(module, `${module}${hasMma ? "_mma" : ""}_few_tokens`, `${module}_few_tokens`),
  sliceThreads,
});

const FAMILIES: readonly [Family | undefined, string][] = [
  [declareFamily("common", 8, true), "Q4_K Q6_K Q8_0 Q5_K F32"],
  [declareFamily("small", 8, true), "Q2_K Q3_K IQ4_XS IQ4_NL"],
  [declareFamily("legacy", 8, true), "Q4_0 Q4_1 Q5_0 Q5_1 MXFP4"],
  [declareFamily("scaled", 8), "MXFP4_PAIRS Q8G Q4G Q3G"],
  [declareFamily("few_bits", 8), "Q2_0 Q1_0 INT4_BF16 INT4_F16 INT4_F32"],
  [declareFamily("nvfp4", 8), "NVFP4 NVFP4_SCALED NVFP4_PAIRS"],
  [declareFamily("floats", 8), "BF16 F16 FP8_128 FP8_32"],
  [declareFamily("grids", 16), "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S"],
  [undefined, "FP8_4"],
];
const FLOAT_CODES = /^(B?F\d|FP8)/;
const SPANS_OF_16 = ["Q6_K", "Q2_K", "Q3_K", "IQ1_M", "IQ2_XS", "IQ2_S", "NVFP4", "NVFP4_SCALED", "NVFP4_PAIRS"];
const [TILES_16, TILES_32] = [16, 32].map((span: number): Kernel[] =>
  [1, 2].map((planes: number): Kernel => declareKernel("tiles", `tiles_${span}_${planes}`)),
);

const exactFewTokens = declareKernel("exact", "exact_few_tokens");
/** These take any encoding, with activations as floats. */
export const EXACT_FAMILY: Family = { oneToken: exactFewTokens, fewTokens: exactFewTokens, sliceThreads: 16 };
export const EXACT_TILES = declareKernel("exact", "exact_tiles");

const idOf = (name: string): number => Buffer.from(name).reduce((hash, code) => (Math.imul(hash, 31) + code) | 0, 0);

const BY_NAME = new Map<string, EncodingKernels>();
for (const [family, names] of FAMILIES) {
  for (const name of names.split(" ")) {
    const tiles = FLOAT_CODES.test(name) ? undefined : SPANS_OF_16.includes(name) ? TILES_16 : TILES_32;
    BY_NAME.set(name, { id: idOf(name), family, tiles });
  }
}

/** A job with codebooks needs no id. */
const VECTOR_QUANTISED: EncodingKernels = { id: 0 };
const WITH_LOOKUPS: EncodingKernels = { id: 0, lookups: declareKernel("lookups", "lookups_few_tokens") };
/** This mirrors native/cuda/modules/lookups.cu, as does the choice of codecs. */
export const LOOKUP_TILE = { rows: 128, threads: 256 };

const kernelsOfCodec = ({ stages, indexBits }: VqCodec): EncodingKernels =>
  indexBits === 6 || stages === 2 || stages === 3 ? WITH_LOOKUPS : VECTOR_QUANTISED;

export const kernelsFor = (encoding: Encoding): EncodingKernels | undefined =>
  BY_NAME.get(encoding.name) ?? ("codec" in encoding ? kernelsOfCodec((encoding as VqEncoding).codec) : undefined);
