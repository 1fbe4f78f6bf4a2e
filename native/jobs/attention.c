// Causal attention over the KV cache.
#include "jobs.h"
#include <math.h>
#include <string.h>

// A KV head's query rows are numbered token by token, and within a token by the heads that share the KV head.
// A block is some consecutive rows of one KV head.
typedef struct {
  const kernel_table *kernels;
  kv_cache cache;
  tensor q, out, sinks, groups;
  size_t position, window, group_size, sharing, block_rows;
  float scale;
  // Keys that stand for `pooled_size` positions each, where that is not 0.
  kv_cache pooled;
  size_t pooled_size;
  tensor chosen;
  // When there are too few blocks for the threads, each run of keys is a unit, and leaves its part here.
  size_t first_run, runs;
  float *sums;
  softmax_part *parts, *wholes;
  bool is_first_wave, is_last_wave;
} attention;

typedef struct {
  query_rows rows;
  float *out[MAX_QUERY_ROWS];
  size_t heads[MAX_QUERY_ROWS], first_run, end_run;
} query_block;

// The selection of one token, and how many keys it holds.
static size_t find_selection(const attention *j, size_t token, key_selection *s) {
  size_t end = j->position + token + 1, unfinished = end % j->group_size;
  *s = (key_selection){(const int32_t *)row_of(j->groups, token), j->groups.cols, j->group_size, end - unfinished};
  return s->count * s->group_size + unfinished;
}

static void find_block(const attention *j, size_t index, query_block *b) {
  size_t first = index / j->cache.heads * j->block_rows;
  b->rows.head = index % j->cache.heads;
  b->rows.count = smaller(j->block_rows, j->q.rows * j->sharing - first);
  b->rows.selection.groups = NULL;
  size_t selected = j->groups.rows ? find_selection(j, first / j->sharing, &b->rows.selection) : 0;
  for (size_t r = 0; r < b->rows.count; r++) {
    size_t token = (first + r) / j->sharing, end = selected ? selected : j->position + token + 1;
    b->heads[r] = b->rows.head * j->sharing + (first + r) % j->sharing;
    b->rows.queries[r] = row_of(j->q, token) + b->heads[r] * j->cache.key_size;
    b->out[r] = row_of(j->out, token) + b->heads[r] * j->cache.value_size;
    b->rows.first_key[r] = end - smaller(end, j->window);
    b->rows.end_key[r] = end;
  }
  b->first_run = b->rows.first_key[0] / KEY_RUN;
  b->end_run = ceiling(b->rows.end_key[b->rows.count - 1], KEY_RUN);
}

// A sink is a key with a fixed score and no value.
static void begin_block(const attention *j, const query_block *b, softmax_part *whole) {
  for (size_t r = 0; r < b->rows.count; r++) {
    whole[r] = j->sinks.rows ? (softmax_part){j->sinks.data[b->heads[r]], 1} : (softmax_part){-INFINITY, 0};
    memset(b->out[r], 0, j->cache.value_size * sizeof(float));
  }
}

static void merge_run(const attention *j, const query_block *b, softmax_part *whole, const softmax_part *parts,
                      tensor sums) {
  for (size_t r = 0; r < b->rows.count; r++) {
    if (parts[r].total == 0) continue;
    bool higher = parts[r].peak > whole[r].peak;
    float lower = expf(-fabsf(parts[r].peak - whole[r].peak)), keep = higher ? lower : 1, add = higher ? 1 : lower;
    j->kernels->mix(b->out[r], keep, row_of(sums, r), add, sums.cols, b->out[r]);
    whole[r] = (softmax_part){higher ? parts[r].peak : whole[r].peak, whole[r].total * keep + parts[r].total * add};
  }
}

static void end_block(const attention *j, const query_block *b, const softmax_part *whole) {
  for (size_t r = 0; r < b->rows.count; r++)
    j->kernels->mix(b->out[r], 1 / whole[r].total, b->out[r], 0, j->cache.value_size, b->out[r]);
}

static tensor sums_at(const attention *j, const query_block *b, float *data) {
  return (tensor){data, b->rows.count, j->cache.value_size, j->cache.value_size};
}

static void attend_to_cache(const attention *j, const kv_cache *cache, const query_block *b, softmax_part *whole,
                            void *scratch) {
  softmax_part parts[MAX_QUERY_ROWS];
  tensor sums = sums_at(j, b, (float *)scratch + SCRATCH_BYTES / 2 / sizeof(float));
  for (size_t run = b->first_run; run < b->end_run; run++) {
    j->kernels->attend_run(cache, &b->rows, j->scale, run, sums, parts, scratch);
    merge_run(j, b, whole, parts, sums);
  }
}

// Turns a block, all of one token, to that token's pooled keys.
static void find_pooled(const attention *j, size_t token, query_block *b) {
  size_t end = (j->position + token + 1) / j->pooled_size;
  if (j->chosen.rows && end > j->chosen.cols) {
    end = j->chosen.cols;
    b->rows.selection = (key_selection){(const int32_t *)row_of(j->chosen, token), end, 1, 0};
  }
  for (size_t r = 0; r < b->rows.count; r++) b->rows.first_key[r] = 0, b->rows.end_key[r] = end;
  b->first_run = 0;
  b->end_run = ceiling(end, KEY_RUN);
}

static void attend_blocks(const void *job, size_t begin, size_t end, void *scratch) {
  const attention *j = job;
  for (size_t index = begin; index < end; index++) {
    query_block b;
    softmax_part whole[MAX_QUERY_ROWS];
    find_block(j, index, &b);
    begin_block(j, &b, whole);
    attend_to_cache(j, &j->cache, &b, whole, scratch);
    if (j->pooled_size) {
      find_pooled(j, index / j->cache.heads * j->block_rows / j->sharing, &b);
      attend_to_cache(j, &j->pooled, &b, whole, scratch);
    }
    end_block(j, &b, whole);
  }
}

static void attend_runs(const void *job, size_t begin, size_t end, void *scratch) {
  const attention *j = job;
  for (size_t unit = begin; unit < end; unit++) {
    query_block b;
    find_block(j, unit / j->runs, &b);
    size_t run = j->first_run + unit % j->runs, row = unit * j->block_rows;
    if (run < b.first_run || run >= b.end_run) continue;
    j->kernels->attend_run(&j->cache, &b.rows, j->scale, run, sums_at(j, &b, j->sums + row * j->cache.value_size),
                           j->parts + row, scratch);
  }
}

// Adds a wave's runs to what came before, in order. A unit is one query row of one block.
static void merge_wave(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const attention *j = job;
  for (size_t unit = begin, count; unit < end; unit += count) {
    size_t index = unit / j->block_rows, skipped = unit % j->block_rows;
    count = smaller(end - unit, j->block_rows - skipped);
    query_block b;
    find_block(j, index, &b);
    if (skipped >= b.rows.count) continue;
    b.rows.count = smaller(count, b.rows.count - skipped);
    memmove(b.out, b.out + skipped, b.rows.count * sizeof *b.out);
    memmove(b.heads, b.heads + skipped, b.rows.count * sizeof *b.heads);
    softmax_part *whole = j->wholes + unit;
    if (j->is_first_wave) begin_block(j, &b, whole);
    for (size_t run = j->first_run; run < j->first_run + j->runs; run++) {
      size_t row = (index * j->runs + run - j->first_run) * j->block_rows + skipped;
      if (run >= b.first_run && run < b.end_run)
        merge_run(j, &b, whole, j->parts + row, sums_at(j, &b, j->sums + row * j->cache.value_size));
    }
    if (j->is_last_wave) end_block(j, &b, whole);
  }
}

// Goes through the runs in waves, each as large as the shared scratch can hold.
static void attend_by_run(pool *threads, attention *j, size_t blocks, size_t end_run, size_t wave, size_t run_bytes) {
  j->wholes = pool_shared_scratch(threads);
  j->parts = j->wholes + blocks * j->block_rows;
  j->sums = (float *)(j->parts + wave * blocks * j->block_rows);
  for (j->is_first_wave = true; j->first_run < end_run; j->first_run += j->runs, j->is_first_wave = false) {
    // Equal waves, since a short last one would leave threads idle.
    j->runs = ceiling(end_run - j->first_run, ceiling(end_run - j->first_run, wave));
    j->is_last_wave = j->first_run + j->runs == end_run;
    pool_run(threads, attend_runs, j, blocks * j->runs, run_bytes);
    pool_run(threads, merge_wave, j, blocks * j->block_rows, 4 * j->runs * j->cache.value_size);
  }
}

static size_t block_count(const attention *j) {
  return ceiling(j->q.rows * j->sharing, j->block_rows) * j->cache.heads;
}

// How many runs' parts the shared scratch holds. It is 1 where that is too few to be worth spreading.
static size_t longest_wave(const attention *j) {
  size_t row_bytes = j->cache.value_size * sizeof(float) + sizeof(softmax_part);
  size_t room = SCRATCH_BYTES / (block_count(j) * j->block_rows * row_bytes);
  return room > 2 ? room - 1 : 1;
}

// The units of work in the shortest wave.
static size_t fewest_units(const attention *j, size_t runs) {
  return block_count(j) * (runs / ceiling(runs, longest_wave(j)));
}

// `j` is a copy, which is narrowed to `count` tokens. They attend to their selections, or else to all in their window.
static void attend_tokens(const processor *cpu, attention j, size_t first, size_t count, bool selected) {
  if (!count) return;
  j.position += first;
  j.q = rows_of(j.q, first, count);
  j.out = rows_of(j.out, first, count);
  j.groups = selected ? rows_of(j.groups, first, count) : (tensor){0};
  size_t end = j.position + count, first_key = j.position + 1 - smaller(j.position + 1, j.window);
  size_t rows = j.q.rows * j.sharing, threads = pool_threads(cpu->pool);
  if (j.groups.rows) end = (j.groups.cols + 1) * j.group_size - 1;
  j.first_run = first_key / KEY_RUN;
  size_t end_run = ceiling(end, KEY_RUN), runs = end_run - j.first_run;
  // Each block reads its keys again, so blocks are as large as still gives every thread a unit. With selections each
  // token has keys of its own, and a block must not reach into the next.
  j.block_rows = j.groups.rows ? smaller(j.sharing, MAX_QUERY_ROWS) : ceiling(rows, ceiling(rows, MAX_QUERY_ROWS));
  while (j.block_rows > 1 && ((j.groups.rows && j.sharing % j.block_rows) || fewest_units(&j, runs) < threads))
    j.block_rows--;
  size_t blocks = block_count(&j), wave = smaller(longest_wave(&j), runs);
  size_t run_bytes =
      smaller(end - first_key, KEY_RUN) * j.cache.row_values * (j.cache.value_bytes + j.block_rows / 4 + 2);
  if (threads > 1 && blocks < 4 * threads && wave > 1) attend_by_run(cpu->pool, &j, blocks, end_run, wave, run_bytes);
  else pool_run(cpu->pool, attend_blocks, &j, blocks, run_bytes * runs);
}

static bool groups_are_whole(tensor chosen, size_t group_size, size_t position) {
  bool whole = true;
  for (size_t t = tokens_without_choice(chosen, group_size, position); t < chosen.rows; t++) {
    const uint32_t *groups = (const uint32_t *)row_of(chosen, t);
    size_t limit = (position + t + 1) / group_size;
    for (size_t i = 0; i < chosen.cols; i++) whole &= groups[i] < limit;
  }
  return whole;
}

static attention next_attention(const processor *cpu, arguments *a) {
  attention j = {.kernels = cpu->kernels, .cache = next_cache(a)};
  j.position = next_position(a);
  j.window = next_size(a);
  j.scale = (float)next_number(a);
  j.q = next_tensor(a);
  j.sinks = next_tensor(a);
  j.out = next_tensor(a);
  j.groups = next_tensor(a);
  j.group_size = next_size(a);
  if (a->error) return j;
  size_t heads = j.q.cols / j.cache.key_size, end = j.position + j.q.rows;
  size_t first_key = j.position + 1 - smaller(j.position + 1, j.window);
  j.sharing = heads / j.cache.heads;
  require(a, j.window && j.scale > 0 && end - first_key <= j.cache.capacity, "the keys are not all in the cache");
  bool agree = j.sharing && j.q.cols == j.sharing * j.cache.heads * j.cache.key_size &&
               has_shape(j.out, j.q.rows, heads * j.cache.value_size) &&
               (!j.sinks.rows || has_shape(j.sinks, 1, heads)) && j.group_size &&
               (!j.groups.rows || j.groups.rows == j.q.rows);
  require(a, agree, "shapes differ");
  return j;
}

void attend_job(const processor *cpu, arguments *a) {
  attention j = next_attention(cpu, a);
  if (a->error) return;
  size_t end = j.position + j.q.rows;
  size_t dense = j.groups.rows ? tokens_without_choice(j.groups, j.group_size, j.position) : j.q.rows;
  if (!require(a, !j.groups.rows || (j.window >= end && groups_are_whole(j.groups, j.group_size, j.position)),
               "a selection is wrong"))
    return;
  attend_tokens(cpu, j, 0, dense, false);
  attend_tokens(cpu, j, dense, j.q.rows - dense, true);
}

void attend_pooled_job(const processor *cpu, arguments *a) {
  attention j = next_attention(cpu, a);
  j.pooled = next_cache(a);
  size_t position = next_position(a);
  j.pooled_size = next_size(a);
  j.chosen = next_tensor(a);
  bool agree = j.q.rows && !j.groups.rows && j.pooled_size && position == j.position &&
               j.pooled.heads == j.cache.heads && j.pooled.key_size == j.cache.key_size &&
               j.pooled.value_size == j.cache.value_size && (!j.chosen.rows || j.chosen.rows == j.q.rows);
  if (!require(a, agree, "shapes differ")) return;
  size_t end = position + j.q.rows, pooled = end / j.pooled_size;
  require(a, pooled <= j.pooled.capacity, "the keys are not all in the cache");
  if (!require(a, groups_are_whole(j.chosen, j.pooled_size, position), "a selection is wrong")) return;

  // Each token has keys of its own, so a block must not reach into the next. With few tokens, threads share the heads.
  size_t wanted_rows = j.q.rows * j.cache.heads * j.sharing / pool_threads(cpu->pool);
  if (!wanted_rows) wanted_rows = 1;
  for (j.block_rows = smaller(smaller(j.sharing, MAX_QUERY_ROWS), wanted_rows); j.sharing % j.block_rows;)
    j.block_rows--;
  size_t keys = smaller(end, j.window) + (j.chosen.rows ? smaller(pooled, j.chosen.cols) : pooled);
  pool_run(cpu->pool, attend_blocks, &j, j.q.rows * j.sharing / j.block_rows * j.cache.heads,
           keys * j.cache.row_values * (j.cache.value_bytes + j.block_rows / 4 + 2));
}
