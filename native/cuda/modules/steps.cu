// Runs steps. A launch costs more than a small step does, so one block runs a whole chain of those, with a barrier
// between them. A large step has a launch of its own.
constexpr int LANES = 1;
#include "../choices.cuh"
#include "../rowwise.cuh"

namespace {
constexpr uint32_t MAX_CHAIN = 16;

// a: x; b: weight; c: history; whole: the taps, and the tokens that a thread takes. Those are at least as many as the
// history holds, so the thread that rewrites a channel's history is the only one that reads it.
INLINE void convolve(const step &s) {
  const tensor x = s.a, weight = s.b, history = s.c, out = s.out;
  uint32_t taps = s.whole[0], kept = taps - 1, tokens = s.whole[1], rows = s.rows;
  each_thread(s, [&](uint32_t at) {
    uint32_t first = at / x.cols * tokens, channel = at % x.cols;
    auto input = [&](uint32_t t) { return (t < kept ? history.row(t) : x.row(t - kept))[channel]; };
    ROLLED_FOR (uint32_t t = first; t < smaller(first + tokens, rows); t++) {
      float sum = 0;
      ROLLED_FOR (uint32_t tap = 0; tap < taps; tap += BATCH) {
        UNROLLED_FOR (uint32_t i = 0; i < BATCH; i++) {
          float term = weight.row(smaller(tap + i, kept))[channel] * input(t + smaller(tap + i, kept));
          sum += tap + i < taps ? term : 0.0f;
        }
      }
      out.row(t)[channel] = sum * sigmoid(sum);
    }
    ROLLED_FOR (uint32_t t = 0; first == 0 && t < kept; t += BATCH) {
      float moved[BATCH];
      UNROLLED_FOR (uint32_t i = 0; i < BATCH; i++) moved[i] = input(rows + smaller(t + i, kept - 1));
      UNROLLED_FOR (uint32_t i = 0; i < BATCH; i++)
        if (t + i < kept) history.row(t + i)[channel] = moved[i];
    }
  });
}

// out: the cache from the first column to store, with a head's columns; a: x; whole: capacity, position, value bytes.
INLINE void store_keys(const step &s) {
  each_thread(s, [&](uint32_t at) {
    uint32_t token = at / s.a.cols, i = at % s.a.cols;
    size_t row = (size_t)(i / s.out.cols) * s.whole[0] + (s.whole[1] + token) % s.whole[0];
    size_t to = row * s.out.stride + i % s.out.cols;
    if (s.whole[2] == 2) ((uint16_t *)s.out.data)[to] = finite_half(s.a.row(token)[i]);
    else s.out.data[to] = s.a.row(token)[i];
  });
}

// In the order of `STEP_KINDS` in src/backends/cuda/steps.ts.
INLINE void run(const step &s) {
  switch (s.kind) {
  case 0:
    return copy(s);
  case 1:
    return quantize(s);
  case 2:
    return norm(s);
  case 3:
    return mix(s);
  case 4:
    return gate(s);
  case 5:
    return rotate(s);
  case 6:
    return center(s);
  case 7:
    return agreement(s);
  case 8:
    return decay(s);
  case 9:
    return blend(s);
  case 10:
    return sum_rows(s);
  case 11:
    return convolve(s);
  case 12:
    return store_keys(s);
  case 13:
    return route(s);
  case 14:
    return shortlist(s);
  case 15:
    return write_jobs(s);
  }
}
} // namespace

KERNEL(steps, MAX_STEP_THREADS) {
  __shared__ step chain[MAX_CHAIN];
  ROLLED_FOR (uint32_t i = threadIdx.x; i < given.fetched; i += blockDim.x) given.fetch_to[i] = given.fetch_from[i];
  if (given.fetched) __syncthreads();
  ROLLED_FOR (uint32_t i = threadIdx.x; i < given.count * (sizeof(step) / 16); i += blockDim.x)
    ((uint4 *)chain)[i] = ((const uint4 *)given.records)[i];
  ROLLED_FOR (uint32_t i = 0; i < given.count; i++) {
    __syncthreads();
    // A block has few issue slots, so warps without work stay out of the way, unless the step has barriers.
    if (own_thread() / WARP * WARP < chain[i].work || 1u << chain[i].team_bits > WARP) run(chain[i]);
  }
}
