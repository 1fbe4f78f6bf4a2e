// The screened head. src/backends/native/screen.ts writes the arguments, and docs/architecture.md describes the method.
#include "products.h"
#include <math.h>
#include <stdatomic.h>
#include <string.h>

// A row is passed over only if its estimate is this many deviations below the k-th logit.
#define MARGIN 5.5f
// The errors that rescored rows may show, in deviations, before the estimates are distrusted: any one, and on average.
#define LARGEST_ERROR 6.0f
#define LARGEST_MEAN_SQUARE 1.5f

enum {
  MAX_SCREEN_ROWS = 1 << 21,
  MAX_PANELS = MAX_SCREEN_ROWS / PANEL_ROWS,
  MAX_TOP_K = 256,
  MAX_TOKENS = 16,
  // The panels that a mean row is taken from.
  SAMPLED_PANELS = 32,
  // The rows of a unit of estimates. They stay in the second-level cache while each token passes.
  ESTIMATED_ROWS = 128,
  // The panels of a unit of the sweep, whose second-stage rows are fetched together.
  SWEPT_PANELS = 16,
};

typedef struct {
  screen codes;
  // An input whose exact logits are known, and the sum of the inputs so far, from which the next one is made.
  const float *reference, *reference_logits;
  float *input_sum;
} head_screen;

static float *next_floats(arguments *a, size_t count) {
  return (float *)next_memory(a, count * sizeof(float), sizeof(float));
}

static head_screen next_screen(arguments *a, const matrix *m) {
  head_screen h = {.codes = {.rows = m->rows,
                             .cols = m->cols,
                             .padded = ceiling(m->cols, SCREEN_LINE_COLUMNS) * SCREEN_LINE_COLUMNS}};
  screen *s = &h.codes;
  require(a, m->rows <= MAX_SCREEN_ROWS && m->cols <= MAX_SCREEN_COLUMNS && m->cols % GROUP == 0,
          "a matrix cannot be screened");
  for (screen_stage *stage = s->stages; stage < s->stages + SCREEN_STAGES; stage++) {
    stage->codes = next_memory(a, (uint64_t)s->rows * (s->padded / 4), 1);
    stage->scales = next_floats(a, s->rows);
    stage->deviations = next_floats(a, s->rows);
  }
  s->mean_row = next_floats(a, s->cols);
  h.reference = next_floats(a, s->cols);
  h.reference_logits = next_floats(a, s->rows);
  h.input_sum = next_floats(a, s->cols);
  return h;
}

typedef struct {
  const kernel_table *kernels;
  matrix weights;
  screen codes;
  size_t first_panel;
} building;

static void build_panels(const void *job, size_t begin, size_t end, void *scratch) {
  const building *b = job;
  for (size_t i = begin; i < end; i++) b->kernels->screen_panel(&b->weights, &b->codes, b->first_panel + i, scratch);
}

// Builds some panels. The first of all also finds the mean row.
void build_screen_job(const processor *cpu, arguments *a) {
  building b = {.kernels = cpu->kernels, .weights = next_matrix(cpu, a)};
  b.codes = next_screen(a, &b.weights).codes;
  size_t panels = ceiling(b.weights.rows, PANEL_ROWS);
  b.first_panel = (size_t)next_whole(a, panels);
  size_t count = (size_t)next_whole(a, panels - b.first_panel);
  if (a->error) return;
  if (b.first_panel == 0) {
    size_t sampled = smaller(SAMPLED_PANELS, panels);
    float *mean = memset(b.codes.mean_row, 0, b.codes.cols * sizeof(float));
    for (size_t i = 0; i < sampled; i++)
      b.kernels->sum_panel(&b.weights, i * panels / sampled, mean, pool_shared_scratch(cpu->pool));
    b.kernels->mix(mean, 1 / (float)(sampled * PANEL_ROWS), mean, 0, b.codes.cols, mean);
  }
  pool_run(cpu->pool, build_panels, &b, count, 1 << 20);
}

// One token's input, less its part along the reference, rotated and rounded for each stage.
typedef struct {
  int8_t values[SCREEN_STAGES][MAX_SCREEN_COLUMNS];
  float scales[SCREEN_STAGES], sums[SCREEN_STAGES];
  // Every logit starts from `along` times the reference's, plus `shift`.
  float along, shift, length;
} query;

// The input as the exact product sees it, since its rounding is part of the logits.
static void read_input(const product *p, size_t token, size_t cols, float *x) {
  const uint8_t *row = (const uint8_t *)row_of(p->input, token);
  if (!p->planes) memcpy(x, row, cols * sizeof *x);
  for (size_t k = 0; p->planes && k < cols; k += GROUP, row += activation_group_bytes(p->planes)) {
    const activation_group *g = (const activation_group *)row;
    for (size_t i = 0; i < GROUP; i++)
      x[k + i] = g->scale * (float)(p->planes == 2 ? 256 * g->planes[0][i] + g->planes[1][i] : g->planes[0][i]);
  }
}

static float dot(const float *x, const float *y, size_t count) {
  float sums[8] = {0}, total = 0;
  for (size_t k = 0; k < count; k += 8)
    for (size_t i = 0; i < 8; i++) sums[i] += x[k + i] * y[k + i];
  for (size_t i = 0; i < 8; i++) total += sums[i];
  return total;
}

static void make_query(const kernel_table *kernels, const head_screen *h, const product *p, size_t token, query *q) {
  const screen *s = &h->codes;
  float x[MAX_SCREEN_COLUMNS];
  read_input(p, token, s->cols, x);
  memset(x + s->cols, 0, (s->padded - s->cols) * sizeof *x);
  float squares = dot(x, x, s->cols), reference_squares = dot(h->reference, h->reference, s->cols);
  if (isfinite(squares)) kernels->mix(h->input_sum, 1, x, 1, s->cols, h->input_sum);
  q->along = reference_squares > 0 ? dot(x, h->reference, s->cols) / reference_squares : 0;
  kernels->mix(x, 1, h->reference, -q->along, s->cols, x);
  q->shift = dot(x, s->mean_row, s->cols);
  // The second term stands for the rounding of the exact logits, which remains when the input is the reference.
  q->length = sqrtf(dot(x, x, s->cols) + 1e-3f * squares);
  for (int stage = 0; stage < SCREEN_STAGES; stage++) {
    kernels->rotate_for_screen(x, s->padded, stage);
    float peak = 0;
    for (size_t k = 0; k < s->padded; k++) peak = fabsf(x[k]) > peak ? fabsf(x[k]) : peak;
    float inverse = isfinite(q->length) && peak > 1e-30f ? 127 / peak : 0;
    int32_t sum = 0;
    for (size_t k = 0; k < s->padded; k++)
      sum += q->values[stage][k] = (int8_t)(inverse ? (x[k] * inverse + 0x1.8p23f) - 0x1.8p23f : 0);
    q->scales[stage] = peak / 127;
    q->sums[stage] = (float)sum;
  }
}

static float stage_term(const screen *s, const query *q, int stage, size_t row, int32_t dot) {
  return s->stages[stage].scales[row] * q->scales[stage] * ((float)dot - 1.5f * q->sums[stage]);
}

typedef struct {
  const kernel_table *kernels;
  // Of the whole head. Its output holds the exact logits.
  product exact;
  head_screen screen;
  tensor estimates;
  query *queries;
} screening;

static screening next_screening(const processor *cpu, arguments *a) {
  any_product p = {.plain = {.weights = next_matrix(cpu, a)}};
  screening j = {.kernels = cpu->kernels, .screen = next_screen(a, &p.plain.weights)};
  next_operands(cpu, a, &p);
  j.exact = p.plain;
  j.estimates = next_tensor(a);
  size_t tokens = j.exact.out.rows;
  require(a, tokens && tokens <= MAX_TOKENS && !j.exact.selection && has_shape(j.estimates, tokens, j.exact.out.cols),
          "shapes differ");
  j.queries = (query *)next_memory(a, tokens * sizeof(query), sizeof(float));
  return j;
}

static void estimate_rows(const void *job, size_t begin, size_t end, void *scratch) {
  const screening *j = job;
  const screen *s = &j->screen.codes;
  int32_t *dots = scratch;
  // One token takes a whole range at once, so that its two streams of memory are long.
  size_t step = j->estimates.rows > 1 ? ESTIMATED_ROWS : SCRATCH_BYTES / sizeof *dots;
  for (size_t first = begin * ESTIMATED_ROWS, last = smaller(end * ESTIMATED_ROWS, s->rows); first < last;
       first += step) {
    size_t count = smaller(step, last - first);
    for (size_t t = 0; t < j->estimates.rows; t++) {
      const query *q = j->queries + t;
      float *out = row_of(j->estimates, t);
      j->kernels->screen_dots(screen_row(s, 0, first), count, s->padded, q->values[0], dots);
      for (size_t row = first; row < first + count; row++)
        out[row] = q->along * j->screen.reference_logits[row] + q->shift + stage_term(s, q, 0, row, dots[row - first]);
    }
  }
}

// Estimates every logit of each token from the first stage.
void estimate_logits_job(const processor *cpu, arguments *a) {
  screening j = next_screening(cpu, a);
  if (a->error) return;
  const screen *s = &j.screen.codes;
  for (size_t t = 0; t < j.estimates.rows; t++) make_query(j.kernels, &j.screen, &j.exact, t, j.queries + t);
  pool_run(cpu->pool, estimate_rows, &j, ceiling(s->rows, ESTIMATED_ROWS), ESTIMATED_ROWS * s->padded / 4);
}

typedef struct {
  // By panel: its best estimate among the rows that count towards the top k, and whether its logits are exact.
  float best[MAX_PANELS];
  bool is_exact[MAX_PANELS];
  uint32_t seeds[2 * MAX_TOP_K], top[MAX_TOP_K];
  float seed_logits[2 * MAX_TOP_K * PANEL_ROWS];
  atomic_size_t second_stage_rows;
  atomic_bool distrusted;
} refining_scratch;
_Static_assert(sizeof(refining_scratch) <= SCRATCH_BYTES, "no room");

typedef struct {
  screening one;
  // By row, or NULL: 0 where the sampler leaves the logit alone, less where it may lower it, more where it may raise
  // it, and minus infinity where the token is banned.
  const float *hints;
  refining_scratch *shared;
  // No more than the k-th logit.
  float bar;
} refining;

static float hint_of(const refining *r, size_t row) { return r->hints ? r->hints[row] : 0; }
static size_t panel_end(const refining *r, size_t panel) {
  return smaller((panel + 1) * PANEL_ROWS, r->one.screen.codes.rows);
}

static float deviation_of(const refining *r, int stage, size_t row) {
  return r->one.screen.codes.stages[stage].deviations[row] * r->one.queries->length;
}

static void find_best(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const refining *r = job;
  const float *estimates = r->one.estimates.data;
  for (size_t panel = begin; panel < end; panel++) {
    float best = -INFINITY;
    for (size_t row = panel * PANEL_ROWS, last = panel_end(r, panel); row < last; row++)
      best = estimates[row] > best && hint_of(r, row) == 0 ? estimates[row] : best;
    r->shared->best[panel] = best;
    r->shared->is_exact[panel] = false;
  }
}

// The very product that the full head runs, so the bits are the same.
static void compute_panel(const refining *r, size_t panel, void *scratch) {
  const product *p = &r->one.exact;
  if (p->weights.encoding->one_token[p->planes]) p->weights.encoding->one_token[p->planes](p, panel, panel + 1);
  else r->one.kernels->multiply_tiles(p, 0, 1, panel, panel + 1, scratch);
  r->shared->is_exact[panel] = true;
}

static void compute_seeds(const void *job, size_t begin, size_t end, void *scratch) {
  const refining *r = job;
  for (size_t i = begin; i < end; i++) compute_panel(r, r->shared->seeds[i], scratch);
}

// Written so that a NaN may reach the bar.
static bool may_reach(const refining *r, int stage, size_t row, float estimate) {
  return !(estimate + MARGIN * deviation_of(r, stage, row) < r->bar) || hint_of(r, row) > 0;
}

// Takes the rows that the first stage cannot rule out to the second, and computes the panels of those that pass it.
static void sweep_panels(const void *job, size_t begin, size_t end, void *scratch) {
  const refining *r = job;
  const screen *s = &r->one.screen.codes;
  const query *q = r->one.queries;
  const float *estimates = r->one.estimates.data;
  enum { AHEAD = 4 };
  size_t total = 0;
  for (size_t unit = begin; unit < end; unit++) {
    uint32_t rows[SWEPT_PANELS * PANEL_ROWS + 1];
    size_t count = 0;
    for (size_t row = unit * SWEPT_PANELS * PANEL_ROWS, last = panel_end(r, (unit + 1) * SWEPT_PANELS - 1); row < last;
         row++) {
      rows[count] = (uint32_t)row;
      count += (int)may_reach(r, 0, row, estimates[row]) & (hint_of(r, row) != -INFINITY);
    }
    for (size_t i = 0; i < count + AHEAD; i++) {
      for (size_t at = 0; i < count && at < s->padded / 4; at += SCREEN_LINE_BYTES)
        __builtin_prefetch(screen_row(s, 1, rows[i]) + at);
      if (i < AHEAD) continue;
      size_t row = rows[i - AHEAD];
      int32_t dot;
      r->one.kernels->screen_dots(screen_row(s, 1, row), 1, s->padded, q->values[1], &dot);
      float estimate = estimates[row] + stage_term(s, q, 1, row, dot);
      if (!may_reach(r, 1, row, estimate)) continue;
      if (!r->shared->is_exact[row / PANEL_ROWS]) compute_panel(r, row / PANEL_ROWS, scratch);
      if (!(fabsf(r->one.exact.out.data[row] - estimate) <= LARGEST_ERROR * deviation_of(r, 1, row)))
        r->shared->distrusted = true;
    }
    total += count;
  }
  r->shared->second_stage_rows += total;
}

// Computes the panels with the best estimates, and gives the k-th of their logits.
static float find_bar(const processor *cpu, const refining *r, size_t k) {
  refining_scratch *shared = r->shared;
  const matrix *m = &r->one.exact.weights;
  size_t panels = ceiling(m->rows, PANEL_ROWS), seeds = smaller(smaller(2 * k + 8, 2 * MAX_TOP_K), panels), count = 0;
  pool_run(cpu->pool, find_best, r, panels, 16 * PANEL_ROWS);
  top_k(shared->best, panels, seeds, shared->seeds);
  pool_run(cpu->pool, compute_seeds, r, seeds, 2 * m->panel_bytes);
  for (size_t i = 0; i < seeds; i++)
    for (size_t row = shared->seeds[i] * (size_t)PANEL_ROWS; row < panel_end(r, shared->seeds[i]); row++)
      if (hint_of(r, row) == 0) shared->seed_logits[count++] = r->one.exact.out.data[row];
  if (count < k) return -INFINITY;
  top_k(shared->seed_logits, count, k, shared->top);
  return shared->seed_logits[shared->top[k - 1]];
}

// Lists the exact rows that reach the bar after a header of three counts: those, the exact rows, and the rows that took
// the second stage. Returns whether they fit, and whether the exact rows bear the estimates out.
static bool list_candidates(const refining *r, tensor list) {
  enum { HEADER = 3 };
  const float *logits = r->one.exact.out.data;
  uint32_t *out = (uint32_t *)list.data;
  size_t count = HEADER, exact_rows = 0;
  float squares = 0;
  bool fits = !r->shared->distrusted && list.cols >= HEADER;
  for (size_t panel = 0; fits && panel * PANEL_ROWS < r->one.screen.codes.rows; panel++) {
    if (!r->shared->is_exact[panel]) continue;
    for (size_t row = panel * PANEL_ROWS; fits && row < panel_end(r, panel); row++, exact_rows++) {
      float error = fabsf(logits[row] - r->one.estimates.data[row]) / (deviation_of(r, 0, row) + 1e-30f),
            hint = hint_of(r, row);
      squares += error * error;
      bool is_candidate = hint > 0 || (hint != -INFINITY && logits[row] >= r->bar);
      fits = error <= LARGEST_ERROR && count + is_candidate <= list.cols;
      if (fits && is_candidate) out[count++] = (uint32_t)row;
    }
  }
  if (!fits || squares > LARGEST_MEAN_SQUARE * (float)exact_rows) return false;
  out[0] = (uint32_t)(count - HEADER), out[1] = (uint32_t)exact_rows, out[2] = (uint32_t)r->shared->second_stage_rows;
  return true;
}

// From one token's estimates to the exact logits of every row that could be among its top k. It misses if the full head
// must be used instead.
void refine_logits_job(const processor *cpu, arguments *a) {
  refining r = {.one = next_screening(cpu, a), .shared = pool_shared_scratch(cpu->pool)};
  size_t rows = r.one.screen.codes.rows, k = (size_t)next_whole(a, MAX_TOP_K);
  tensor hints = next_tensor(a), list = next_tensor(a);
  if (!require(a, k && r.one.estimates.rows == 1 && (!hints.rows || has_shape(hints, 1, rows)) && list.rows == 1,
               "shapes differ"))
    return;
  r.hints = hints.data;
  r.shared->second_stage_rows = 0;
  r.shared->distrusted = false;
  r.bar = find_bar(cpu, &r, k);
  pool_run(cpu->pool, sweep_panels, &r, ceiling(rows, SWEPT_PANELS * PANEL_ROWS), 64 << 10);
  a->missed = !list_candidates(&r, list);
}
