// Products with vector-quantised matrices, which are never expanded: each codebook entry's product with the input is
// tabulated, and a row sums the table entries that its indices name. docs/internals/encodings.md has the arithmetic.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
  // Columns that one codebook entry covers. Their indices, one for each stage, are a cell.
  CELL_COLS = 8,
  BLOCK_ROWS = 64,
  MAX_STAGES = 8,
  // The most that one call takes.
  MAX_LOOKUP_TOKENS = 16,
  MAX_LOOKUP_BLOCKS = 64,
  // Cells whose tables share a scale, and stay in the first-level cache while every row passes.
  RUN_CELLS = 8,
  // src/backends/codebooks.ts lays out entries in groups of this many: 8 rows of floats, then 4 of pairs of integers.
  BOOK_GROUP = 64,
  BOOK_GROUP_ROWS = CELL_COLS + CELL_COLS / 2,
  // What the longest entry, and the longest cell of a run's input, are scaled to. Products then stay below 2^30.
  INTEGER_LENGTH = 32640,
};

// `slots` is 256 for indices of a byte, and 64 for four indices in three bytes.
typedef struct {
  size_t stages, slots;
} vq_codec;

static inline size_t cell_bytes(vq_codec c) { return c.slots == 64 ? 3 : c.stages; }

// Packed as [run, block, cell, byte of the cell, row], where row 16k + i of a block has place 4i + k. The rows' float16
// scales follow.
typedef struct {
  vq_codec codec;
  uint8_t *data;
  size_t rows, blocks, cells;
} vq_matrix;

// The bytes of this many cells in every row.
static inline size_t cells_bytes(const vq_matrix *m, size_t cells) {
  return cells * m->blocks * BLOCK_ROWS * cell_bytes(m->codec);
}

typedef struct {
  vq_codec codec;
  const float *groups;
  // What 1 stands for in the integer copy.
  float step;
} codebooks;

// The tables of one run. An instruction set lays out the entries as it likes, in at most four bytes each.
typedef struct {
  float scale, padding[15];
  uint8_t entries[];
} run_table;

static inline size_t run_table_bytes(vq_codec c) { return sizeof(run_table) + RUN_CELLS * c.stages * c.slots * 4; }

// Some blocks of a matrix, times several tokens. `sums` is [tokens, blocks x BLOCK_ROWS].
typedef struct {
  const vq_matrix *weights;
  const codebooks *books;
  const float *x[MAX_LOOKUP_TOKENS];
  size_t tokens, first_block, blocks;
  int planes;
  float *sums;
} token_lookups;

// `planes` is the bytes of a table entry, or 0 for floats.
typedef struct {
  // Packs one block from a matrix's stored cells.
  void (*pack)(const vq_matrix *m, const uint8_t *cells, size_t block);
  void (*tabulate)(const codebooks *books, const float *x, size_t cells, int planes, run_table *out);
  // Adds one run's share to `sums`, which has a number for each row of these blocks.
  void (*add_run)(const vq_matrix *m, size_t run, size_t first_block, size_t blocks, const run_table *table, int planes,
                  float *sums);
  // Finds the whole sums of as many of the first tokens as it is quicker for, and returns how many those are. Uses
  // three quarters of a thread's scratch.
  size_t (*sum_together)(const token_lookups *job, void *scratch);
  void (*scale_rows)(const float *sums, const uint8_t *halves, size_t rows, float *out);
} lookup_kernels;
