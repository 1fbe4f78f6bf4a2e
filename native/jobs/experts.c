// The routed experts of one layer. `ExpertTable` and `ExpertWork` in src/backends/expert-operands.ts describe the
// arguments.
#include "products.h"
#include <string.h>

enum { GATE, UP, DOWN, PARTS };
enum {
  // A batch ends at this many tokens, so that its activations stay in the processor's cache.
  BATCH_ROWS = 512,
  BATCH_EXPERTS = 256,
  // Each of an expert's matrices starts on a cache line.
  MATRIX_ALIGNMENT = 64,
};
_Static_assert(2 * BATCH_EXPERTS <= MAX_PRODUCTS, "a batch's gates and ups are one job");

typedef struct {
  size_t experts;
  int32_t *rows, *starts, *chosen;
  const uint8_t *addresses;
} expert_table;

static int32_t *next_row(arguments *a, size_t cols) {
  tensor t = next_tensor(a);
  require(a, has_shape(t, 1, cols), "shapes differ");
  return (int32_t *)t.data;
}

static expert_table next_table(arguments *a) {
  tensor rows = next_tensor(a);
  expert_table t = {.experts = rows.cols, .rows = (int32_t *)rows.data};
  require(a, rows.rows == 1 && t.experts <= MAX_EXPERTS, "shapes differ");
  t.starts = next_row(a, t.experts);
  t.chosen = next_row(a, t.experts + 1);
  t.addresses = (const uint8_t *)next_row(a, 2 * t.experts);
  return t;
}

// 0 for an expert that is not in memory.
static double address_of(const expert_table *t, size_t expert) {
  double address;
  memcpy(&address, t->addresses + expert * sizeof address, sizeof address);
  return address;
}

// A counting sort. Its own counts are in scratch memory, where no output can lie over them.
void find_experts_job(const processor *cpu, arguments *a) {
  expert_table table = next_table(a);
  tensor ids = next_tensor(a);
  size_t choices = ids.rows * ids.cols, chosen = 0;
  int32_t *tokens = next_row(a, choices), *result_rows = next_row(a, choices);
  if (a->error) return;
  uint32_t *next = memset(pool_shared_scratch(cpu->pool), 0, table.experts * sizeof *next);
  for (size_t t = 0; t < ids.rows; t++) {
    for (size_t i = 0; i < ids.cols; i++) {
      uint32_t expert = ((const uint32_t *)row_of(ids, t))[i];
      if (!require(a, expert < table.experts, "an index is out of range")) return;
      next[expert]++;
    }
  }
  for (uint32_t expert = 0, row = 0; expert < table.experts; expert++) {
    uint32_t count = next[expert];
    table.rows[expert] = (int32_t)count;
    table.starts[expert] = count ? (int32_t)row : -1;
    if (!count) continue;
    table.chosen[++chosen] = (int32_t)expert;
    a->missed |= address_of(&table, expert) == 0;
    next[expert] = row;
    row += count;
  }
  table.chosen[0] = (int32_t)chosen;
  for (size_t t = 0; t < ids.rows; t++) {
    for (size_t i = 0; i < ids.cols; i++) {
      size_t row = smaller(next[index_below(((const int32_t *)row_of(ids, t))[i], table.experts)]++, choices - 1);
      tokens[row] = (int32_t)t;
      result_rows[t * ids.cols + i] = (int32_t)row;
    }
  }
}

typedef struct {
  size_t expert, rows;
  // Its first row among the results, and among its batch's.
  size_t first_result, first;
  double address;
} batch_member;

typedef struct {
  const processor *cpu;
  gate_function activation;
  // Each is a product for all the choices, of which a member takes some rows.
  any_product parts[PARTS];
  tensor outs[PARTS], biases[PARTS];
  size_t offsets[PARTS], bytes;
  batch_member members[BATCH_EXPERTS];
  size_t count, rows;
} expert_batch;

static tensor *out_of(any_product *p) { return p->is_vq ? &p->lookup.out : &p->plain.out; }
static tensor *input_of(any_product *p) { return p->is_vq ? &p->lookup.input.x : &p->plain.input; }
static const int32_t **selection_of(any_product *p) { return p->is_vq ? &p->lookup.selection : &p->plain.selection; }

static void add_part(arguments *a, product_list *list, const expert_batch *b, int part) {
  for (const batch_member *m = b->members; m < b->members + b->count; m++) {
    any_product p = b->parts[part];
    find_weights(a, &p, m->address + (double)b->offsets[part]);
    *out_of(&p) = rows_of(b->outs[part], part == DOWN ? m->first_result : m->first, m->rows);
    if (part == DOWN) *input_of(&p) = rows_of(*input_of(&p), m->first, m->rows);
    else *selection_of(&p) += m->first_result;
    if (!a->error) add_product(list, &p);
  }
}

static void add_bias(const expert_batch *b, int part, size_t expert, size_t row) {
  float *y = row_of(b->outs[part], row);
  if (b->biases[part].rows) b->cpu->kernels->mix(y, 1, row_of(b->biases[part], expert), 1, b->outs[part].cols, y);
}

// From a row of gate and up to the input of down, while it is in the first-level cache.
static void activate_rows(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const expert_batch *b = job;
  const kernel_table *kernels = b->cpu->kernels;
  const any_product *down = &b->parts[DOWN];
  const batch_member *m = b->members;
  for (size_t row = begin, width = b->outs[UP].cols; row < end; row++) {
    while (row >= m->first + m->rows) m++;
    add_bias(b, GATE, m->expert, row);
    add_bias(b, UP, m->expert, row);
    float *hidden = row_of(b->outs[UP], row);
    kernels->gate(b->activation, row_of(b->outs[GATE], row), false, hidden, width, hidden);
    if (!down->is_vq && down->plain.planes)
      kernels->quantize(hidden, width, down->plain.planes, row_of(down->plain.input, row));
  }
}

static void run_batch(arguments *a, expert_batch *b) {
  // All gates come before all ups, so that a thread stays with one set of lookup tables.
  product_list first = {.cpu = b->cpu}, second = first;
  add_part(a, &first, b, GATE);
  add_part(a, &first, b, UP);
  if (a->error) return;
  run_products(&first);
  add_part(a, &second, b, DOWN);
  if (a->error) return;
  pool_run(b->cpu->pool, activate_rows, b, b->rows, 14 * b->outs[UP].cols);
  run_products(&second);
  for (const batch_member *m = b->members; b->biases[DOWN].rows && m < b->members + b->count; m++)
    for (size_t i = 0; i < m->rows; i++) add_bias(b, DOWN, m->expert, m->first_result + i);
  b->count = b->rows = 0;
}

static void next_parts(arguments *a, expert_batch *b, size_t experts) {
  for (int part = 0; part < PARTS; part++) {
    any_product *p = &b->parts[part];
    *p = next_product_shape(b->cpu, a);
    next_operands(b->cpu, a, p);
    b->outs[part] = *out_of(p);
    b->biases[part] = next_tensor(a);
    b->offsets[part] = b->bytes;
    b->bytes += ceiling(weight_bytes(p), MATRIX_ALIGNMENT) * MATRIX_ALIGNMENT;
    bool agree = b->outs[part].rows == b->outs[GATE].rows && !*selection_of(p) == (part == DOWN) &&
                 (!b->biases[part].rows || has_shape(b->biases[part], experts, b->outs[part].cols));
    require(a, agree, "shapes differ");
  }
  any_product *down = &b->parts[DOWN];
  size_t width = b->outs[UP].cols, planes = down->is_vq ? 0 : (size_t)down->plain.planes;
  bool agree =
      b->outs[GATE].cols == width && input_of(down)->cols == (planes ? quantized_words(width, (int)planes) : width);
  require(a, agree && !(down->is_vq && down->lookup.input.tables.rows), "shapes differ");
}

void experts_job(const processor *cpu, arguments *a) {
  expert_table table = next_table(a);
  expert_batch b;
  b.cpu = cpu;
  b.bytes = b.count = b.rows = 0;
  b.activation = next_gate(a);
  next_parts(a, &b, table.experts);
  size_t choices = b.outs[GATE].rows;
  for (size_t expert = 0; expert < table.experts && !a->error; expert++) {
    if (table.starts[expert] < 0) continue;
    batch_member m = {expert, (uint32_t)table.rows[expert], (size_t)table.starts[expert], b.rows,
                      address_of(&table, expert)};
    a->missed |= m.address == 0;
    if (m.address == 0) continue;
    if (!require(a, m.rows && m.first_result + m.rows <= choices && m.first + m.rows <= choices,
                 "an index is out of range"))
      return;
    table.starts[expert] = -1;
    b.members[b.count++] = m;
    b.rows += m.rows;
    if (b.rows >= BATCH_ROWS || b.count == BATCH_EXPERTS) run_batch(a, &b);
  }
  if (b.count && !a->error) run_batch(a, &b);
}
