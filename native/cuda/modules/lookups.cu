// Few tokens times vector-quantised matrices. Fetching an entry's 8 values for every row would be most of the work. So
// a block multiplies each entry with the input once, and its rows sum the results that their indices name.
constexpr int LANES = 1;
#include "../cells.cuh"

namespace {
// A warp takes one cell of each run, and a thread has four rows of it, whose bytes share a word.
constexpr uint32_t THREADS = RUN_CELLS * WARP, ROWS = 4 * WARP, RUN_COLS = RUN_CELLS * CELL_COLS, MAX_SLOTS = 768;

struct lookup_memory {
  // For each cell of a run: its input times every entry. At the end: each warp's sums.
  float tables[RUN_CELLS][MAX_SLOTS];
  float input[RUN_COLS];
};

template <uint32_t STAGES, uint32_t INDEX_BITS> struct codec {
  static constexpr uint32_t CELL_BYTES = STAGES * INDEX_BITS / 8, SLOTS = STAGES << INDEX_BITS, HELD = SLOTS / THREADS;
  static_assert(SLOTS <= MAX_SLOTS && SLOTS % THREADS == 0);

  // Word n has byte n of the cells of four rows.
  struct four_cells {
    uint32_t words[CELL_BYTES];

    INLINE uint32_t slot(uint32_t row, uint32_t stage) const {
      uint32_t bit = stage * INDEX_BITS, bytes = words[bit / 8] >> 8 * row & 255;
      if (bit % 8 + INDEX_BITS > 8) bytes |= (words[(bit + INDEX_BITS - 1) / 8] >> 8 * row & 255) << 8;
      return (stage << INDEX_BITS) + (bytes >> bit % 8 & ((1u << INDEX_BITS) - 1));
    }
  };

  // Past the matrix's last row or column, other cells stand in.
  static INLINE four_cells load_cells(const product_job &job, uint32_t run) {
    uint32_t row = smaller(blockIdx.x * ROWS + threadIdx.x % WARP / 16 * BLOCK_ROWS, job.rows - 1);
    uint32_t cell = smaller(run * RUN_CELLS + threadIdx.x / WARP, job.cols / CELL_COLS - 1);
    const uint8_t *from = cells_at(job, CELL_BYTES, row / BLOCK_ROWS, cell) + threadIdx.x % 16 * 4;
    four_cells loaded;
    UNROLLED_FOR (uint32_t n = 0; n < CELL_BYTES; n++) loaded.words[n] = read<uint32_t>(from + n * BLOCK_ROWS);
    return loaded;
  }

  // Zeros past the last column make tables of zeros.
  static INLINE float load_input(const product_job &job, const float *input, uint32_t run) {
    uint32_t column = run * RUN_COLS + threadIdx.x;
    return threadIdx.x < RUN_COLS && column < job.cols ? read<float>(input + column) : 0.0f;
  }

  static INLINE void tabulate(const float (&entries)[HELD][CELL_COLS], lookup_memory &memory) {
    UNROLLED_FOR (uint32_t cell = 0; cell < RUN_CELLS; cell++) {
      const float4 *x = (const float4 *)&memory.input[cell * CELL_COLS], low = x[0], high = x[1];
      UNROLLED_FOR (uint32_t n = 0; n < HELD; n++) {
        const float *e = entries[n];
        memory.tables[cell][n * THREADS + threadIdx.x] = e[0] * low.x + e[1] * low.y + e[2] * low.z + e[3] * low.w +
                                                         e[4] * high.x + e[5] * high.y + e[6] * high.z + e[7] * high.w;
      }
    }
  }

  // Each run's cells and input are loaded while the run before it is computed.
  static INLINE void sum_rows(const product_job &job, const float *input, const float (&entries)[HELD][CELL_COLS],
                              lookup_memory &memory, float (&sums)[4]) {
    four_cells next = load_cells(job, 0);
    if (threadIdx.x < RUN_COLS) memory.input[threadIdx.x] = load_input(job, input, 0);
    ROLLED_FOR (uint32_t run = 0; run * RUN_COLS < job.cols; run++) {
      const four_cells own = next;
      next = load_cells(job, run + 1);
      float next_input = load_input(job, input, run + 1);
      __syncthreads();
      tabulate(entries, memory);
      __syncthreads();
      UNROLLED_FOR (uint32_t i = 0; i < 4 * STAGES; i++)
        sums[i % 4] += memory.tables[threadIdx.x / WARP][own.slot(i % 4, i / 4)];
      if (threadIdx.x < RUN_COLS) memory.input[threadIdx.x] = next_input;
    }
  }

  static INLINE void multiply(const product_job &job, lookup_memory &memory) {
    float entries[HELD][CELL_COLS];
    UNROLLED_FOR (uint32_t n = 0; n < HELD; n++)
      UNROLLED_FOR (uint32_t i = 0; i < CELL_COLS; i++) entries[n][i] = entry_value(job, n * THREADS + threadIdx.x, i);
    ROLLED_FOR (uint32_t token = 0; token < job.tokens; token++) {
      float sums[4] = {};
      sum_rows(job, job.input_row(token), entries, memory, sums);
      __syncthreads();
      UNROLLED_FOR (uint32_t i = 0; i < 4; i++)
        memory.tables[threadIdx.x / WARP][threadIdx.x % WARP / 16 * BLOCK_ROWS + 16 * i + threadIdx.x % 16] = sums[i];
      __syncthreads();
      uint32_t row = blockIdx.x * ROWS + threadIdx.x;
      if (threadIdx.x >= ROWS || row >= job.rows) continue;
      float total = 0;
      UNROLLED_FOR (uint32_t warp = 0; warp < RUN_CELLS; warp++) total += memory.tables[warp][threadIdx.x];
      job.store(token, row, total * row_scale(job, CELL_BYTES, row));
    }
  }
};
} // namespace

// src/backends/cuda/encodings.ts sends only these codecs here.
KERNEL(lookups_few_tokens, THREADS, 3) {
  alignas(16) __shared__ lookup_memory memory;
  const product_job job = read_record<product_job>(given, blockIdx.y);
  if (blockIdx.x * ROWS >= job.rows) return;
  if (job.index_bits == 6) codec<4, 6>::multiply(job, memory);
  else if (job.stages == 3) codec<3, 8>::multiply(job, memory);
  else codec<2, 8>::multiply(job, memory);
}
