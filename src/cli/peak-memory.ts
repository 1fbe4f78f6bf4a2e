import { existsSync, readFileSync } from "node:fs";

const STATUS_FILE = "/proc/self/status";

/** The most memory that this process has held, all threads included. */
export function peakRssBytes(): number {
  // On Linux getrusage starts from the size of the parent at the fork, so a large parent would be counted.
  const ownKib = existsSync(STATUS_FILE) ? /^VmHWM:\s*(\d+)/m.exec(readFileSync(STATUS_FILE, "utf8"))?.[1] : undefined;
  return Number(ownKib ?? process.resourceUsage().maxRSS) * 1024;
}
