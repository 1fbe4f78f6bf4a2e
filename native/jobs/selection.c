// Chooses the groups of keys that sparse attention looks at. Scores are sifted as they are made, so the memory that
// this takes does not grow with the context.
#include "jobs.h"
#include <string.h>

enum { MAX_CHOSEN_GROUPS = 16384 };

typedef struct {
  // The score's bits, changed so that they compare as the scores do.
  uint32_t rank;
  int32_t group;
} candidate;

// The best groups so far, in rising order of group. Ranks below `bar` can no longer be chosen.
typedef struct {
  candidate *candidates;
  size_t count;
  uint64_t bar;
} shortlist;

// The half of a thread's scratch that the kernel leaves free.
typedef struct {
  float scores[MAX_QUERY_ROWS][KEY_RUN];
  candidate candidates[];
} sifting_scratch;

enum { CANDIDATE_ROOM = (SCRATCH_BYTES / 2 - sizeof(sifting_scratch)) / sizeof(candidate) };
_Static_assert(CANDIDATE_ROOM >= 2 * MAX_CHOSEN_GROUPS + KEY_RUN, "one token's shortlist must fit");

// A unit is a block of tokens times a slice of the keys. There are several slices only when threads would be idle.
typedef struct {
  const kernel_table *kernels;
  kv_cache cache;
  tensor q, weights, groups;
  size_t position, group_size, block_tokens, slices, slice_runs;
  // With several slices: [tokens, slices] counts, and [tokens, slices, groups.cols] candidates.
  size_t *found;
  candidate *finalists;
} indexing;

static uint32_t rank_of(float score) {
  uint32_t bits;
  memcpy(&bits, &score, sizeof bits);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

// Finds the rank of the last place a byte at a time, which takes linear time and leaves the order as it is.
static void keep_best(shortlist *list, size_t places) {
  if (list->count <= places) return;
  uint32_t last = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    uint32_t counts[256] = {0}, digit = 255;
    for (const candidate *c = list->candidates; c < list->candidates + list->count; c++)
      counts[c->rank >> shift & 255] += (c->rank ^ last) >> shift >> 8 == 0;
    while (counts[digit] < places) places -= counts[digit--];
    last |= digit << shift;
  }
  // What is left of `places` goes to the earliest of those that tie.
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    candidate c = list->candidates[i];
    bool tied = c.rank == last && places;
    places -= tied;
    list->candidates[kept] = c;
    kept += c.rank > last || tied;
  }
  list->count = kept;
  list->bar = (uint64_t)last + 1;
}

static void sift(shortlist *list, const float *scores, size_t first_group, size_t end_group, size_t places) {
  size_t count = list->count;
  for (size_t group = first_group; group < end_group; group++) {
    uint32_t rank = rank_of(scores[group - first_group]);
    list->candidates[count] = (candidate){rank, (int32_t)group};
    count += rank >= list->bar;
  }
  list->count = count;
  if (count >= 2 * places) keep_best(list, places);
}

static size_t whole_groups(const indexing *j, size_t token) { return (j->position + token + 1) / j->group_size; }
static size_t shortlist_room(const indexing *j) { return 2 * j->groups.cols + KEY_RUN; }

static void write_choice(const indexing *j, size_t token, const shortlist *list) {
  for (size_t i = 0; i < list->count; i++) ((int32_t *)row_of(j->groups, token))[i] = list->candidates[i].group;
}

static void sift_slice(const indexing *j, size_t first, size_t slice, void *scratch) {
  sifting_scratch *own = (sifting_scratch *)((uint8_t *)scratch + SCRATCH_BYTES / 2);
  size_t tokens = smaller(j->block_tokens, j->q.rows - first), heads = j->weights.cols, places = j->groups.cols;
  query_rows rows = {.count = tokens * heads};
  for (size_t r = 0; r < rows.count; r++) {
    rows.queries[r] = row_of(j->q, first + r / heads) + r % heads * j->cache.key_size;
    rows.end_key[r] = whole_groups(j, first + r / heads);
  }
  shortlist lists[MAX_QUERY_ROWS];
  for (size_t t = 0; t < tokens; t++) lists[t] = (shortlist){.candidates = own->candidates + t * shortlist_room(j)};
  size_t end_run = smaller((slice + 1) * j->slice_runs, ceiling(rows.end_key[rows.count - 1], KEY_RUN));
  for (size_t run = slice * j->slice_runs; run < end_run; run++) {
    j->kernels->index_run(&j->cache, &rows, rows_of(j->weights, first, tokens), run, own->scores, scratch);
    for (size_t t = 0; t < tokens; t++)
      sift(lists + t, own->scores[t], run * KEY_RUN, smaller((run + 1) * KEY_RUN, rows.end_key[t * heads]), places);
  }
  for (size_t t = 0; t < tokens; t++) {
    keep_best(lists + t, places);
    if (j->slices == 1) {
      write_choice(j, first + t, lists + t);
      continue;
    }
    size_t entry = (first + t) * j->slices + slice;
    j->found[entry] = lists[t].count;
    memcpy(j->finalists + entry * places, lists[t].candidates, lists[t].count * sizeof(candidate));
  }
}

static void sift_units(const void *job, size_t begin, size_t end, void *scratch) {
  const indexing *j = job;
  for (size_t unit = begin; unit < end; unit++)
    sift_slice(j, unit / j->slices * j->block_tokens, unit % j->slices, scratch);
}

static void join_slices(const indexing *j, size_t token) {
  size_t places = j->groups.cols;
  shortlist list = {.candidates = j->finalists + token * j->slices * places};
  for (size_t entry = token * j->slices; entry < (token + 1) * j->slices; entry++) {
    memmove(list.candidates + list.count, j->finalists + entry * places, j->found[entry] * sizeof(candidate));
    list.count += j->found[entry];
  }
  keep_best(&list, places);
  write_choice(j, token, &list);
}

static void select_groups(pool *threads, indexing *j) {
  size_t tokens = j->q.rows, runs = ceiling(whole_groups(j, tokens - 1), KEY_RUN);
  j->block_tokens = smaller(tokens, smaller(MAX_QUERY_ROWS / j->weights.cols, CANDIDATE_ROOM / shortlist_room(j)));
  size_t blocks = ceiling(tokens, j->block_tokens);
  size_t room = SCRATCH_BYTES / (tokens * (j->groups.cols * sizeof(candidate) + sizeof *j->found));
  j->slices = smaller(ceiling(pool_threads(threads), blocks), smaller(runs, room ? room : 1));
  j->slice_runs = ceiling(runs, j->slices);
  if (j->slices > 1) {
    j->found = pool_shared_scratch(threads);
    j->finalists = (candidate *)(j->found + tokens * j->slices);
  }
  size_t key_cost = j->cache.key_size * (j->cache.value_bytes + j->block_tokens * j->weights.cols / 4 + 2);
  pool_run(threads, sift_units, j, blocks * j->slices, j->slice_runs * KEY_RUN * key_cost);
  for (size_t token = 0; j->slices > 1 && token < tokens; token++) join_slices(j, token);
}

size_t tokens_without_choice(tensor groups, size_t group_size, size_t position) {
  size_t first_with_choice = (groups.cols + 1) * group_size - 1;
  return smaller(first_with_choice - smaller(first_with_choice, position), groups.rows);
}

void select_keys_job(const processor *cpu, arguments *a) {
  indexing j = {.kernels = cpu->kernels, .cache = next_cache(a)};
  j.position = next_position(a);
  j.q = next_tensor(a);
  j.weights = next_tensor(a);
  j.groups = next_tensor(a);
  j.group_size = next_size(a);
  bool agree = j.q.rows && j.group_size && j.cache.heads == 1 && j.groups.rows == j.q.rows &&
               (j.weights.rows == 1 || j.weights.rows == j.q.rows) && j.q.cols == j.weights.cols * j.cache.key_size;
  if (!require(a, agree, "shapes differ")) return;
  require(a, j.weights.cols <= MAX_QUERY_ROWS && j.groups.cols <= MAX_CHOSEN_GROUPS, "too many heads or groups");
  if (!require(a, whole_groups(&j, j.q.rows - 1) <= j.cache.capacity, "the keys are not all in the cache")) return;

  size_t first = tokens_without_choice(j.groups, j.group_size, j.position), count = j.q.rows - first;
  if (!count) return;
  if (j.weights.rows == 1) j.weights.stride = 0;
  j.position += first;
  j.q = rows_of(j.q, first, count);
  j.weights = rows_of(j.weights, first, count);
  j.groups = rows_of(j.groups, first, count);
  select_groups(cpu->pool, &j);
}
