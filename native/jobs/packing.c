// Packing weights as they are loaded, quantising a trunk, and measuring the speed of memory.
#include "products.h"

typedef struct {
  const kernel_table *kernels;
  matrix to;
  const uint8_t *source;
  size_t row_stride, column_stride;
  const scale_grid *scales;
} packing;

// `ScaleRow` in src/quant/scaled.ts describes the forms.
static bool scales_suit(const scale_grid *g, const encoding *e) {
  if (e->scale_bytes > 4) return g->value_bytes == 1 && g->block_cols * (e->scale_bytes - 4) == e->block_values;
  bool is_widened = e->scale_bytes == 4 && g->value_bytes < 3;
  return e->scale_bytes && (g->value_bytes == e->scale_bytes || is_widened) && g->block_cols % e->block_values == 0;
}

// A grid without data stands for none.
static scale_grid next_scales(arguments *a, const matrix *m) {
  const encoding *e = m->encoding;
  if (!next_whole(a, 1)) return (scale_grid){0};
  scale_grid g = {.value_bytes = (size_t)next_whole(a, e->scale_bytes)};
  g.factor = (float)next_number(a);
  g.block_rows = next_size(a);
  g.block_cols = next_size(a);
  g.matrix_rows = next_size(a);
  g.first_row = next_size(a);
  g.row_step = (size_t)next_whole(a, 256);
  bool fits = scales_suit(&g, e);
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
