// The C kernels' block decoders, with a type for each encoding. A module defines LANES first.
#pragma once
#include "vector.cuh"

// These mirror native/kernels/table.h, which needs the system's headers.
constexpr uint32_t PANEL_ROWS = 16;
constexpr int GROUP = 32;
enum code_range { FLOAT_VALUES, CODES_4_BIT, CODES_5_BIT, CODES_6_BIT, CODES_7_BIT, CODES_SIGNED };
enum grid_kind { IQ1_GRID, IQ2_XXS_GRID, IQ2_XS_GRID, IQ2_S_GRID, IQ3_XXS_GRID, IQ3_S_GRID, GRID_KINDS };

struct point_grid {
  uint32_t words[2048];
};

// The host fills them when it loads a module that has them.
extern "C" {
DEVICE_VARIABLE point_grid point_grids[GRID_KINDS];
}

struct encoding {
  const char *name;
  uint32_t block_values, block_bytes, scale_bytes;
  bool odd_bytes_first;
  code_range codes;
  int span, unrolled;
};

// A job names its encoding by this hash, as src/backends/cuda/encodings.ts does, so the two keep no common list.
constexpr uint32_t id_of(const char *name, uint32_t hash = 0) {
  return *name ? id_of(name + 1, hash * 31 + (uint32_t)*name) : hash;
}

#define DECODERS_ONLY
#define HAS_NEON 0
constexpr bool UNSIGNED_CODES = false;
#include "../kernels/shared/blocks.h"

#define DESCRIBE(...)                                                                                                  \
  static constexpr uint32_t ID = id_of(encoding{__VA_ARGS__}.name), VALUES = encoding{__VA_ARGS__}.block_values,       \
                            BYTES = encoding{__VA_ARGS__}.block_bytes;                                                 \
  static constexpr int SPAN = encoding{__VA_ARGS__}.span

// SPAN is 0 where the codes are floats. `decode` then yields the PER_WORD values of a word, from a column's block.
#define INTEGER_ENCODING(id, ...)                                                                                      \
  struct id {                                                                                                          \
    DESCRIBE(__VA_ARGS__);                                                                                             \
    static INLINE void decode(block b, int group, weight_group *w) { id##_group(b, group, w); }                        \
  }
#define ARRANGED_ENCODING INTEGER_ENCODING

#define FLOAT_ENCODING(id, label, bytes)                                                                               \
  struct id {                                                                                                          \
    static constexpr uint32_t PER_WORD = 4 / bytes;                                                                    \
    DESCRIBE(.name = label, .block_values = PER_WORD, .block_bytes = 4);                                               \
    static INLINE void decode(block b, uint32_t, vfloat *out) { id##_word(word(b, 0), out); }                          \
  }

#define FP8_ENCODING(values)                                                                                           \
  struct fp8_##values {                                                                                                \
    static constexpr uint32_t PER_WORD = 4;                                                                            \
    DESCRIBE(.name = "FP8_" #values, .block_values = values, .block_bytes = 4 + values);                               \
    static INLINE void decode(block b, uint32_t column, vfloat *out) {                                                 \
      split_fp8(word(b, 1 + column % values / 4), out);                                                                \
      UNROLLED_FOR (int i = 0; i < 4; i++) out[i] *= fp8_scale(b);                                                     \
    }                                                                                                                  \
  }

#include "../kernels/encodings/floats.h"
#include "../kernels/encodings/legacy.h"
#include "../kernels/encodings/k_quants.h"
#include "../kernels/encodings/nibble_tables.h"
#include "../kernels/encodings/scaled.h"
#include "../kernels/encodings/grids.h"
#include "../kernels/encodings/fp8.h"
#include "../kernels/encodings/few_bits.h"
#include "../kernels/encodings/nvfp4.h"
#include "../kernels/encodings/int4.h"

template <class... Encodings> struct among {
  // Calls `use` with the encoding that has this id, if it is one of these.
  template <class Use> static INLINE bool pick(uint32_t id, Use use) {
    return ((id == Encodings::ID && (use(Encodings{}), true)) || ...);
  }
};

typedef among<q6_k, q2_k, q3_k, iq1_m, iq2_xs, iq2_s, nvfp4, nvfp4_scaled, nvfp4_pairs> spans_of_16;
typedef among<q4_k, q8_0, q5_k, q4_0, q4_1, q5_0, q5_1, iq4_nl, iq4_xs, mxfp4, mxfp4_pairs, q8g, q4g, q3g, iq1_s,
              iq2_xxs, iq3_xxs, iq3_s, q2_0, q1_0, int4_bf16, int4_f16, int4_f32>
    spans_of_32;
typedef among<f32, f16, bf16, fp8_128, fp8_32, fp8_4> float_codes;

// LANES rows of a matrix. Where a caller's last piece reaches past their end, it multiplies by zeros.
struct packed_rows {
  const uint8_t *panel;
  uint32_t lane, cols;

  template <class E> INLINE block block_at(uint32_t index) const {
    return {panel + index * (PANEL_ROWS * E::BYTES), lane};
  }

  // Group `part` of the `piece`th PARTS groups. With a constant `part`, most of a decoder's shifts are constants.
  template <class E, uint32_t PARTS> INLINE weight_group codes(uint32_t piece, uint32_t part) const {
    constexpr uint32_t GROUPS = E::VALUES / GROUP;
    weight_group w;
    if constexpr (GROUPS == 1) E::decode(block_at<E>(smaller(piece * PARTS + part, (cols - 1) / GROUP)), 0, &w);
    else if constexpr (GROUPS == 2)
      E::decode(block_at<E>(smaller(piece * PARTS / 2, (cols - 1) / E::VALUES)), (int)(piece * PARTS % 2 | part), &w);
    else E::decode(block_at<E>(piece / (GROUPS / PARTS)), (int)(piece % (GROUPS / PARTS) * PARTS | part), &w);
    return w;
  }

  // The values of the word that begins at this column.
  template <class E> INLINE void floats(uint32_t column, vfloat *out) const {
    E::decode(block_at<E>(column / E::VALUES), column, out);
  }
};
