// Any matrix as float32 values, a group of one row at a time.
#pragma once
#include "cells.cuh"

static_assert(LANES == 1);

INLINE void decode_cells(const product_job &job, uint32_t row, uint32_t group, float (&w)[GROUP]) {
  constexpr uint32_t GROUP_CELLS = GROUP / CELL_COLS;
  uint32_t cell_bytes = job.stages * job.index_bits / 8, cells_left = job.cols / CELL_COLS - group * GROUP_CELLS;
  const uint8_t *from =
      cells_at(job, cell_bytes, row / BLOCK_ROWS, group * GROUP_CELLS) + row % 16 * 4 + row % BLOCK_ROWS / 16;
  UNROLLED_FOR (int i = 0; i < GROUP; i++) w[i] = 0;
  ROLLED_FOR (uint32_t stage = 0; stage < job.stages; stage++) {
    uint32_t bit = stage * job.index_bits, last_bit = bit + job.index_bits - 1;
    UNROLLED_FOR (uint32_t c = 0; c < GROUP_CELLS; c++) {
      const uint8_t *cell = from + smaller(c, cells_left - 1) * cell_bytes * BLOCK_ROWS;
      uint32_t bytes = read<uint8_t>(cell + bit / 8 * BLOCK_ROWS) | read<uint8_t>(cell + last_bit / 8 * BLOCK_ROWS)
                                                                        << 8;
      uint32_t slot = stage << job.index_bits | (bytes >> bit % 8 & ((1u << job.index_bits) - 1));
      UNROLLED_FOR (uint32_t i = 0; i < CELL_COLS; i++) w[c * CELL_COLS + i] += entry_value(job, slot, i);
    }
  }
  float scale = row_scale(job, cell_bytes, row);
  UNROLLED_FOR (int i = 0; i < GROUP; i++) w[i] *= scale;
}

// Columns past the row's end get some other column's value.
INLINE void decode_values(const product_job &job, uint32_t row, uint32_t group, float (&w)[GROUP]) {
  if (job.codebooks) return decode_cells(job, row, group, w);
  const packed_rows rows = job.rows_from(row);
  bool has_floats = float_codes::pick(job.encoding, [&]<class E>(E) {
    UNROLLED_FOR (uint32_t i = 0; i < GROUP; i += E::PER_WORD) {
      vfloat values[E::PER_WORD];
      rows.floats<E>(smaller(group * GROUP + i, job.cols - 1), values);
      UNROLLED_FOR (uint32_t k = 0; k < E::PER_WORD; k++) w[i + k] = values[k].lane[0];
    }
  });
  if (has_floats) return;
  weight_group codes = {};
  auto decode = [&]<class E>(E) {
    codes = rows.codes<E, 1>(group, 0);
    if (E::SPAN == GROUP) codes.scale[1] = codes.scale[0], codes.offset[1] = codes.offset[0];
  };
  if (!spans_of_32::pick(job.encoding, decode)) spans_of_16::pick(job.encoding, decode);
  UNROLLED_FOR (int i = 0; i < GROUP; i++)
    w[i] = (codes.scale[i / 16] * to_float(signed_byte(codes.codes[i / 4], i % 4)) + codes.offset[i / 16]).lane[0];
}
