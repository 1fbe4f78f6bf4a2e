import { statSync } from "node:fs";
import type { Backend } from "./backend.js";
import { advance, Region } from "./memory.js";
import { NativeBackend } from "./native/index.js";
import { chooseBackend } from "./select.js";

/** Well beyond any processor's cache, and still quick to fill. */
const RAM_PROBE_BYTES = 192 << 20;
const DISK_READS = 64;
const DISK_READ_BYTES = 1 << 20;

function start(threads: number, bytes: number): { backend: Backend; region: Region; stop(): void } {
  const choice = chooseBackend();
  const count = Math.min(threads, choice.maxThreads);
  const backend = choice.start(count, count);
  const region = new Region(bytes).allocate(backend);
  region.views.bytes.fill(1);
  const stop = (): void => {
    region.free();
    backend.close();
  };
  return { backend, region, stop };
}

/** The bytes a second that this many threads read from RAM. */
export function measureRamBandwidth(threads: number): number | undefined {
  const { backend, region, stop } = start(threads, RAM_PROBE_BYTES);
  try {
    if (!(backend instanceof NativeBackend)) return undefined;
    const seconds = Array.from({ length: 3 }, (): number => {
      const began = performance.now();
      backend.scan({ region, offset: 0 }, region.bytes);
      return (performance.now() - began) / 1000;
    });
    return region.bytes / Math.min(...seconds);
  } finally {
    stop();
  }
}

/** The bytes a second that scattered reads of a file give past the page cache, where it can be bypassed. */
export async function measureDiskBandwidth(path: string): Promise<number | undefined> {
  const spacing = Math.floor(statSync(path).size / DISK_READS / DISK_READ_BYTES) * DISK_READ_BYTES;
  if (spacing === 0) return undefined;
  const { backend, region, stop } = start(1, DISK_READS * DISK_READ_BYTES);
  const reader = backend.openReader();
  try {
    const file = reader.open(path, true);
    if (file < 0) return undefined;
    const began = performance.now();
    for (let i = 0; i < DISK_READS; i++) {
      const into = advance({ region, offset: 0 }, i * DISK_READ_BYTES);
      reader.submit(i, { file, offset: i * spacing, bytes: DISK_READ_BYTES, needed: DISK_READ_BYTES, into });
    }
    const results: number[] = [];
    while (results.length < DISK_READS)
      await reader.wait((_: number, result: number): void => void results.push(result));
    return Math.min(...results) < DISK_READ_BYTES ? undefined : region.bytes / ((performance.now() - began) / 1000);
  } finally {
    await reader.close();
    stop();
  }
}
