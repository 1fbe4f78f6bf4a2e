// Bounds logits smoothly: bound x tanh(x / bound).
#include "../elements.cuh"

namespace {
// As src/backends/cuda/soft-cap.ts writes it. `out` may be `x`.
struct capping {
  tensor x, out;
  uint32_t rows;
  float bound;
};
} // namespace

KERNEL(soft_cap, ELEMENT_THREADS) {
  const capping c = read_record<capping>(given, 0);
  fill_elements(c.out, c.rows,
                [&](uint32_t row, uint32_t column) { return c.bound * tanhf(c.x.row(row)[column] / c.bound); });
}
