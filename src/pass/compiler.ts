import type { Backend } from "../backends/backend.js";
import { eagerProgram } from "../backends/program.js";
import type { Run } from "../layers/layer.js";
import type { Site } from "../store/sites.js";
import { joinCardCalls } from "./card-replay.js";
import { Executable } from "./executable.js";
import type { Network } from "./network.js";
import type { PassShape } from "./placed-pass.js";
import { AliasState, type PlacedState } from "./placed-state.js";
import type { PassMemory } from "./places.js";
import { Places } from "./places.js";
import type { Commit, PassContext, Recording } from "./recording.js";
import type { SequenceState, StateLayout, StateSize } from "./state.js";

/** One for each count of drafts that is chosen automatically, and two for sequences that come and go. */
export const KEPT_PROGRAMS = 12;

type RunShape = Pick<Run, "firstRow" | "rows" | "drafts">;
/** What a pass gives beside its state: the hidden state for a prediction head, and the form of its logits. */
export type PassResults = Pick<PassShape, "hidden" | "shortlists">;

/** A decode pass that was recorded for some count of sequences, with a stand-in for the state of each. */
interface Replayable {
  readonly executable: Executable;
  readonly states: readonly AliasState[];
}

const placeOfSite = (site: Site): number => site.place;

/** Lets a pass be cancelled before each step. */
const askingToGoOn =
  ({ recording }: Places) =>
  (shareDone: number): void =>
    recording.act(({ cancelled }: PassContext): boolean => !cancelled(shareDone));

/** Makes a model's passes ready to run. Decode passes are recorded once, and others each time. */
export class PassCompiler {
  /** From the least recently used. */
  private readonly programs = new Map<string, Replayable>();

  constructor(
    private readonly network: Network,
    private readonly layout: StateLayout,
    private readonly size: StateSize,
    private readonly memory: PassMemory,
    private readonly cpu: Backend,
  ) {}

  /** A pass whose calls JavaScript makes one by one. It can be cancelled before each step. */
  eager(runs: readonly Run[], wanted: readonly number[], results: PassResults = {}): Executable {
    const places = new Places(this.memory);
    const recording = this.network.record(
      { places, runs, ...results, placeOf: placeOfSite },
      wanted,
      askingToGoOn(places),
    );
    return this.executable(recording, false);
  }

  /** The program for these row counts, pointed at these sequences. */
  replayed(runs: readonly Run[], wanted: readonly number[], results: PassResults = {}): Executable {
    const { executable, states } = this.programFor(runs, wanted, results);
    for (let i = 0; i < runs.length; i++)
      states[i].pointAt(runs[i].state as SequenceState | PlacedState, runs[i].position);
    return executable;
  }

  programFor(runs: readonly RunShape[], wanted: readonly number[], results: PassResults = {}): Replayable {
    const { programs } = this;
    const key = `${runs.map(({ rows, drafts = 0 }) => `${rows}/${drafts}`)} ${wanted} ${results.hidden?.rows} ${Boolean(results.shortlists)}`;
    const program = programs.get(key) ?? this.record(runs, wanted, results);
    programs.delete(key);
    programs.set(key, program);
    if (programs.size > KEPT_PROGRAMS) programs.delete(programs.keys().next().value as string);
    return program;
  }

  private record(shapes: readonly RunShape[], wanted: readonly number[], results: PassResults = {}): Replayable {
    const places = new Places(this.memory);
    const positions = places.inputBlock.tensor(1, shapes.length);
    const { maxRegionBytes = [] } = this.memory;
    const states = shapes.map(
      (_, i: number) => new AliasState(this.layout, this.size, maxRegionBytes, positions.sliceColumns(i, 1)),
    );
    const runs = shapes.map(
      ({ firstRow, rows, drafts }, i: number): Run => ({ firstRow, rows, drafts, position: 0, state: states[i] }),
    );
    const shape = { places, runs, ...results, isReplayed: true, placeOf: placeOfSite };
    // A native program looks for cancellation by itself.
    const recording = this.network.record(shape, wanted, maxRegionBytes.length > 0 ? askingToGoOn(places) : undefined);
    return { executable: this.executable(recording, true), states };
  }

  private executable(recording: Recording, isReplayed: boolean): Executable {
    const { calls, actions, commits } = recording;
    return new Executable(
      recording,
      isReplayed ? this.cpu.compile(calls) : eagerProgram(this.cpu.kernels, calls),
      isReplayed ? joinCardCalls(actions) : actions,
      commits.length > 0 ? this.committer(commits, isReplayed) : undefined,
    );
  }

  /** Records the commit of each count of accepted drafts when it is first needed. */
  private committer(commits: readonly Commit[], isReplayed: boolean): (run: number, rows: number) => Executable {
    const recorded = new Map<string, Executable>();
    const record = (run: number, rows: number): Executable => {
      const places = new Places(this.memory);
      const marks = places.mark();
      for (const commit of commits) {
        if (commit.run === run) commit.record(places.at(commit.place), rows);
        places.rewind(marks);
      }
      places.flush();
      return this.executable(places.recording, isReplayed);
    };
    return (run: number, rows: number): Executable => {
      const executable = recorded.get(`${run} ${rows}`) ?? record(run, rows);
      recorded.set(`${run} ${rows}`, executable);
      return executable;
    };
  }
}
