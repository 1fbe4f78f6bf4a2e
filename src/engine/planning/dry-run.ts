// Runs a model on one token with kernels that do nothing. No layer has to declare what it needs, and so none can
// declare it wrongly.
import { baselineKernels } from "../../backends/baseline/index.js";
import type { KernelCall } from "../../backends/gpu/device.js";
import type { Kernels } from "../../backends/kernels.js";
import { Region } from "../../backends/memory.js";
import type { Tensor } from "../../backends/tensor.js";
import type { Pass } from "../../layers/layer.js";
import { SequenceState } from "../../layers/state.js";
import type { BuiltModel } from "../../models/registry.js";
import type { Network } from "../../pass/network.js";
import type { Places } from "../../pass/places.js";
import type { Demand } from "../../policy/residency.js";
import { type ExpertBank, placeExpert } from "../../store/experts/bank.js";
import type { CardBank, ExpertStream, WeightStore } from "../../store/store.js";

export function idleKernels(hear?: (call: KernelCall) => void): Kernels {
  const idle =
    (kernel: string) =>
    (...args: unknown[]): void =>
      hear?.({ kernel, args } as KernelCall);
  return {
    ...Object.fromEntries(Object.keys(baselineKernels).map((name: string) => [name, idle(name)])),
    write(): void {},
    read: (x: Tensor): Float32Array => new Float32Array(x.rows * x.cols),
  } as unknown as Kernels;
}

/** What the `Places` of a dry run need. `cardOf` says where a bank's experts are, if not in RAM. */
export function emptyPass(
  { parts }: BuiltModel,
  valueBytes: number,
  cardOf?: (bank: ExpertBank) => CardBank,
): Pick<Pass, "store" | "tokens" | "runs"> {
  const state = new SequenceState(parts.state, { context: parts.maxContext, valueBytes });
  const store: WeightStore = {
    fetchExperts(bank: ExpertBank, demand: Demand): ExpertStream {
      const matrices = placeExpert(bank, { region: new Region(), offset: 0 });
      const card = cardOf?.(bank);
      const ready = demand.experts.map((expert: number) => ({ expert, matrices, card }));
      return { next: async () => ready.splice(0) };
    },
    async readRows(): Promise<void> {},
  };
  return { store, tokens: new Int32Array(1), runs: [{ firstRow: 0, rows: 1, position: 0, state }] };
}

export async function dryRun(network: Network, places: Places): Promise<void> {
  await network.forward(places, { rows: [0], receive(): void {} }, (): boolean => false);
}
