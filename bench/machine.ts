import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { TierwiseError } from "../src/errors.js";
import { explainFileError } from "../src/platform/file-errors.js";
import { run } from "./command.js";

/** Its memory is the only page-aligned buffer that plain Node offers, and direct reads need one. */
declare const WebAssembly: { Memory: new (size: { initial: number }) => { buffer: ArrayBuffer } };

const WASM_PAGE_BYTES = 2 ** 16;
const READ_BYTES = 2 ** 23;
/** As many as Node has threads for. The system splits each into several requests. */
const READS_IN_FLIGHT = 4;
const DISK_TEST_MS = 2000;

const beside = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

export interface ModelFile {
  path: string;
  bytes: number;
}

/** The files of a folder, the parts of a split GGUF, or the one file; largest first. */
export function modelFiles(model: string): ModelFile[] {
  const unnumbered = (path: string): string => basename(path).replace(/-\d{5}(?=-of-\d{5}\.gguf$)/, "");
  try {
    const isFolder = statSync(model).isDirectory();
    const folder = isFolder ? model : dirname(model);
    return readdirSync(folder, { encoding: "utf8", recursive: isFolder })
      .filter((name: string): boolean => isFolder || unnumbered(name) === unnumbered(model))
      .map((name: string): string => join(folder, name))
      .filter((path: string): boolean => statSync(path).isFile())
      .map((path: string): ModelFile => ({ path, bytes: statSync(path).size }))
      .sort((a: ModelFile, b: ModelFile): number => b.bytes - a.bytes);
  } catch (error) {
    throw explainFileError(error, "read", model);
  }
}

export function dropFromPageCache(files: ModelFile[]): void {
  for (const { path } of files) run("dd", `if=${path}`, "iflag=nocache", "count=0");
}

/** Leaves `gib` of memory for everything that this process starts, until the returned function is called. */
export async function limitMemory(gib: number): Promise<() => void> {
  const command = [beside("with-ram.ts"), String(gib), "sh", "-c", "echo held; cat"];
  const holder = spawn(process.execPath, [...process.execArgv, ...command], { stdio: ["pipe", "pipe", "inherit"] });
  await Promise.race([once(holder.stdout, "data"), once(holder, "exit")]);
  if (holder.exitCode !== null || holder.signalCode) throw new TierwiseError(`Cannot limit memory to ${gib} GiB.`);
  // Children inherit this, so a program that needs too much is ended, and not the holder.
  writeFileSync("/proc/self/oom_score_adj", "1000");
  return (): void => void holder.stdin.end();
}

export function ramBytesPerSecond(threads: number): number {
  const folder = mkdtempSync(join(tmpdir(), "tierwise-bench-"));
  try {
    const program = join(folder, "ram-speed");
    run("cc", "-O3", "-march=native", "-pthread", beside("ram-speed.c"), "-o", program);
    return Number(run(program, threads));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Large reads at random places in a file, past the page cache. */
export async function diskBytesPerSecond({ path, bytes }: ModelFile): Promise<number> {
  if (constants.O_DIRECT === undefined) throw new TierwiseError("Node cannot bypass the page cache on this system.");
  const file = await open(path, constants.O_RDONLY | constants.O_DIRECT).catch((error: unknown): never => {
    throw explainFileError(error, "read", path);
  });
  const startMs = performance.now();
  let readBytes = 0;
  async function keepReading(): Promise<void> {
    const buffer = new Uint8Array(new WebAssembly.Memory({ initial: READ_BYTES / WASM_PAGE_BYTES }).buffer);
    while (performance.now() - startMs < DISK_TEST_MS) {
      const offset = Math.floor((Math.random() * bytes) / READ_BYTES) * READ_BYTES;
      const { bytesRead } = await file.read(buffer, 0, READ_BYTES, offset);
      readBytes += bytesRead;
    }
  }
  try {
    await Promise.all(Array.from({ length: READS_IN_FLIGHT }, keepReading));
    return (1000 * readBytes) / (performance.now() - startMs);
  } catch (error) {
    throw explainFileError(error, "read", path);
  } finally {
    await file.close();
  }
}
