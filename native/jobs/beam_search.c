#include "jobs.h"

typedef struct {
  const kernel_table *kernels;
  codebook_search search;
  const float *vectors;
  int32_t *cells;
} search_job;

static void search_vectors(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const search_job *j = job;
  j->kernels->search_codebooks(&j->search, j->vectors + begin * SEARCH_WIDTH, end - begin, j->cells + begin);
}

void search_codebooks_job(const processor *cpu, arguments *a) {
  tensor vectors = next_tensor(a), books = next_tensor(a), cells = next_tensor(a);
  codebook_search s = {.stages = (size_t)next_whole(a, MAX_SEARCH_STAGES)};
  s.index_bits = (size_t)next_whole(a, 8);
  s.beam = (size_t)next_whole(a, MAX_BEAM);
  s.entries = (size_t)1 << s.index_bits;
  require(a, s.stages && s.beam && s.entries >= SEARCH_BUCKETS && s.stages * s.index_bits <= 24, "no such search");
  bool agree = vectors.cols == SEARCH_WIDTH && vectors.stride == SEARCH_WIDTH && has_shape(cells, 1, vectors.rows) &&
               has_shape(books, s.stages * s.entries, SEARCH_WIDTH);
  if (!require(a, agree, "shapes differ")) return;
  // Three stages of 256 entries need the most: 795 KiB.
  s.columns = pool_shared_scratch(cpu->pool);
  s.crosses = s.columns + s.stages * (SEARCH_WIDTH + 1) * s.entries;
  cpu->kernels->prepare_search(&s, books);
  search_job j = {cpu->kernels, s, vectors.data, (int32_t *)cells.data};
  pool_run(cpu->pool, search_vectors, &j, vectors.rows, 4096);
}
