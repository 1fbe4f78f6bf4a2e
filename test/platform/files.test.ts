import { execFileSync, spawnSync } from "node:child_process";
import {
  accessSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { explainFileError } from "../../src/platform/file-errors.js";
import { readExactly, readJson, readText, withFile, writeAtomically } from "../../src/platform/files.js";
import { homeFolder } from "../../src/platform/home.js";
import { parseJsonObject } from "../../src/platform/json.js";
import { temporaryName } from "../../src/platform/temporary-files.js";
import { scratchFolder } from "../support/files.js";
import { fileWith, LFS_POINTER, WEB_PAGE } from "../support/folders.js";

// Every read here is short, as on a network share.
vi.mock("node:fs", async (original) => {
  const fs = await original();
  const readSync = (fd, into, at = 0, length = into.length, position = null) =>
    fs.readSync(fd, into, at, Math.min(length, 7), position);
  return { ...fs, readSync, accessSync: vi.fn(fs.accessSync) };
});

const TEXT = "Modèles 模型 🌿\r\n";
const onUnix = test.skipIf(process.platform === "win32");

test.each([
  ["UTF-8", Buffer.from(TEXT)],
  ["UTF-8 with a BOM", Buffer.from(`\uFEFF${TEXT}`)],
  ["UTF-16LE", Buffer.from(`\uFEFF${TEXT}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\uFEFF${TEXT}`, "utf16le").swap16()],
])("reads %s", (_, bytes) => {
  expect(readText(fileWith("a.txt", bytes))).toBe(TEXT);
});

test("says why a path cannot be read or written", () => {
  const folder = scratchFolder();
  expect(() => readText(join(folder, "none"))).toThrow(/Cannot read .*none: .*does not exist/);
  expect(() => readText(folder)).toThrow("is a folder");
  expect(() => writeAtomically(join(folder, "none", "a"), [])).toThrow(/Cannot write .*does not exist/);
});

test("a write removes the temporary file of a killed writer, and no other", () => {
  const folder = scratchFolder();
  const module = JSON.stringify(new URL("../../dist/platform/files.js", import.meta.url).href);
  const dying = `const { writeAtomically } = await import(${module});
    writeAtomically(process.argv[1], (function* () { process.kill(process.pid, "SIGKILL"); })());`;
  spawnSync(process.execPath, ["--input-type=module", "-e", dying, join(folder, "a")]);
  expect(readdirSync(folder)).toHaveLength(1);
  const [living, foreign] = [temporaryName(), `${crypto.randomUUID()}.tmp`];
  for (const name of [living, foreign]) writeFileSync(join(folder, name), "");
  utimesSync(join(folder, foreign), 0, 0);
  writeAtomically(join(folder, "b"), []);
  expect(readdirSync(folder).sort()).toEqual([living, foreign, "b"].sort());
});

test("a folder that cannot be made on a read-only disk is not said to be missing", () => {
  vi.mocked(accessSync).mockImplementationOnce(() => {
    throw Object.assign(new Error(), { code: "EROFS" });
  });
  const error = Object.assign(new Error(), { code: "ENOENT", syscall: "mkdir" });
  expect(explainFileError(error, "write", join(scratchFolder(), "a", "b"))).toMatchObject({
    code: "file_error",
    message: expect.stringContaining("the disk is read-only"),
  });
});

test("Infinity and NaN are numbers outside strings, and text inside them", () => {
  const path = fileWith(
    "c.json",
    String.raw`{"a": [0.0, Infinity, -Infinity, NaN], "NaN": "\" Infinity \\", "b": NaN}`,
  );
  expect(readJson(path)).toEqual({ a: [0, Infinity, -Infinity, Number.NaN], NaN: '" Infinity \\', b: Number.NaN });
});

test("standard JSON parses as it always does", () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      expect(parseJsonObject(`{"a":${json}}`, "text").a).toEqual(JSON.parse(json));
    }),
  );
});

test.each([
  [LFS_POINTER, "Git LFS pointer"],
  [WEB_PAGE, "saved web page"],
  ['{"a": "b', "tokenizer.json is not valid JSON"],
  ["[]", "does not hold an object"],
  ["[".repeat(101), "nests more than 100"],
])("refuses what is not a JSON object (%#)", (text, message) => {
  expect(() => readJson(fileWith("tokenizer.json", text))).toThrow(message);
});

test("short reads are continued, and a real end gives the offset and counts", () => {
  const path = fileWith("a.bin", Uint8Array.from(Array(50).keys()));
  const into = new Uint8Array(30);
  withFile(path, (fd) => readExactly(fd, into, 20, path));
  expect([...into]).toEqual([...Array(50).keys()].slice(20));
  expect(() => withFile(path, (fd) => readExactly(fd, into, 40, path))).toThrow(
    /a.bin .* 10 of the 30 bytes at offset 40/,
  );
});

test("a full disk leaves the old file, and nothing else", () => {
  const path = fileWith("a", "old");
  function* untilFull() {
    yield Buffer.from("new");
    throw Object.assign(new Error("no space"), { code: "ENOSPC", syscall: "write" });
  }
  expect(() => writeAtomically(path, untilFull())).toThrow("the disk is full");
  expect(readText(path)).toBe("old");
  expect(readdirSync(dirname(path))).toEqual(["a"]);
});

onUnix("a written file is private, and a link to it stays a link", () => {
  const path = fileWith("a", "old");
  symlinkSync(path, `${path}.link`);
  writeAtomically(`${path}.link`, [Buffer.from("n"), Buffer.from("ew")]);
  expect(readText(path)).toBe("new");
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(lstatSync(`${path}.link`).isSymbolicLink()).toBe(true);
});

onUnix("a pipe is written into, not replaced", () => {
  const path = join(scratchFolder(), "pipe");
  execFileSync("mkfifo", [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  writeAtomically(path, [Buffer.from("abc")]);
  expect(readSync(reader, Buffer.alloc(7))).toBe(3);
  closeSync(reader);
});

test("TIERWISE_HOME moves the home folder", () => {
  expect(homeFolder("models", "a")).toBe(join(process.env.TIERWISE_HOME, "models", "a"));
});
