import type { KernelCall } from "../kernels.js";
import { listArguments } from "../kernels.js";
import type { Matrix } from "../matrix.js";
import { packedBytes } from "../matrix.js";
import type { Span } from "../memory.js";
import { AliasRegion } from "../memory.js";
import type { Program, ProgramStop } from "../program.js";
import { KERNEL_PHASES, phaseOf, TIME_SLICE_MS } from "../program.js";
import type { Addon } from "./addon.js";
import { ArgumentWriter, type Call } from "./call.js";
import type { Jobs } from "./jobs.js";

/** Idle threads prefetch at most this much of the next product's weights, which is what their caches hold. */
const PREFETCH_BYTES = 1 << 20;

/** The numbers of a program that are addresses within one alias, and the base that they were last written with. */
interface Relocations {
  readonly indices: number[];
  base: number;
}

class ProgramWriter extends ArgumentWriter {
  readonly numbers: number[] = [];
  readonly relocations = new Map<AliasRegion, Relocations>();

  override real(value: number): this {
    this.numbers.push(value);
    return this;
  }

  override span(span: Span): this {
    const { region } = span;
    if (region instanceof AliasRegion) {
      const own = this.relocations.get(region) ?? { indices: [], base: region.base };
      this.relocations.set(region, own);
      own.indices.push(this.numbers.length);
    }
    return super.span(span);
  }
}

/** The weights that the first product after call `index` starts with, unless experts come before it. */
function weightsAfter(calls: readonly KernelCall[], index: number): Matrix | undefined {
  for (let next = index + 1; next < calls.length; next++) {
    const { kernel, args } = calls[next];
    if (kernel === "multiply") return args[0][0].matrix;
    if (kernel === "experts") break;
  }
  return undefined;
}

/** Calls written down as the numbers that native/program.c runs. */
export class NativeProgram implements Program {
  private readonly numbers: Float64Array;
  /** Where each step starts among them, and where the last ends. */
  private readonly starts: number[] = [];
  private readonly relocations: [AliasRegion, Relocations][];

  constructor(
    private readonly addon: Addon,
    private readonly call: Call,
    private readonly processor: number,
    encodings: readonly string[],
    jobs: Jobs,
    calls: readonly KernelCall[],
  ) {
    const writer = new ProgramWriter(encodings);
    const { numbers } = writer;
    for (const [index, kernelCall] of calls.entries()) {
      const { kernel } = kernelCall;
      const start = numbers.length;
      this.starts.push(start);
      writer.count(0).count(jobs.indexOf(kernelCall)).count(phaseOf(kernel));
      const next = kernel === "multiply" || kernel === "experts" ? weightsAfter(calls, index) : undefined;
      if (next) writer.count(Math.min(packedBytes(next), PREFETCH_BYTES)).span(next);
      else writer.count(0);
      listArguments(kernelCall, writer);
      numbers[start] = numbers.length - start - 1;
    }
    this.starts.push(numbers.length);
    this.numbers = Float64Array.from(numbers);
    this.relocations = [...writer.relocations];
  }

  run(first: number, end: number, phaseMs?: Float64Array): ProgramStop {
    const { call, starts } = this;
    if (first === 0) this.relocate();
    call.with(this.processor).count(starts[first]).count(starts[end]).count(TIME_SLICE_MS);
    const next = first + call.run(this.runNumbers);
    for (let phase = 0; phaseMs && phase < KERNEL_PHASES.length; phase++) phaseMs[phase] += call.list[1 + phase];
    return { next, missed: call.list[0] === 1 };
  }

  private readonly runNumbers = (count: number): number => this.addon.run_program(count, this.numbers);

  /** Follows the aliases that point elsewhere than in the last run. */
  private relocate(): void {
    for (const [alias, own] of this.relocations) {
      if (alias.base === own.base) continue;
      for (const index of own.indices) this.numbers[index] += alias.base - own.base;
      own.base = alias.base;
    }
  }
}
