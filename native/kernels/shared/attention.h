// Attention over one run of keys, as two tiled products with a softmax between them.
#pragma once

// The padding keeps the rows of a token tile out of each other's cache sets.
enum { SCORE_STRIDE = KEY_RUN + 16 };

typedef struct {
  tile_row tile[MAX_HEAD_SIZE], sums[MAX_QUERY_ROWS];
  float scores[MAX_QUERY_ROWS][SCORE_STRIDE];
  const float *weights[MAX_QUERY_ROWS];
  const uint8_t *keys[KEY_RUN + TILE_ROWS];
} attention_scratch;

_Static_assert(sizeof(attention_scratch) <= SCRATCH_BYTES / 2, "the caller keeps its sums in the other half");

INLINE vfloat load_cached(const uint8_t *row, size_t at, size_t count, size_t value_bytes) {
  if (value_bytes == sizeof(float)) return load_some((const float *)row + at, count);
  if (count >= LANES) return load_halves(row + at * 2);
  uint16_t padded[LANES] = {0};
  memcpy(padded, row + at * 2, count * 2);
  return load_halves(padded);
}

INLINE void transpose_keys(const uint8_t *const *keys, size_t at, size_t count, size_t value_bytes, tile_row *tile) {
  for (size_t v = 0; v < TILE_VECTORS; v++) {
    vfloat square[LANES];
    UNROLLED_FOR (size_t i = 0; i < LANES; i++) square[i] = load_cached(keys[v * LANES + i], at, count, value_bytes);
    transpose(square);
    UNROLLED_FOR (size_t i = 0; i < LANES; i++) tile[at + i][v] = square[i];
  }
}

// Selected keys do not follow one another, so a tile of them is asked for at once and nothing is left to look ahead to.
INLINE lookahead prefetch_scattered(const kv_cache *c, const uint8_t *const *keys) {
  for (size_t key = 0; key < TILE_ROWS; key++)
    for (size_t at = 0; at < c->row_values * c->value_bytes; at += LINE_BYTES) __builtin_prefetch(keys[key] + at, 0, 2);
  return (lookahead){keys[0], keys[0], 0};
}

static void score_keys(const kv_cache *c, const query_rows *rows, size_t first, size_t end, attention_scratch *s) {
  size_t steps = ceiling(c->key_size, GROUP) * ceiling(rows->count, TILE_TOKENS) + ceiling(c->key_size, LANES);
  for (size_t key = first / TILE_ROWS * TILE_ROWS; key < end; key += TILE_ROWS) {
    lookahead ahead = look_ahead(s->keys[key + TILE_ROWS], TILE_ROWS * c->row_values * c->value_bytes, steps);
    if (rows->selection.groups) ahead = prefetch_scattered(c, s->keys + key + TILE_ROWS);
    for (size_t at = 0; at < c->key_size; at += LANES) {
      prefetch_step(&ahead);
      if (c->value_bytes == 2 && at + LANES <= c->key_size) transpose_keys(s->keys + key, at, LANES, 2, s->tile);
      else transpose_keys(s->keys + key, at, c->key_size - at, c->value_bytes, s->tile);
    }
    memset(s->sums, 0, rows->count * sizeof *s->sums);
    float_tiles(s->tile, c->key_size, rows->queries, 0, rows->count, s->sums, &ahead);
    for (size_t r = 0; r < rows->count; r++) memcpy(s->scores[r] + key, s->sums[r], sizeof *s->sums);
  }
}

// Turns the scores from `first` to `end` into weights, and all others into zeros.
static softmax_part weigh_scores(float *scores, size_t first, size_t end, float scale) {
  size_t from = first / LANES * LANES, to = ceiling(end, LANES) * LANES;
  for (size_t i = from; i < first; i++) scores[i] = -INFINITY;
  for (size_t i = end; i < to; i++) scores[i] = -INFINITY;
  vfloat peaks = splat(-INFINITY), totals = {0};
  for (size_t i = from; i < to; i += LANES) peaks = larger_of(peaks, load(scores + i));
  float peak = largest_lane(peaks);
  for (size_t i = from; i < to; i += LANES) {
    vfloat weights = exponential((load(scores + i) - peak) * scale);
    store(scores + i, weights);
    totals += weights;
  }
  for (size_t i = 0; i < from; i += LANES) store(scores + i, (vfloat){0});
  for (size_t i = to; i < KEY_RUN; i += LANES) store(scores + i, (vfloat){0});
  return (softmax_part){peak * scale, sum_lanes(totals)};
}

INLINE void gather_values(const kv_cache *c, size_t first, size_t end, size_t at, size_t count, size_t value_bytes,
                          attention_scratch *s) {
  for (size_t key = first; key < end; key++)
    UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++)
      s->tile[key - first][v] =
          load_cached(s->keys[key], c->value_at + at + v * LANES, count - smaller(count, v * LANES), value_bytes);
}

static void sum_values(const kv_cache *c, size_t first, size_t end, tensor sums, size_t bytes_ahead,
                       attention_scratch *s) {
  // This run's rows are all in the cache by now, so the memory is free to bring the next one's.
  size_t steps = ceiling(c->value_size, TILE_ROWS) * ceiling(end - first, GROUP) * ceiling(sums.rows, TILE_TOKENS);
  lookahead ahead = look_ahead(s->keys[end], bytes_ahead, steps);
  for (size_t at = 0; at < c->value_size; at += TILE_ROWS) {
    size_t count = smaller(TILE_ROWS, c->value_size - at);
    if (c->value_bytes == 2 && count == TILE_ROWS) gather_values(c, first, end, at, TILE_ROWS, 2, s);
    else gather_values(c, first, end, at, count, c->value_bytes, s);
    memset(s->sums, 0, sums.rows * sizeof *s->sums);
    float_tiles(s->tile, end - first, s->weights, first, sums.rows, s->sums, &ahead);
    for (size_t r = 0; r < sums.rows; r++)
      for (size_t v = 0; v * LANES < count; v++)
        store_some(row_of(sums, r) + at + v * LANES, s->sums[r][v], count - v * LANES);
  }
}

INLINE size_t within_run(size_t key, size_t start) { return smaller(key - smaller(key, start), KEY_RUN); }

INLINE size_t selected_position(const key_selection *s, size_t key) {
  size_t group = key / s->group_size;
  return (group < s->count ? (size_t)s->groups[group] * s->group_size : s->tail) + key % s->group_size;
}

// Keys outside the rows' reach stand in as the nearest one inside it, so nothing stale is ever read.
static void find_keys(const kv_cache *c, const query_rows *rows, size_t start, size_t first, size_t end,
                      attention_scratch *s) {
  const uint8_t *row = cache_row(c, rows->head, start + first), *base = cache_row(c, rows->head, 0);
  size_t row_bytes = c->row_values * c->value_bytes, last_key = rows->end_key[rows->count - 1] - 1;
  for (size_t key = 0; key < smaller(end + 2 * TILE_ROWS, KEY_RUN + TILE_ROWS); key++) {
    if (rows->selection.groups)
      row = base +
            smaller(selected_position(&rows->selection, smaller(start + key, last_key)), c->capacity - 1) * row_bytes;
    s->keys[key] = row;
    if (key >= first && start + key < last_key) row += row_bytes;
    if (row == base + c->capacity * row_bytes) row = base;
  }
}

static void index_run(const kv_cache *c, const query_rows *rows, tensor weights, size_t run, float (*scores)[KEY_RUN],
                      void *scratch) {
  attention_scratch *s = scratch;
  size_t end = within_run(rows->end_key[rows->count - 1], run * KEY_RUN), heads = weights.cols;
  find_keys(c, rows, run * KEY_RUN, 0, end, s);
  score_keys(c, rows, 0, end, s);
  for (size_t t = 0; t < weights.rows; t++) {
    for (size_t key = 0; key < end; key += LANES) {
      vfloat sum = {0};
      for (size_t head = 0; head < heads; head++) {
        vfloat match = larger_of(splat(0), load(s->scores[t * heads + head] + key));
        sum = multiply_add(match, splat(row_of(weights, t)[head]), sum);
      }
      store(scores[t] + key, sum);
    }
  }
}

static void attend_run(const kv_cache *c, const query_rows *rows, float scale, size_t run, tensor sums,
                       softmax_part *parts, void *scratch) {
  attention_scratch *s = scratch;
  size_t start = run * KEY_RUN;
  size_t first = within_run(rows->first_key[0], start), end = within_run(rows->end_key[rows->count - 1], start);
  find_keys(c, rows, start, first, end, s);
  score_keys(c, rows, first, end, s);
  for (size_t r = 0; r < rows->count; r++) {
    size_t from = within_run(rows->first_key[r], start), to = within_run(rows->end_key[r], start);
    s->weights[r] = s->scores[r];
    parts[r] = from < to ? weigh_scores(s->scores[r], from, to, scale) : (softmax_part){-INFINITY, 0};
  }
  size_t keys_ahead = rows->selection.groups ? 0 : within_run(rows->end_key[rows->count - 1], start + KEY_RUN) / 2;
  sum_values(c, first, end, sums, keys_ahead * c->row_values * c->value_bytes, s);
}

// The softmax is kept up to date position by position, so each row is read once.
static void pool_group(const kv_cache *c, size_t end, tensor bias, size_t count, float *out) {
  size_t own_at = c->key_size - count, own_first = end - bias.rows;
  size_t first = own_at && own_first ? own_first - bias.rows : own_first;
  for (size_t i = 0; i < count; i += LANES) {
    size_t left = count - i;
    vfloat peak = splat(-INFINITY), total = {0}, sum = {0};
    for (size_t position = first; position < end; position++) {
      const uint8_t *row = cache_row(c, 0, position);
      size_t at = i + (position < own_first ? 0 : own_at);
      vfloat score = load_cached(row, c->value_at + at, left, c->value_bytes) +
                     load_some(row_of(bias, position % bias.rows) + at, left);
      vfloat higher = larger_of(peak, score), kept = exponential(peak - higher), weight = exponential(score - higher);
      peak = higher;
      total = multiply_add(total, kept, weight);
      sum = multiply_add(sum, kept, weight * load_cached(row, at, left, c->value_bytes));
    }
    store_some(out + i, sum / total, left);
  }
}
