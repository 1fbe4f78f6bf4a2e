// Compiles public schemas as strict, draws random answers from their grammars, and has Python's jsonschema judge them.
// Usage: tsx scripts/check-schema-sets.ts BENCH_DATA SUITE_TESTS [PYTHON] [SEED]
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { run } from "../bench/command.js";
import { runScript } from "../bench/script.js";
import { parseExact, stringifyExact } from "../src/chat/exact-json.js";
import { seededRandom } from "../src/engine/sampling/random.js";
import { TierwiseError } from "../src/errors.js";
import { readText } from "../src/platform/files.js";
import { Checks } from "./checks.js";
import { allows, randomAnswer, strictRules } from "./random-answers.js";

const JUDGE = fileURLToPath(new URL("validate-answers.py", import.meta.url));
const SCHEMAS_A_SET = 40;
const LEAST_SHARE = 0.95;
const ANSWERS = 5;
const MOST_BYTES = 5000;
const DRAFTS = {
  draft4: "Draft4Validator",
  draft6: "Draft6Validator",
  draft7: "Draft7Validator",
  "draft2019-09": "Draft201909Validator",
  "draft2020-12": "Draft202012Validator",
};

interface Case {
  name: string;
  schema: unknown;
  /** For a schema that does not name its draft. */
  validator: string;
  tests?: { data: unknown; valid: boolean }[];
}

const checks = new Checks();
const jsonFiles = (folder: string): string[] =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".json"))
    .sort();

function benchCases(folder: string, seed: number): Case[] {
  const random = seededRandom(seed);
  const sets = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return sets
    .map(({ name }) => name)
    .sort()
    .flatMap((set) => {
      const names = jsonFiles(join(folder, set));
      return Array.from({ length: SCHEMAS_A_SET }, (): Case => {
        const name = join(set, names.splice(Math.floor(random() * names.length), 1)[0]);
        return { name, schema: parseExact(readText(join(folder, name))), validator: DRAFTS.draft7 };
      });
    });
}

function suiteCases(folder: string): Case[] {
  return Object.entries(DRAFTS).flatMap(([draft, validator]) =>
    jsonFiles(join(folder, draft)).flatMap((file) => {
      const groups = parseExact(readText(join(folder, draft, file))) as (Case & { description: string })[];
      return groups.map((group) => ({ ...group, name: `${draft}/${file}: ${group.description}`, validator }));
    }),
  );
}

function judge(cases: object[], python: string): string[][] {
  const scratch = mkdtempSync(join(tmpdir(), "tierwise-schemas-"));
  try {
    writeFileSync(join(scratch, "cases.json"), JSON.stringify(cases));
    return JSON.parse(run(python, JUDGE, join(scratch, "cases.json")));
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

/** Returns the share of the schemas that are accepted. */
function check(title: string, cases: Case[], python: string): number {
  const refusals = new Map<string, number>();
  const faults: string[] = [];
  const accepted = cases.flatMap(({ name, schema, validator, tests = [] }) => {
    try {
      const rules = strictRules(schema);
      const wrong = tests.filter(({ data, valid }) => !valid && allows(rules, stringifyExact(data)));
      faults.push(...wrong.map(({ data }) => `${name}: it allows ${stringifyExact(data)}`));
      const answers = Array.from({ length: ANSWERS }, (_, seed) => randomAnswer(rules, seed, MOST_BYTES) ?? []).flat();
      return { name, schema: stringifyExact(schema), validator, answers };
    } catch (error) {
      const { message } = error as Error;
      const reason = /no value can follow|too large|"[^"]+"/.exec(message)?.[0] ?? message;
      if (error instanceof TierwiseError) refusals.set(reason, (refusals.get(reason) ?? 0) + 1);
      else faults.push(`${name}: ${message.slice(-300)}`);
      return [];
    }
  });
  for (const [index, found] of judge(accepted, python).entries())
    faults.push(...found.map((fault) => `${accepted[index].name}: ${fault}`));
  const reasons = [...refusals].sort(([, a], [, b]) => b - a).map(([reason, count]) => `${reason} ${count}`);
  console.log(`      ${title}: ${accepted.length} of ${cases.length} accepted. Refused: ${reasons.join(", ")}`);
  for (const fault of faults) console.log(`      ${fault}`);
  checks.report(
    faults.length === 0,
    `${title}: ${accepted.flatMap(({ answers }) => answers).length} answers finished, with ${faults.length} faults`,
  );
  return accepted.length / cases.length;
}

await runScript((): void => {
  const [bench, suite, python = "python3", seed = "1"] = process.argv.slice(2);
  if (!suite || !/^\d+$/.test(seed))
    throw new TierwiseError("Usage: tsx scripts/check-schema-sets.ts BENCH_DATA SUITE_TESTS [PYTHON] [SEED]");
  const share = check("jsonschemabench", benchCases(bench, Number(seed)), python);
  checks.report(share >= LEAST_SHARE, `jsonschemabench: ${(100 * share).toFixed(1)} % accepted`);
  check("JSON-Schema-Test-Suite", suiteCases(suite), python);
  checks.finish();
});
