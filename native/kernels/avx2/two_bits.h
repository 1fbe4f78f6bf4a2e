// Q2_0 times one token without a byte dot product, for encodings/few_bits.h. With so few bytes, the general kernel is
// bound by its count of instructions. This one needs fewer for the same integers: both vectors of a panel share each
// load of activations, and half of the codes are multiplied where they lie, as four times their value.
#pragma once

// Adds the words of codes k = `odd`, `odd` + 2 and so on of a group. A nibble has an even one's code below an odd
// one's.
INLINE void add_two_bit_codes(const uint8_t *words, vuint high[PANEL_VECTORS][2], const activation_group *x, int planes,
                              int odd, __m256i dots[PANEL_VECTORS][2]) {
  UNROLLED_FOR (int k = odd; k < GROUP / 4; k += 2) {
    vint four[2];
    UNROLLED_FOR (int plane = 0; plane < planes; plane++) four[plane] = splat_bytes(x->planes[plane] + 4 * k);
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
      vuint nibbles = k % 4 < 2 ? word((block){words, (size_t)v * LANES, NULL}, k / 4) : high[v][k / 4];
      vuint codes = nibbles & (odd ? 0x0c0c0c0cu : 0x03030303u);
      UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
        __m256i pairs = multiply_bytes(codes, four[plane], CODES_4_BIT);
        dots[v][plane] = k == 1 ? pairs : _mm256_add_epi16(dots[v][plane], pairs);
        // Keeps the compiler from regrouping the additions, which needs more registers than there are.
        __asm__ volatile("" : "+x"(dots[v][plane]));
      }
    }
  }
}

INLINE void add_two_bit_group(const uint8_t *words, const activation_group *x, int planes, vint out[PANEL_VECTORS]) {
  vuint high[PANEL_VECTORS][2];
  __m256i dots[PANEL_VECTORS][2];
  UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
    UNROLLED_FOR (int i = 0; i < 2; i++) high[v][i] = word((block){words, (size_t)v * LANES, NULL}, i) >> 4;
  __asm__ volatile("" : "+r"(words));
  add_two_bit_codes(words, high, x, planes, 1, dots);
  UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
    UNROLLED_FOR (int plane = 0; plane < planes; plane++) dots[v][plane] = _mm256_srai_epi16(dots[v][plane], 2);
  // Makes the compiler load the words again, for the same reason.
  __asm__ volatile("" : "+r"(words));
  add_two_bit_codes(words, high, x, planes, 0, dots);
  UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
    out[v] = add_pairs(dots[v][planes - 1]);
    if (planes == 2) out[v] += (vint)_mm256_madd_epi16(dots[v][0], _mm256_set1_epi16(256));
  }
}

// It has the arguments of `integer_one_token`, and uses the decoder only for the scales.
INLINE void two_bit_one_token(group_decoder *decoder, const encoding *e, int planes, const product *p, size_t first,
                              size_t end) {
  const matrix *m = &p->weights;
  const size_t step_bytes = PANEL_ROWS * e->block_bytes;
  const float *input = input_row(p, 0);
  const uint8_t *data = m->panels + first * m->panel_bytes;
  for (size_t panel = first; panel < end; panel++) {
    vfloat sums[PANEL_VECTORS] = {0};
    ROLLED_FOR (size_t group = 0; group < m->cols / GROUP; group += 2, data += step_bytes) {
      UNROLLED_FOR (size_t at = 0; at < step_bytes; at += LINE_BYTES) __builtin_prefetch(data + PREFETCH_BYTES + at);
      span_factors factors[PANEL_VECTORS];
      UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
        weight_group w;
        decoder((block){data, (size_t)v * LANES, NULL}, 0, &w);
        factors[v] = weight_factors(&w, 0);
      }
      UNROLLED_FOR (int g = 0; g < 2; g++) {
        const activation_group *x = group_at(input, planes, group + (size_t)g);
        vint dots[PANEL_VECTORS];
        add_two_bit_group(data + 2 * g * LINE_BYTES, x, planes, dots);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
          sums[v] = add_span(sums[v], dots[v], factors[v], activation_factors(x, GROUP, 0));
      }
    }
    UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++) store_rows(p, 0, panel * PANEL_ROWS + v * LANES, sums[v]);
  }
}
