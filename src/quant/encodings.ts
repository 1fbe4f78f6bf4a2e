import type { Encoding } from "./encoding.js";
import { IQ4_NL } from "./iq4-nl.js";
import { IQ4_XS } from "./iq4-xs.js";
import { BF16, F8_E4M3, F16, F32, I8, I32, I64, U8 } from "./plain.js";
import { Q4_0 } from "./q4-0.js";
import { Q4_1 } from "./q4-1.js";
import { Q4_K } from "./q4-k.js";
import { Q5_0 } from "./q5-0.js";
import { Q5_1 } from "./q5-1.js";
import { Q5_K } from "./q5-k.js";
import { Q6_K } from "./q6-k.js";
import { Q8_0 } from "./q8-0.js";

/** Every encoding, by its name. */
export const ENCODINGS = {
  F32,
  F16,
  BF16,
  F8_E4M3,
  U8,
  I8,
  I32,
  I64,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q4_K,
  Q5_K,
  Q6_K,
  IQ4_NL,
  IQ4_XS,
} as const;

const BY_GGML_TYPE = new Map<number, Encoding>([
  [0, F32],
  [1, F16],
  [2, Q4_0],
  [3, Q4_1],
  [6, Q5_0],
  [7, Q5_1],
  [8, Q8_0],
  [12, Q4_K],
  [13, Q5_K],
  [14, Q6_K],
  [20, IQ4_NL],
  [23, IQ4_XS],
  [24, I8],
  [26, I32],
  [27, I64],
  [30, BF16],
]);

/** The encoding that a GGUF means by a tensor's type number. */
export const ggmlEncoding = (typeId: number): Encoding | undefined => BY_GGML_TYPE.get(typeId);
