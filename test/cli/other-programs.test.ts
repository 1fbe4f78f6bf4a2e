import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.js";

function refusalOf(line) {
  const program = createProgram();
  let text = "";
  for (const command of [program, ...program.commands]) command.configureOutput({ writeErr: (part) => (text += part) });
  expect(() => program.parse(line.split(" "), { from: "user" })).toThrow();
  return text;
}

test.each([
  ["run m -ngl 99", /'-ngl'\. It is not needed, because .*--vram/],
  ["serve m --n-cpu-moe=30", /'--n-cpu-moe'\. It is not needed, because/],
  ["serve m -c 8192", /'-c'\. Use --context\.\n$/],
  ["plan m --temp 0.7", /Use --temperature, which is a flag of `tierwise run`/],
  ["run m --think=false", /--no-think/],
  ["run -hf a/b", /hf:owner\/repo/],
  ["-m m.gguf", /tierwise run MODEL/],
  ["show m", /tierwise info MODEL/],
  ["run m --contxt 5", /Did you mean --context/],
  ["constructor", /^error: unknown command 'constructor'\n$/],
])("%s gets a pointer", (line, advice) => expect(refusalOf(line)).toMatch(advice));

test("so does every flag in the first column of the page on switching", () => {
  const page = readFileSync(new URL("../../docs/switching.md", import.meta.url), "utf8");
  const cells = page.split("\n").flatMap((line) => /^\| (`-[^|]*)/.exec(line)?.[1] ?? []);
  const flags = cells.flatMap((cell) => Array.from(cell.matchAll(/`(-[\w=-]+)/g), ([, flag]) => flag));
  expect(flags.length).toBeGreaterThan(25);
  for (const flag of flags) expect(refusalOf(`run m ${flag}`)).toMatch(/^error: unknown option '[^']+'\. \S/);
});
