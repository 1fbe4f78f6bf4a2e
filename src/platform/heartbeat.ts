import { workerData } from "node:worker_threads";

/** A counter that the thread which started this one watches. Only the engine's worker has one. */
const beats: Int32Array | undefined = workerData?.tierwiseHeartbeat;

/** Shows that this thread is getting somewhere. Call it where a read, a write or a step of a pass has ended. */
export function heartbeat(): void {
  if (beats) beats[0]++;
}
