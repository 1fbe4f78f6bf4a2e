// The encoder of residual vector quantisation. Lanes are codebook entries. Nothing is fused and the buckets do not
// depend on the vector width, so every instruction set chooses the same entries.
#pragma once

typedef struct {
  float cost;
  uint32_t cell;
} beam_path;

INLINE float *stage_columns(const codebook_search *s, size_t stage) {
  return s->columns + stage * (SEARCH_WIDTH + 1) * s->entries;
}

INLINE float *cross_costs(const codebook_search *s, size_t stage, size_t earlier, size_t entry) {
  return s->crosses + ((stage * (stage - 1) / 2 + earlier) * s->entries + entry) * s->entries;
}

// For each entry of a stage: |entry|² - 2 entry · x when it is `own`, and otherwise 2 entry · x.
INLINE void entry_costs(const codebook_search *s, size_t stage, const float *x, bool own, float *restrict out) {
  const float *columns = stage_columns(s, stage);
  for (size_t e = 0; e < s->entries; e += LANES) {
    vfloat sum = {0};
    UNROLLED_FOR (size_t d = 0; d < SEARCH_WIDTH; d++) sum += load(columns + d * s->entries + e) * x[d];
    store(out + e, own ? load(columns + SEARCH_WIDTH * s->entries + e) - sum : sum);
  }
}

static void prepare_search(const codebook_search *s, tensor books) {
  for (size_t stage = 0; stage < s->stages; stage++) {
    float *columns = stage_columns(s, stage);
    for (size_t e = 0; e < s->entries; e++) {
      const float *entry = row_of(books, stage * s->entries + e);
      float square = 0;
      for (size_t d = 0; d < SEARCH_WIDTH; d++) {
        columns[d * s->entries + e] = 2 * entry[d];
        square += entry[d] * entry[d];
      }
      columns[SEARCH_WIDTH * s->entries + e] = square;
    }
    for (size_t row = 0; row < stage * s->entries; row++)
      entry_costs(s, stage, row_of(books, row), false, cross_costs(s, stage, 0, row));
  }
}

// The cheapest extension of any path in each bucket. A cost's low byte names its path and its row of buckets.
INLINE void extend_paths(const codebook_search *s, size_t stage, const float *own, const beam_path *paths, size_t count,
                         int32_t best[SEARCH_BUCKETS]) {
  enum { VECTORS = SEARCH_BUCKETS / LANES };
  vfloat cheapest[VECTORS];
  UNROLLED_FOR (size_t v = 0; v < VECTORS; v++) cheapest[v] = splat(INFINITY);
  for (size_t p = 0; p < count; p++) {
    const float *crosses[MAX_SEARCH_STAGES];
    UNROLLED_FOR (size_t t = 0; t < stage; t++)
      crosses[t] = cross_costs(s, stage, t, paths[p].cell >> t * s->index_bits & (s->entries - 1));
    vint tag = (int32_t)(p << 4) - (vint){0};
    for (size_t row = 0; row < s->entries; row += SEARCH_BUCKETS, tag += 1) {
      UNROLLED_FOR (size_t v = 0; v < VECTORS; v++) {
        vfloat cost = load(own + row + v * LANES) + paths[p].cost;
        UNROLLED_FOR (size_t t = 0; t < stage; t++) cost += load(crosses[t] + row + v * LANES);
        cheapest[v] = smaller_of((vfloat)(((vint)cost & ~255) | tag), cheapest[v]);
      }
    }
  }
  UNROLLED_FOR (size_t v = 0; v < VECTORS; v++) store(best + v * LANES, cheapest[v]);
}

// With the bucket in its low byte no two keys are equal, so they have one order.
INLINE int32_t bucket_key(int32_t tagged, int32_t bucket) { return (tagged & 0x7fffff00) | bucket; }

INLINE uint32_t winning_cell(const codebook_search *s, size_t stage, const beam_path *paths, int32_t tagged,
                             uint32_t bucket) {
  return paths[tagged >> 4 & 15].cell | ((tagged & 15) * SEARCH_BUCKETS + bucket) << stage * s->index_bits;
}

// Makes the cheapest of the buckets' winners the new paths, in order.
INLINE void rank_paths(const codebook_search *s, size_t stage, const int32_t best[SEARCH_BUCKETS], const beam_path *old,
                       beam_path *restrict paths) {
  int32_t keys[SEARCH_BUCKETS], ranks[SEARCH_BUCKETS];
  uint8_t order[SEARCH_BUCKETS];
  for (int32_t b = 0; b < SEARCH_BUCKETS; b++) keys[b] = bucket_key(best[b], b);
  // Keeps the compiler from taking each key out of a register, which is slower than loading it.
  __asm__("" : "+m"(keys));
  for (size_t b = 0; b < SEARCH_BUCKETS; b += LANES) {
    vint own = (vint)load(keys + b), rank = {0};
    UNROLLED_FOR (size_t other = 0; other < SEARCH_BUCKETS; other++) rank -= (keys[other] - own) >> 31;
    store(ranks + b, (vfloat)rank);
  }
  UNROLLED_FOR (uint8_t b = 0; b < SEARCH_BUCKETS; b++) order[ranks[b]] = b;
  for (size_t p = 0; p < s->beam; p++) {
    memcpy(&paths[p].cost, best + order[p], sizeof(float));
    paths[p].cell = winning_cell(s, stage, old, best[order[p]], order[p]);
  }
}

INLINE uint32_t nearest_cell(const codebook_search *s, const float *x) {
  float own[MAX_SEARCH_ENTRIES] __attribute__((aligned(64)));
  int32_t best[SEARCH_BUCKETS], least = INT32_MAX;
  beam_path paths[MAX_SEARCH_STAGES][MAX_BEAM];
  // The 1 keeps costs far from zero, where the low byte would be flushed away.
  paths[0][0] = (beam_path){1, 0};
  UNROLLED_FOR (size_t d = 0; d < SEARCH_WIDTH; d++) paths[0][0].cost += x[d] * x[d];
  UNROLLED_FOR (size_t stage = 0; stage < MAX_SEARCH_STAGES; stage++) {
    entry_costs(s, stage, x, true, own);
    extend_paths(s, stage, own, paths[stage], stage ? s->beam : 1, best);
    if (stage + 1 == s->stages || stage + 1 == MAX_SEARCH_STAGES) break;
    rank_paths(s, stage, best, paths[stage], paths[stage + 1]);
  }
  for (int32_t b = 0; b < SEARCH_BUCKETS; b++) least = bucket_key(best[b], b) < least ? bucket_key(best[b], b) : least;
  return winning_cell(s, s->stages - 1, paths[s->stages - 1], best[least & 255], least & 255);
}

static void search_codebooks(const codebook_search *s, const float *vectors, size_t count, int32_t *cells) {
  for (size_t i = 0; i < count; i++) cells[i] = (int32_t)nearest_cell(s, vectors + i * SEARCH_WIDTH);
}
