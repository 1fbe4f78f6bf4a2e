import type { DeviceKernels } from "../gpu/device.js";
import { type KeySource, keySources, mostKeys, tokenWork } from "../gpu/key-sources.js";
import { roundUp } from "../memory.js";
import {
  type Attending,
  cacheRowValues,
  type Indexing,
  type KeySelection,
  type KvCache,
  type PooledKeys,
} from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, WARP } from "./compute-queue.js";
import { itemsPerLaunch } from "./hardware.js";
import { declareKernel } from "./modules.js";
import { addressOf, type RecordWriter } from "./records.js";
import { ceilLog2 } from "./steps.js";

// These mirror native/cuda/cache.cuh, attention.cuh and modules/selection.cu.
export const MAX_KEY_SIZE = 576;
export const MAX_VALUE_SIZE = 512;
const THREADS = 256;
const BLOCK_QUERIES = 16;
const ATTENTION_BYTES = 160;
const SELECTION_BYTES = 112;
const [IN_FLOATS, IN_HALVES, MERGE] = ["attend_floats", "attend_halves", "merge_splits"].map((name: string) =>
  declareKernel("attention", name),
);
const [SCORE, CHOOSE] = ["score_groups", "choose_groups"].map((name: string) => declareKernel("selection", name));

/** For the sums of splits, or the scores of groups. */
const WORKSPACE_BYTES = 32 << 20;
export const MAX_SCORED_GROUPS = WORKSPACE_BYTES / 4;
const MAX_GRID_ROWS = 65535;
const BLOCKS_PER_MULTIPROCESSOR = 2;
/** Fewer keys than this are not worth a second launch, and a split of fewer than the next is not worth a block. */
const UNSPLIT_KEYS = 128;
const LEAST_SPLIT_KEYS = 64;

export function writeCache(record: RecordWriter, cache: KvCache): RecordWriter {
  record.address(addressOf(cache)).whole(cache.capacity);
  record.whole(cacheRowValues(cache) * cache.valueBytes).whole(cache.keySize);
  return record.whole(cache.valueAt).whole(cache.valueSize).whole(cache.valueBytes);
}

const suitsTensorCores = ({ valueBytes, keySize, valueSize, valueAt, offset }: KvCache): boolean =>
  valueBytes === 2 && keySize % 32 === 0 && valueSize % 32 === 0 && valueAt % 8 === 0 && offset % 16 === 0;

/** How one source's launch is laid out. */
interface Grid {
  /** The chosen groups, unless every token still sees all keys. */
  readonly groups?: Tensor;
  /** What a token's heads take of a block's queries. Tokens that select keys share no block. */
  readonly places: number;
  readonly blocks: number;
  readonly splits: number;
}

/** A split leaves a query's sums, its peak and its total. */
const partWords = ({ valueSize }: KvCache): number => valueSize + 2;
const tokenPartBytes = ({ cache, queries }: Attending): number => 4 * (queries.cols / cache.keySize) * partWords(cache);

export function attentionKernels(queue: ComputeQueue): Pick<DeviceKernels, "attend" | "attendPooled" | "selectKeys"> {
  const { hardware } = queue.context;
  const workspace = queue.context.make("cuMemAlloc_v2", WORKSPACE_BYTES);
  const wantedBlocks = BLOCKS_PER_MULTIPROCESSOR * hardware.multiprocessors;

  /** Enough to fill the card. As a text grows they double, so that a graph serves for long. */
  function splitsFor(keys: number, blocks: number, splitBytes: number): number {
    if (keys <= UNSPLIT_KEYS) return 1;
    const most = Math.min(wantedBlocks / blocks, WORKSPACE_BYTES / splitBytes);
    return Math.max(Math.min(1 << ceilLog2(Math.ceil(keys / LEAST_SPLIT_KEYS)), Math.floor(most)), 1);
  }

  /** Attention for so many tokens of a call: a launch for each source, and one that merges their splits. */
  function attendTokens(
    inputs: Attending,
    sources: readonly KeySource[],
    out: Tensor,
    first: number,
    tokens: number,
  ): void {
    const { cache, queries, scale, sinks } = inputs;
    const [position, heads] = [inputs.position + first, queries.cols / cache.keySize];
    const [end, sharing] = [position + tokens, heads / cache.heads];
    const grids = sources.map((source: KeySource): Grid => {
      const keys = mostKeys(source, end);
      const selects = keys < Math.floor(end / source.rowPositions);
      const groups = selects ? source.selection?.groups.sliceRows(first, tokens) : undefined;
      const places = groups ? roundUp(sharing, BLOCK_QUERIES) : sharing;
      const blocks = Math.ceil((tokens * places) / BLOCK_QUERIES);
      const splits = splitsFor(keys, blocks * cache.heads, sources.length * tokens * tokenPartBytes(inputs));
      return { groups, places, blocks, splits };
    });
    const allSplits = grids.reduce((count: number, { splits }: Grid): number => count + splits, 0);
    const write = (record: RecordWriter, source: KeySource, { groups, places }: Grid, firstSplit: number): void => {
      writeCache(record, source.cache).tensor(queries.sliceRows(first, tokens)).tensor(out.sliceRows(first, tokens));
      record.tensor(sinks).tensor(groups).rows(workspace, 0, partWords(cache)).whole(tokens).whole(position);
      record.whole(Math.min(source.window ?? end, end)).whole(source.selection?.groupSize ?? 1);
      record.whole(sharing).whole(places).whole(allSplits).whole(firstSplit).whole(source.rowPositions).real(scale);
    };
    for (let i = 0, firstSplit = 0; i < sources.length; firstSplit += grids[i++].splits) {
      const kernel = hardware.tensorCores && suitsTensorCores(sources[i].cache) ? IN_HALVES : IN_FLOATS;
      const record = queue.launch(kernel, grids[i].blocks, cache.heads, grids[i].splits, THREADS, ATTENTION_BYTES);
      write(record, sources[i], grids[i], firstSplit);
    }
    if (allSplits === 1) return;
    const record = queue.launch(MERGE, Math.ceil(cache.valueSize / WARP), heads, tokens, THREADS, ATTENTION_BYTES);
    write(record, sources[0], grids[0], 0);
  }

  function attendPooled(inputs: Attending, pooled: PooledKeys | undefined, out: Tensor): void {
    const sources = keySources(inputs, pooled);
    // With two sources, each token has at least two splits in the workspace.
    const withRoom = pooled ? Math.floor(WORKSPACE_BYTES / (2 * tokenPartBytes(inputs))) : MAX_GRID_ROWS;
    const atOnce = Math.min(itemsPerLaunch(hardware, tokenWork(inputs, sources)), withRoom, MAX_GRID_ROWS);
    for (let first = 0; first < out.rows; first += atOnce) {
      attendTokens(inputs, sources, out, first, Math.min(atOnce, out.rows - first));
    }
  }

  return {
    attend: (inputs: Attending, out: Tensor): void => attendPooled(inputs, undefined, out),
    attendPooled,

    selectKeys({ cache, position, queries, weights }: Indexing, { groups, groupSize }: KeySelection): void {
      const candidates = Math.floor((position + queries.rows) / groupSize);
      if (candidates <= groups.cols) return;
      const atOnce = Math.min(
        Math.floor(MAX_SCORED_GROUPS / candidates),
        MAX_GRID_ROWS,
        itemsPerLaunch(hardware, candidates * queries.cols),
      );
      const weightStride = weights.rows > 1 ? weights.stride : 0;
      for (let first = 0; first < queries.rows; first += atOnce) {
        const tokens = Math.min(atOnce, queries.rows - first);
        const write = (record: RecordWriter): void => {
          writeCache(record, cache).tensor(queries.sliceRows(first, tokens));
          record.rows(addressOf(weights) + 4 * first * weightStride, weights.cols, weightStride);
          record.tensor(groups.sliceRows(first, tokens)).rows(workspace, 0, candidates);
          record.whole(position + first).whole(groupSize);
        };
        write(queue.launch(SCORE, 1 << ceilLog2(Math.ceil(candidates / THREADS)), tokens, 1, THREADS, SELECTION_BYTES));
        write(queue.launch(CHOOSE, 1, tokens, 1, THREADS, SELECTION_BYTES));
      }
    },
  };
}
