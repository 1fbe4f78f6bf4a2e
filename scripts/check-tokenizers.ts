// Runs llama.cpp's tokenizer tests: tsx scripts/check-tokenizers.ts FOLDER
// Each NAME.gguf in the folder has its texts in NAME.gguf.inp, and a line of ids for each in NAME.gguf.out.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openCheckpoint } from "../src/formats/open.js";
import { loadTokenizer } from "../src/formats/tokenizer/vocabulary.js";

const SEPARATOR = "\n__ggml_vocab_test__\n";

function checkVocabulary(path: string): boolean[] {
  const tokenizer = loadTokenizer(openCheckpoint(path));
  const texts = readFileSync(`${path}.inp`, "utf8").split(SEPARATOR).slice(0, -1);
  const lines = readFileSync(`${path}.out`, "utf8").split("\n");
  return texts.map((text, index) => {
    const expected = lines[index]?.trim();
    const actual = tokenizer.encode(text).join(" ");
    if (actual !== expected) console.error(`${path}: ${JSON.stringify(text)}\n  expected ${expected}\n  got ${actual}`);
    return actual === expected;
  });
}

const folder = process.argv[2];
if (!folder || !existsSync(folder)) {
  console.error("Give the folder that holds the .gguf, .gguf.inp and .gguf.out files.");
  process.exit(2);
}
const results = readdirSync(folder)
  .map((name) => join(folder, name))
  .filter((path) => path.endsWith(".gguf") && existsSync(`${path}.inp`))
  .flatMap(checkVocabulary);
const passed = results.filter(Boolean).length;
console.log(`${passed} passed, ${results.length - passed} failed`);
process.exitCode = passed > 0 && passed === results.length ? 0 : 1;
