import type { Backend } from "../backends/backend.js";
import type { KernelCall } from "../backends/kernels.js";
import { eagerProgram, type Program } from "../backends/program.js";
import type { Run } from "../layers/layer.js";
import type { Site } from "../store/sites.js";
import { Executable } from "./executable.js";
import type { Network } from "./network.js";
import type { HiddenWish } from "./placed-pass.js";
import type { PassMemory } from "./places.js";
import { Places } from "./places.js";
import type { Commit, PassContext, Recording } from "./recording.js";
import type { SequenceState, StateLayout, StateSize } from "./state.js";
import { AliasState } from "./state.js";

/** One for each count of drafts that is chosen automatically, and two for sequences that come and go. */
export const KEPT_PROGRAMS = 12;

type RunShape = Pick<Run, "firstRow" | "rows" | "drafts">;
type Compile = (calls: readonly KernelCall[]) => Program;

/** A decode pass that was recorded for some count of sequences, with a stand-in for the state of each. */
interface Replayable {
  readonly executable: Executable;
  readonly states: readonly AliasState[];
}

const placeOfSite = (site: Site): number => site.place;

/** Makes a model's passes ready to run. Decode passes on the CPU are recorded once, and others each time. */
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
  eager(runs: readonly Run[], wanted: readonly number[], hidden?: HiddenWish): Executable {
    const places = new Places(this.memory);
    const askToGoOn = (shareDone: number): void =>
      places.recording.act(({ cancelled }: PassContext): boolean => !cancelled(shareDone));
    const recording = this.network.record({ places, runs, hidden, placeOf: placeOfSite }, wanted, askToGoOn);
    return this.executable(recording, (calls) => eagerProgram(this.cpu.kernels, calls));
  }

  /** The program for these row counts, pointed at these sequences. Their states must be on the host. */
  replayed(runs: readonly Run[], wanted: readonly number[], hidden?: HiddenWish): Executable {
    const { executable, states } = this.programFor(runs, wanted, hidden);
    for (let i = 0; i < runs.length; i++) states[i].pointAt(runs[i].state as SequenceState, runs[i].position);
    return executable;
  }

  programFor(runs: readonly RunShape[], wanted: readonly number[], hidden?: HiddenWish): Replayable {
    const { programs } = this;
    const key = `${runs.map(({ rows, drafts = 0 }) => `${rows}/${drafts}`)} ${wanted} ${hidden?.rows}`;
    const program = programs.get(key) ?? this.record(runs, wanted, hidden);
    programs.delete(key);
    programs.set(key, program);
    if (programs.size > KEPT_PROGRAMS) programs.delete(programs.keys().next().value as string);
    return program;
  }

  private record(shapes: readonly RunShape[], wanted: readonly number[], hidden?: HiddenWish): Replayable {
    const places = new Places(this.memory);
    const positions = places.inputBlock.tensor(1, shapes.length);
    const states = shapes.map((_, i: number) => new AliasState(this.layout, this.size, positions.sliceColumns(i, 1)));
    const runs = shapes.map(
      ({ firstRow, rows, drafts }, i: number): Run => ({ firstRow, rows, drafts, position: 0, state: states[i] }),
    );
    const recording = this.network.record({ places, runs, hidden, placeOf: placeOfSite }, wanted);
    return { executable: this.executable(recording, this.compile), states };
  }

  private readonly compile: Compile = (calls) => this.cpu.compile(calls);

  private executable(recording: Recording, compile: Compile): Executable {
    const { calls, commits } = recording;
    return new Executable(recording, compile(calls), commits.length > 0 ? this.committer(commits, compile) : undefined);
  }

  /** Records the commit of each count of accepted drafts when it is first needed. */
  private committer(commits: readonly Commit[], compile: Compile): (run: number, rows: number) => Executable {
    const recorded = new Map<string, Executable>();
    const record = (run: number, rows: number): Executable => {
      const places = new Places(this.memory);
      const marks = places.mark();
      for (const commit of commits) {
        if (commit.run === run) commit.record(places.at(commit.place), rows);
        places.rewind(marks);
      }
      places.flush();
      return this.executable(places.recording, compile);
    };
    return (run: number, rows: number): Executable => {
      const executable = recorded.get(`${run} ${rows}`) ?? record(run, rows);
      recorded.set(`${run} ${rows}`, executable);
      return executable;
    };
  }
}
