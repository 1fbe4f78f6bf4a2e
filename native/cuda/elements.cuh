// For kernels that have a thread for each number of their output. src/backends/cuda/elements.ts launches them.
#pragma once
#include "launch.cuh"

constexpr uint32_t ELEMENT_THREADS = 256;

// Stores `value(row, column)` in each place of `out`.
template <class Value> INLINE void fill_elements(const tensor &out, uint32_t rows, Value value) {
  uint32_t at = blockIdx.x * ELEMENT_THREADS + threadIdx.x, row = at / out.cols, column = at % out.cols;
  if (row < rows) out.row(row)[column] = value(row, column);
}
