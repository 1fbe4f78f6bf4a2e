// Times real answers with `--draft off` and with `--draft auto`, and checks that they are the same.
import { isDeepStrictEqual } from "node:util";
import { Command, Option } from "commander";
import { countFrom } from "../src/cli/flags.js";
import { TierwiseError } from "../src/errors.js";
import { type LoadOptions, loadModel, type Usage } from "../src/index.js";
import { runScript } from "./script.js";

const FILE = `import csv
from collections import defaultdict


def read_orders(path):
    with open(path, newline="") as file:
        return [row for row in csv.DictReader(file) if row["status"] != "cancelled"]


def totals_by_customer(orders):
    totals = defaultdict(float)
    for order in orders:
        totals[order["customer"]] += float(order["price"]) * int(order["quantity"])
    return dict(totals)


def print_report(path, limit=10):
    totals = totals_by_customer(read_orders(path))
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for rank, (customer, total) in enumerate(ranked[:limit], start=1):
        print(f"{rank:>3}. {customer:<30} {total:>10.2f}")


def busiest_month(orders):
    """Returns the month with the most orders, as YYYY-MM."""
    counts = defaultdict(int)
    for order in orders:
        counts[order["date"][:7]] += 1
    return max(counts, key=counts.get, default=None)


def find_duplicates(orders):
    seen, duplicates = set(), []
    for order in orders:
        key = (order["customer"], order["product"], order["date"])
        if key in seen:
            duplicates.append(order)
        seen.add(key)
    return duplicates


if __name__ == "__main__":
    import sys

    if len(sys.argv) != 2:
        sys.exit("Usage: report.py ORDERS.csv")
    print_report(sys.argv[1])
`;

/** Each round takes the next prompt. */
const TASKS: Record<string, readonly string[]> = {
  rewrite: [
    "Rename the function read_orders to load_orders",
    "Change the default limit from 10 to 25",
    "Rename the parameter path to filename",
  ].map(
    (change) => `\`\`\`python\n${FILE}\`\`\`\n\n${change}. Reply with the whole file, from its first line to its last.`,
  ),
  chat: [
    "Why is the sky blue, and why are sunsets red?",
    "I have a free weekend in a city that I do not know. How should I spend it?",
    "Tell me a short story about a lighthouse keeper.",
  ],
};

interface Options extends Pick<LoadOptions, "threads" | "precision"> {
  task: string;
  generate: number;
  rounds: number;
}

interface Answer {
  readonly tokens: number[];
  readonly usage: Usage;
}

/** Each answer has a load of its own, so `auto` starts with nothing learnt. */
async function answer(path: string, options: LoadOptions, content: string, maxTokens: number): Promise<Answer> {
  const model = await loadModel(path, { ...options, gpu: "off", heat: "off" });
  try {
    for await (const part of model.chat([{ role: "user", content }], { maxTokens, seed: 1 })) {
      if (part.type === "finish") return part;
    }
    throw new Error("An answer did not finish.");
  } finally {
    await model.close();
  }
}

const speedOf = ({ usage }: Answer): number => (usage.generatedTokens - 1) / usage.decodeSeconds;

async function run(path: string, { task, generate, rounds, ...options }: Options): Promise<void> {
  console.log(
    "| Round | Tokens | Plain | With drafts | Ratio | Accepted |\n| --- | ---: | ---: | ---: | ---: | ---: |",
  );
  for (let round = 1; round <= rounds; round++) {
    const prompt = TASKS[task][(round - 1) % TASKS[task].length];
    const ask = (draft: "off" | "auto"): Promise<Answer> => answer(path, { ...options, draft }, prompt, generate);
    // The order alternates, so that a drift in the machine's speed cancels.
    const [plain, drafted] =
      round % 2 === 1 ? [await ask("off"), await ask("auto")] : [await ask("auto"), await ask("off")].reverse();
    if (!isDeepStrictEqual(plain.tokens, drafted.tokens)) throw new TierwiseError("Drafts changed an answer.");
    const { generatedTokens, acceptedTokens, draftedTokens } = drafted.usage;
    const speeds = [plain, drafted].map((own: Answer): string => speedOf(own).toFixed(1));
    const ratio = `${(speedOf(drafted) / speedOf(plain)).toFixed(2)}x`;
    console.log(
      `| ${[round, generatedTokens, ...speeds, ratio, `${acceptedTokens} of ${draftedTokens}`].join(" | ")} |`,
    );
  }
}

await runScript(async (): Promise<void> => {
  await new Command("speculation")
    .argument("<model>")
    .addOption(new Option("--task <name>").choices(Object.keys(TASKS)).default("rewrite"))
    .option("--generate <tokens>", "the most of each answer", countFrom(2), 500)
    .option("--rounds <count>", "", countFrom(1), 3)
    .option("--threads <count>", "", countFrom(1))
    .option("--precision <name>")
    .action(run)
    .parseAsync();
});
