// What to tell someone who types a flag or a command of llama.cpp or Ollama. `docs/switching.md` says the same.
import type { Command } from "commander";

/** Our flag for theirs, and perhaps a remark. */
const COUNTERPARTS: readonly [theirs: string, ours: string, remark?: string][] = [
  ["-c --ctx-size --num-ctx", "--context"],
  ["-t -tb --threads-batch --num-thread", "--threads"],
  ["-b -ub --batch-size --ubatch-size --num-batch", "--chunk", "The default suits the budget."],
  ["-np", "--parallel"],
  ["-n --predict --n-predict --num-predict", "--max-tokens"],
  ["-f --file", "--prompt-file"],
  ["-sys --system-prompt", "--system"],
  ["-r --reverse-prompt", "--stop"],
  ["-no-cnv --no-conversation", "--raw"],
  ["-s", "--seed"],
  ["--temp", "--temperature"],
  ["--repeat-penalty", "--repetition-penalty"],
  [
    "-j -jf --json-schema --json-schema-file --grammar --grammar-file --format",
    "--schema",
    "It takes a JSON schema's file.",
  ],
  ["--prompt-cache", "--session"],
  ["--slot-save-path -cram --cache-ram --cache-reuse", "--prefix-disk", "A server reuses prompts by default."],
  ["--think -rea --reasoning --reasoning-budget", "--think", "It takes no value, and --no-think is its opposite."],
  ["-ctk -ctv --cache-type-k --cache-type-v", "--precision", "The KV cache is float16, or float32 with exact."],
  ["-dev --device -mg --main-gpu", "--gpu", "It can name cards, as in cuda:0,1."],
  ["-dio", "--direct-io"],
  ["-md --model-draft", "--draft-model"],
  ["--draft-max --spec-type --spec-draft-n-max", "--draft"],
  ["-mm --mmproj", "--mmproj"],
  ["-a --alias", "--alias"],
  ["--embedding --embeddings", "--embedding-model"],
];

const ADVICE: readonly [theirs: string, advice: string][] = [
  ["-m --model", "Give the model as the first argument: tierwise run MODEL."],
  [
    "-hf -hfr --hf-repo -hff --hf-file -mu --model-url",
    "Give the model as hf:owner/repo[:QUANT], or as its address on the hub.",
  ],
  ["-hft --hf-token", "Set HF_TOKEN, or log in with `hf auth login`."],
  ["--offline", "Set HF_HUB_OFFLINE=1."],
  ["-p --prompt", 'Give the prompt after the model: tierwise run MODEL "PROMPT".'],
  ["--list-devices", "`tierwise info` lists the cards."],
  [
    "-v --verbose",
    "`tierwise run --json` gives an answer's counts and times, and `tierwise plan` what is loaded where.",
  ],
  ["--chat-template --chat-template-file", "tierwise uses the template in the model's own files."],
  ["--pooling", "tierwise uses the pooling that the model's files name, or else the last token."],
  ["--lora --lora-scaled", "tierwise applies no adapters. Merge it into the model first."],
];

/** Each reason follows "It is not needed, because". */
const NOT_NEEDED: readonly [theirs: string, reason: string][] = [
  [
    "-ngl --gpu-layers --n-gpu-layers --num-gpu -fit --fit",
    "tierwise fills the cards by itself. --vram limits that, and --gpu off forbids it",
  ],
  [
    "-cmoe --cpu-moe -ncmoe --n-cpu-moe -ot --override-tensor",
    "experts move between disk, RAM and VRAM as they are used. --place can fix the rest",
  ],
  [
    "-ts --tensor-split -sm --split-mode",
    "the cards are filled by their free memory and speed. --place can overrule that",
  ],
  ["-fa --flash-attn", "attention always works that way"],
  ["--mmap --no-mmap --mlock", "files are never mapped: what tierwise holds stays within --ram"],
  ["--jinja --no-jinja", "the model's Jinja template is always used"],
  ["-cb --cont-batching", "a server always decodes its answers together"],
  ["-cnv --conversation -i --interactive", "`tierwise run MODEL` chats when it has no prompt"],
  [
    "--reasoning-format --hidethinking",
    "thinking always comes apart from the answer, and goes to standard error when the output is piped",
  ],
  ["--metrics", "a server always has /metrics"],
  ["--models-max", "`tierwise serve MODEL...` keeps one model loaded, and swaps as requests name others"],
  ["--no-warmup", "there is no warm-up"],
  ["--keepalive", "`tierwise serve` keeps a model until a request names another"],
  ["--nowordwrap", "lines are never wrapped"],
];

const COMMANDS: Readonly<Record<string, string | undefined>> = {
  show: "Use `tierwise info MODEL`.",
  ps: "It is not needed, because nothing runs in the background: a model is loaded only by `run` or `serve`.",
  stop: "It is not needed, because nothing runs in the background: ending `run` or `serve` frees the model.",
  create: "It is not needed, because a GGUF or a folder of safetensors runs where it lies: tierwise run PATH.",
};

const lookUp = <Row extends readonly [string, ...unknown[]]>(table: readonly Row[], flag: string): Row | undefined =>
  table.find(([theirs]: Row): boolean => theirs.split(" ").includes(flag));

const takes = (command: Command, flag: string): boolean => command.options.some(({ long }): boolean => long === flag);

/** `command` is the one that was given the flag. */
function adviceOnFlag(flag: string, command: Command): string | undefined {
  const reason = lookUp(NOT_NEEDED, flag)?.[1];
  if (reason) return `It is not needed, because ${reason}.`;
  const [, ours, remark] = lookUp(COUNTERPARTS, flag) ?? [];
  if (!ours) return lookUp(ADVICE, flag)?.[1];
  const owners = (command.parent ?? command).commands.filter((other: Command): boolean => takes(other, ours));
  if (owners.length === 0) return "This version of tierwise has nothing like it.";
  const where = takes(command, ours) ? "" : `, which is a flag of \`tierwise ${owners[0].name()}\``;
  return `Use ${ours}${where}.${remark ? ` ${remark}` : ""}`;
}

/** Replaces the guess at a misspelling in the parser's error, where the unknown word is another program's. */
export function explainUnknown(error: string, command: Command): string {
  const [refusal, kind, word] = /^error: unknown (option|command) '([^'=]+)[^']*'/.exec(error) ?? [];
  if (!refusal) return error;
  const advice = kind === "option" ? adviceOnFlag(word, command) : Object.hasOwn(COMMANDS, word) && COMMANDS[word];
  return advice ? `error: unknown ${kind} '${word}'. ${advice}\n` : error;
}
