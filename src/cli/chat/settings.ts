import { TierwiseError } from "../../errors.js";
import { checkChatOptions } from "../../library/answer-options.js";
import { flagName, numeric } from "../flags.js";
import { printNote } from "../output.js";
import type { AnswerFlags } from "../turn.js";

const KEYS = [
  "temperature",
  "topK",
  "topP",
  "minP",
  "repetitionPenalty",
  "presencePenalty",
  "frequencyPenalty",
  "seed",
  "maxTokens",
  "think",
] as const satisfies (keyof AnswerFlags)[];

type Key = (typeof KEYS)[number];

const SWITCHES = new Map(Object.entries({ on: true, true: true, off: false, false: false }));

/** The name of its flag, without the dashes. */
const nameOf = (key: string): string => flagName(key).slice(2);

function describe(flags: AnswerFlags, key: Key): string {
  const value = flags[key] ?? "default";
  return `${nameOf(key)} ${typeof value === "boolean" ? (value ? "on" : "off") : value}`;
}

/** `/set NAME VALUE`. Ollama's `/set parameter top_k 20` means the same. */
export function changeSetting(flags: AnswerFlags, typed: string): void {
  if (typed === "") {
    printNote(KEYS.map((key) => describe(flags, key)).join("\n"));
    return;
  }
  const [name, ...words] = typed.replace(/^parameter\s+/, "").split(/[\s=]+/);
  const key = KEYS.find((known) => nameOf(known) === name.replace(/^--/, "").replaceAll("_", "-"));
  if (!key) throw new TierwiseError(`There is no setting ${name}. The settings are ${KEYS.map(nameOf).join(", ")}.`);
  const given = words.join(" ");
  if (given === "") throw new TierwiseError(`/set ${name} needs a value, or the word default.`);
  const value = key === "think" ? SWITCHES.get(given) : numeric(given);
  if (given === "default") flags[key] = undefined;
  else if (value === undefined) throw new TierwiseError(`think must be on, off or default, not ${given}.`);
  else Object.assign(flags, checkChatOptions({ [key]: value }, nameOf));
  printNote(describe(flags, key));
}
