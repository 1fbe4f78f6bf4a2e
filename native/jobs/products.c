// Packing, quantising and multiplying.
#include "jobs.h"

static matrix next_matrix(const processor *cpu, arguments *a) {
  matrix m = {.encoding = cpu->kernels->encodings[next_whole(a, cpu->kernels->encoding_count - 1)]};
  m.rows = next_size(a);
  m.cols = (size_t)next_whole(a, 1 << 24);
  bool whole = m.cols % m.encoding->block_values == 0 || m.encoding->scale_bytes;
  require(a, m.rows && m.cols && whole, "a matrix is not made of whole blocks");
  size_t row_bytes = stored_row_bytes(&m);
  m.panel_bytes = PANEL_ROWS * (m.encoding->block_values > 1 ? row_bytes : ceiling(row_bytes, 4) * 4);
  m.panels = next_memory(a, (uint64_t)ceiling(m.rows, PANEL_ROWS) * m.panel_bytes, PANEL_ROWS);
  return m;
}

typedef struct {
  const kernel_table *kernels;
  matrix to;
  const uint8_t *source;
  size_t row_stride, column_stride;
  const scale_grid *scales;
} packing;

// Scales of no bytes stand for none.
static scale_grid next_scales(arguments *a, const matrix *m) {
  const encoding *e = m->encoding;
  scale_grid g = {.value_bytes = (size_t)next_whole(a, e->scale_bytes)};
  if (!g.value_bytes) return g;
  g.block_rows = next_size(a);
  g.block_cols = next_size(a);
  g.matrix_rows = next_size(a);
  g.first_row = next_size(a);
  g.row_step = (size_t)next_whole(a, 256);
  bool fits = (g.value_bytes == e->scale_bytes || g.value_bytes == 2) && g.block_cols % e->block_values == 0;
  if (!require(a, fits && g.block_rows && g.block_cols && g.matrix_rows, "scales do not fit their matrix")) return g;
  g.row_bytes = ceiling(m->cols, g.block_cols) * g.value_bytes;
  if (require(a, scales_before(&g, m->rows - 1) < INT32_MAX, "a number is out of range"))
    g.data = next_memory(a, (uint64_t)(scales_before(&g, m->rows - 1) + 1) * g.row_bytes, 1);
  return g;
}

static void pack_panels(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const packing *p = job;
  for (size_t panel = begin; panel < end; panel++) p->kernels->pack(&p->to, p->source, p->row_stride, p->scales, panel);
}

void pack_job(const processor *cpu, arguments *a) {
  packing p = {.kernels = cpu->kernels, .to = next_matrix(cpu, a)};
  scale_grid scales = next_scales(a, &p.to);
  p.scales = scales.data ? &scales : NULL;
  p.row_stride = next_size(a);
  size_t row_bytes = p.scales ? code_bytes(&p.to) : stored_row_bytes(&p.to);
  p.source = next_memory(a, (uint64_t)(p.to.rows - 1) * p.row_stride + row_bytes, 1);
  if (!a->error) pool_run(cpu->pool, pack_panels, &p, ceiling(p.to.rows, PANEL_ROWS), 2 * p.to.panel_bytes);
}

// Enough that a visit to a column reads several cache lines, and few enough to be written side by side.
enum { COLUMN_PANELS = 8 };

static void pack_column_strips(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const packing *p = job;
  for (size_t first = begin * COLUMN_PANELS; first < end * COLUMN_PANELS; first += COLUMN_PANELS)
    p->kernels->pack_columns(&p->to, p->source, p->column_stride, p->row_stride, first,
                             smaller(first + COLUMN_PANELS, ceiling(p->to.rows, PANEL_ROWS)));
}

void pack_columns_job(const processor *cpu, arguments *a) {
  packing p = {.kernels = cpu->kernels, .to = next_matrix(cpu, a)};
  p.column_stride = next_size(a);
  p.row_stride = next_size(a);
  const encoding *e = p.to.encoding;
  if (!require(a, e->block_values == 1, "blocks cannot be packed from columns")) return;
  uint64_t last = (uint64_t)(p.to.cols - 1) * p.column_stride + (uint64_t)(p.to.rows - 1) * p.row_stride;
  p.source = next_memory(a, last + e->block_bytes, 1);
  size_t strips = ceiling(p.to.rows, COLUMN_PANELS * PANEL_ROWS);
  if (!a->error) pool_run(cpu->pool, pack_column_strips, &p, strips, 3 * COLUMN_PANELS * p.to.panel_bytes);
}

typedef struct {
  const kernel_table *kernels;
  matrix from;
  encoder how;
  uint8_t *out;
} encoding_work;

static void encode_panels(const void *job, size_t begin, size_t end, void *scratch) {
  const encoding_work *w = job;
  for (size_t panel = begin; panel < end; panel++) w->kernels->encode(&w->from, &w->how, w->out, panel, scratch);
}

void encode_job(const processor *cpu, arguments *a) {
  encoding_work w = {.kernels = cpu->kernels, .from = next_matrix(cpu, a)};
  w.how.bits = (int)next_whole(a, 8);
  w.how.trials = (size_t)next_whole(a, sizeof w.how.peak_codes / sizeof(float));
  for (size_t i = 0; i < w.how.trials; i++) w.how.peak_codes[i] = (float)next_number(a);
  require(a, w.how.bits == 4 || w.how.bits == 8, "no such encoder");
  require(a, w.from.encoding->codes == FLOAT_VALUES && w.from.cols % GROUP == 0, "a matrix cannot be encoded");
  w.out = next_memory(a, (uint64_t)w.from.rows * (w.from.cols / GROUP) * encoded_block_bytes(&w.how), 1);
  if (!a->error) pool_run(cpu->pool, encode_panels, &w, ceiling(w.from.rows, PANEL_ROWS), 8 * w.from.panel_bytes);
}

static size_t quantized_words(size_t cols, int planes) {
  return ceiling(cols, PADDED_COLUMNS) * (PADDED_COLUMNS / GROUP) * activation_group_bytes(planes) / 4;
}

typedef struct {
  const kernel_table *kernels;
  tensor x, out;
  int planes;
} quantizing;

static void quantize_rows(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const quantizing *q = job;
  for (size_t r = begin; r < end; r++) q->kernels->quantize(row_of(q->x, r), q->x.cols, q->planes, row_of(q->out, r));
}

void quantize_job(const processor *cpu, arguments *a) {
  quantizing q = {.kernels = cpu->kernels, .x = next_tensor(a)};
  q.planes = (int)next_whole(a, 2);
  q.out = next_tensor(a);
  bool fits = q.planes && has_shape(q.out, q.x.rows, quantized_words(q.x.cols, q.planes));
  if (require(a, fits, "shapes differ")) pool_run(cpu->pool, quantize_rows, &q, q.x.rows, 8 * q.x.cols);
}

// A product's work is pieces: some panels times a block of tokens. All products' pieces are laid end to end, each as
// long as it costs, so that the pool's ranges are even although the products are not.
typedef struct {
  product product;
  size_t block_tokens, piece_panels, pieces_per_block, pieces, piece_cost, start;
} planned_product;

typedef struct {
  const kernel_table *kernels;
  planned_product *products;
  size_t count;
} multiplication;

enum {
  COST_BYTES = 256,
  // A block's activations stay in the second-level cache while the weights pass.
  BLOCK_INPUT_BYTES = 384 << 10,
  MIN_BLOCK_TOKENS = 32,
};

static product next_product(const processor *cpu, arguments *a) {
  product p = {.weights = next_matrix(cpu, a), .read_once = cpu->read_once};
  p.planes = (int)next_whole(a, p.weights.encoding->codes == FLOAT_VALUES ? 0 : 2);
  p.input = next_tensor(a);
  size_t selected;
  p.selection = next_indices(a, &selected, p.input.rows);
  p.out = next_tensor(a);
  require(a, p.input.cols == (p.planes ? quantized_words(p.weights.cols, p.planes) : p.weights.cols), "shapes differ");
  require(a, has_shape(p.out, p.selection ? selected : p.input.rows, p.weights.rows), "shapes differ");
  if (p.planes)
    p.weights.cols = ceiling(p.weights.cols, p.weights.encoding->block_values) * p.weights.encoding->block_values;
  return p;
}

static bool is_fused(const product *p) { return p->out.rows == 1 && p->weights.encoding->one_token[p->planes]; }

static planned_product plan_product(product p, size_t start) {
  size_t most = smaller(MAX_BLOCK_TOKENS, MIN_BLOCK_TOKENS + BLOCK_INPUT_BYTES / (p.input.cols * sizeof(float)));
  size_t tokens = p.out.rows, blocks = ceiling(tokens, most);
  planned_product plan = {.product = p, .start = start, .piece_panels = is_fused(&p) ? 1 : 2};
  plan.block_tokens = smaller(ceiling(ceiling(tokens, blocks), 8) * 8, tokens);
  plan.pieces_per_block = ceiling(p.weights.rows, plan.piece_panels * PANEL_ROWS);
  plan.pieces = ceiling(tokens, plan.block_tokens) * plan.pieces_per_block;
  size_t arithmetic = (plan.block_tokens - 1) * p.weights.cols * PANEL_ROWS / 8;
  plan.piece_cost = ceiling(plan.piece_panels * (p.weights.panel_bytes + arithmetic), COST_BYTES);
  return plan;
}

static void multiply_pieces(const kernel_table *kernels, const planned_product *plan, size_t piece, size_t end,
                            void *scratch) {
  const product *p = &plan->product;
  while (piece < end) {
    size_t within = piece % plan->pieces_per_block, count = smaller(end - piece, plan->pieces_per_block - within);
    size_t token = piece / plan->pieces_per_block * plan->block_tokens, first = within * plan->piece_panels;
    size_t last = smaller(first + count * plan->piece_panels, ceiling(p->weights.rows, PANEL_ROWS));
    if (is_fused(p)) p->weights.encoding->one_token[p->planes](p, first, last);
    else kernels->multiply_tiles(p, token, smaller(plan->block_tokens, p->out.rows - token), first, last, scratch);
    piece += count;
  }
}

static void multiply_range(const void *job, size_t begin, size_t end, void *scratch) {
  const multiplication *m = job;
  for (const planned_product *plan = m->products; plan < m->products + m->count && plan->start < end; plan++) {
    size_t first = ceiling(begin - smaller(begin, plan->start), plan->piece_cost);
    multiply_pieces(m->kernels, plan, first, smaller(ceiling(end - plan->start, plan->piece_cost), plan->pieces),
                    scratch);
  }
}

// Dense weights lie in the order of their use, so what follows a job's matrices is a good guess at the next job's. A
// job of many matrices has gathered them from all over, and leaves the earlier guess standing.
static void expect_following(pool *threads, const multiplication *m) {
  enum { MAX_DENSE_PRODUCTS = 4, EXPECTED_BYTES = 1 << 20 };
  if (m->count > MAX_DENSE_PRODUCTS) return;
  const uint8_t *last = NULL;
  for (size_t i = 0; i < m->count; i++) {
    const matrix *w = &m->products[i].product.weights;
    const uint8_t *end = w->panels + ceiling(w->rows, PANEL_ROWS) * w->panel_bytes;
    if ((uintptr_t)end > (uintptr_t)last) last = end;
  }
  if (last) pool_expect(threads, last, EXPECTED_BYTES);
}

void multiply_job(const processor *cpu, arguments *a) {
  multiplication m = {cpu->kernels, pool_shared_scratch(cpu->pool),
                      (size_t)next_whole(a, SCRATCH_BYTES / sizeof *m.products)};
  size_t cost = 0;
  for (size_t i = 0; i < m.count; i++) {
    product p = next_product(cpu, a);
    if (a->error) return;
    m.products[i] = plan_product(p, cost);
    cost += m.products[i].pieces * m.products[i].piece_cost;
  }
  if (a->error) return;
  pool_run(cpu->pool, multiply_range, &m, cost, COST_BYTES);
  expect_following(cpu->pool, &m);
}

enum { SCAN_UNIT_BYTES = 64 << 10 };

static void scan_range(const void *job, size_t begin, size_t end, void *scratch) {
  const packing *p = job;
  *(uint32_t *)scratch = p->kernels->scan(p->source + begin * SCAN_UNIT_BYTES, (end - begin) * SCAN_UNIT_BYTES);
}

void scan_job(const processor *cpu, arguments *a) {
  size_t bytes = next_size(a);
  packing p = {.kernels = cpu->kernels, .source = next_memory(a, bytes, 1)};
  if (!a->error) pool_run(cpu->pool, scan_range, &p, bytes / SCAN_UNIT_BYTES, SCAN_UNIT_BYTES);
}
