import { formatBytes, TierwiseError } from "../errors.js";
import type { TensorLocation } from "./checkpoint.js";

const MAX_QUOTED_LENGTH = 160;

/** A name from a file, made fit for a terminal. */
export const quoted = (name: string): string =>
  `"${name.slice(0, MAX_QUOTED_LENGTH).replace(/\p{Cc}/gu, "?")}${name.length > MAX_QUOTED_LENGTH ? "..." : ""}"`;

/** A GGUF's integers beyond 2^53 are bigints, which JSON cannot write. */
export const bigintAsText = (_key: string, value: unknown): unknown =>
  typeof value === "bigint" ? String(value) : value;

/** The start of any value from a file. JSON would spell NaN and Infinity as null. */
export const quotedValue = (value: unknown): string =>
  (typeof value === "object" || typeof value === "string" ? JSON.stringify(value, bigintAsText) : String(value)).slice(
    0,
    60,
  );

export const damaged = (path: string, cause: string): TierwiseError =>
  new TierwiseError(`${path} is damaged: ${cause}. Download it again.`);

/** Gives exact sizes too, because a file that lacks a few bytes rounds to the same figure. */
export const incomplete = (path: string, realBytes: number, expectedBytes: number): TierwiseError =>
  new TierwiseError(
    `${path} is incomplete: it has ${realBytes} of the ${expectedBytes} bytes (${formatBytes(expectedBytes)}) ` +
      "that its header describes. Download it again.",
  );

export const missingPart = (path: string): TierwiseError =>
  new TierwiseError(`${path} is missing. The model comes in several files: download all of them into one folder.`);

export const scalesMisfit = (codes: TensorLocation, scales: TensorLocation): TierwiseError =>
  damaged(
    scales.file,
    `the scales ${quoted(scales.name)}, [${scales.shape.join(", ")}], do not fit a tensor of [${codes.shape.join(", ")}]`,
  );

export const unsupportedType = (path: string, tensor: string, type: string): TierwiseError =>
  new TierwiseError(
    `Tensor ${quoted(tensor)} in ${path} has type ${type}, which is unsupported. ` +
      "Use another quantisation of this model, such as a Q4_K_M GGUF.",
  );
