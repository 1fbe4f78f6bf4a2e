// Attention. A block takes 16 queries of one KV head through its share of the keys, 128 at a time: it scores them,
// updates each query's softmax, and adds the values. An `Arithmetic` does the first and the last of those.
#pragma once
#include "cache.cuh"

constexpr uint32_t THREADS = 256, WARPS = THREADS / WARP, QUERIES = 16, KEYS = 128;
// Finite, so that differences of peaks are too.
constexpr float NO_SCORE = -3e38f;

struct attention {
  kv_cache cache;
  // `sinks` and `groups` may be null. A split's row of `parts` has a query's sums, and then its peak and its total.
  tensor queries, out, sinks, groups, parts;
  uint32_t tokens, position, window, group_size;
  // The heads that share a KV head, and the places that they take in blocks. Tokens that select keys share no block.
  uint32_t sharing, places;
  // Of all launches that share the softmax. This one's are the grid's z, from `first_split` on.
  uint32_t splits, first_split;
  // The positions that a row of the cache stands for: more than 1 for pooled keys.
  uint32_t row_positions;
  float scale;

  INLINE uint32_t rows_until(uint32_t token) const { return (position + token + 1) / row_positions; }
  INLINE bool selects(uint32_t token) const { return groups.data && rows_until(token) / group_size > groups.cols; }

  // A token sees a range of rows, or of places in its selection.
  INLINE uint32_t first_key(uint32_t token) const { return larger(rows_until(token), window) - window; }
  INLINE uint32_t end_key(uint32_t token) const {
    uint32_t end = rows_until(token);
    return selects(token) ? groups.cols * group_size + end % group_size : end;
  }

  INLINE uint32_t slot_of(uint32_t token, uint32_t key) const {
    if (selects(token)) {
      uint32_t whole = rows_until(token) / group_size, n = key / group_size;
      key = (n < groups.cols ? clamp_index(groups.indices(token)[n], whole) : whole) * group_size + key % group_size;
    }
    return key % cache.capacity;
  }

  INLINE float sink(uint32_t head) const { return sinks.data ? sinks.data[head] : NO_SCORE; }
  INLINE float *part(uint32_t token, uint32_t head, uint32_t split) const {
    return parts.row((token * (queries.cols / cache.key_size) + head) * splits + split);
  }
};

struct key_tile {
  // Scores, and then weights as the arithmetic likes them. The spare columns spread the queries over the banks.
  float scores[QUERIES][KEYS + 8];
  // Past the last key they repeat it, since other rows of the cache may hold anything.
  uint32_t slots[KEYS];
  // What each query's sums are multiplied by: as a tile raises its peak, and at the end.
  float factors[QUERIES];
  float *outputs[QUERIES];
};

// One of the two queries whose softmax a warp keeps.
struct query_state {
  uint32_t token, head, first_key, end_key;
  bool exists;
  float peak, total;

  INLINE void begin(const attention &a, uint32_t place) {
    token = place / a.places, head = blockIdx.y * a.sharing + place % a.places;
    exists = token < a.tokens && place % a.places < a.sharing;
    first_key = a.first_key(token), end_key = exists ? a.end_key(token) : 0;
    peak = NO_SCORE, total = 0;
  }

  template <class Arithmetic> INLINE float weigh(float scale, uint32_t first, uint32_t end, float *scores) {
    if (!exists) return 0;
    uint32_t lane = threadIdx.x % WARP;
    float own[KEYS / WARP], top = peak, sum = 0;
    UNROLLED_FOR (uint32_t n = 0; n < KEYS / WARP; n++) {
      uint32_t key = first + n * WARP + lane;
      own[n] = key >= first_key && key < smaller(end_key, end) ? scores[n * WARP + lane] * scale : NO_SCORE;
      top = larger(own[n], top);
    }
    top = largest_lane(top);
    UNROLLED_FOR (uint32_t n = 0; n < KEYS / WARP; n++) {
      float weight = own[n] == NO_SCORE ? 0.0f : expf(own[n] - top);
      scores[n * WARP + lane] = Arithmetic::encode_weight(weight);
      sum += weight;
    }
    float kept = expf(peak - top);
    peak = top, total = total * kept + sum;
    return kept;
  }

  // Says where the sums go, and returns their factor.
  INLINE float finish(const attention &a, float *&output) {
    float sum = sum_lanes(total);
    output = nullptr;
    if (!exists) return 0;
    if (a.splits == 1) {
      output = a.out.row(token) + head * a.cache.value_size;
      return 1.0f / (sum + expf(a.sink(head) - peak));
    }
    output = a.part(token, head, a.first_split + blockIdx.z);
    if (threadIdx.x % WARP == 0) output[a.cache.value_size] = peak, output[a.cache.value_size + 1] = sum;
    return 1;
  }
};

template <class Arithmetic> INLINE void attend(const launch &given) {
  alignas(16) __shared__ typename Arithmetic::staged_queries queries;
  alignas(16) __shared__ key_tile tile;
  const attention a = read_record<attention>(given, 0);
  // Later tokens have more keys, so they start first.
  uint32_t first_place = (gridDim.x - 1 - blockIdx.x) * QUERIES, warp = threadIdx.x / WARP;
  uint32_t first_token = first_place / a.places,
           last_token = smaller((first_place + QUERIES - 1) / a.places, a.tokens - 1);
  uint32_t all_first = a.first_key(first_token), all_end = a.end_key(last_token);
  uint32_t share = ceiling(ceiling(all_end - all_first, gridDim.z), WARP) * WARP;
  uint32_t start = all_first + blockIdx.z * share, end = smaller(start + share, all_end);
  query_state own[QUERIES / WARPS];
  UNROLLED_FOR (uint32_t n = 0; n < QUERIES / WARPS; n++) {
    own[n].begin(a, first_place + n * WARPS + warp);
    const float *query = own[n].exists ? a.queries.row(own[n].token) + own[n].head * a.cache.key_size : nullptr;
    Arithmetic::stage_query(a.cache, query, n * WARPS + warp, queries);
  }
  const uint8_t *rows = a.cache.row(blockIdx.y, 0);
  Arithmetic sums = {};
  ROLLED_FOR (uint32_t first = start; first < end; first += KEYS) {
    uint32_t count = smaller(KEYS, end - first), key = threadIdx.x % KEYS;
    uint32_t slot = a.slot_of(first_token, first + smaller(key, count - 1));
    if (threadIdx.x < KEYS) tile.slots[key] = slot;
    ROLLED_FOR (uint32_t at = threadIdx.x / KEYS * 128; key < count && at < a.cache.row_bytes; at += 256)
      prefetch(rows + (size_t)slot * a.cache.row_bytes + at);
    __syncthreads();
    Arithmetic::score(a.cache, rows, queries, count, tile);
    __syncthreads();
    UNROLLED_FOR (uint32_t n = 0; n < QUERIES / WARPS; n++) {
      float kept = own[n].weigh<Arithmetic>(a.scale, first, end, tile.scores[n * WARPS + warp]);
      if (threadIdx.x % WARP == 0) tile.factors[n * WARPS + warp] = kept;
    }
    __syncthreads();
    sums.add_values(a.cache, rows, count, tile);
    __syncthreads();
  }
  UNROLLED_FOR (uint32_t n = 0; n < QUERIES / WARPS; n++) {
    float *output, factor = own[n].finish(a, output);
    if (threadIdx.x % WARP == 0) tile.factors[n * WARPS + warp] = factor, tile.outputs[n * WARPS + warp] = output;
  }
  __syncthreads();
  sums.each_sum([&](uint32_t query, uint32_t column, float sum) {
    if (tile.outputs[query] && column < a.cache.value_size) tile.outputs[query][column] = sum * tile.factors[query];
  });
}
