import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import MarkdownIt from "markdown-it";
import { expect, test } from "vitest";
import { createProgram } from "../src/cli/program.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const filesIn = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));
const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** The anchor that GitHub gives a heading. */
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");

function parse(page) {
  const tokens = new MarkdownIt().parse(read(page), {});
  const anchors = tokens.flatMap(({ type }, i) => (type === "heading_open" ? anchorOf(tokens[i + 1].content) : []));
  const links = tokens
    .flatMap(({ children }) => children ?? [])
    .flatMap((token) => token.attrGet("href") ?? token.attrGet("src") ?? [])
    .filter((link) => !/^https?:/.test(link))
    .map((link) => link.split("#"))
    .map(([path, anchor]) => ({ path: path === "" ? page : join(dirname(page), path), anchor }));
  return { anchors, links };
}

const DOCS = filesIn("docs", /\.md$/);
const PAGES = new Map(
  ["README.md", "CONTRIBUTING.md", join("bench", "README.md"), ...DOCS].map((page) => [page, parse(page)]),
);

test.each([...PAGES.keys()])("the links of %s lead to a file and a heading", (page) => {
  const isBroken = ({ path, anchor }) =>
    anchor === undefined ? !existsSync(join(ROOT, path)) : !PAGES.get(path)?.anchors.includes(anchor);
  expect(PAGES.get(page).links.filter(isBroken)).toEqual([]);
});

test("the README leads to every page", () => {
  const linked = PAGES.get("README.md").links.map(({ path }) => path);
  expect(DOCS.filter((page) => !linked.includes(page))).toEqual([]);
});

test("the pages that comments and messages name exist", () => {
  const sources = ["src", "native"].flatMap((folder) => filesIn(folder, /\.(ts|c|h)$/));
  const named = sources.flatMap((path) => read(path).match(/\bdocs\/[\w/-]+\.md/g) ?? []);
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter((page) => !existsSync(join(ROOT, page)))).toEqual([]);
});

test("the manual names every flag", () => {
  const named = `${read("docs/cli.md")}${read("docs/convert.md")}`.match(/--[a-z-]+/g);
  const flags = createProgram().commands.flatMap(({ options }) => options.map(({ long }) => long));
  expect(flags.filter((flag) => !named.includes(flag))).toEqual([]);
});
