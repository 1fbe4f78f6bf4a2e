// The inner loops that one instruction set provides. Each does a range of work on the calling thread and trusts its
// arguments: `jobs/` checks them and spreads the ranges over the pool. src/backends/baseline defines what they compute.
#pragma once
#include "lookup.h"
#include "screen.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tierwise needs a little-endian processor: model files are little-endian, and are used as they are"
#endif

enum {
  SCRATCH_BYTES = 1 << 20,
  // A packed matrix is a run of panels. A panel interleaves 16 rows by 32-bit words, so that a vector's lanes are rows.
  PANEL_ROWS = 16,
  // Columns that share an activation scale.
  GROUP = 32,
  // Zeros pad quantised activations to a multiple of this, so that a partial block of weights can be multiplied whole.
  PADDED_COLUMNS = 128,
  // The most tokens that a tiled product takes at once.
  MAX_BLOCK_TOKENS = 256,
  // Attention's softmax is taken over runs of keys that start at multiples of this, which are then merged in order.
  // The cut depends on positions alone, so chunking and threads cannot change the result.
  KEY_RUN = 256,
  MAX_QUERY_ROWS = 96,
  MAX_HEAD_SIZE = 1024,
  // Columns of a recurrent matrix that one unit of work advances.
  STATE_STRIP = 64,
};

typedef struct {
  float *data;
  size_t rows, cols, stride;
} tensor;

static inline float *row_of(tensor t, size_t row) { return t.data + row * t.stride; }
static inline tensor rows_of(tensor t, size_t first, size_t count) {
  return (tensor){row_of(t, first), count, t.cols, t.stride};
}
static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
// An index is checked before its job runs. It is bounded again where it is used, since an output may lie over it.
static inline size_t index_below(int32_t index, size_t limit) { return smaller((uint32_t)index, limit - 1); }
static inline size_t ceiling(size_t a, size_t b) { return (a + b - 1) / b; }

// 32 activations: value = scale * planes[0], or scale * (256 * planes[0] + planes[1]) when there are two.
typedef struct {
  float scale, sum, half_sums[2];
  int8_t planes[][GROUP];
} activation_group;

static inline size_t activation_group_bytes(int planes) { return sizeof(activation_group) + (size_t)planes * GROUP; }

// The range of an encoding's integer codes, which decides how processors without a byte dot product sum them.
typedef enum { FLOAT_VALUES, CODES_4_BIT, CODES_5_BIT, CODES_6_BIT, CODES_7_BIT, CODES_SIGNED } code_range;

typedef enum { IQ1_GRID, IQ2_XXS_GRID, IQ2_XS_GRID, IQ2_S_GRID, IQ3_XXS_GRID, IQ3_S_GRID, GRID_KINDS } grid_kind;
enum { MAX_GRID_POINTS = 2048 };

// Byte i of a point's word has the rank of value i among the grid's levels. A point of eight has the rank of value
// 4 + i two bits above it. `bytes` has the same four nibbles as two bytes, for processors that look bytes up.
typedef struct {
  _Alignas(64) uint8_t bytes[2][MAX_GRID_POINTS];
  uint32_t words[MAX_GRID_POINTS];
} point_grid;

extern point_grid point_grids[GRID_KINDS];

typedef struct product product;

// A stored block is whole 32-bit words plus `blockBytes % 4` odd bytes, which hold its scale.
typedef struct {
  const char *name;
  size_t block_values, block_bytes;
  bool odd_bytes_first;
  // The bytes that start a block and that files keep apart. Only with these may a row's last block be partial.
  size_t scale_bytes;
  code_range codes;
  // Columns that share a weight scale: 16 or 32.
  int span;
  // Optional: the most groups of a long decoder that are unrolled, so that a kernel stays in the micro-op cache.
  int unrolled;
  // The fused product with one token, for a range of panels, by the number of activation planes.
  void (*one_token[3])(const product *p, size_t first_panel, size_t end_panel);
  // The same for a few quantised tokens. It declines where tiles would be faster.
  bool (*few_tokens)(const product *p, size_t first_panel, size_t end_panel);
  // Decodes `columns` of one vector of rows into every other entry of `tile`.
  void (*unpack)(const uint8_t *blocks, size_t lane, size_t columns, void *tile);
  // Optional: moves bits within the blocks of a fresh panel to where they are cheaper to decode.
  void (*arrange)(uint8_t *panel, size_t bytes);
} encoding;

typedef struct {
  const encoding *encoding;
  uint8_t *panels;
  size_t rows, cols, panel_bytes;
} matrix;

static inline size_t stored_row_bytes(const matrix *m) {
  return ceiling(m->cols, m->encoding->block_values) * m->encoding->block_bytes;
}

static inline size_t code_bytes(const matrix *m) {
  return ceiling(m->cols * (m->encoding->block_bytes - m->encoding->scale_bytes), m->encoding->block_values);
}

// `ScaleGrid` in src/backends/matrix.ts describes it.
typedef struct {
  const uint8_t *data;
  size_t value_bytes, block_rows, block_cols, matrix_rows, first_row, row_step, row_bytes;
  float factor;
} scale_grid;

static inline size_t scale_row_of(const scale_grid *g, size_t row) {
  return row / g->matrix_rows * ceiling(g->matrix_rows, g->block_rows) + row % g->matrix_rows / g->block_rows;
}

// The rows of scales that come before those of a row that is being packed.
static inline size_t scales_before(const scale_grid *g, size_t row) {
  return scale_row_of(g, g->first_row + row * g->row_step) - scale_row_of(g, g->first_row);
}

// `Encoder` in src/quant/encoders.ts describes it.
typedef struct {
  int bits;
  size_t trials;
  float peak_codes[16];
} encoder;

static inline size_t encoded_block_bytes(const encoder *how) { return 2 + GROUP * (size_t)how->bits / 8; }

struct product {
  matrix weights;
  // Floats when `planes` is 0, otherwise activation groups.
  tensor input;
  int planes;
  // The input row of each output row, or NULL when they are the same.
  const int32_t *selection;
  tensor out;
  // Whether to tell the processor that the weights are not worth keeping in its caches.
  bool read_once;
};

typedef enum { GATE_SILU, GATE_SIGMOID, GATE_SITU, GATE_CLAMPED, GATE_LIMITED, GATE_GELU, GATE_KINDS } gate_kind;

// The parameters are SiTU's bounds on the gate and on the value, or a limit and the clamped kind's sharpness.
typedef struct {
  gate_kind kind;
  float first, second;
} gate_function;

// Each head has `capacity` rows of `row_values` numbers: the key, and the value from `value_at`.
typedef struct {
  uint8_t *data;
  size_t heads, capacity, row_values, key_size, value_at, value_size, value_bytes;
} kv_cache;

static inline uint8_t *cache_row(const kv_cache *c, size_t head, size_t position) {
  return c->data + (head * c->capacity + position % c->capacity) * c->row_values * c->value_bytes;
}

// Keys taken in groups of consecutive positions: `count` chosen groups, and then the positions from `tail` on.
typedef struct {
  const int32_t *groups;
  size_t count, group_size, tail;
} key_selection;

// Query rows of one KV head. Each sees the keys from `first_key` up to, and not including, `end_key`. These are
// positions, or places in the selection if it has groups.
typedef struct {
  size_t count, head;
  const float *queries[MAX_QUERY_ROWS];
  size_t first_key[MAX_QUERY_ROWS], end_key[MAX_QUERY_ROWS];
  key_selection selection;
} query_rows;

// A softmax-weighted sum that is not yet divided by `total`. The weights are relative to the score `peak`.
typedef struct {
  float peak, total;
} softmax_part;

typedef struct {
  tensor q, k, v, decay, beta, state, out;
  size_t key_size, value_size;
} delta_rule;

enum { SEARCH_WIDTH = 8, SEARCH_BUCKETS = 32, MAX_BEAM = 16, MAX_SEARCH_STAGES = 4, MAX_SEARCH_ENTRIES = 256 };

typedef struct {
  size_t stages, index_bits, entries, beam;
  // [stages, SEARCH_WIDTH + 1, entries]: twice the codebooks, transposed, and then each entry's squared length.
  float *columns;
  // [pairs of stages, entries, entries]: twice the product of an earlier stage's entry with a later one's.
  float *crosses;
} codebook_search;

typedef struct {
  const char *name;
  const encoding *const *encodings;
  size_t encoding_count;

  void (*pack)(const matrix *m, const uint8_t *source, size_t row_stride, const scale_grid *scales, size_t panel);
  void (*pack_columns)(const matrix *m, const uint8_t *source, size_t column_stride, size_t row_stride,
                       size_t first_panel, size_t end_panel);
  void (*encode)(const matrix *m, const encoder *how, uint8_t *out, size_t panel, void *scratch);
  void (*quantize)(const float *x, size_t cols, int planes, void *groups);
  void (*multiply_tiles)(const product *p, size_t first_token, size_t tokens, size_t first_panel, size_t end_panel,
                         void *scratch);
  lookup_kernels lookups;

  // Adds up the rows of one panel.
  void (*sum_panel)(const matrix *m, size_t panel, float *sums, void *scratch);
  void (*screen_panel)(const matrix *m, const screen *s, size_t panel, void *scratch);
  // Applies one stage's rotation to `count` numbers.
  void (*rotate_for_screen)(float *x, size_t count, int stage);
  // The products of some consecutive rows of codes with x.
  void (*screen_dots)(const uint8_t *codes, size_t rows, size_t padded, const int8_t *x, int32_t *dots);

  void (*rms_norm)(const float *x, const float *weight, float epsilon, size_t count, float *out);
  void (*mix)(const float *a, float a_scale, const float *b, float b_scale, size_t count, float *out);
  void (*gate)(gate_function f, const float *gate, bool one_gate, const float *x, size_t count, float *out);
  void (*soft_cap)(const float *x, float bound, size_t count, float *out);
  void (*rotate)(float *x, const float *cosines, const float *sines, size_t pairs, bool adjacent);
  void (*decay)(const float *x, const float *bias, const float *rate, float floor, size_t count, float *out);
  void (*blend)(const float *x, size_t runs, const float *probe, float epsilon, size_t count, float *out);
  void (*to_halves)(const float *x, size_t count, uint16_t *out);

  void (*convolve)(tensor x, tensor weight, tensor history, tensor out, size_t first_channel, size_t end_channel);
  void (*delta_rule)(const delta_rule *d, size_t head, size_t key_head, size_t first_column, void *scratch);
  // Pools the group of `bias.rows` positions that ends before `end`, into `count` columns.
  void (*pool_group)(const kv_cache *cache, size_t end, tensor bias, size_t count, float *out);
  // Attends to the keys of one run. Writes a row of `sums` and an entry of `parts` per query; uses half of `scratch`.
  void (*attend_run)(const kv_cache *cache, const query_rows *rows, float scale, size_t run, tensor sums,
                     softmax_part *parts, void *scratch);
  // Scores the keys of one run for tokens of `weights.cols` query rows each. Uses half of `scratch`.
  void (*index_run)(const kv_cache *cache, const query_rows *rows, tensor weights, size_t run, float (*scores)[KEY_RUN],
                    void *scratch);
  uint32_t (*scan)(const uint8_t *bytes, size_t count);

  void (*prepare_search)(const codebook_search *s, tensor books);
  void (*search_codebooks)(const codebook_search *s, const float *vectors, size_t count, int32_t *cells);
} kernel_table;
