import type { CardLink } from "../../backends/gpu/link.js";
import {
  type CardSpeeds,
  PROBE_BYTES,
  probeCard,
  probeHost,
  type Speeds,
  type Trial,
} from "../../backends/gpu/probe.js";
import type { KernelCall } from "../../backends/kernels.js";
import { type MatrixShape, placeMatrix, storedBytes } from "../../backends/matrix.js";
import { Region } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import { sum } from "../../numbers.js";
import type { CardSpec, Hardware, Workload } from "../../policy/placement/layout.js";
import { type Candidate, rankLayouts } from "../../policy/placement/placement.js";
import { F16 } from "../../quant/plain.js";
import type { VramPlan } from "../../store/experts/vram.js";
import type { HostBlueprint } from "./host-plan.js";
import type { OpenCards } from "./open-cards.js";
import type { RuntimeOptions } from "./options.js";
import { survey } from "./survey.js";

const MIB = 2 ** 20;
/** What is assumed where nothing is measured: a desktop with a modest card and a fast disk. */
const USUAL_HOST: Speeds = { bytesPerSecond: 40e9, batchBytesPerSecond: 200e9 };
const USUAL_CARD: CardSpeeds = {
  bytesPerSecond: 300e9,
  batchBytesPerSecond: 3000e9,
  callSeconds: 3e-6,
  waitSeconds: 20e-6,
  busBytesPerSecond: 8e9,
};
const USUAL_DISK_BYTES_PER_SECOND = 2e9;
/** Of a card's budget, for the activations of a chunk. */
const SCRATCH_SHARE = 1 / 8;
const LEAST_CHUNK = 32;
const LEAST_UPLOAD_ROWS = 8;

/** Every decision about the cards. */
export interface CardPlan {
  readonly workload: Workload;
  readonly hardware: Hardware;
  readonly probed: boolean;
  /** Quickest first. The first is the one in use. */
  readonly candidates: readonly Candidate[];
  readonly vram: VramPlan;
  readonly chunk: number;
}

/** `--vram`, or else what is free less some room for the desktop to grow. A card that is opened twice is halved. */
export function budgetOf({ device }: CardLink, links: readonly CardLink[], vramBytes: number | undefined): number {
  const { card, freeBytes } = device;
  const sharers = links.filter((link: CardLink): boolean => link.device.card.index === card.index).length;
  const desktopBytes = Math.min(Math.max(card.totalBytes / 16, 384 * MIB), 1536 * MIB, freeBytes / 4);
  if (vramBytes === undefined) return Math.floor((freeBytes - desktopBytes) / sharers);
  // WebGPU often has to guess what is free, so there the user knows better.
  return card.api === "webgpu" ? vramBytes : Math.min(vramBytes, Math.floor(freeBytes / sharers));
}

/** The largest chunk whose activations take a fair share of the card. */
function chunkOn({ device }: CardLink, budgetBytes: number, { memory, needs }: HostBlueprint): number {
  let { chunk } = memory;
  const halve = (): number => 2 ** (Math.ceil(Math.log2(chunk)) - 1);
  while (chunk > LEAST_CHUNK && needs.arenaBytes(chunk) > budgetBytes * SCRATCH_SHARE) chunk = halve();
  while (chunk > 1 && needs.arenaBytes(chunk) > Math.min(budgetBytes / 2, device.maxRegionBytes)) chunk = halve();
  return chunk;
}

/** A product with the trunk's largest matrix that every card can multiply. */
function trialFor(
  { model, arithmetic, memory }: HostBlueprint,
  links: readonly CardLink[],
  leastBudgetBytes: number,
): Trial {
  const nowhere = { region: new Region(), offset: 0 };
  const callWith = (shape: MatrixShape): KernelCall => {
    const input = { values: Tensor.at(nowhere, 1, shape.cols), planes: 0 as const };
    return {
      kernel: "multiply",
      args: [[{ matrix: placeMatrix(shape, nowhere), input, out: Tensor.at(nowhere, 1, shape.rows) }]],
    };
  };
  const shapes = model.parts.trunk.sources.sort((a, b): number => storedBytes(b) - storedBytes(a));
  const { encoding, rows, cols } = shapes.find((shape) =>
    links.every(({ device }) => !device.lacks(callWith(shape))),
  ) ?? { ...shapes[0], encoding: F16 };
  const tokenBytes = memory.trunkBytesPerToken + memory.expertBytesPerToken;
  const bytes = Math.min(PROBE_BYTES, tokenBytes, leastBudgetBytes / 4, (memory.budgetBytes - memory.runtimeBytes) / 2);
  return { shape: { encoding, rows, cols }, planes: arithmetic.planes, bytes };
}

async function probe(host: HostBlueprint, links: readonly CardLink[], trial: Trial): Promise<[Speeds, CardSpeeds[]]> {
  const cards: CardSpeeds[] = [];
  for (const link of links) cards.push(await probeCard(link, trial));
  const cpu = host.choice.start(host.threads, host.fastThreads);
  return [await probeHost(cpu, trial).finally((): void => cpu.close()), cards];
}

/** Rounded to a power of two, so that noise in the probe seldom changes it. */
function uploadRowsOn(card: CardSpeeds, host: Speeds): number {
  const savedSeconds = 1 / host.batchBytesPerSecond - 1 / card.batchBytesPerSecond;
  if (savedSeconds <= 0) return Infinity;
  return Math.max(LEAST_UPLOAD_ROWS, 2 ** Math.ceil(Math.log2(1 / card.busBytesPerSecond / savedSeconds)));
}

/** `spareBytes` is the RAM that is left for experts when nothing is on a card. */
export async function planCards(
  host: HostBlueprint,
  spareBytes: number,
  { links, insisted }: OpenCards,
  { vramBytes, place = "auto", home = "auto", probe: mayProbe = true }: RuntimeOptions,
  heat: Float32Array | undefined,
): Promise<CardPlan> {
  const budgets = links.map((link: CardLink): number => budgetOf(link, links, vramBytes));
  const chunks = links.map((link: CardLink, card: number): number => chunkOn(link, budgets[card], host));
  const devices = links.map(({ device }: CardLink) => device);
  const workload = { ...survey(host.model, host.arithmetic, host.memory, devices), heat };
  const probed = place === "auto" && mayProbe;
  const [hostSpeeds, speeds] = probed
    ? await probe(host, links, trialFor(host, links, Math.min(...budgets)))
    : [USUAL_HOST, links.map((): CardSpeeds => USUAL_CARD)];
  const hardware = {
    host: { bytesPerSecond: hostSpeeds.bytesPerSecond, diskBytesPerSecond: USUAL_DISK_BYTES_PER_SECOND, spareBytes },
    cards: devices.map(({ card, maxRegionBytes }, i: number): CardSpec => {
      const scratchBytes = host.needs.arenaBytes(chunks[i]);
      return {
        ...speeds[i],
        budgetBytes: scratchBytes > maxRegionBytes ? 0 : budgets[i],
        scratchBytes,
        unified: card.unified,
      };
    }),
  };
  const candidates = rankLayouts(workload, hardware, { place, home, insisted });
  const [{ layout }] = candidates;
  return {
    workload,
    hardware,
    probed,
    candidates,
    vram: { ...layout, uploadRows: speeds.map((card: CardSpeeds): number => uploadRowsOn(card, hostSpeeds)) },
    chunk: Math.min(
      host.memory.chunk,
      ...chunks.filter((_: number, card: number): boolean => layout.usedBytes[card] > 0),
    ),
  };
}

export const usesCards = ({ candidates }: CardPlan): boolean => sum(candidates[0].layout.usedBytes) > 0;
