// The KV cache and causal attention over it.
#include "jobs.h"
#include <math.h>
#include <string.h>

kv_cache next_cache(arguments *a) {
  kv_cache c = {.heads = (size_t)next_whole(a, 1 << 12)};
  c.capacity = next_size(a);
  c.key_size = (size_t)next_whole(a, MAX_HEAD_SIZE);
  c.value_at = (size_t)next_whole(a, c.key_size);
  c.value_size = (size_t)next_whole(a, MAX_HEAD_SIZE);
  c.value_bytes = (size_t)next_whole(a, 4);
  c.row_values = c.value_at + c.value_size > c.key_size ? c.value_at + c.value_size : c.key_size;
  require(a, c.heads && c.capacity && c.key_size && c.value_size && (c.value_bytes == 2 || c.value_bytes == 4),
          "not a cache");
  c.data = next_memory(a, (uint64_t)c.heads * c.capacity * c.row_values * c.value_bytes, 4);
  return c;
}

size_t next_position(arguments *a) {
  size_t position = next_size(a), count;
  const int32_t *origin = next_indices(a, &count, INT32_MAX - position);
  return position + (origin && !a->error ? (size_t)*origin : 0);
}

typedef struct {
  const kernel_table *kernels;
  kv_cache cache;
  size_t position, at;
  tensor x;
} storing;

static void store_tokens(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const storing *s = job;
  size_t size = s->x.cols / s->cache.heads;
  for (size_t t = begin; t < end; t++) {
    for (size_t head = 0; head < s->cache.heads; head++) {
      uint8_t *to = cache_row(&s->cache, head, s->position + t) + s->at * s->cache.value_bytes;
      const float *from = row_of(s->x, t) + head * size;
      if (s->cache.value_bytes == 2) s->kernels->to_halves(from, size, (uint16_t *)to);
      else memmove(to, from, size * sizeof *from);
    }
  }
}

void store_keys_job(const processor *cpu, arguments *a) {
  storing s = {.kernels = cpu->kernels, .cache = next_cache(a)};
  size_t position = next_position(a), group_size = next_size(a);
  s.at = next_size(a);
  s.x = next_tensor(a);
  if (!require(a, group_size, "a number is out of range")) return;
  // Only the last token of each group is stored.
  size_t skipped = smaller(group_size - 1 - position % group_size, s.x.rows);
  s.position = position / group_size;
  s.x = (tensor){row_of(s.x, skipped < s.x.rows ? skipped : 0), ceiling(s.x.rows - skipped, group_size), s.x.cols,
                 s.x.stride * group_size};
  bool fits = s.x.rows <= s.cache.capacity && s.x.cols % s.cache.heads == 0 &&
              s.at + s.x.cols / s.cache.heads <= s.cache.row_values;
  if (require(a, fits, "shapes differ")) pool_run(cpu->pool, store_tokens, &s, s.x.rows, 4 * s.x.cols);
}

// A KV head's query rows are numbered token by token, and within a token by the heads that share the KV head.
// A block is some consecutive rows of one KV head.
typedef struct {
  const kernel_table *kernels;
  kv_cache cache;
  tensor q, out, sinks, groups;
  size_t position, window, group_size, sharing, block_rows, blocks_per_head;
  float scale;
  // When there are too few blocks for the threads, each run of keys is a unit, and leaves its part here.
  size_t first_run, runs;
  float *sums;
  softmax_part *parts;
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

static void attend_blocks(const void *job, size_t begin, size_t end, void *scratch) {
  const attention *j = job;
  for (size_t index = begin; index < end; index++) {
    query_block b;
    softmax_part whole[MAX_QUERY_ROWS], parts[MAX_QUERY_ROWS];
    find_block(j, index, &b);
    tensor sums = sums_at(j, &b, (float *)scratch + SCRATCH_BYTES / 2 / sizeof(float));
    begin_block(j, &b, whole);
    for (size_t run = b.first_run; run < b.end_run; run++) {
      j->kernels->attend_run(&j->cache, &b.rows, j->scale, run, sums, parts, scratch);
      merge_run(j, &b, whole, parts, sums);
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

// Goes through the runs in waves, each as large as the shared scratch can hold.
static void attend_by_run(pool *threads, attention *j, size_t blocks, size_t end_run, size_t wave, size_t run_bytes) {
  softmax_part *whole = pool_shared_scratch(threads);
  j->parts = whole + blocks * j->block_rows;
  j->sums = (float *)(j->parts + wave * blocks * j->block_rows);
  for (bool first = true; j->first_run < end_run; j->first_run += wave, first = false) {
    j->runs = smaller(wave, end_run - j->first_run);
    pool_run(threads, attend_runs, j, blocks * j->runs, run_bytes);
    for (size_t index = 0; index < blocks; index++) {
      query_block b;
      softmax_part *own = whole + index * j->block_rows;
      find_block(j, index, &b);
      if (first) begin_block(j, &b, own);
      for (size_t run = j->first_run; run < j->first_run + j->runs; run++) {
        size_t row = (index * j->runs + run - j->first_run) * j->block_rows;
        if (run >= b.first_run && run < b.end_run)
          merge_run(j, &b, own, j->parts + row, sums_at(j, &b, j->sums + row * j->cache.value_size));
      }
      if (j->first_run + j->runs == end_run) end_block(j, &b, own);
    }
  }
}

// `j` is a copy, which is narrowed to `count` tokens. They attend to their selections, or else to all in their window.
static void attend_tokens(const processor *cpu, attention j, size_t first, size_t count, bool selected) {
  if (!count) return;
  j.position += first;
  j.q = rows_of(j.q, first, count);
  j.out = rows_of(j.out, first, count);
  j.groups = selected ? rows_of(j.groups, first, count) : (tensor){0};
  size_t end = j.position + count, first_key = j.position + 1 - smaller(j.position + 1, j.window);
  j.blocks_per_head = ceiling(j.q.rows * j.sharing, MAX_QUERY_ROWS);
  j.block_rows = ceiling(j.q.rows * j.sharing, j.blocks_per_head);
  if (j.groups.rows) {
    // Each token has keys of its own, so a block must not reach into the next.
    for (j.block_rows = smaller(j.sharing, MAX_QUERY_ROWS); j.sharing % j.block_rows;) j.block_rows--;
    end = (j.groups.cols + 1) * j.group_size - 1;
  }
  j.blocks_per_head = ceiling(j.q.rows * j.sharing, j.block_rows);
  j.first_run = first_key / KEY_RUN;
  size_t blocks = j.blocks_per_head * j.cache.heads, end_run = ceiling(end, KEY_RUN), threads = pool_threads(cpu->pool);
  size_t run_bytes =
      smaller(end - first_key, KEY_RUN) * j.cache.row_values * (j.cache.value_bytes + j.block_rows / 4 + 2);
  size_t room = SCRATCH_BYTES / (blocks * j.block_rows * (j.cache.value_size * sizeof(float) + sizeof(softmax_part)));
  if (threads > 1 && blocks < 4 * threads && end_run - j.first_run > 1 && room > 2)
    attend_by_run(cpu->pool, &j, blocks, end_run, room - 1, run_bytes);
  else pool_run(cpu->pool, attend_blocks, &j, blocks, run_bytes * (end_run - j.first_run));
}

static bool groups_are_whole(const attention *j, size_t first_token) {
  bool whole = true;
  for (size_t t = first_token; t < j->q.rows; t++) {
    const uint32_t *groups = (const uint32_t *)row_of(j->groups, t);
    size_t limit = (j->position + t + 1) / j->group_size;
    for (size_t i = 0; i < j->groups.cols; i++) whole &= groups[i] < limit;
  }
  return whole;
}

void attend_job(const processor *cpu, arguments *a) {
  attention j = {.kernels = cpu->kernels, .cache = next_cache(a)};
  j.position = next_position(a);
  j.window = next_size(a);
  j.scale = (float)next_number(a);
  j.q = next_tensor(a);
  j.sinks = next_tensor(a);
  j.out = next_tensor(a);
  j.groups = next_tensor(a);
  j.group_size = next_size(a);
  if (a->error) return;
  size_t heads = j.q.cols / j.cache.key_size, end = j.position + j.q.rows;
  size_t first_key = j.position + 1 - smaller(j.position + 1, j.window);
  j.sharing = heads / j.cache.heads;
  require(a, j.window && j.scale > 0 && end - first_key <= j.cache.capacity, "the keys are not all in the cache");
  bool agree = j.sharing && j.q.cols == j.sharing * j.cache.heads * j.cache.key_size &&
               has_shape(j.out, j.q.rows, heads * j.cache.value_size) &&
               (!j.sinks.rows || has_shape(j.sinks, 1, heads)) && j.group_size &&
               (!j.groups.rows || j.groups.rows == j.q.rows);
  if (!require(a, agree, "shapes differ")) return;

  size_t dense = j.groups.rows ? tokens_without_choice(j.groups, j.group_size, j.position) : j.q.rows;
  if (!require(a, !j.groups.rows || (j.window >= end && groups_are_whole(&j, dense)), "a selection is wrong")) return;
  attend_tokens(cpu, j, 0, dense, false);
  attend_tokens(cpu, j, dense, j.q.rows - dense, true);
}
