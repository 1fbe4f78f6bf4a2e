// ggml's IQ1, IQ2 and IQ3 encodings, whose codes are points of a grid. src/quant has each stored layout.
//
// Four points are looked up at once, from a word of their indices' low bytes and a word of their high ones. A value
// comes out as the rank of its level, which with its sign picks a code. A group's signs are one word, in which bit k of
// byte i belongs to column 4k + i.
#pragma once

// Where a block keeps its points' indices. A part is four points: a group of eight-value points, or half a group.
typedef struct {
  grid_kind grid;
  int index_bits, parts, words_per_part;
} point_layout;

// Gives the bits of a part's four indices above their low bytes, at the bottom of each byte.
typedef vuint high_bits(block b, int part);

INLINE vuint no_high_bits(block b, int part) {
  (void)b, (void)part;
  vuint none = {0};
  return none;
}

#if HAS_VBMI
INLINE __m512i look_up_plane(const uint8_t *table, int index_bits, vuint low, vuint high) {
  __m512i parts[MAX_GRID_POINTS / 256];
  UNROLLED_FOR (int i = 0; i < 1 << (index_bits - 8); i++) parts[i] = (__m512i)look_up_bytes(table + 256 * i, 256, low);
  UNROLLED_FOR (int bit = 8; bit < index_bits; bit++) {
    __mmask64 upper = _mm512_test_epi8_mask((__m512i)high, _mm512_set1_epi8((char)(1 << (bit - 8))));
    UNROLLED_FOR (int i = 0; i < MAX_GRID_POINTS / 512; i++)
      if (i < 1 << (index_bits - bit - 1)) parts[i] = _mm512_mask_blend_epi8(upper, parts[2 * i], parts[2 * i + 1]);
  }
  return parts[0];
}

// Gives each point's four nibbles in the low halves of a word's bytes, with anything in the high halves.
INLINE void look_up_points(point_layout l, high_bits *high_of, block b, int part, vuint points[4]) {
  vuint low = word(b, part * l.words_per_part), high = high_of(b, part);
  vuint first = (vuint)look_up_plane(point_grids[l.grid].bytes[0], l.index_bits, low, high);
  vuint second = (vuint)look_up_plane(point_grids[l.grid].bytes[1], l.index_bits, low, high), pairs[2];
  zip_bytes(first, second, pairs);
  UNROLLED_FOR (int i = 0; i < 4; i++) {
    __m512i from_bits = _mm512_set1_epi64(0x2c2824200c080400 + 0x1010101010101010 * (i / 2));
    points[i] = (vuint)_mm512_multishift_epi64_epi8(from_bits, (__m512i)pairs[i % 2]);
  }
}

INLINE vuint pick_level(const int8_t levels[16], vuint ranks, vuint signs) {
  __m512i indices = _mm512_ternarylogic_epi32((__m512i)signs, (__m512i)ranks, _mm512_set1_epi8(7), 0xd8);
  return (vuint)_mm512_permutexvar_epi8(indices, _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)levels)));
}
#else
#ifdef HAS_LOAD_WORDS
// Indices of over eight bits are put together for the whole block before its first part. Loading one straight after it
// was stored would stall.
INLINE void join_indices(point_layout l, high_bits *high_of, block b) {
  UNROLLED_FOR (int part = 0; part < l.parts; part++) {
    vuint low = word(b, part * l.words_per_part), high = high_of(b, part);
    uint32_t high_mask = ((1u << l.index_bits) - 256) * 0x10001u;
    store(b.points->of_part[part][0], (vfloat)((low & 0x00ff00ffu) | (high << 8 & high_mask)));
    store(b.points->of_part[part][1], (vfloat)((low >> 8 & 0x00ff00ffu) | (high & high_mask)));
  }
  __asm__("" : "+m"(*b.points));
}

INLINE void look_up_points(point_layout l, high_bits *high_of, block b, int part, vuint points[4]) {
  if (l.index_bits > 8 && part == 0) join_indices(l, high_of, b);
  const uint8_t *low = b.data + part * l.words_per_part * LINE_BYTES + b.lane * 4;
  UNROLLED_FOR (int i = 0; i < 4; i++) {
    size_t indices[LANES];
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
      indices[lane] = l.index_bits > 8 ? b.points->of_part[part][i % 2][lane][i / 2] : low[4 * lane + i];
    points[i] = load_words(point_grids[l.grid].words, indices);
  }
}
#else
INLINE void look_up_points(point_layout l, high_bits *high_of, block b, int part, vuint points[4]) {
  vuint low = word(b, part * l.words_per_part), high = high_of(b, part);
  UNROLLED_FOR (int i = 0; i < 4; i++)
    points[i] =
        look_up_words(point_grids[l.grid].words, field(low, 8 * i, 8) | field(high, 8 * i, l.index_bits - 8) << 8);
}
#endif

INLINE vuint pick_level(const int8_t levels[16], vuint ranks, vuint signs) {
  return look_up_nibbles(levels, ranks | (signs & 0x08080808u));
}
#endif

// Three bits of each byte of `ranks` are used, so a table of three levels is repeated for the bit that is not theirs.
INLINE vuint signed_codes(const int8_t levels[16], vuint ranks, vuint signs, int k) {
  return pick_level(levels, ranks, k > 3 ? signs >> (k - 3) : signs << (3 - k));
}

INLINE void points_of_eight(point_layout l, high_bits *high_of, const int8_t levels[16], block b, int group,
                            vuint signs, weight_group *w) {
  vuint points[4];
  look_up_points(l, high_of, b, group, points);
  UNROLLED_FOR (int k = 0; k < 8; k++)
    w->codes[k] = signed_codes(levels, points[k / 2] >> k % 2 * 2 & 0x07070707u, signs, k);
}

INLINE void points_of_four(point_layout l, high_bits *high_of, const int8_t levels[16], block b, int group, vuint signs,
                           weight_group *w) {
  UNROLLED_FOR (int half = 0; half < 2; half++) {
    vuint points[4];
    look_up_points(l, high_of, b, 2 * group + half, points);
    UNROLLED_FOR (int k = 4 * half; k < 4 * half + 4; k++) w->codes[k] = signed_codes(levels, points[k % 4], signs, k);
  }
}

// Takes four fields of seven signs below a nibble. The nibble stays, and the two signs that it hides move into two of
// the places of the eighth signs.
INLINE vuint arrange_sevens(vuint w) {
  vuint signs = {0};
  UNROLLED_FOR (int i = 0; i < 4; i++) signs |= (vuint)field(w, 7 * i, 7) << 8 * i;
  signs = arrange_bits(signs);
  return (signs & 0x05ffffffu) | (signs >> 3 & 0x0a000000u) | (w & 0xf0000000u);
}

// Each eighth sign makes its point's number of negative values even.
INLINE vuint signs_of_sevens(vuint w) {
  vuint signs = (w & 0x05ffffffu) | (w << 3 & 0x50000000u), parity = signs ^ signs << 16;
  parity ^= parity << 8;
  return signs | ((parity ^ parity << 1) & 0xaa000000u);
}

INLINE vfloat odd_factor(vint bits) { return to_float(2 * bits + 1); }

// The levels of the grids in src/quant/iq-grids.ts, for each sign, as codes that are not negative.
enum { IQ1_ZERO = 9, IQ2_ZERO = 43, IQ3_XXS_ZERO = 31, IQ3_S_ZERO = 15 };
// Eight times the point, plus or minus one.
static const int8_t iq1_levels[16] = {2, 10, 18, 0, 2, 10, 18, 0, 0, 8, 16, 0, 0, 8, 16, 0};
static const int8_t iq2_levels[16] = {51, 68, 86, 0, 51, 68, 86, 0, 35, 18, 0, 0, 35, 18, 0, 0};
// Halved, so that more products fit in 16 bits.
static const int8_t iq3_xxs_levels[16] = {33, 37, 41, 45, 49, 53, 57, 62, 29, 25, 21, 17, 13, 9, 5, 0};
static const int8_t iq3_s_levels[16] = {16, 18, 20, 22, 24, 26, 28, 30, 14, 12, 10, 8, 6, 4, 2, 0};

INLINE vuint iq1_s_bits(block b, int group) { return word(b, 8 + group / 2) << (group % 2 ? 0 : 16); }

INLINE vuint iq1_s_high_bits(block b, int group) {
  vuint bits = iq1_s_bits(b, group), high = (bits >> 16 & 0x3f) | (bits >> 6 & 0x3f0000);
  return high | high << 5;
}

INLINE void iq1_s_group(block b, int group, weight_group *w) {
  vuint bits = iq1_s_bits(b, group);
  point_layout layout = {IQ1_GRID, 11, 8, 1};
  points_of_eight(layout, iq1_s_high_bits, iq1_levels, b, group, (vuint)((vint)bits >> 31), w);
  set_scale(w, 0, odd_half(b, 12) * 0.125f * odd_factor(field(bits, 28, 3)), IQ1_ZERO);
}
INTEGER_ENCODING(iq1_s, .name = "IQ1_S", .block_values = 256, .block_bytes = 50, .odd_bytes_first = true,
                 .codes = CODES_5_BIT, .span = 32, .unrolled = 1);

// The four nibbles of the block's scale come together in the lower half of word 13, and the group scales close up.
INLINE void iq1_m_words(vuint *words) {
  arrange_nibbles(words + 8, 4);
  vuint scale = {0}, twelves[4];
  UNROLLED_FOR (int i = 0; i < 4; i++) {
    scale |= (vuint)field(words[12 + i / 2], i % 2 * 16 + 12, 4) << 4 * i;
    twelves[i] = (vuint)field(words[12 + i / 2], i % 2 * 16, 12);
  }
  words[12] = twelves[0] | twelves[1] << 12 | twelves[2] << 24;
  words[13] = scale | twelves[2] >> 8 << 16 | twelves[3] << 20;
}

INLINE vuint iq1_m_high_bits(block b, int group) { return word(b, 8 + group / 2) >> group % 2 * 4; }

INLINE void iq1_m_group(block b, int group, weight_group *w) {
  // The first product collects the four points' signs in every second bit of the top byte.
  vuint signs = (byte_fields(iq1_m_high_bits(b, group), 3, 1, 0) * 0x01041040u >> 24) * 0x03030303u;
  point_layout layout = {IQ1_GRID, 11, 8, 1};
  points_of_eight(layout, iq1_m_high_bits, iq1_levels, b, group, signs, w);
  vfloat d[2];
  split_halves(word(b, 13), d);
  vuint factors = group < 4 ? word(b, 12) : word(b, 12) >> 24 | word(b, 13) >> 16 << 8;
  UNROLLED_FOR (int s = 0; s < 2; s++)
    set_scale(w, s, d[0] * 0.125f * odd_factor(field(factors, group % 4 * 6 + 3 * s, 3)), IQ1_ZERO);
}
ARRANGED_ENCODING(iq1_m, .name = "IQ1_M", .block_values = 256, .block_bytes = 56, .codes = CODES_5_BIT, .span = 16,
                  .unrolled = 1);

INLINE void iq2_xxs_words(vuint *words) {
  for (int i = 1; i < 16; i += 2) words[i] = arrange_sevens(words[i]);
}

INLINE void iq2_xxs_group(block b, int group, weight_group *w) {
  vuint bits = word(b, 2 * group + 1);
  point_layout layout = {IQ2_XXS_GRID, 8, 8, 2};
  points_of_eight(layout, no_high_bits, iq2_levels, b, group, signs_of_sevens(bits), w);
  set_scale(w, 0, odd_half(b, 16) * 0.125f * odd_factor(field(bits, 28, 4)), IQ2_ZERO);
}
ARRANGED_ENCODING(iq2_xxs, .name = "IQ2_XXS", .block_values = 256, .block_bytes = 66, .odd_bytes_first = true,
                  .codes = CODES_7_BIT, .span = 32, .unrolled = 1);

// A group's two words become as IQ2_XXS's, with the indices' ninth bits for the nibble.
INLINE void iq2_xs_words(vuint *words) {
  for (vuint *pair = words; pair < words + 16; pair += 2) {
    vuint low = {0}, bits = {0};
    UNROLLED_FOR (int i = 0; i < 4; i++) {
      vuint point = pair[i / 2] >> i % 2 * 16;
      low |= (point & 255) << 8 * i;
      bits |= (point >> 9 & 127) << 7 * i | (point >> 8 & 1) << (28 + i);
    }
    pair[0] = low;
    pair[1] = arrange_sevens(bits);
  }
}

INLINE void set_iq2_scales(block b, int first_word, int group, weight_group *w) {
  vfloat d = odd_half(b, first_word + 2) * 0.125f;
  UNROLLED_FOR (int s = 0; s < 2; s++)
    set_scale(w, s, d * odd_factor(field(word(b, first_word + group / 4), group % 4 * 8 + 4 * s, 4)), IQ2_ZERO);
}

INLINE vuint iq2_xs_high_bits(block b, int group) { return (word(b, 2 * group + 1) >> 28) * 0x00204081u; }

INLINE void iq2_xs_group(block b, int group, weight_group *w) {
  point_layout layout = {IQ2_XS_GRID, 9, 8, 2};
  points_of_eight(layout, iq2_xs_high_bits, iq2_levels, b, group, signs_of_sevens(word(b, 2 * group + 1)), w);
  set_iq2_scales(b, 16, group, w);
}
ARRANGED_ENCODING(iq2_xs, .name = "IQ2_XS", .block_values = 256, .block_bytes = 74, .odd_bytes_first = true,
                  .codes = CODES_7_BIT, .span = 16, .unrolled = 1);

INLINE void iq2_s_words(vuint *words) {
  for (int i = 8; i < 16; i++) words[i] = arrange_bits(words[i]);
  // From a byte for each group and two bits for each of its points, to the other way round.
  for (int i = 16; i < 18; i++) words[i] = swap_index_bits(swap_index_bits(words[i], 1, 3), 2, 4);
}

INLINE vuint iq2_s_high_bits(block b, int group) { return word(b, 16 + group / 4) >> group % 4 * 2; }

INLINE void iq2_s_group(block b, int group, weight_group *w) {
  point_layout layout = {IQ2_S_GRID, 10, 8, 1};
  points_of_eight(layout, iq2_s_high_bits, iq2_levels, b, group, word(b, 8 + group), w);
  set_iq2_scales(b, 18, group, w);
}
ARRANGED_ENCODING(iq2_s, .name = "IQ2_S", .block_values = 256, .block_bytes = 82, .odd_bytes_first = true,
                  .codes = CODES_7_BIT, .span = 16, .unrolled = 1);

INLINE void iq3_xxs_words(vuint *words) {
  for (int i = 16; i < 24; i++) words[i] = arrange_sevens(words[i]);
}

INLINE void iq3_xxs_group(block b, int group, weight_group *w) {
  vuint bits = word(b, 16 + group);
  point_layout layout = {IQ3_XXS_GRID, 8, 16, 1};
  points_of_four(layout, no_high_bits, iq3_xxs_levels, b, group, signs_of_sevens(bits), w);
  set_scale(w, 0, odd_half(b, 24) * 0.5f * odd_factor(field(bits, 28, 4)), IQ3_XXS_ZERO);
}
ARRANGED_ENCODING(iq3_xxs, .name = "IQ3_XXS", .block_values = 256, .block_bytes = 98, .odd_bytes_first = true,
                  .codes = CODES_6_BIT, .span = 32, .unrolled = 1);

INLINE void iq3_s_words(vuint *words) {
  for (int i = 16; i < 26; i++) words[i] = arrange_bits(words[i]);
}

INLINE vuint iq3_s_high_bits(block b, int part) { return word(b, 16 + part / 8) >> part % 8; }

INLINE void iq3_s_group(block b, int group, weight_group *w) {
  point_layout layout = {IQ3_S_GRID, 9, 16, 1};
  points_of_four(layout, iq3_s_high_bits, iq3_s_levels, b, group, word(b, 18 + group), w);
  set_scale(w, 0, odd_half(b, 27) * odd_factor(field(word(b, 26), 4 * group, 4)), IQ3_S_ZERO);
}
ARRANGED_ENCODING(iq3_s, .name = "IQ3_S", .block_values = 256, .block_bytes = 110, .odd_bytes_first = true,
                  .codes = CODES_5_BIT, .span = 32, .unrolled = 1);
