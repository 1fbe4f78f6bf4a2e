// Tiles of 16-bit activations for processors without a byte dot product, for shared/tiles.h. There, products of bytes
// must be widened, which takes as long again. Products of 16-bit words need not, and sum to the very same integers.
#pragma once

// An activation group with its planes joined: the even columns, and then the odd ones.
typedef struct {
  float scale, sum, half_sums[2];
  int16_t words[2][GROUP / 2];
} word_group;

// As much of a thread's scratch as the tiles leave.
enum { JOINED_GROUPS = 11 << 10 };

// A group's codes as 16-bit words: the even columns of each word of codes, and then the odd ones.
typedef vuint wide_codes[GROUP / 2][TILE_VECTORS];

typedef struct {
  word_group groups[JOINED_GROUPS];
  const float *x[MAX_BLOCK_TOKENS];
} joined_planes;

INLINE bool joins_whole_rows(size_t tokens, size_t cols) {
  return tokens * ceiling(cols, TILE_COLUMNS) * (TILE_COLUMNS / GROUP) <= JOINED_GROUPS;
}

INLINE void join_groups(const activation_group *from, size_t groups, word_group *to) {
  for (size_t g = 0; g < groups; g++) {
    const activation_group *x = group_at(from, 2, g);
    __m256i high = (__m256i)load(x->planes[0]), low = (__m256i)load(x->planes[1]);
    __m256i even = _mm256_add_epi16(_mm256_slli_epi16(high, 8), _mm256_srai_epi16(_mm256_slli_epi16(low, 8), 8));
    __m256i odd = _mm256_add_epi16(high & _mm256_set1_epi16(-256), _mm256_srai_epi16(low, 8));
    memcpy(to + g, x, sizeof *x);
    store(to[g].words[0], (vfloat)even);
    store(to[g].words[1], (vfloat)odd);
  }
}

// Each token's words for a tile's columns, in the order of their use. They are kept for the later rows of weights, if
// there is room.
static const float *const *join_planes(joined_planes *to, const float *const *x, size_t tokens, size_t cols,
                                       size_t column, bool is_first_row) {
  bool keeps = joins_whole_rows(tokens, cols);
  for (size_t t = 0; t < tokens; t++) {
    word_group *words = to->groups + ((keeps ? column * tokens : 0) + t * TILE_COLUMNS) / GROUP;
    if (is_first_row || !keeps)
      join_groups(group_at(x[t], 2, column / GROUP), smaller(TILE_COLUMNS, cols - column) / GROUP, words);
    to->x[t] = (const float *)words;
  }
  return to->x;
}

// The first tokens to meet a tile widen its codes, and keep them for the others.
typedef enum { WIDEN_AND_KEEP, WIDENED } widening;

INLINE __m256i widen_codes(vuint codes, int odd, bool is_signed) {
  __m256i bytes = (__m256i)codes;
  if (is_signed) return _mm256_srai_epi16(odd ? bytes : _mm256_slli_epi16(bytes, 8), 8);
  return odd ? _mm256_srli_epi16(bytes, 8) : _mm256_and_si256(bytes, _mm256_set1_epi16(255));
}

INLINE void word_span(int tokens, int span, code_range codes, int s, const weight_group *w, const float *const *x,
                      size_t group, tile_row *sums, wide_codes wide, widening how) {
  vint dots[TILE_TOKENS][TILE_VECTORS];
  UNROLLED_FOR (int k = s * span; k < (s + 1) * span; k += 4) {
    UNROLLED_FOR (int odd = 0; odd < 2; odd++) {
      __m256i words[TILE_VECTORS];
      UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
        vuint *kept = &wide[k / 2 + odd][v];
        words[v] = how == WIDENED ? (__m256i)*kept : widen_codes(w[v].codes[k / 4], odd, codes == CODES_SIGNED);
        if (how == WIDEN_AND_KEEP) *kept = (vuint)words[v];
        __asm__("" : "+x"(words[v]));
      }
      UNROLLED_FOR (int t = 0; t < tokens; t++) {
        __m256i two = (__m256i)splat_bytes((const int8_t *)(((const word_group *)x[t])[group].words[odd] + k / 2));
        vint pairs[TILE_VECTORS] = {(vint)_mm256_madd_epi16(words[0], two), (vint)_mm256_madd_epi16(words[1], two)};
        // These keep the compiler from regrouping the steps, which needs more registers than there are.
        __asm__ volatile("" : "+x"(pairs[0]), "+x"(pairs[1]));
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
          dots[t][v] = k == s * span && !odd ? pairs[v] : dots[t][v] + pairs[v];
          __asm__ volatile("" : "+x"(dots[t][v]));
        }
      }
      // Makes the compiler load the codes again, for the same reason.
      __asm__ volatile("" : "+r"(w));
    }
  }
  UNROLLED_FOR (int t = 0; t < tokens; t++) {
    span_factors activations = activation_factors(group_at(x[t], 2, group), span, s);
    UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
      sums[t][v] = add_span(sums[t][v], dots[t][v], weight_factors(w + v, s), activations);
  }
}
