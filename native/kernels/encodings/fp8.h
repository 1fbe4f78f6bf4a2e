// e4m3 floats after a float32 scale. src/quant/scaled.ts has the layout. They multiply float activations, and the one
// NaN that e4m3 has reads as 480.
#pragma once

// `split_fp8` yields the four values of a word divided by this.
#define FP8_UNIT 256.0f

#if HAS_VBMI
// The bfloat16 of a magnitude.
#define FP8_BITS(m)                                                                                                    \
  ((m) >= 8   ? ((m) + (112 << 3)) << 4                                                                                \
   : (m) >= 4 ? (112 << 7) + ((m) - 4) * 32                                                                            \
   : (m) >= 2 ? (111 << 7) + ((m) - 2) * 64                                                                            \
              : (m) * (110 << 7))
#define FP8_LOW(m) (FP8_BITS(m) & 255)
#define FP8_HIGH(m) (FP8_BITS(m) >> 8)
#define TABLE_8(f, m) f(m), f(m + 1), f(m + 2), f(m + 3), f(m + 4), f(m + 5), f(m + 6), f(m + 7)
#define TABLE_32(f, m) TABLE_8(f, m), TABLE_8(f, m + 8), TABLE_8(f, m + 16), TABLE_8(f, m + 24)
#define TABLE_128(f) {TABLE_32(f, 0), TABLE_32(f, 32), TABLE_32(f, 64), TABLE_32(f, 96)}

INLINE void split_fp8(vuint w, vfloat out[4]) {
  static const uint8_t lows[128] = TABLE_128(FP8_LOW), highs[128] = TABLE_128(FP8_HIGH);
  vuint pairs[2];
  zip_bytes(look_up_128(lows, w), look_up_128(highs, w) | (w & 0x80808080u), pairs);
  vfloat even[2], odd[2];
  bf16_word(pairs[0], even);
  bf16_word(pairs[1], odd);
  UNROLLED_FOR (int i = 0; i < 4; i++) out[i] = i % 2 ? odd[i / 2] : even[i / 2];
}
#elif HAS_NEON
// By way of float16, as below. Widening copies the sign into the exponent's top bit, which is cleared.
INLINE void split_fp8(vuint w, vfloat out[4]) {
  int8x16_t columns = vqtbl1q_s8((int8x16_t)w, (uint8x16_t){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
  UNROLLED_FOR (int i = 0; i < 4; i += 2) {
    int16x8_t wide = i ? vshll_high_n_s8(columns, 7) : vshll_n_s8(vget_low_s8(columns), 7);
    float16x8_t halves = (float16x8_t)(wide & ~0x4000);
    out[i] = vcvt_f32_f16(vget_low_f16(halves));
    out[i + 1] = vcvt_high_f32_f16(halves);
  }
}
#else
// By way of float16, whose subnormals are converted even while float32's are flushed.
INLINE vuint odd_bytes_as_halves(vuint w) { return (w & 0x80008000u) | (w >> 1 & 0x3f803f80u); }

INLINE void split_fp8(vuint w, vfloat out[4]) {
  vfloat even[2], odd[2];
  split_halves(odd_bytes_as_halves(w << 8), even);
  split_halves(odd_bytes_as_halves(w), odd);
  UNROLLED_FOR (int i = 0; i < 4; i++) out[i] = i % 2 ? odd[i / 2] : even[i / 2];
}
#endif

INLINE vfloat fp8_scale(block b) { return (vfloat)word(b, 0) * FP8_UNIT; }

#ifndef DECODERS_ONLY
INLINE void unpack_fp8(int block_words, block b, size_t columns, vfloat *tile) {
  for (size_t done = 0; done < columns; b.data += (block_words + 1) * LINE_BYTES) {
    vfloat scale = fp8_scale(b), values[4];
    ROLLED_FOR (int index = 1; index <= block_words; index++, done += 4) {
      split_fp8(word(b, index), values);
      UNROLLED_FOR (int i = 0; i < 4; i++, tile += TILE_VECTORS) *tile = values[i] * scale;
    }
  }
}

INLINE void add_fp8_words(const uint8_t *const blocks[FLOAT_STREAMS], int index, int count, const float *x,
                          vfloat scales[FLOAT_STREAMS][PANEL_VECTORS], vfloat sums[FLOAT_STREAMS][PANEL_VECTORS]) {
  UNROLLED_FOR (int s = 0; s < FLOAT_STREAMS; s++) {
    __builtin_prefetch(blocks[s] + index * LINE_BYTES + PREFETCH_BYTES / 2);
    UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++) {
      vfloat w[4];
      split_fp8(word((block){blocks[s], v * LANES, NULL}, index), w);
      UNROLLED_FOR (int i = 0; i < 4; i++)
        if (i < count) sums[s][v] = multiply_add(w[i] * scales[s][v], splat(x[i]), sums[s][v]);
      SETTLE(sums[s][v]);
    }
  }
}

static void fp8_one_token(const product *p, size_t first, size_t end) {
  const matrix *m = &p->weights;
  const float *x = input_row(p, 0);
  size_t share = ceiling(end - first, FLOAT_STREAMS), block_values = m->encoding->block_values;
  for (size_t start = first; start < first + share; start++) {
    const uint8_t *blocks[FLOAT_STREAMS];
    vfloat scales[FLOAT_STREAMS][PANEL_VECTORS], sums[FLOAT_STREAMS][PANEL_VECTORS] = {0};
    UNROLLED_FOR (size_t s = 0; s < FLOAT_STREAMS; s++)
      blocks[s] = m->panels + (start + s * share < end ? start + s * share : start) * m->panel_bytes;
    for (size_t column = 0; column < m->cols;) {
      UNROLLED_FOR (int s = 0; s < FLOAT_STREAMS; s++) {
        __builtin_prefetch(blocks[s] + PREFETCH_BYTES / 2);
        UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++)
          scales[s][v] = fp8_scale((block){blocks[s], v * LANES, NULL});
      }
      size_t stop = smaller(column + block_values, m->cols);
      int index = 1;
      ROLLED_FOR (; column + 4 <= stop; column += 4) add_fp8_words(blocks, index++, 4, x + column, scales, sums);
      if (column < stop) add_fp8_words(blocks, index, (int)(stop - column), x + column, scales, sums);
      column = stop;
      UNROLLED_FOR (int s = 0; s < FLOAT_STREAMS; s++) blocks[s] += PANEL_ROWS * m->encoding->block_bytes;
    }
    UNROLLED_FOR (size_t s = 0; s < FLOAT_STREAMS; s++)
      UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++)
        if (start + s * share < end) store_rows(p, 0, (start + s * share) * PANEL_ROWS + v * LANES, sums[s][v]);
  }
}

#define FP8_ENCODING(values)                                                                                           \
  static void fp8_##values##_unpack(const uint8_t *blocks, size_t lane, size_t columns, void *tile) {                  \
    unpack_fp8(values / 4, (block){blocks, lane, NULL}, columns, tile);                                                \
  }                                                                                                                    \
  static const encoding fp8_##values = {.name = "FP8_" #values,                                                        \
                                        .block_values = values,                                                        \
                                        .block_bytes = 4 + values,                                                     \
                                        .scale_bytes = 4,                                                              \
                                        .one_token = {fp8_one_token},                                                  \
                                        .unpack = fp8_##values##_unpack}
#endif

FP8_ENCODING(128);
FP8_ENCODING(32);
FP8_ENCODING(4);
