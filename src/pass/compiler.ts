import type { Backend } from "../backends/backend.js";
import { eagerProgram } from "../backends/program.js";
import type { Run } from "../layers/layer.js";
import type { Site } from "../store/sites.js";
import { Executable } from "./executable.js";
import type { Network } from "./network.js";
import type { PassMemory } from "./places.js";
import { Places } from "./places.js";
import type { PassContext } from "./recording.js";
import type { SequenceState, StateLayout, StateSize } from "./state.js";
import { AliasState } from "./state.js";

/** The counts of sequences that decode together change slowly, so a few programs serve. */
export const KEPT_PROGRAMS = 4;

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
  eager(runs: readonly Run[], wanted: readonly number[]): Executable {
    const places = new Places(this.memory);
    const askToGoOn = (): void => places.recording.act(({ cancelled }: PassContext): boolean => !cancelled());
    const recording = this.network.record({ places, runs, placeOf: placeOfSite }, wanted, askToGoOn);
    return new Executable(recording, eagerProgram(this.cpu.kernels, recording.calls));
  }

  /** The program for these row counts, pointed at these sequences. Their states must be on the host. */
  replayed(runs: readonly Run[], wanted: readonly number[]): Executable {
    const { executable, states } = this.programFor(runs, wanted);
    for (let i = 0; i < runs.length; i++) states[i].pointAt(runs[i].state as SequenceState, runs[i].position);
    return executable;
  }

  programFor(runs: readonly Pick<Run, "firstRow" | "rows">[], wanted: readonly number[]): Replayable {
    const { programs } = this;
    const key = `${runs.map(({ rows }) => rows)} ${wanted}`;
    const program = programs.get(key) ?? this.record(runs, wanted);
    programs.delete(key);
    programs.set(key, program);
    if (programs.size > KEPT_PROGRAMS) programs.delete(programs.keys().next().value as string);
    return program;
  }

  private record(shapes: readonly Pick<Run, "firstRow" | "rows">[], wanted: readonly number[]): Replayable {
    const places = new Places(this.memory);
    const positions = places.inputBlock.tensor(1, shapes.length);
    const states = shapes.map((_, i: number) => new AliasState(this.layout, this.size, positions.sliceColumns(i, 1)));
    const runs = shapes.map(
      ({ firstRow, rows }, i: number): Run => ({ firstRow, rows, position: 0, state: states[i] }),
    );
    const recording = this.network.record({ places, runs, placeOf: placeOfSite }, wanted);
    return { executable: new Executable(recording, this.cpu.compile(recording.calls)), states };
  }
}
