// A GGUF gives each tensor's type as a number, which forks of ggml have extended in their own ways.
import type { Encoding } from "../../quant/encoding.js";
import { ggmlEncoding } from "../../quant/encodings.js";
import { MXFP4_PAIRS } from "../../quant/scaled.js";
import { unsupportedType } from "../refusals.js";

/** Ollama's first gpt-oss files gave MXFP4 this number, before ggml had one. In others it is the retired Q4_2. */
const OLLAMA_MXFP4 = 4;

/** Numbers and names from each owner's `ggml.h`. */
const UNSUPPORTED: Readonly<Record<string, string>> = {
  "llama.cpp": "9:Q8_1 15:Q8_K 25:I16 28:F64 34:TQ1_0 35:TQ2_0",
  "older versions of llama.cpp": "4:Q4_2 5:Q4_3 31:Q4_0_4_4 32:Q4_0_4_8 33:Q4_0_8_8 37:IQ4_NL_4_8 38:IQ4_NL_8_8",
  "bitnet.cpp": "36:I2_S",
  "ik_llama.cpp": `133:Q6_0 134:IQ1_BN 135:IQ2_BN 137:IQ2_K 138:IQ3_K 139:IQ4_K 140:IQ5_K 141:IQ6_K 144:IQ4_KS 145:IQ2_KS
    146:IQ4_KSS 151:Q8_KV 152:IQ5_KS 153:IQ2_KT 154:IQ3_KT 155:IQ4_KT 156:IQ3_KS 157:IQ2_KL 158:IQ1_KT 202:Q4_0_R8
    206:Q5_0_R4 208:Q8_0_R8 210:Q2_K_R4 211:Q3_K_R4 212:Q4_K_R4 213:Q5_K_R4 214:Q6_K_R4 216:IQ2_XXS_R4 217:IQ2_XS_R4
    218:IQ3_XXS_R4 219:IQ1_S_R4 220:IQ4_NL_R4 221:IQ3_S_R4 222:IQ2_S_R4 223:IQ4_XS_R8 229:IQ1_M_R4 230:BF16_R16
    233:Q6_0_R4 335:IQ2_BN_R4 337:IQ2_K_R4 338:IQ3_K_R4 339:IQ4_K_R4 340:IQ5_K_R4 344:IQ4_KS_R4 352:IQ5_KS_R4
    353:MXFP4_R8 397:Q8_K_R16 398:Q8_KV_R8 399:Q8_K_R8`,
};

function describeType(type: number): string {
  for (const [owner, types] of Object.entries(UNSUPPORTED)) {
    const name = new RegExp(String.raw`\b${type}:(\w+)`).exec(types)?.[1];
    if (name) return `${name} (number ${type}, from ${owner})`;
  }
  return String(type);
}

export function tensorEncoding(path: string, tensor: string, type: number, architecture: unknown): Encoding {
  const encoding = type === OLLAMA_MXFP4 && architecture === "gptoss" ? MXFP4_PAIRS : ggmlEncoding(type);
  if (!encoding) throw unsupportedType(path, tensor, describeType(type));
  return encoding;
}
