import type { Progress } from "../engine/scheduler/caller.js";
import type { Activity, RequestState } from "./page-status.js";

interface Entry {
  readonly id?: string;
  step?: Progress;
}

/** One request's part of the `ActivityBoard`, until `end`. */
export interface TrackedRequest {
  /** Takes the engine's reports on the prompt. The first comes as the request leaves the queue. */
  progress(step: Progress): void;
  end(): void;
}

/**
 * What each request is doing. The engine answers questions only between passes, but it announces each step of a
 * request, so this is current even while a long prompt is read.
 */
export class ActivityBoard {
  /** In the order of their arrival. */
  readonly #requests = new Set<Entry>();

  /** `id` is the client's own name for the request, by which it can ask about it. */
  track(id?: string): TrackedRequest {
    const request: Entry = { id };
    this.#requests.add(request);
    return {
      progress({ done, total }): void {
        request.step = { done, total };
      },
      end: (): void => void this.#requests.delete(request),
    };
  }

  /** Counts all requests, and describes the one with this id. */
  read(ownId?: string): Activity {
    const activity: Activity = { waiting: 0, reading: 0, answering: 0 };
    for (const { id, step } of this.#requests) {
      let state: RequestState = { phase: "answering" };
      if (!step) state = { phase: "waiting", place: activity.waiting + 1 };
      else if (step.done < step.total) state = { phase: "reading", ...step };
      activity[state.phase]++;
      if (id !== undefined && id === ownId) activity.own = state;
    }
    return activity;
  }
}
