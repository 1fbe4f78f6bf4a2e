import type { Indexing, KeySelection } from "../../operands.js";
import { MAX_WORK } from "../commands.js";
import { MAX_WORKGROUPS } from "../flags.js";
import { type Launcher, SCRATCH_WORDS } from "../launcher.js";
import { type Shader, variants } from "../shader.js";
import { addCache, type CacheReader, readerOf } from "./cache.js";
import { entryPoint, THREADS } from "./common.js";

/** One token's scores must fit in the scratch. */
export const MAX_SCORED_GROUPS = SCRATCH_WORDS;

const CANDIDATES = "fn candidates(token: u32) -> u32 { return (p.position + token + 1) / p.group_size; }";

/** Writes each group's rank: its score, as an integer that has the same order. */
const rankShader = variants(
  (reader: CacheReader): Shader => ({
    operands: { queries: "read", weights: "read", cache: reader.access, ranks: "write" },
    numbers: { position: "u32", group_size: "u32", key_size: "u32", first: "u32" },
    body: `
      ${reader.source} ${CANDIDATES}
      fn query(token: u32, head: u32, d: u32) -> vec4f {
        let at = head * p.key_size + min(vec4u(0, 1, 2, 3) + d, vec4u(p.key_size - 1));
        return vec4f(queries(token, at.x), queries(token, at.y), queries(token, at.z), queries(token, at.w));
      }

      ${entryPoint(THREADS)} {
        let group = workgroup.x * ${THREADS} + thread;
        let token = p.first + workgroup.y;
        if (group >= candidates(token)) { return; }
        let row = cache_row(0, group);
        var score = 0.0;
        for (var head = 0u; head < p.weights.cols; head++) {
          var sums = vec4f();
          for (var d = 0u; d < p.key_size; d += 8) {
            let eight = cached(row + d, p.key_size - d);
            sums += eight[0] * query(token, head, d) + eight[1] * query(token, head, d + 4);
          }
          score += weights(token % p.weights.rows, head) * max(dot(sums, vec4f(1)), 0);
        }
        // Both zeros get the same rank.
        let bits = bitcast<u32>(score);
        set_ranks_word(workgroup.y * p.ranks.stride + group, select(bits | 0x80000000, 0 - bits, bits >= 0x80000000));
      }`,
  }),
);

/** A workgroup finds the lowest rank that a token takes, a byte at a time, and then lists the groups in order. */
const CHOOSE: Shader = {
  operands: { ranks: "read", groups: "write" },
  numbers: { position: "u32", group_size: "u32", first: "u32" },
  body: `
    ${CANDIDATES}
    const THREADS = 256u;
    var<workgroup> histogram: array<atomic<u32>, THREADS>;
    var<workgroup> counts: array<vec2u, THREADS>;

    ${entryPoint(256)} {
      let token = p.first + workgroup.x;
      let count = candidates(token);
      if (count <= p.groups.cols) { return; }

      var lowest = 0u;
      var ties = p.groups.cols;
      for (var done = 0u; done < 32; done += 8) {
        let shift = 24 - done;
        atomicStore(&histogram[thread], 0);
        workgroupBarrier();
        for (var i = thread; i < count; i += THREADS) {
          let digits = (ranks_index(workgroup.x, i) ^ lowest) >> shift;
          if (digits < 256) { atomicAdd(&histogram[digits], 1); }
        }
        workgroupBarrier();
        counts[thread].x = atomicLoad(&histogram[thread]);
        workgroupBarrier();
        var digit = 255u;
        for (; digit > 0 && counts[digit].x < ties; digit--) { ties -= counts[digit].x; }
        lowest |= digit << shift;
      }

      // Each thread has a range of groups, and counts those above the lowest rank and those at it.
      let share = ceiling(count, THREADS);
      let end = min((thread + 1) * share, count);
      var own = vec2u();
      for (var i = thread * share; i < end; i++) {
        let rank = ranks_index(workgroup.x, i);
        own += vec2u(vec2(rank > lowest, rank == lowest));
      }
      workgroupBarrier();
      counts[thread] = own;
      workgroupBarrier();
      var before = vec2u();
      for (var i = 0u; i < thread; i++) { before += counts[i]; }
      for (var i = thread * share; i < end; i++) {
        let rank = ranks_index(workgroup.x, i);
        if (rank > lowest || (rank == lowest && before.y < ties)) {
          set_groups_word(p.groups.at + token * p.groups.stride + before.x + min(before.y, ties), i);
        }
        before += vec2u(vec2(rank > lowest, rank == lowest));
      }
    }`,
};

export function selectKeys(launch: Launcher, inputs: Indexing, { groups, groupSize }: KeySelection): void {
  const { cache, position, queries, weights } = inputs;
  const candidates = Math.floor((position + queries.rows) / groupSize);
  const tokenWork = 4 * candidates * queries.cols;
  const step = Math.min(Math.floor(SCRATCH_WORDS / candidates), Math.ceil(MAX_WORK / tokenWork), MAX_WORKGROUPS);
  if (step === 0) throw new RangeError("There are too many groups of keys to choose from.");
  const { scratch } = launch.workspace;
  // The tokens before the first have no more groups than they may choose.
  for (let first = Math.max((groups.cols + 1) * groupSize - 1 - position, 0); first < queries.rows; first += step) {
    const tokens = Math.min(step, queries.rows - first);
    addCache(
      launch
        .begin(rankShader(readerOf(launch, cache)))
        .tensor(queries)
        .tensor(weights),
      cache,
    );
    launch.region(scratch, 0, candidates).u32(position).u32(groupSize).u32(cache.keySize).u32(first);
    launch.run(Math.ceil(candidates / THREADS), tokens, 1, tokens * tokenWork);
    launch
      .begin(CHOOSE)
      .region(scratch, 0, candidates)
      .tensor(groups)
      .u32(position)
      .u32(groupSize)
      .u32(first)
      .run(tokens);
  }
}
