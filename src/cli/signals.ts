/** A terminal's Ctrl-C arrives twice under npm, which passes it on. A signal this soon after another is the same one. */
export const ECHO_MS = 200;

/**
 * Ends the process by a signal. `process.exit` would first wait for every thread, and one that hangs in a read never
 * ends.
 */
export function endBySignal(signal: NodeJS.Signals): void {
  if (process.stdin.isTTY && process.stdin.isRaw) process.stdin.setRawMode(false);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
}
