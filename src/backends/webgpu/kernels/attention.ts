import { type KeySource, keySources, mostKeys, tokenWork } from "../../gpu/key-sources.js";
import type { Attending, PooledKeys } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import { MAX_WORK } from "../commands.js";
import { MAX_WORKGROUPS } from "../flags.js";
import { type Launcher, SCRATCH_WORDS } from "../launcher.js";
import { type Shader, variants } from "../shader.js";
import { addCache, type CacheReader, readerOf } from "./cache.js";
import { bitsFor, entryPoint, forElements, runElements } from "./common.js";

/** The threads of a workgroup, and the keys that it takes at a time. */
const KEYS = 128;
/** What workgroup memory has room for, with one and with two vectors of four queries. */
export const MAX_KEY_SIZE = 768;
const MAX_KEY_SIZE_OF_EIGHT = 320;
export const MAX_VALUE_SIZE = 8 * KEYS;
/** Keys are split until there are about this many workgroups. */
const WANTED_WORKGROUPS = { card: 512, software: 8 };
const MAX_SPLITS = 128;

/** `NOTHING` stands for minus infinity. A split leaves its sums in the scratch, and then its peak and its total. */
const SHARED = `
  const NOTHING = -1e30f;
  fn partial_at(token: u32, head: u32, split: u32) -> u32 {
    return ((token * (p.out.cols / p.value_size) + head) * p.splits + split) * (p.value_size + 2);
  }
  fn finish(token: u32, head: u32, column: u32, sum: f32, peak: f32, total: f32) {
    var sink = NOTHING;
    if (p.sinks.cols > 0) { sink = sinks(0, head); }
    let top = max(peak, sink);
    let kept = exp(peak - top);
    set_out(token, head * p.value_size + column, sum * kept / (total * kept + exp(sink - top)));
  }`;

/**
 * A workgroup takes `vectors` x 4 queries of one KV head through its split of the keys, with a running softmax. For the
 * scores a thread has a key. For the sums it has eight columns of the values, and its team has every so many keys.
 * The dispatch has `own_splits` of the softmax's `splits`, and a row of its cache stands for `row_positions` positions.
 */
function attendShader(reader: CacheReader, vectors: number): Shader {
  return {
    operands: { queries: "read", cache: reader.access, sinks: "read", groups: "read", out: "write", partials: "write" },
    numbers: {
      value_size: "u32",
      splits: "u32",
      first_split: "u32",
      own_splits: "u32",
      row_positions: "u32",
      key_size: "u32",
      value_at: "u32",
      position: "u32",
      window: "u32",
      group_size: "u32",
      sharing: "u32",
      heads_each: "u32",
      tokens_each: "u32",
      lane_bits: "u32",
      scale: "f32",
    },
    body: `
      ${reader.source} ${SHARED}
      const KEYS = ${KEYS}u;
      const VECTORS = ${vectors}u;
      // The queries, as [key size, vectors], and at the end the teams' sums.
      var<workgroup> held: array<vec4f, ${vectors === 1 ? MAX_KEY_SIZE : 2 * MAX_KEY_SIZE_OF_EIGHT}>;
      var<workgroup> weights: array<vec4f, VECTORS * KEYS>;
      var<workgroup> peaks: array<vec4f, VECTORS * 16>;
      var<workgroup> rows: array<u32, KEYS>;

      fn deliver(token: u32, head: u32, split: u32, column: u32, sum: f32, peak: f32, total: f32) {
        if (p.splits == 1) {
          finish(token, head, column, sum, peak, total);
          return;
        }
        let at = partial_at(token, head, p.first_split + split);
        set_partials(0, at + column, sum);
        if (column > 0) { return; }
        set_partials(0, at + p.value_size, peak);
        set_partials(0, at + p.value_size + 1, total);
      }

      ${entryPoint(KEYS)} {
        let chunks = ceiling(p.sharing, p.heads_each);
        let kv_head = workgroup.y / chunks;
        let first_token = workgroup.z * p.tokens_each;
        let last_token = min(first_token + p.tokens_each, p.queries.rows) - 1;
        var tokens: array<vec4u, VECTORS>;
        var heads: array<vec4u, VECTORS>;
        // The last row that each query sees. Before the first it wraps around, and the query sees none.
        var newest: array<vec4u, VECTORS>;
        var peak: array<vec4f, VECTORS>;
        var totals: array<vec4f, VECTORS>;
        var sums: array<array<vec4f, 8>, VECTORS>;
        unroll (v < ${vectors}) {
          // Spare slots repeat a query, and so store the same numbers as another.
          let slots = 4 * v + vec4u(0, 1, 2, 3);
          let within = workgroup.y % chunks * p.heads_each + slots % p.heads_each;
          tokens[v] = min(first_token + slots / p.heads_each, vec4u(last_token));
          heads[v] = kv_head * p.sharing + min(within, vec4u(p.sharing - 1));
          newest[v] = (p.position + tokens[v] + 1) / p.row_positions - 1;
          peak[v] = vec4f(NOTHING);
        }
        for (var d = thread; d < ceiling(p.key_size, 32) * 32; d += KEYS) {
          unroll (v < ${vectors}) {
            var four = vec4f();
            repeat (s < 4) { four[s] = queries(tokens[v][s], heads[v][s] * p.key_size + min(d, p.key_size - 1)); }
            held[d * VECTORS + v] = four * select(0, p.scale, d < p.key_size);
          }
        }

        // The workgroup's keys are those of the chosen groups, and then the range from begin to end.
        let end = (p.position + last_token + 1) / p.row_positions;
        var begin = max((p.position + first_token + 1) / p.row_positions, p.window) - p.window;
        var chosen = 0u;
        if (p.group_size > 0 && end / max(p.group_size, 1) > p.groups.cols) {
          chosen = p.groups.cols * p.group_size;
          begin = end - end % p.group_size;
        }
        let share = ceiling(ceiling(chosen + end - begin, KEYS), p.own_splits) * KEYS;
        let stop = min((workgroup.x + 1) * share, chosen + end - begin);
        let lanes = 1u << p.lane_bits;
        let teams = KEYS >> p.lane_bits;
        let column = (thread & (lanes - 1)) * 8;

        for (var first = workgroup.x * share; first < stop; first += KEYS) {
          workgroupBarrier();
          let n = first + thread;
          var key = begin + n - chosen;
          if (n < chosen) {
            key = min(groups_index(first_token, n / p.group_size), end / p.group_size - 1) * p.group_size + n % p.group_size;
          }
          let row = cache_row(kv_head, key);
          rows[thread] = row + p.value_at;
          // Without its initialiser, Dawn would zero it only on the first turn of the loop.
          var scores = array<vec4f, VECTORS>();
          // Here and below, four loads are on their way at once. Those beyond the end repeat the last, times zero.
          for (var d = 0u; d < select(0, p.key_size, n < stop); d += 32) {
            repeat (c < 4) {
              let at = min(d + 8 * c, (p.key_size - 1) / 8 * 8);
              let eight = cached(row + at, p.key_size - at);
              unroll (i < 8) {
                unroll (v < ${vectors}) { scores[v] += held[(d + 8 * c + i) * VECTORS + v] * eight[i / 4][i % 4]; }
              }
            }
          }
          unroll (v < ${vectors}) {
            // A later key's distance wraps around, beyond any window.
            let seen = vec4(n < stop) & (newest[v] - key < vec4u(p.window));
            scores[v] = select(vec4f(NOTHING), scores[v], seen);
            weights[v * KEYS + thread] = scores[v];
          }
          workgroupBarrier();
          if (thread < VECTORS * 16) {
            var top = vec4f(NOTHING);
            repeat (i < ${KEYS / 16}) { top = max(top, weights[thread / 16 * KEYS + 16 * i + thread % 16]); }
            peaks[thread] = top;
          }
          workgroupBarrier();
          unroll (v < ${vectors}) {
            var top = peak[v];
            repeat (i < 16) { top = max(top, peaks[16 * v + i]); }
            let kept = exp(peak[v] - top);
            let weight = select(vec4f(), exp(scores[v] - top), scores[v] > vec4f(NOTHING));
            weights[v * KEYS + thread] = weight;
            peak[v] = top;
            totals[v] = totals[v] * kept + weight;
            unroll (i < 8) { sums[v][i] *= kept; }
          }
          workgroupBarrier();
          let count = select(0, min(stop - first, KEYS), column < p.value_size);
          for (var j = thread >> p.lane_bits; j < count; j += 4 * teams) {
            repeat (c < 4) {
              let own = min(j + c * teams, count - 1);
              let eight = cached(rows[own] + column, p.value_size - column);
              unroll (v < ${vectors}) {
                let weight = select(vec4f(), weights[v * KEYS + own], j + c * teams < count);
                unroll (i < 8) { sums[v][i] += weight * eight[i / 4][i % 4]; }
              }
            }
          }
        }

        // Each turn sums four of every thread's columns, for four queries, over the teams.
        unroll (v < ${vectors}) { for (var turn = 0u; turn < 2 + p.zero; turn++) {
          workgroupBarrier();
          unroll (i < 4) { held[4 * thread + i] = select(sums[v][i], sums[v][4 + i], turn == 1); }
          weights[thread] = totals[v];
          workgroupBarrier();
          if (thread < 16) {
            var part = vec4f();
            repeat (i < ${KEYS / 16}) { part += weights[16 * i + thread]; }
            peaks[thread] = part;
          }
          workgroupBarrier();
          var total = vec4f();
          repeat (i < 16) { total += peaks[i]; }
          for (var i = thread; i < 4 * lanes; i += KEYS) {
            let at = i / 4 * 8 + turn * 4 + i % 4;
            if (at >= p.value_size) { break; }
            var sum = vec4f();
            for (var team = 0u; team < teams; team++) { sum += held[4 * team * lanes + i]; }
            repeat (s < 4) { deliver(tokens[v][s], heads[v][s], workgroup.x, at, sum[s], peak[v][s], total[s]); }
          }
        } }
      }`,
  };
}

const ofFour = variants((reader: CacheReader): Shader => attendShader(reader, 1));
const ofEight = variants((reader: CacheReader): Shader => attendShader(reader, 2));

const JOIN_SPLITS: Shader = {
  operands: { partials: "read", sinks: "read", out: "write" },
  numbers: { value_size: "u32", splits: "u32" },
  body: `
    ${SHARED}
    ${forElements(
      "p.out.rows",
      "p.out.cols",
      `let head = column / p.value_size;
      var peak = NOTHING;
      var sums = vec2f();
      for (var first = 0u; first < p.splits; first += 8) {
        repeat (i < 8) {
          let at = partial_at(row, head, min(first + i, p.splits - 1));
          let own = partials(0, at + p.value_size);
          let part = vec2f(partials(0, at + column % p.value_size), partials(0, at + p.value_size + 1));
          let top = max(peak, own);
          sums = sums * exp(peak - top) + part * select(0, exp(own - top), first + i < p.splits);
          peak = top;
        }
      }
      finish(row, head, column % p.value_size, sums.x, peak, sums.y);`,
    )}`,
};

/** How one source's dispatch is laid out. */
interface Grid {
  readonly shader: Shader;
  /** A workgroup's heads and tokens. */
  readonly headsEach: number;
  readonly tokensEach: number;
  readonly headGroups: number;
  readonly tokenGroups: number;
  readonly splits: number;
}

/** Of the scratch, for one split of one token. */
const partialWords = ({ cache, queries }: Attending): number => (queries.cols / cache.keySize) * (cache.valueSize + 2);

function gridFor(launch: Launcher, inputs: Attending, source: KeySource, scratchWords: number): Grid {
  const { position, queries } = inputs;
  const { cache, selection } = source;
  const { software } = launch.workspace;
  const sharing = queries.cols / cache.keySize / cache.heads;
  // Tokens with chosen keys share none. A software adapter is spared the second shader.
  const eight = !software && cache.keySize <= MAX_KEY_SIZE_OF_EIGHT && sharing * (selection ? 1 : queries.rows) > 4;
  const slots = eight ? 8 : 4;
  const headsEach = Math.min(sharing, slots);
  const tokensEach = selection ? 1 : Math.floor(slots / headsEach);
  const headGroups = cache.heads * Math.ceil(sharing / headsEach);
  const tokenGroups = Math.ceil(queries.rows / tokensEach);
  const splits = Math.min(
    Math.ceil(WANTED_WORKGROUPS[software ? "software" : "card"] / (headGroups * tokenGroups)),
    Math.ceil(mostKeys(source, position + queries.rows) / KEYS),
    Math.floor(scratchWords / (queries.rows * partialWords(inputs))),
    MAX_SPLITS,
  );
  const shader = (eight ? ofEight : ofFour)(readerOf(launch, cache));
  return { shader, headsEach, tokensEach, headGroups, tokenGroups, splits: Math.max(splits, 1) };
}

/** Attention for so many tokens of a call: a dispatch for each source, and one that joins their splits. */
function attendTokens(
  launch: Launcher,
  all: Attending,
  sources: readonly KeySource[],
  out: Tensor,
  first: number,
  tokens: number,
): void {
  const inputs = { ...all, position: all.position + first, queries: all.queries.sliceRows(first, tokens) };
  const { position, queries, sinks } = inputs;
  const { keySize, valueSize, heads } = inputs.cache;
  const { scratch } = launch.workspace;
  const [results, end] = [out.sliceRows(first, tokens), position + tokens];
  const grids = sources.map((source): Grid => gridFor(launch, inputs, source, SCRATCH_WORDS / sources.length));
  const allSplits = grids.reduce((count: number, { splits }: Grid): number => count + splits, 0);

  for (let i = 0, firstSplit = 0; i < sources.length; firstSplit += grids[i++].splits) {
    const { cache, rowPositions, window = end, selection } = sources[i];
    const { shader, headsEach, tokensEach, headGroups, tokenGroups, splits } = grids[i];
    // An absent operand names the region that it would usually be in, which spares a variant of the pipeline.
    addCache(launch.begin(shader).tensor(queries), cache);
    if (sinks) launch.tensor(sinks);
    else launch.region(cache.region);
    if (selection) launch.tensor(selection.groups.sliceRows(first, tokens));
    else launch.region(queries.region);
    launch.tensor(results).region(scratch).u32(valueSize).u32(allSplits).u32(firstSplit).u32(splits);
    launch.u32(rowPositions).u32(keySize).u32(cache.valueAt).u32(position).u32(Math.min(window, end));
    launch.u32(selection?.groupSize ?? 0).u32(queries.cols / keySize / heads);
    launch.u32(headsEach).u32(tokensEach);
    launch.u32(bitsFor(Math.ceil(valueSize / 8))).f32(inputs.scale);
    launch.run(splits, headGroups, tokenGroups, tokens * tokenWork(inputs, [sources[i]]));
  }
  if (allSplits === 1) return;

  launch.begin(JOIN_SPLITS).region(scratch);
  if (sinks) launch.tensor(sinks);
  else launch.region(scratch);
  runElements(launch.tensor(results).u32(valueSize).u32(allSplits), tokens * out.cols);
}

export function attendPooled(launch: Launcher, inputs: Attending, pooled: PooledKeys | undefined, out: Tensor): void {
  const sources = keySources(inputs, pooled);
  // With two sources, each token has at least two splits in the scratch.
  const withRoom = pooled ? Math.floor(SCRATCH_WORDS / (2 * partialWords(inputs))) : MAX_WORKGROUPS;
  const atOnce = Math.min(Math.ceil(MAX_WORK / tokenWork(inputs, sources)), withRoom, MAX_WORKGROUPS);
  for (let first = 0; first < out.rows; first += atOnce) {
    attendTokens(launch, inputs, sources, out, first, Math.min(atOnce, out.rows - first));
  }
}

export const attend = (launch: Launcher, inputs: Attending, out: Tensor): void =>
  attendPooled(launch, inputs, undefined, out);
