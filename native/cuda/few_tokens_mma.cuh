// Products with 2 to 8 tokens on the tensor cores. One `mma` multiplies eight rows with both planes of four tokens, so
// four tokens take about as many instructions as one does in few_tokens.cuh. The grid, the teams and the order of the
// sums are the same as there, and so are the bits.
#pragma once
#include "few_tokens.cuh"
#include "quarters.cuh"

// A warp's slices lie side by side, and so cover this many groups at a time.
constexpr uint32_t WARP_SLICES = WARP / SLICE_THREADS, WARP_GROUPS = WARP_SLICES * PIECE_GROUPS;
constexpr uint32_t MMA_TOKENS = 4;
static_assert(SLICE_THREADS == 8, "A product has eight rows, and a lane's rows take turns in it.");

// Sums that any lane of their warp may write.
struct warp_sums : several_sums {
  static constexpr bool BY_WARP = true;
  using several_sums::several_sums;
};

// Lane 4g + q has quarter q of the codes of row pair g. It supplies quarter q of plane g % 2 of token g / 2, and
// receives both planes' dot products for row pair g and token q.
struct mma_lane {
  packed_rows rows;
  // In the first chunk: the words that the lane supplies, and the header of the token that it receives.
  const uint8_t *bytes, *headers;
  uint32_t planes;
  vfloat sums[WARP_SLICES];

  // Adds chunk `part` of the `step`th WARP_GROUPS groups.
  template <class E> INLINE void add_chunk(uint32_t step, uint32_t part) {
    uint32_t q = threadIdx.x % 4, header[3][CHUNK_GROUPS];
    uint32_t chunk = (step * (WARP_GROUPS / CHUNK_GROUPS) + part) * chunk_bytes(planes);
    UNROLLED_FOR (int i = 0; i < (E::SPAN == GROUP ? 2 : 3); i++) read_words<16>(headers + chunk + 16 * i, header[i]);
    UNROLLED_FOR (uint32_t g = 0; g < CHUNK_GROUPS; g++) {
      uint32_t group = part * CHUNK_GROUPS + g;
      block b =
          rows.block_at<E>(E::VALUES > GROUP ? step : smaller(step * WARP_GROUPS + group, (rows.cols - 1) / GROUP));
      int within = E::VALUES > GROUP ? (int)group : 0;
      // Only the scales and the offsets are taken from the whole group.
      weight_group w;
      E::decode(b, within, &w);
      quarter codes = quarter_of(E{}, b, within, (int)q);
      uint2 x = read<uint2>(bytes + chunk + g * GROUP);
      vfloat dots[2];
      EACH_LANE {
        int by_span[2][2] = {};
        multiply_bytes(by_span[0], codes.first.lane[i], x.x);
        multiply_bytes(by_span[E::SPAN < GROUP], codes.second.lane[i], x.y);
        UNROLLED_FOR (int s = 0; s < 2; s++)
          dots[s].lane[i] = (float)(by_span[s][0] * high_unit(planes) + by_span[s][1]);
      }
      add_group<E::SPAN>(w, dots, header, g, sums[group / PIECE_GROUPS]);
    }
  }
};

// Does the work of a warp's slices for four tokens, and leaves each sum where the thread of its slice and its rows
// would. The job is read anew for each four, since the decoders have no registers to spare for it.
template <class E> INLINE void add_four_tokens(const launch &given, uint32_t first, warp_sums &own) {
  static_assert(E::VALUES == GROUP || E::VALUES == WARP_GROUPS * GROUP);
  // A block of 256 always has its second chunk. With spans of 16, the test for it stays: it keeps the compiler from
  // starting both chunks at once, for which the registers would not do.
  constexpr bool UNBROKEN = E::VALUES > GROUP && E::SPAN == GROUP;
  const product_job job = read_record<product_job>(given, blockIdx.y);
  uint32_t g = threadIdx.x % WARP / 4, q = threadIdx.x % 4, warps = (1u << job.team_bits) / WARP;
  auto first_chunk = [&](uint32_t t) { return chunk_at(own.input(smaller(first + t, job.tokens - 1)), job.planes, 0); };
  mma_lane lane = {job.rows_from(own_row(job.team_bits) / PANEL_ROWS * PANEL_ROWS + g * LANES),
                   bytes_of(first_chunk(g / 2), g % 2 * (job.planes - 1), 0) + 4 * place_of_word(q),
                   first_chunk(q),
                   job.planes,
                   {}};
  ROLLED_FOR (uint32_t step = threadIdx.x / WARP & (warps - 1); step * WARP_GROUPS * GROUP < job.cols; step += warps) {
    lane.add_chunk<E>(step, 0);
    if (UNBROKEN || step * WARP_GROUPS * GROUP + CHUNK_COLS < job.cols) lane.add_chunk<E>(step, 1);
  }
  UNROLLED_FOR (uint32_t s = 0; s < WARP_SLICES; s++)
    own.of_thread(first + q, threadIdx.x / WARP * WARP + s * SLICE_THREADS + g) = lane.sums[s];
}

template <class Family> INLINE void few_tokens_with_mma(const launch &given) {
  few_tokens<warp_sums>(given, [&](const product_job &job, uint32_t row, uint32_t slice, uint32_t slices, auto &own) {
    // The other encodings come first, so that the job need not stay in registers for them.
    Family::pick(job.encoding, [&]<class E>(E) {
      if constexpr (!has_quarters<E>) add_slice<E>(job, job.rows_from(row), slice, slices, own);
    });
    Family::pick(job.encoding, [&]<class E>(E) {
      if constexpr (has_quarters<E>)
        ROLLED_FOR (uint32_t first = 0; first < own.tokens; first += MMA_TOKENS) add_four_tokens<E>(given, first, own);
    });
  });
}

// A family with a third kernel, which cards that have tensor cores run in place of the second.
#define MMA_FAMILY(name, ...)                                                                                          \
  FAMILY(name, __VA_ARGS__)                                                                                            \
  KERNEL(name##_mma_few_tokens, MAX_TEAM, 2) { few_tokens_with_mma<among<__VA_ARGS__>>(given); }
