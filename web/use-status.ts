import { useEffect, useRef, useState } from "preact/hooks";
import { fetchModels, fetchStatus, type ListedModel, type PageStatus, ServerError } from "./api.js";

const POLL_MS = 1000;
/** The server answers within half a second, however busy its engine is. */
const TIMEOUT_MS = 3000;
/** Figures of this age are no longer shown as current. */
const STALE_SECONDS = 4;
export const CHART_SECONDS = 60;

/** The count of generated tokens at one time of the server's clock. */
export interface Reading {
  seconds: number;
  generated: number;
}

/** Why the last poll gave no status. */
export interface Problem {
  kind: "locked" | "unavailable" | "frozen" | "offline";
  message: string;
  /** The key that the poll was sent with. */
  key?: ApiKey;
}

interface Polled {
  status?: PageStatus;
  receivedMs: number;
  models: ListedModel[];
  /** Of the last minute, with the latest last. */
  readings: Reading[];
  problem?: Problem;
}

export interface Live extends Polled {
  /** The age of the engine's figures, once they are stale. */
  staleSeconds?: number;
}

/** A new object polls again at once, even with the same text. */
export interface ApiKey {
  text: string;
}

function withReading(readings: Reading[], { seconds, tokens: { generated } }: PageStatus): Reading[] {
  const last = readings.at(-1);
  // The same reading comes again during a long pass, and a lower one after a restart or a change of model.
  if (last?.seconds === seconds) return readings;
  const kept = last && (seconds < last.seconds || generated < last.generated) ? [] : readings;
  return [...kept.filter((reading) => reading.seconds >= seconds - CHART_SECONDS), { seconds, generated }];
}

function problemOf(error: unknown): Problem {
  if (error instanceof ServerError) {
    return { kind: error.status === 401 ? "locked" : "unavailable", message: error.message };
  }
  return (error as Error).name === "TimeoutError"
    ? { kind: "frozen", message: "The server does not respond. It may be suspended, or short of memory." }
    : { kind: "offline", message: "The server cannot be reached. Check that tierwise serve is still running." };
}

/** Polls the server. It goes on after a refusal too, since a restart may make the same key right. */
export function useStatus(key: ApiKey, requestId: string | undefined): Live {
  const [polled, setPolled] = useState<Polled>({ receivedMs: 0, models: [], readings: [] });
  const request = useRef(requestId);
  request.current = requestId;

  useEffect(() => {
    const stopper = new AbortController();
    /** The loaded model at the time when the models were listed. */
    let listedWith: string | undefined;
    let models: ListedModel[] = [];
    const read = async (): Promise<void> => {
      const signal = AbortSignal.any([stopper.signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const status = await fetchStatus(key.text, signal, request.current);
      if (listedWith !== status.model.name) models = await fetchModels(key.text, signal);
      listedWith = status.model.name;
      setPolled(({ readings }) => ({
        status,
        models,
        receivedMs: Date.now(),
        readings: withReading(readings, status),
      }));
    };
    const poll = async (): Promise<void> => {
      try {
        if (!document.hidden) await read();
      } catch (error) {
        listedWith = undefined;
        if (!stopper.signal.aborted) setPolled((last) => ({ ...last, problem: { ...problemOf(error), key } }));
      }
      if (!stopper.signal.aborted) setTimeout(poll, POLL_MS);
    };
    poll();
    return () => stopper.abort();
  }, [key]);

  const { status, receivedMs, problem } = polled;
  const ageSeconds = (status?.ageSeconds ?? 0) + (Date.now() - receivedMs) / 1000;
  return { ...polled, staleSeconds: status && (problem || ageSeconds > STALE_SECONDS) ? ageSeconds : undefined };
}
