// Where the parts of a vector-quantised matrix lie. native/kernels/lookup.h has the layout of cells, and
// src/backends/codebooks.ts that of the entries.
#pragma once
#include "job.cuh"

constexpr uint32_t CELL_COLS = 8, RUN_CELLS = 8, BLOCK_ROWS = 64, BOOK_GROUP = 64, BOOK_GROUP_ROWS = 12;

// One cell of every row of a block. Byte n of row r is at n x BLOCK_ROWS + r % 16 x 4 + r / 16.
INLINE const uint8_t *cells_at(const product_job &job, uint32_t cell_bytes, uint32_t block, uint32_t cell) {
  uint32_t before = cell / RUN_CELLS * RUN_CELLS, in_run = smaller(RUN_CELLS, job.cols / CELL_COLS - before);
  uint32_t index = before * ceiling(job.rows, BLOCK_ROWS) + block * in_run + cell % RUN_CELLS;
  return job.weights + (size_t)index * (cell_bytes * BLOCK_ROWS);
}

// The scales follow the last cell.
INLINE float row_scale(const product_job &job, uint32_t cell_bytes, uint32_t row) {
  size_t cells = (size_t)ceiling(job.rows, BLOCK_ROWS) * BLOCK_ROWS * (job.cols / CELL_COLS);
  return half_to_float(read<uint16_t>(job.weights + cells * cell_bytes + 2 * row));
}

// Slots count the entries of all stages.
INLINE float entry_value(const product_job &job, uint32_t slot, uint32_t column) {
  return read<float>(job.codebooks + slot / BOOK_GROUP * BOOK_GROUP * BOOK_GROUP_ROWS + slot % BOOK_GROUP +
                     (size_t)column * BOOK_GROUP);
}
