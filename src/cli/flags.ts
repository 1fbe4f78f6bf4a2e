import { type Command, InvalidArgumentError } from "commander";
import { BACKENDS, PRECISIONS, TRUNKS } from "../engine/planning/options.js";

export interface OutputFlags {
  json?: boolean;
}

/** The flags of every command that loads a model. They are checked with the library's options. */
export interface ModelFlags extends OutputFlags {
  ram?: string;
  expertCache?: string;
  backend?: string;
  precision?: string;
  trunk?: string;
  head?: string;
  draft?: number | string;
  draftModel?: string;
  mmproj?: string;
  imageMaxTokens?: number | string;
  gpu?: string;
  vram?: string;
  place?: string;
  home?: string;
  probe?: boolean;
  context?: number | string;
  threads?: number | string;
  chunk?: number | string;
  heat?: string;
  directIo?: string;
  parallel?: number | string;
  prefixDisk?: string;
}

/** Leaves what is no number as text, for the check that follows to quote. */
export function numeric(text: string): number | string {
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : text;
}

export function countFrom(least: number): (text: string) => number {
  return (text: string): number => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to 999999999.`);
  };
}

export function chance(text: string): number {
  const value = numeric(text);
  if (typeof value === "number" && value >= 0 && value <= 1) return value;
  throw new InvalidArgumentError("It must be a number from 0 to 1.");
}

export function tokenIds(text: string): number[] {
  const ids = text.trim().split(/\s*,\s*|\s+/);
  if (ids.every((id) => /^\d+$/.test(id))) return ids.map(Number);
  throw new InvalidArgumentError("It must be token ids with commas between them, such as 1,2,3.");
}

export const flagName = (key: string): string => `--${key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;

export function addModelFlags(command: Command): Command {
  return command
    .optionsGroup("Model options:")
    .option("--ram <size>", "the most memory to use: auto, or a size such as 8G")
    .option("--expert-cache <size>", "the part of it that keeps experts: auto, 0 or a size")
    .option("--backend <name>", BACKENDS.join(", "))
    .option("--precision <name>", `${PRECISIONS.join(", ")} (default: high)`)
    .option("--trunk <form>", `quantise a float trunk as it loads: ${TRUNKS.join(", ")} (auto: only to fit)`)
    .option("--head <mode>", "auto computes only the logits that could be in the top k; full computes all")
    .option("--draft <count>", "tokens to guess and verify in each pass: auto, off or a number", numeric)
    .option("--draft-model <file>", "a prediction head in a side file (default: an mtp-*.gguf beside the model)")
    .option("--mmproj <file>", "a vision tower in a side file (default: an mmproj-*.gguf beside the model)")
    .option("--image-max-tokens <count>", "larger pictures are scaled down to this (default: 2048)", numeric)
    .option("--gpu <name>", "auto, off, webgpu or cuda, perhaps with cards: cuda:0,1")
    .option("--vram <size>", "the most memory to take on each card: auto or a size")
    .option("--place <what>", "the trunk on the cards: auto, all, off, or a list such as lmhead=0,experts=all")
    .option("--home <how>", "how several cards share the experts: auto, expert, layer")
    .option("--no-probe", "place without timing the cards first")
    .option("--context <tokens>", "the most tokens in a conversation", numeric)
    .option("--threads <count>", "compute threads", numeric)
    .option("--chunk <tokens>", "prompt tokens per pass", numeric)
    .option("--heat <where>", "where the use of experts is remembered: auto, off or a file")
    .option("--direct-io <mode>", "read experts past the page cache: auto, on, off")
    .option(
      "--parallel <count>",
      "answers decoded together: auto or a number (default: auto for serve, else 1)",
      numeric,
    )
    .option(
      "--prefix-disk <size>",
      "disk for prompts' saved state: auto, 0 or a size (default: auto for serve, else 0)",
    );
}
