// Packing, tabulating and multiplying for vector-quantised matrices.
#include "products.h"
#include <string.h>

enum {
  MAX_SIDE = 1 << 24,
  // A thread's scratch holds a part's sums, and then tables.
  SUMS_BYTES = MAX_LOOKUP_TOKENS * MAX_LOOKUP_BLOCKS * BLOCK_ROWS * sizeof(float),
  UNITS_PER_THREAD = 2,
};
_Static_assert(3 * SUMS_BYTES + MAX_LOOKUP_TOKENS * MAX_STAGES * 256 * sizeof(float) <= SCRATCH_BYTES, "no room");

static vq_codec next_codec(arguments *a) {
  vq_codec c = {.stages = (size_t)next_whole(a, MAX_STAGES)};
  c.slots = next_size(a);
  require(a, c.slots == 256 ? c.stages > 0 : c.slots == 64 && c.stages == 4, "no such codec");
  return c;
}

vq_matrix next_vq_shape(arguments *a) {
  vq_matrix m = {.codec = next_codec(a)};
  m.rows = (size_t)next_whole(a, MAX_SIDE);
  size_t cols = (size_t)next_whole(a, MAX_SIDE);
  require(a, m.rows && cols && cols % CELL_COLS == 0, "a matrix is not made of whole cells");
  m.blocks = ceiling(m.rows, BLOCK_ROWS);
  m.cells = cols / CELL_COLS;
  return m;
}

static codebooks next_codebooks(arguments *a, vq_codec codec) {
  tensor t = next_tensor(a);
  size_t rows = codec.stages * codec.slots / BOOK_GROUP * BOOK_GROUP_ROWS;
  bool fits = require(a, has_shape(t, rows + 1, BOOK_GROUP) && t.stride == BOOK_GROUP, "codebooks differ from a codec");
  return (codebooks){codec, t.data, fits ? *row_of(t, rows) : 0};
}

typedef struct {
  const lookup_kernels *kernels;
  vq_matrix to;
  const uint8_t *cells;
} cell_packing;

static void pack_blocks(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const cell_packing *p = job;
  for (size_t block = begin; block < end; block++) p->kernels->pack(&p->to, p->cells, block);
}

void pack_cells_job(const processor *cpu, arguments *a) {
  any_product to = next_product_shape(cpu, a);
  find_weights(a, &to, next_number(a));
  if (!require(a, to.is_vq, "a matrix is not vector-quantised")) return;
  cell_packing p = {.kernels = &cpu->kernels->lookups, .to = to.lookup.weights};
  size_t bytes = cells_bytes(&p.to, p.to.cells), scale_bytes = p.to.rows * sizeof(uint16_t);
  p.cells = next_memory(a, bytes, 1);
  const uint8_t *scales = next_memory(a, scale_bytes, 1);
  if (a->error) return;
  memmove(p.to.data + bytes, scales, scale_bytes);
  pool_run(cpu->pool, pack_blocks, &p, p.to.blocks, 2 * bytes / p.to.blocks);
}

static lookup_input next_input(const processor *cpu, arguments *a) {
  vq_codec codec = next_codec(a);
  lookup_input in = {.kernels = &cpu->kernels->lookups, .books = next_codebooks(a, codec)};
  in.planes = (int)next_whole(a, 2);
  in.x = next_tensor(a);
  in.tables = next_tensor(a);
  in.runs = ceiling(in.x.cols, RUN_CELLS * CELL_COLS);
  bool tables_fit =
      !in.tables.rows || has_shape(in.tables, in.x.rows, in.runs * run_table_bytes(codec) / sizeof(float));
  require(a, in.x.cols % CELL_COLS == 0 && tables_fit, "shapes differ");
  return in;
}

static run_table *kept_table(const lookup_input *in, size_t row, size_t run) {
  return (run_table *)((uint8_t *)row_of(in->tables, row) + run * run_table_bytes(in->books.codec));
}

static const run_table *make_table(const lookup_input *in, size_t row, size_t run, run_table *out) {
  size_t first = run * RUN_CELLS, cells = smaller(RUN_CELLS, in->x.cols / CELL_COLS - first);
  in->kernels->tabulate(&in->books, row_of(in->x, row) + first * CELL_COLS, cells, in->planes, out);
  return out;
}

static void tabulate_runs(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const lookup_input *in = job;
  for (size_t i = begin; i < end; i++)
    make_table(in, i / in->runs, i % in->runs, kept_table(in, i / in->runs, i % in->runs));
}

void tabulate_job(const processor *cpu, arguments *a) {
  lookup_input in = next_input(cpu, a);
  if (require(a, in.tables.rows, "there are no tables to fill"))
    pool_run(cpu->pool, tabulate_runs, &in, in.x.rows * in.runs, run_table_bytes(in.books.codec) / 2);
}

// A unit of work is one token and one part of the rows. A part's tokens are consecutive units.
typedef struct {
  lookup_product *products;
  size_t count;
} lookup_products;

static size_t input_of(const lookup_product *p, size_t token) {
  return p->selection ? index_below(p->selection[token], p->input.x.rows) : token;
}

static void look_up_part(const lookup_product *p, size_t part, size_t first_token, size_t tokens, uint8_t *scratch) {
  const vq_matrix *m = &p->weights;
  const lookup_input *in = &p->input;
  size_t first = part * p->part_blocks, blocks = smaller(p->part_blocks, m->blocks - first),
         first_row = first * BLOCK_ROWS;
  tensor sums = {(float *)scratch, tokens, blocks * BLOCK_ROWS, blocks * BLOCK_ROWS};
  void *room = scratch + SUMS_BYTES;
  token_lookups together = {m, &in->books, {0}, tokens, first, blocks, in->planes, sums.data};
  for (size_t t = 0; t < tokens; t++) together.x[t] = row_of(in->x, input_of(p, first_token + t));
  size_t done = in->tables.rows ? 0 : in->kernels->sum_together(&together, room);
  memset(row_of(sums, done), 0, (tokens - done) * sums.stride * sizeof(float));
  for (size_t run = 0; run < in->runs; run++) {
    for (size_t t = done; t < tokens; t++) {
      size_t row = input_of(p, first_token + t);
      const run_table *table = in->tables.rows ? kept_table(in, row, run) : make_table(in, row, run, room);
      in->kernels->add_run(m, run, first, blocks, table, in->planes, row_of(sums, t));
    }
  }
  const uint8_t *scales = m->data + cells_bytes(m, m->cells) + first_row * sizeof(uint16_t);
  for (size_t t = 0; t < tokens; t++)
    in->kernels->scale_rows(row_of(sums, t), scales, smaller(sums.cols, m->rows - first_row),
                            row_of(p->out, first_token + t) + first_row);
}

static void look_up_range(const void *job, size_t begin, size_t end, void *scratch) {
  const lookup_product *p = ((const lookup_products *)job)->products;
  while (begin < end) {
    while (p->end <= begin) p++;
    size_t token = (begin - p->start) % p->out.rows;
    size_t tokens = smaller(smaller(end - begin, p->out.rows - token), MAX_LOOKUP_TOKENS);
    look_up_part(p, (begin - p->start) / p->out.rows, token, tokens, scratch);
    begin += tokens;
  }
}

void next_lookup_operands(const processor *cpu, arguments *a, lookup_product *p) {
  p->input = next_input(cpu, a);
  size_t selected;
  p->selection = next_indices(a, &selected, p->input.x.rows);
  p->out = next_tensor(a);
  vq_codec own = p->weights.codec, given = p->input.books.codec;
  require(a, own.stages == given.stages && own.slots == given.slots, "codebooks differ from a codec");
  require(a, p->input.x.cols == p->weights.cells * CELL_COLS, "shapes differ");
  require(a, has_shape(p->out, p->selection ? selected : p->input.x.rows, p->weights.rows), "shapes differ");
}

void run_lookups(const processor *cpu, lookup_product *products, size_t count) {
  lookup_products all = {products, count};
  size_t tokens = 0, bytes = 0, units = 0;
  for (const lookup_product *p = products; p < products + count; p++) {
    tokens += p->out.rows;
    bytes += p->out.rows * cells_bytes(&p->weights, p->weights.cells);
  }
  if (!tokens) return;
  // Each part fetches or makes all the tables, so rows are cut only as far as it takes to occupy the threads.
  size_t parts = ceiling(UNITS_PER_THREAD * pool_threads(cpu->pool), tokens);
  for (lookup_product *p = all.products; p < all.products + all.count; p++) {
    p->part_blocks = smaller(ceiling(p->weights.blocks, parts), MAX_LOOKUP_BLOCKS);
    p->start = units;
    p->end = units += ceiling(p->weights.blocks, p->part_blocks) * p->out.rows;
  }
  pool_run(cpu->pool, look_up_range, &all, units, bytes / units);
}
