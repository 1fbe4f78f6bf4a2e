import { multiplyExperts } from "../../backends/expert-products.js";
import type { CardCall, Device } from "../../backends/gpu/device.js";
import { lackOf } from "../../backends/gpu/device.js";
import type { KernelCall } from "../../backends/kernels.js";
import { type MatrixShape, PANEL_ROWS, packedRowBytes, storedBytes } from "../../backends/matrix.js";
import { Region, roundUp } from "../../backends/memory.js";
import type { Planes } from "../../backends/operands.js";
import { Ops } from "../../backends/ops.js";
import { formatBytes } from "../../errors.js";
import type { BuiltModel } from "../../models/registry.js";
import { sum } from "../../numbers.js";
import { Places } from "../../pass/places.js";
import { Recording } from "../../pass/recording.js";
import { readyInputs, reserveWork } from "../../pass/routed-experts.js";
import { cacheBytes, cacheRowBytes, SequenceState } from "../../pass/state.js";
import type { Bank, Component, Workload } from "../../policy/placement/layout.js";
import type { MemoryPlan } from "../../policy/plan.js";
import { type ExpertBank, slotBytes } from "../../store/experts/bank.js";
import { CardBank } from "../../store/experts/card-bank.js";
import type { Site } from "../../store/sites.js";
import { dryRun, endlessMemory } from "./dry-run.js";
import type { Arithmetic } from "./sizing.js";

/** How full the context is taken to be, when a token's reads of the KV cache are priced. */
const USUAL_CONTEXT_SHARE = 1 / 4;

/** The calls with which a card would compute one of a bank's experts. */
function expertCalls(bank: ExpertBank, planes: Planes): KernelCall[] {
  const { calls, kernels } = new Recording();
  const ops = new Ops(kernels, new Region(Infinity), planes);
  const work = reserveWork(ops, bank, "silu", ops.tensor(1, bank.shapes[0].cols), ops.tensor(1, 1));
  readyInputs(kernels, work);
  multiplyExperts(kernels, work, [{ expert: 0, start: { region: new Region(), offset: 0 }, rows: 1 }], 0);
  return calls;
}

/** The kernel calls of each site, which are found by giving each a card of its own. */
function siteCalls(model: BuiltModel, { planes, valueBytes }: Arithmetic): CardCall[][] {
  const calls = model.parts.sites.all.map((): CardCall[] => []);
  const places = new Places(endlessMemory(model, planes, calls.length));
  for (const { onCard } of dryRun(model, valueBytes, places, (site: Site): number => site.index).actions) {
    if (onCard) calls[onCard.card].push(onCard.call);
  }
  return calls;
}

function firstLack(device: Device, calls: readonly CardCall[], sizes: readonly number[]): string | undefined {
  const largest = Math.max(0, ...sizes);
  if (largest > device.maxRegionBytes) return `buffers of ${formatBytes(largest)}`;
  for (const call of calls) {
    const lack = lackOf(device, call);
    if (lack) return lack;
  }
  return undefined;
}

/** Describes a model that was built for the host, in the placer's terms. */
export function survey(
  model: BuiltModel,
  arithmetic: Arithmetic,
  { context, sequences }: MemoryPlan,
  devices: readonly Device[],
): Workload {
  const { sites, trunk, banks, state: layout, expertsPerToken } = model.parts;
  const calls = siteCalls(model, arithmetic);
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
    const shared = site.sharesCache ? "KV caches that layers share" : undefined;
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
      lacks: devices.map(
        (device: Device) => shared ?? unaligned ?? firstLack(device, calls[site.index], [...whole, ...stateSizes]),
      ),
    };
  });

  const describeBank = (bank: ExpertBank): Bank => {
    const commonBytes = new CardBank(bank).region.bytes;
    const own = expertCalls(bank, arithmetic.planes);
    return {
      layer: bank.layer,
      router: sites.all.findIndex(({ name, layer }: Site): boolean => name === "router" && layer === bank.layer),
      slotBytes: slotBytes(bank),
      commonBytes,
      lacks: devices.map((device: Device) => firstLack(device, own, [slotBytes(bank), commonBytes])),
    };
  };
  return { components, banks: banks.map(describeBank), expertsPerLayer: banks[0]?.experts ?? 0, expertsPerToken };
}
