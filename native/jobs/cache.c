// Stores keys in the KV cache, and pools groups of them.
#include "jobs.h"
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

typedef struct {
  const kernel_table *kernels;
  kv_cache cache;
  size_t position;
  tensor bias, out;
} pooling;

static void pool_tokens(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const pooling *p = job;
  for (size_t t = begin; t < end; t++) {
    size_t tokens = p->position + t + 1;
    if (tokens % p->bias.rows) memset(row_of(p->out, t), 0, p->out.cols * sizeof(float));
    else p->kernels->pool_group(&p->cache, tokens, p->bias, p->out.cols, row_of(p->out, t));
  }
}

void pool_keys_job(const processor *cpu, arguments *a) {
  pooling p = {.kernels = cpu->kernels, .cache = next_cache(a)};
  p.position = next_position(a);
  p.bias = next_tensor(a);
  p.out = next_tensor(a);
  size_t size = p.cache.key_size;
  bool agree = p.out.rows && p.cache.heads == 1 && p.cache.value_size == size && p.bias.rows && p.bias.cols == size &&
               (size == p.out.cols || size == 2 * p.out.cols);
  if (!require(a, agree, "shapes differ")) return;
  size_t reach = smaller(p.position + 1, p.bias.rows * (size / p.out.cols));
  if (require(a, reach + p.out.rows - 1 <= p.cache.capacity, "the keys are not all in the cache"))
    pool_run(cpu->pool, pool_tokens, &p, p.out.rows, 32 * size);
}
