import type { Encoding } from "./encoding.js";
import { IQ1_M } from "./iq1-m.js";
import { IQ1_S } from "./iq1-s.js";
import { IQ2_S } from "./iq2-s.js";
import { IQ2_XS } from "./iq2-xs.js";
import { IQ2_XXS } from "./iq2-xxs.js";
import { IQ3_S } from "./iq3-s.js";
import { IQ3_XXS } from "./iq3-xxs.js";
import { IQ4_NL } from "./iq4-nl.js";
import { IQ4_XS } from "./iq4-xs.js";
import { MXFP4 } from "./mxfp4.js";
import { NVFP4, NVFP4_PAIRS, NVFP4_SCALED } from "./nvfp4.js";
import { BF16, F8_E4M3, F8_E8M0, F16, F32, I8, I32, I64, U8 } from "./plain.js";
import { Q1_0 } from "./q1-0.js";
import { Q2_0 } from "./q2-0.js";
import { Q2_K } from "./q2-k.js";
import { Q3_K } from "./q3-k.js";
import { Q4_0 } from "./q4-0.js";
import { Q4_1 } from "./q4-1.js";
import { Q4_K } from "./q4-k.js";
import { Q5_0 } from "./q5-0.js";
import { Q5_1 } from "./q5-1.js";
import { Q5_K } from "./q5-k.js";
import { Q6_K } from "./q6-k.js";
import { Q8_0 } from "./q8-0.js";
import { FP8_4, FP8_32, FP8_128, INT4_BF16, INT4_F16, INT4_F32, MXFP4_PAIRS, Q3G, Q4G, Q8G } from "./scaled.js";

/** Every encoding, by its name. */
export const ENCODINGS = {
  F32,
  F16,
  BF16,
  F8_E4M3,
  F8_E8M0,
  U8,
  I8,
  I32,
  I64,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q2_0,
  Q1_0,
  Q2_K,
  Q3_K,
  Q4_K,
  Q5_K,
  Q6_K,
  IQ4_NL,
  IQ4_XS,
  IQ3_XXS,
  IQ3_S,
  IQ2_XXS,
  IQ2_XS,
  IQ2_S,
  IQ1_S,
  IQ1_M,
  MXFP4,
  MXFP4_PAIRS,
  NVFP4,
  NVFP4_SCALED,
  NVFP4_PAIRS,
  INT4_BF16,
  INT4_F16,
  INT4_F32,
  FP8_128,
  FP8_32,
  FP8_4,
  Q8G,
  Q4G,
  Q3G,
} as const;

const BY_GGML_TYPE = new Map<number, Encoding>([
  [0, F32],
  [1, F16],
  [2, Q4_0],
  [3, Q4_1],
  [6, Q5_0],
  [7, Q5_1],
  [8, Q8_0],
  [10, Q2_K],
  [11, Q3_K],
  [12, Q4_K],
  [13, Q5_K],
  [14, Q6_K],
  [16, IQ2_XXS],
  [17, IQ2_XS],
  [18, IQ3_XXS],
  [19, IQ1_S],
  [20, IQ4_NL],
  [21, IQ3_S],
  [22, IQ2_S],
  [23, IQ4_XS],
  [24, I8],
  [26, I32],
  [27, I64],
  [29, IQ1_M],
  [30, BF16],
  [39, MXFP4],
  [40, NVFP4],
  [41, Q1_0],
  [42, Q2_0],
  [43, F8_E4M3],
]);

/** The encoding that a GGUF means by a tensor's type number. */
export const ggmlEncoding = (typeId: number): Encoding | undefined => BY_GGML_TYPE.get(typeId);
