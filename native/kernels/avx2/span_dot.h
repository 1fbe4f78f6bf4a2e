// The integer dot products of the fused kernels, for processors without a byte dot product. Products are summed in 16
// bits for as long as the codes' range allows, and widening a sum also gives it its plane's weight.
#pragma once

typedef struct {
  __m256i narrow[2];
  vint wide;
} running_dot;

// Adds word `i` of a span, times four activations of one plane.
INLINE void add_word(running_dot *dot, vuint codes, vint four, const encoding *e, int i, int plane, int planes) {
  const int fitting = e->codes == CODES_4_BIT   ? e->span / 4
                      : e->codes == CODES_5_BIT ? 4
                      : e->codes == CODES_6_BIT ? 2
                                                : 1;
  __m256i sum = multiply_bytes(codes, four, e->codes);
  if (i % fitting) sum = _mm256_add_epi16(dot->narrow[plane], sum);
  // These keep the compiler from regrouping the additions, which needs more registers than there are.
  if (i % fitting) __asm__ volatile("" : "+x"(sum));
  dot->narrow[plane] = sum;
  if (i % fitting < fitting - 1) return;
  vint wide = dot->wide + (vint)_mm256_madd_epi16(sum, _mm256_set1_epi16(plane + 1 < planes ? 256 : 1));
  __asm__ volatile("" : "+x"(wide));
  dot->wide = wide;
}

INLINE vint span_dot(const weight_group *w, const activation_group *x, const encoding *e, int s, int planes) {
  running_dot dot = {0};
  UNROLLED_FOR (int i = 0; i < e->span / 4; i++) {
    int k = s * e->span / 4 + i;
    UNROLLED_FOR (int plane = 0; plane < planes; plane++)
      add_word(&dot, w->codes[k], splat_bytes(x->planes[plane] + 4 * k), e, i, plane, planes);
  }
  return dot.wide;
}
