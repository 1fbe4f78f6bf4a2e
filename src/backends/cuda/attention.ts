import type { DeviceKernels } from "../gpu/device.js";
import { roundUp } from "../memory.js";
import { type Attending, cacheRowValues, type Indexing, type KeySelection, type KvCache } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, WARP } from "./compute-queue.js";
import { declareKernel } from "./modules.js";
import { addressOf, type RecordWriter } from "./records.js";
import { ceilLog2 } from "./steps.js";

// These mirror native/cuda/cache.cuh, attention.cuh and modules/selection.cu.
export const MAX_KEY_SIZE = 576;
export const MAX_VALUE_SIZE = 512;
const THREADS = 256;
const BLOCK_QUERIES = 16;
const ATTENTION_BYTES = 144;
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

function writeCache(record: RecordWriter, cache: KvCache): RecordWriter {
  record.address(addressOf(cache)).whole(cache.capacity);
  record.whole(cacheRowValues(cache) * cache.valueBytes).whole(cache.keySize);
  return record.whole(cache.valueAt).whole(cache.valueSize).whole(cache.valueBytes);
}

const suitsTensorCores = ({ valueBytes, keySize, valueSize, valueAt, offset }: KvCache): boolean =>
  valueBytes === 2 && keySize % 32 === 0 && valueSize % 32 === 0 && valueAt % 8 === 0 && offset % 16 === 0;

export function attentionKernels(queue: ComputeQueue): Pick<DeviceKernels, "attend" | "selectKeys"> {
  const workspace = queue.context.make("cuMemAlloc_v2", WORKSPACE_BYTES);
  const wantedBlocks = BLOCKS_PER_MULTIPROCESSOR * queue.context.hardware.multiprocessors;

  /** Enough to fill the card. As a text grows they double, so that a graph serves for long. */
  function splitsFor(keys: number, blocks: number, splitBytes: number): number {
    if (keys <= UNSPLIT_KEYS) return 1;
    const most = Math.min(wantedBlocks / blocks, WORKSPACE_BYTES / splitBytes);
    return Math.max(Math.min(1 << ceilLog2(Math.ceil(keys / LEAST_SPLIT_KEYS)), Math.floor(most)), 1);
  }

  return {
    attend({ cache, position, queries, scale, window, sinks, selection }: Attending, out: Tensor): void {
      const [tokens, heads] = [queries.rows, queries.cols / cache.keySize];
      const sharing = heads / cache.heads;
      const mostKeys = selection ? (selection.groups.cols + 1) * selection.groupSize - 1 : Number.POSITIVE_INFINITY;
      const groups = position + tokens > mostKeys ? selection?.groups : undefined;
      const places = groups ? roundUp(sharing, BLOCK_QUERIES) : sharing;
      const blocks = Math.ceil((tokens * places) / BLOCK_QUERIES);
      const seen = Math.min(position + tokens, window ?? mostKeys);
      const partWords = cache.valueSize + 2;
      const splits = splitsFor(seen, blocks * cache.heads, 4 * tokens * heads * partWords);
      const write = (record: RecordWriter): void => {
        writeCache(record, cache)
          .tensor(queries)
          .tensor(out)
          .tensor(sinks)
          .tensor(groups)
          .rows(workspace, 0, partWords);
        record.whole(tokens).whole(position);
        record.whole(Math.min(window ?? Number.POSITIVE_INFINITY, position + tokens)).whole(selection?.groupSize ?? 1);
        record.whole(sharing).whole(places).whole(splits).real(scale);
      };
      const kernel = suitsTensorCores(cache) ? IN_HALVES : IN_FLOATS;
      write(queue.launch(kernel, blocks, cache.heads, splits, THREADS, ATTENTION_BYTES));
      if (splits > 1)
        write(queue.launch(MERGE, Math.ceil(cache.valueSize / WARP), heads, tokens, THREADS, ATTENTION_BYTES));
    },

    selectKeys({ cache, position, queries, weights }: Indexing, { groups, groupSize }: KeySelection): void {
      const candidates = Math.floor((position + queries.rows) / groupSize);
      if (candidates <= groups.cols) return;
      const atOnce = Math.min(Math.floor(MAX_SCORED_GROUPS / candidates), MAX_GRID_ROWS);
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
