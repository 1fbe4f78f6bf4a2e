// Several residual streams: their weights, and their weighted sums. src/backends/baseline/streams.ts defines both.
#include "../elements.cuh"

namespace {
constexpr uint32_t MAX_STREAMS = 16, MAX_ENTRIES = MAX_STREAMS * MAX_STREAMS;

// Both records are as src/backends/cuda/streams.ts writes them.
struct combination {
  tensor x, weights, out;
  uint32_t rows, width;
};

struct stream_weighing {
  tensor logits, scale, bias, out;
  uint32_t streams, rounds;
  float epsilon;

  INLINE float logit(uint32_t i) const { return logits.row(blockIdx.x)[i] * scale.data[i] + bias.data[i]; }
};

// A square matrix with an entry in each thread. The whole block must call `share`.
struct shared_matrix {
  uint32_t side, row, column, turn;

  // Returns all entries. Two copies take turns, so that one barrier a call is enough.
  INLINE const float *share(float entry) {
    __shared__ float copies[2][MAX_ENTRIES];
    float *entries = copies[turn++ % 2];
    entries[threadIdx.x] = entry;
    __syncthreads();
    return entries;
  }

  INLINE float sum_from(const float *first, uint32_t step) const {
    float sum = 0;
    for (uint32_t i = 0; i < side; i++) sum += first[i * step];
    return sum;
  }

  INLINE float row_sum(float entry) { return sum_from(share(entry) + row * side, 1); }
  INLINE float column_sum(float entry) { return sum_from(share(entry) + column, side); }

  INLINE float row_peak(float entry) {
    const float *first = share(entry) + row * side;
    for (uint32_t i = 0; i < side; i++) entry = larger(entry, first[i]);
    return entry;
  }
};
} // namespace

KERNEL(combine_streams, ELEMENT_THREADS) {
  const combination c = read_record<combination>(given, 0);
  uint32_t runs = c.x.cols / c.width;
  fill_elements(c.out, c.rows, [&](uint32_t row, uint32_t column) {
    const float *weights = c.weights.row(row) + column / c.width * runs, *x = c.x.row(row) + column % c.width;
    float sum = 0;
    for (uint32_t i = 0; i < runs; i++) sum += read<float>(weights + i) * read<float>(x + i * c.width);
    return sum;
  });
}

// A block takes a token, and has a thread for each entry of the mixing matrix. Spare threads repeat the last entry.
KERNEL(weigh_streams, MAX_ENTRIES) {
  const stream_weighing w = read_record<stream_weighing>(given, 0);
  uint32_t n = w.streams, own = smaller(threadIdx.x, n * n - 1);
  float *out = w.out.row(blockIdx.x);
  if (threadIdx.x < smaller(2 * n, w.out.cols)) {
    float share = sigmoid(w.logit(threadIdx.x));
    out[threadIdx.x] = threadIdx.x < n ? share + w.epsilon : 2 * share;
  }
  if (w.out.cols == n) return;
  shared_matrix matrix = {n, own / n, own % n, 0};
  float entry = w.logit(2 * n + own);
  entry = expf(entry - matrix.row_peak(entry));
  entry = entry / matrix.row_sum(entry) + w.epsilon;
  ROLLED_FOR (uint32_t round = 0; round < w.rounds; round++) {
    if (round > 0) entry /= matrix.row_sum(entry) + w.epsilon;
    entry /= matrix.column_sum(entry) + w.epsilon;
  }
  if (own == threadIdx.x) out[2 * n + matrix.column * n + matrix.row] = entry;
}
