// Type-checks the TypeScript examples in the README and in docs/. Usage: tsx scripts/check-docs.ts
// Each example is a module of its own. It imports "tierwise" as a user would, and may use a loaded `model`. One whose
// first line is a comment such as `// src/models/example.ts` is checked as if it were that file.
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
/** Inside the project, so that the examples find its packages. */
const OUT = join(ROOT, "build", "docs");
const EXAMPLE = /^```(?:ts|typescript)\r?\n(.*?)^```/gms;
const SETTINGS = {
  extends: "../../tsconfig.json",
  compilerOptions: {
    noEmit: true,
    declaration: false,
    moduleDetection: "force",
    rootDir: "../..",
    rootDirs: [".", "../.."],
    paths: { tierwise: ["../../src/index.ts"] },
  },
  include: ["."],
};

function write(name: string, text: string): void {
  mkdirSync(dirname(join(OUT, name)), { recursive: true });
  writeFileSync(join(OUT, name), text);
}

/** Each example's file is named after its page, and keeps the page's line numbers, so that an error leads to it. */
function extract(page: string): number {
  const text = readFileSync(join(ROOT, page), "utf8");
  const examples = [...text.matchAll(EXAMPLE)];
  for (const { 1: code, index } of examples) {
    const fenceLine = text.slice(0, index).split("\n").length;
    const folder = dirname(/^\/\/ (src\/\S+\.ts)/.exec(code)?.[1] ?? "");
    write(join(folder, `${page.replace(/[\\/]/g, "-")}.${fenceLine}.ts`), "\n".repeat(fenceLine) + code);
  }
  return examples.length;
}

rmSync(OUT, { recursive: true, force: true });
write("tsconfig.json", JSON.stringify(SETTINGS));
write("given.d.ts", 'declare const model: import("tierwise").Model;');
const names = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" });
const pages = names.flatMap((name: string) => (name.endsWith(".md") ? `docs/${name}` : []));
const count = ["README.md", ...pages].reduce((total: number, page: string): number => total + extract(page), 0);
const { status } = spawnSync("npx tsc", { cwd: OUT, shell: true, stdio: "inherit" });
console.log(`${count} examples ${status === 0 ? "pass" : "were checked, and some fail"}.`);
process.exitCode = status === 0 && count > 0 ? 0 : 1;
