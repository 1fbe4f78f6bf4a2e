const NAP_MS = 0.1;
/** On Windows the shortest sleep can last a timer tick of 15.6 ms. After ten ticks, that adds at most a tenth. */
const WINDOWS_SPIN_MS = 156;
const never = new Int32Array(new SharedArrayBuffer(4));

/**
 * While a promise of Dawn's is pending, it polls the card on every turn of the event loop. That answers quickly, and
 * takes a whole core. So once `spinMs` have passed, this sleeps a little on each turn, until the result is called.
 */
export function napAfter(spinMs: number, platform: NodeJS.Platform = process.platform): () => void {
  const start = performance.now() + Math.max(spinMs, platform === "win32" ? WINDOWS_SPIN_MS : 0);
  let turn = setImmediate(function nap(): void {
    if (performance.now() >= start) Atomics.wait(never, 0, 0, NAP_MS);
    turn = setImmediate(nap);
  });
  return (): void => clearImmediate(turn);
}
