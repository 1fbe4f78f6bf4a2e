import { chooseBackend } from "../backends/select.js";
import { formatBytes, TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { checkRange } from "../formats/checksums.js";
import { WatchedFiles } from "../formats/identity.js";
import type { Manifest } from "../formats/packed/pack-manifest.js";
import { buildHead, locateHead } from "../models/prediction-head.js";
import { buildModel } from "../models/registry.js";
import { locateTower } from "../models/vision.js";
import { cpuCores } from "../platform/cores.js";
import { memoryLimits } from "../platform/memory.js";
import type { TrunkForm } from "../quant/encoders.js";
import { VQ3R, VQ4P, type VqCodec } from "../quant/vq.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { ExpertChoice } from "./choices.js";
import { companionFiles } from "./companions.js";
import { describePack } from "./describe.js";
import { ExpertFile } from "./expert-file.js";
import { readingBytes } from "./matrix-reader.js";
import { type OutputFile, OutputFolder } from "./output.js";
import { Tools } from "./tools.js";
import { trunkFiles } from "./trunk-files.js";

export interface ConvertOptions {
  readonly experts: ExpertChoice;
  readonly trunk: TrunkForm;
  readonly ramBytes?: number;
  readonly threads?: number;
  readonly backend?: string;
  /** Counts the bytes of the output, those that an earlier try wrote included. */
  readonly onProgress?: (step: { phase: "trunk" | "experts"; done: number; total: number }) => void;
  readonly onNotice?: (message: string) => void;
}

export interface Converted {
  readonly path: string;
  readonly trunkBytes: number;
  readonly expertBytes: number;
}

interface Source {
  readonly checkpoint: Checkpoint;
  readonly hasHead: boolean;
}

const CODECS: Record<ExpertChoice, VqCodec | undefined> = { keep: undefined, vq3r: VQ3R, vq4p: VQ4P };

const MIB = 2 ** 20;
/** Node, the encoder's buffers, and the samples and chunks that wait for the garbage collector. */
const FIXED_BYTES = 192 * MIB;
const THREAD_BYTES = MIB / 4;
const TENSOR_ENTRY_BYTES = 1024;

const totalBytes = (files: readonly OutputFile[]): number =>
  files.reduce((sum: number, file: OutputFile): number => sum + file.bytes, 0);

/** One expert is in memory at a time, so the need does not grow with the budget, nor with the number of experts. */
function checkMemory(workingBytes: number, budgetBytes: number | undefined): void {
  const neededBytes = FIXED_BYTES + workingBytes;
  const { availableBytes } = memoryLimits();
  if (neededBytes <= (budgetBytes ?? availableBytes)) return;
  const least = `--ram ${Math.ceil(neededBytes / MIB)}M`;
  const shortage =
    budgetBytes === undefined
      ? `${formatBytes(availableBytes)} is available. Close other programs, or insist with ${least}`
      : `the budget is ${formatBytes(budgetBytes)}. Use ${least} or more`;
  throw new TierwiseError(`The conversion needs ${formatBytes(neededBytes)} of memory, and ${shortage}.`);
}

/** The most that reading one of a bank's experts takes. */
const readerBytes = (bank: ExpertBank): number =>
  Math.max(bank.envelope?.(0).extent.bytes ?? 0, ...bank.sources(0).map(readingBytes));

async function writeFiles(
  folder: OutputFolder,
  files: readonly OutputFile[],
  report: (done: number, total: number) => void,
): Promise<void> {
  const total = totalBytes(files);
  const missing = files.filter((file: OutputFile): boolean => !folder.has(file));
  let done = total - totalBytes(missing);
  for (const file of missing) {
    await folder.replace(file, (written: number): void => report(done + written, total));
    done += file.bytes;
  }
}

/** The model with its prediction head's tensors, where those are in a side file. */
function withHead(model: Checkpoint, { onNotice = (): void => {} }: ConvertOptions): Source {
  const head = locateHead(model, buildModel(model), undefined, onNotice);
  const tensors = head && head !== model ? new Map([...head.tensors, ...model.tensors]) : model.tensors;
  return { checkpoint: { ...model, tensors }, hasHead: head !== undefined };
}

async function writePack(
  { checkpoint: source, hasHead }: Source,
  path: string,
  options: ConvertOptions,
  tools: Tools,
  threads: number,
  files: WatchedFiles,
): Promise<Converted> {
  const { parts, notices } = buildModel(source);
  for (const message of notices) options.onNotice?.(message);
  const { banks } = parts;
  if (banks.length === 0) {
    throw new TierwiseError(`${source.name} has no routed experts, so there is nothing to convert. Run it as it is.`);
  }
  if (hasHead) banks.push(...(buildHead(source)?.builder.banks ?? []));
  const experts = banks.map((bank: ExpertBank): ExpertFile => new ExpertFile(bank, tools));
  const expertRecords = new Map(experts.map(({ records }: ExpertFile) => [records.layer, records]));
  const found = locateTower(source, buildModel(source));
  const tower = found.kind === "none" ? undefined : found;
  const isOwn = tower?.source === source;
  const trunk = trunkFiles({ ...source, expertRecords }, options.trunk, tools, hasHead, isOwn ? tower.kind : undefined);
  const companions = companionFiles(source, isOwn ? undefined : tower?.source.path);

  // A buffer that has been outgrown may not yet be collected, hence twice the largest.
  const expertBytes =
    2 * Math.max(...experts.map((file, i): number => file.records.recordBytes + readerBytes(banks[i])));
  checkMemory(expertBytes + threads * THREAD_BYTES + source.tensors.size * TENSOR_ENTRY_BYTES, options.ramBytes);
  const origin = { fingerprint: source.fingerprint, experts: options.experts, trunk: options.trunk };
  const folder = new OutputFolder(path, origin, files.identity);
  folder.check(source.path, [...companions, ...trunk, ...experts]);
  // Damage in the source must not get a new checksum.
  for (const range of source.checksums ?? []) checkRange(range);

  const onWait = (): void => options.onNotice?.(`Waiting for another conversion into ${folder.path}.`);
  await folder.fill(async (): Promise<Manifest> => {
    const { onProgress } = options;
    await writeFiles(folder, [...companions, ...trunk], (done, total) => onProgress?.({ phase: "trunk", done, total }));
    await writeFiles(folder, experts, (done, total) => onProgress?.({ phase: "experts", done, total }));
    files.checkPaths();
    return describePack(folder.path, { companions, trunk, experts }, source, origin);
  }, onWait);
  return { path: folder.path, trunkBytes: totalBytes(trunk), expertBytes: totalBytes(experts) };
}

/** Writes a packed model into the folder `path`, or finishes one. The bytes depend on no option but the two codecs. */
export async function convertModel(model: Checkpoint, path: string, options: ConvertOptions): Promise<Converted> {
  const codec = CODECS[options.experts];
  const choice = chooseBackend(options.backend);
  if (choice.notice) options.onNotice?.(choice.notice);
  const threads = Math.min(options.threads ?? cpuCores().threads, choice.maxThreads);
  const source = withHead(model, options);
  const files = new WatchedFiles(source.checkpoint);
  const backend = choice.start(threads, threads);
  const tools = new Tools(backend, codec);
  try {
    return await writePack(source, path, options, tools, threads, files);
  } finally {
    tools.free();
    backend.close();
    files.close();
  }
}
