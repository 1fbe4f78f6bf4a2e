import { GPT2_PATTERN } from "../../text/families.js";
import type { Normalizer } from "../../text/normalizers.js";
import { compilePattern, escapePattern } from "../../text/patterns.js";
import { SPACE_SIGN } from "../../text/spelling.js";

/** A normalizer, pre-tokenizer, post-processor or decoder of `tokenizer.json`. */
export interface Step {
  type: string;
  normalizers?: Step[];
  pretokenizers?: Step[];
  processors?: Step[];
  decoders?: Step[];
  pattern?: { String?: string; Regex?: string };
  content?: string;
  prepend?: string;
  behavior?: string;
  invert?: boolean;
  individual_digits?: boolean;
  add_prefix_space?: boolean;
  use_regex?: boolean;
  prepend_scheme?: "first" | "always" | "never";
  split?: boolean;
  strip_left?: boolean;
  strip_right?: boolean;
  single?: { SpecialToken?: { id: string } }[];
  special_tokens?: Record<string, { ids: number[] }>;
}

export function flattenSteps(step: Step | null | undefined): Step[] {
  if (!step) return [];
  const parts = step.normalizers ?? step.pretokenizers ?? step.processors ?? step.decoders;
  return parts ? parts.flatMap(flattenSteps) : [step];
}

const patternOf = ({ pattern }: Step): string => pattern?.Regex ?? escapePattern(pattern?.String ?? "");

/** Checked while the file is read, since a step first runs on some later text. */
function textIn(step: Step, key: "content" | "prepend"): string {
  const text = step[key] ?? "";
  if (typeof text !== "string") throw new Error(`the ${key} of its ${step.type} step is not text`);
  return text;
}

export function normalizerOf(step: Step): Normalizer {
  switch (step.type) {
    case "NFC":
    case "NFD":
    case "NFKC":
    case "NFKD":
      return { type: "unicode", form: step.type };
    case "Lowercase":
      return { type: "lowercase" };
    case "Prepend":
      return { type: "prepend", text: textIn(step, "prepend") };
    case "Strip":
      return { type: "strip", left: Boolean(step.strip_left), right: Boolean(step.strip_right) };
    case "Replace":
      return { type: "replace", pattern: compilePattern(patternOf(step)), text: textIn(step, "content") };
    default:
      throw new Error(`its normalizer, "${step.type}", is not supported`);
  }
}

/** Gemma splits at spaces, which its normalizer has just replaced, so nothing is split. */
export function withoutIdleSplits(steps: readonly Step[], normalizers: readonly Step[]): Step[] {
  const last = normalizers.at(-1);
  const hasNoSpaces = last?.type === "Replace" && last.pattern?.String === " " && last.content === SPACE_SIGN;
  return steps.filter(
    ({ type, pattern, invert }) => !(hasNoSpaces && type === "Split" && pattern?.String === " " && !invert),
  );
}

/** A pre-tokenizer may rewrite the text, and may split it. */
export function preTokenizerOf(step: Step): { normalizers?: Normalizer[]; pattern?: string } {
  switch (step.type) {
    case "ByteLevel":
      return {
        normalizers: step.add_prefix_space ? [{ type: "space", onlyAtStart: false }] : [],
        pattern: step.use_regex === false ? undefined : GPT2_PATTERN,
      };
    case "Metaspace": {
      const scheme = step.add_prefix_space === false ? "never" : (step.prepend_scheme ?? "always");
      const normalizers: Normalizer[] = [{ type: "replace", pattern: new RegExp(SPACE_SIGN, "g"), text: " " }];
      if (scheme === "always" || scheme === "first")
        normalizers.push({ type: "space", onlyAtStart: scheme === "first" });
      return { normalizers, pattern: step.split === false ? undefined : " [^ ]*" };
    }
    case "Digits":
      return { pattern: step.individual_digits ? "\\p{N}" : "\\p{N}+" };
    case "Punctuation":
      return { pattern: splitPattern("[\\p{P}$+<=>^`|~]", step) };
    case "Split":
      return { pattern: splitPattern(patternOf(step), step) };
    default:
      throw new Error(`its pre-tokenizer, "${step.type}", is not supported`);
  }
}

function splitPattern(pattern: string, { behavior = "Isolated", invert }: Step): string {
  // Patterns that are used to keep only their matches cover every character, so that nothing is ever removed.
  if (behavior === "Isolated" || (behavior === "Removed" && invert)) return pattern;
  if (behavior === "Contiguous") return `(?:${pattern})+`;
  throw new Error(`its way of splitting, "${behavior}", is not supported`);
}

/** The token that the post-processors put before or after a text. */
export function templateToken(steps: readonly Step[], side: "start" | "end"): number | undefined {
  const template = steps.find(({ type }) => type === "TemplateProcessing");
  const name = template?.single?.at(side === "start" ? 0 : -1)?.SpecialToken?.id;
  return name === undefined ? undefined : template?.special_tokens?.[name]?.ids[0];
}
