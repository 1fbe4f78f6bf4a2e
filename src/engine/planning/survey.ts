import type { Device, KernelCall } from "../../backends/gpu/device.js";
import type { Remote } from "../../backends/gpu/link.js";
import { type MatrixShape, PANEL_ROWS, packedRowBytes, storedBytes } from "../../backends/matrix.js";
import { Region, roundUp } from "../../backends/memory.js";
import { Ops } from "../../backends/ops.js";
import { formatBytes } from "../../errors.js";
import type { Pass } from "../../layers/layer.js";
import { cacheBytes, cacheRowBytes, SequenceState } from "../../layers/state.js";
import type { BuiltModel } from "../../models/registry.js";
import { sum } from "../../numbers.js";
import { Places } from "../../pass/places.js";
import type { Bank, Component, Workload } from "../../policy/placement/layout.js";
import type { MemoryPlan } from "../../policy/plan.js";
import { commonTensors, type ExpertBank, slotBytes } from "../../store/experts/bank.js";
import type { Site } from "../../store/sites.js";
import { dryRun, emptyPass, idleKernels } from "./dry-run.js";
import type { Arithmetic } from "./sizing.js";

/** How full the context is taken to be, when a token's reads of the KV cache are priced. */
const USUAL_CONTEXT_SHARE = 1 / 4;

/** Gives each site a card of its own. */
class SeparatePlaces extends Places {
  override of(site: Site): Pass {
    return this.at(site.index);
  }
}

/** The kernel calls of each site, and then of each bank. */
async function listCalls(model: BuiltModel, { planes, valueBytes }: Arithmetic): Promise<KernelCall[][]> {
  const { sites, banks } = model.parts;
  const calls = [...sites.all, ...banks].map((): KernelCall[] => []);
  const listeners = calls.map(
    (own: KernelCall[]): Remote => ({
      ops: new Ops(
        idleKernels((call: KernelCall): void => void own.push(call)),
        new Region(Infinity),
        planes,
      ),
      send(): void {},
      async fetch(): Promise<void> {},
      flush(): void {},
    }),
  );
  const pass = emptyPass(model, valueBytes, (bank: ExpertBank) => ({ ...bank, place: sites.all.length + bank.index }));
  await dryRun(
    model.network,
    new SeparatePlaces(pass, new Ops(idleKernels(), new Region(Infinity), planes), listeners),
  );
  return calls;
}

function lackOf(device: Device, calls: readonly KernelCall[], sizes: readonly number[]): string | undefined {
  const largest = Math.max(0, ...sizes);
  if (largest > device.maxRegionBytes) return `buffers of ${formatBytes(largest)}`;
  for (const call of calls) {
    const lack = device.lacks(call);
    if (lack) return lack;
  }
  return undefined;
}

/** Describes a model that was built for the host, in the placer's terms. */
export async function survey(
  model: BuiltModel,
  arithmetic: Arithmetic,
  { context, sequences }: MemoryPlan,
  devices: readonly Device[],
): Promise<Workload> {
  const { sites, trunk, banks, state: layout, expertsPerToken } = model.parts;
  const calls = await listCalls(model, arithmetic);
  const state = new SequenceState(layout, { context, valueBytes: arithmetic.valueBytes });

  const components = sites.all.map((site: Site): Component => {
    const { matrices, sizes } = trunk.weightsOf(site);
    const caches = layout.caches.flatMap((shape, cache: number) =>
      shape.site === site ? [state.cache({ cache })] : [],
    );
    const tensorSizes = layout.tensors.filter((shape) => shape.site === site).map(({ rows, cols }) => rows * cols * 4);
    const stateSizes = [...caches.map(cacheBytes), ...tensorSizes].map((bytes: number): number => roundUp(bytes, 64));
    // The head alone can be cut into panels.
    const whole =
      site.name === "lmhead" ? matrices.map((shape: MatrixShape) => PANEL_ROWS * packedRowBytes(shape)) : sizes;
    const unaligned = caches.some((cache) => cacheRowBytes(cache) % 4 !== 0) ? "KV caches of an odd width" : undefined;
    return {
      name: site.name,
      layer: site.layer,
      parent: site.parent?.index,
      weightBytes: sum(sizes),
      stateBytes: sequences * sum(stateSizes),
      bytesPerToken:
        sum(matrices.map(storedBytes)) + 2 * sum(tensorSizes) + USUAL_CONTEXT_SHARE * sum(caches.map(cacheBytes)),
      kernelCalls: calls[site.index].length,
      lacks: devices.map((device: Device) => unaligned ?? lackOf(device, calls[site.index], [...whole, ...stateSizes])),
    };
  });

  const describeBank = (bank: ExpertBank): Bank => {
    const commonBytes = sum(commonTensors(bank).map(({ rows, cols }): number => roundUp(rows * cols * 4, 64)));
    const own = calls[sites.all.length + bank.index];
    return {
      layer: bank.layer,
      router: sites.all.findIndex(({ name, layer }: Site): boolean => name === "router" && layer === bank.layer),
      slotBytes: slotBytes(bank),
      commonBytes,
      lacks: devices.map((device: Device) => lackOf(device, own, [slotBytes(bank), commonBytes])),
    };
  };
  return { components, banks: banks.map(describeBank), expertsPerLayer: banks[0]?.experts ?? 0, expertsPerToken };
}
