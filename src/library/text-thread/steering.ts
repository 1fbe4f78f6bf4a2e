import type { ChatFormat, Prompt } from "../../chat/format.js";
import type { SteeringRules } from "../../engine/sampling/steering.js";
import { TierwiseError } from "../../errors.js";
import type { LineLimits } from "../../text/line-limits.js";

const MAX_BIASES = 2 ** 14;
const MAX_STOP_TOKENS = 256;
/** Far beyond any logit, and yet finite: a banned token can still come where a schema allows no other. */
const LARGEST_BIAS = 1e9;

/** Settings that need no token ids looked up. */
interface PlainSteering extends LineLimits {
  /** More tokens that end the answer. */
  stopTokens?: number[];
  /** The repetition penalty looks only at this many of the latest tokens. */
  repetitionWindow?: number;
  /** The text ends with the stop string that matched. */
  keepsStop?: boolean;
  hidesThinking?: boolean;
  /** Rates the prompt's tokens too, with the answer's `logprobs`. */
  ratesPrompt?: boolean;
  /** vLLM cuts a longer prompt. Here it is refused. */
  mostPromptTokens?: number;
  /** Reuses no cached prefix. */
  startsAfresh?: boolean;
}

/** What servers' requests can ask of an answer beyond the library's options. */
export interface SteeringRequest extends PlainSteering {
  /** A text stands for each of its tokens. */
  biases?: (readonly [token: number | string, bias: number])[];
  allowedTokens?: number[];
  minTokens?: number;
  /** The model's own end tokens never come. */
  ignoresEnd?: boolean;
  thinkingBudget?: number;
}

/** The same, ready for an answer. `rules` are absent where no logit changes. */
export interface PreparedSteering extends PlainSteering {
  rules?: SteeringRules;
}

interface Setting {
  format: ChatFormat;
  prompt: Prompt;
  vocabulary: number;
  hasGrammar: boolean;
  hasStopStrings: boolean;
  encode(text: string): number[];
}

function checkIds(name: string, tokens: Iterable<number>, vocabulary: number): void {
  for (const token of tokens) {
    if (token >= 0 && token < vocabulary) continue;
    throw new TierwiseError(`${name} has the token ${token}, but this model's ids run from 0 to ${vocabulary - 1}.`);
  }
}

function biasesOf(given: NonNullable<SteeringRequest["biases"]>, { encode, vocabulary }: Setting): Map<number, number> {
  const biases = new Map<number, number>();
  for (const [key, bias] of given) {
    for (const token of typeof key === "string" ? encode(key) : [key]) {
      biases.set(token, Math.max(-LARGEST_BIAS, Math.min((biases.get(token) ?? 0) + bias, LARGEST_BIAS)));
    }
    if (biases.size > MAX_BIASES) throw new TierwiseError(`logit_bias may name ${MAX_BIASES} tokens at most.`);
  }
  checkIds("logit_bias", biases.keys(), vocabulary);
  return biases;
}

/** Refuses what could leave no token to choose, or a limit that another would undercut. */
function checkConflicts(request: SteeringRequest, barred: Map<number, number>, setting: Setting): void {
  const { minTokens, ignoresEnd, allowedTokens = [] } = request;
  const name = allowedTokens.length > 0 ? "allowed_token_ids" : minTokens ? "min_tokens" : ignoresEnd && "ignore_eos";
  if (name && setting.hasGrammar) {
    throw new TierwiseError(`${name} cannot be used together with a JSON schema, a tool choice or strict tools.`);
  }
  if (minTokens && setting.hasStopStrings)
    throw new TierwiseError("min_tokens cannot be used together with stop strings.");
  if (allowedTokens.length > 0 && allowedTokens.every((token) => barred.has(token))) {
    throw new TierwiseError("allowed_token_ids has only end tokens, which min_tokens or ignore_eos bars.");
  }
}

export function prepareSteering(request: SteeringRequest, setting: Setting): PreparedSteering {
  const { biases = [], allowedTokens = [], minTokens = 0, ignoresEnd, thinkingBudget, ...plain } = request;
  const { format, prompt, vocabulary } = setting;
  const { stopTokens = [] } = plain;
  if (stopTokens.length > MAX_STOP_TOKENS)
    throw new TierwiseError(`stop_token_ids may have ${MAX_STOP_TOKENS} at most.`);
  checkIds("stop_token_ids", stopTokens, vocabulary);
  checkIds("allowed_token_ids", allowedTokens, vocabulary);

  const ownEnds = [...format.endTokens, ...(prompt.endTokens ?? [])];
  const barredUntil = new Map<number, number>();
  if (minTokens > 0) for (const token of [...ownEnds, ...stopTokens]) barredUntil.set(token, minTokens);
  if (ignoresEnd) for (const token of ownEnds) if (!stopTokens.includes(token)) barredUntil.set(token, Infinity);
  checkConflicts(request, barredUntil, setting);

  const rules: SteeringRules = {
    biases: biases.length > 0 ? biasesOf(biases, setting) : undefined,
    barredUntil: barredUntil.size > 0 ? barredUntil : undefined,
    allowedTokens: allowedTokens.length > 0 ? Int32Array.from(allowedTokens).sort() : undefined,
    thinkingBudget: thinkingBudget === undefined ? undefined : format.thinkingBudget(prompt, thinkingBudget),
  };
  return Object.values(rules).some(Boolean) ? { ...plain, rules } : plain;
}

/** What one thread's copy takes. */
export const steeringBytes = ({ rules, stopTokens = [] }: PreparedSteering = {}): number =>
  64 * (rules?.biases?.size ?? 0) + 4 * (rules?.allowedTokens?.length ?? 0) + 72 * stopTokens.length;
