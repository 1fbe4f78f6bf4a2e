// Quantising activations, and multiplying them with matrices.
#include "products.h"

static matrix next_plain_shape(const processor *cpu, arguments *a) {
  matrix m = {.encoding = cpu->kernels->encodings[next_whole(a, cpu->kernels->encoding_count - 1)]};
  m.rows = next_size(a);
  m.cols = (size_t)next_whole(a, 1 << 24);
  bool whole = m.cols % m.encoding->block_values == 0 || m.encoding->scale_bytes;
  require(a, m.rows && m.cols && whole, "a matrix is not made of whole blocks");
  size_t row_bytes = stored_row_bytes(&m);
  m.panel_bytes = PANEL_ROWS * (m.encoding->block_values > 1 ? row_bytes : ceiling(row_bytes, 4) * 4);
  return m;
}

any_product next_product_shape(const processor *cpu, arguments *a) {
  if (next_whole(a, 1)) return (any_product){.is_vq = true, .lookup = {.weights = next_vq_shape(a)}};
  return (any_product){.plain = {.weights = next_plain_shape(cpu, a), .read_once = cpu->read_once}};
}

uint64_t weight_bytes(const any_product *p) {
  if (!p->is_vq) return (uint64_t)ceiling(p->plain.weights.rows, PANEL_ROWS) * p->plain.weights.panel_bytes;
  const vq_matrix *m = &p->lookup.weights;
  return cells_bytes(m, m->cells) + m->blocks * BLOCK_ROWS * sizeof(uint16_t);
}

void find_weights(arguments *a, any_product *p, double address) {
  if (p->is_vq) p->lookup.weights.data = memory_at(a, address, weight_bytes(p), 1);
  else p->plain.weights.panels = memory_at(a, address, weight_bytes(p), PANEL_ROWS);
}

matrix next_matrix(const processor *cpu, arguments *a) {
  any_product p = next_product_shape(cpu, a);
  find_weights(a, &p, next_number(a));
  require(a, !p.is_vq, "a matrix is vector-quantised");
  // What follows may look at the encoding before it looks for an error.
  return p.is_vq ? (matrix){.encoding = cpu->kernels->encodings[0]} : p.plain.weights;
}

size_t quantized_words(size_t cols, int planes) {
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

void next_operands(const processor *cpu, arguments *a, any_product *any) {
  if (any->is_vq) {
    next_lookup_operands(cpu, a, &any->lookup);
    return;
  }
  product *p = &any->plain;
  const encoding *e = p->weights.encoding;
  p->planes = (int)next_whole(a, e->codes == FLOAT_VALUES ? 0 : 2);
  p->input = next_tensor(a);
  size_t selected, cols = p->weights.cols;
  p->selection = next_indices(a, &selected, p->input.rows);
  p->out = next_tensor(a);
  require(a, p->input.cols == (p->planes ? quantized_words(cols, p->planes) : cols), "shapes differ");
  require(a, has_shape(p->out, p->selection ? selected : p->input.rows, p->weights.rows), "shapes differ");
  if (p->planes) p->weights.cols = ceiling(cols, e->block_values) * e->block_values;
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
    else if (!p->planes || !p->weights.encoding->few_tokens(p, first, last))
      kernels->multiply_tiles(p, token, smaller(plan->block_tokens, p->out.rows - token), first, last, scratch);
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

// Both kinds of products have room in the pool's shared scratch.
typedef struct {
  planned_product plain[MAX_PRODUCTS];
  lookup_product lookups[MAX_PRODUCTS];
} product_room;
_Static_assert(sizeof(product_room) <= SCRATCH_BYTES, "no room");

void add_product(product_list *list, const any_product *p) {
  product_room *room = pool_shared_scratch(list->cpu->pool);
  if (p->is_vq) {
    room->lookups[list->lookups++] = p->lookup;
    return;
  }
  planned_product *plan = &room->plain[list->plain++];
  *plan = plan_product(p->plain, list->cost);
  list->cost += plan->pieces * plan->piece_cost;
}

void run_products(const product_list *list) {
  const processor *cpu = list->cpu;
  product_room *room = pool_shared_scratch(cpu->pool);
  multiplication m = {cpu->kernels, room->plain, list->plain};
  pool_run(cpu->pool, multiply_range, &m, list->cost, COST_BYTES);
  run_lookups(cpu, room->lookups, list->lookups);
}

void multiply_job(const processor *cpu, arguments *a) {
  product_list list = {.cpu = cpu};
  for (size_t left = (size_t)next_whole(a, MAX_PRODUCTS); left; left--) {
    any_product p = next_product_shape(cpu, a);
    find_weights(a, &p, next_number(a));
    next_operands(cpu, a, &p);
    if (a->error) return;
    add_product(&list, &p);
  }
  run_products(&list);
}
