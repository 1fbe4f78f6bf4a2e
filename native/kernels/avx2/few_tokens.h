// One block times two or three tokens without a byte dot product, for shared/few_tokens.h. Sixteen registers cannot
// hold a decoded group beside the sums, so a word of codes is decoded at a time, for both vectors of the panel.
#pragma once

// Wider codes need more registers for their sums. With long decoders or short spans, tiles are as fast.
INLINE bool is_fused_for(const encoding *e, const product *p) {
  return (!e->unrolled || e->unrolled > 2) && e->span == GROUP &&
         p->out.rows <= (e->codes == CODES_4_BIT && p->planes == 2 ? 3 : 2);
}

INLINE void add_words_for_each(group_decoder *decoder, const encoding *e, int tokens, int planes, const uint8_t *data,
                               const float *const *x, size_t first_group, const uint8_t *const ahead[STREAMS],
                               size_t stream, panel_sums sums) {
  // Two groups share the bytes of their nibbles.
  const int groups = groups_of(e), unrolled = (int)smaller((size_t)groups, 2);
  const size_t slice_bytes = PANEL_ROWS * e->block_bytes / STREAMS;
  span_factors factors[TILE_COLUMNS / GROUP][PANEL_VECTORS];
  weight_group w[PANEL_VECTORS];
  UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
    UNROLLED_FOR (int g = 0; g < groups; g++) {
      decoder((block){data, (size_t)v * LANES, NULL}, g, w);
      factors[g][v] = weight_factors(w, 0);
    }
  }
  FOR_EACH_GROUP (g, groups, unrolled) {
    prefetch_share(ahead, stream * slice_bytes, slice_bytes, g, groups, unrolled, false);
    const activation_group *inputs[FUSED_TOKENS];
    UNROLLED_FOR (int t = 0; t < tokens; t++) inputs[t] = group_at(x[t], planes, first_group + (size_t)g);
    running_dot dots[FUSED_TOKENS][PANEL_VECTORS] = {0};
    UNROLLED_FOR (int k = 0; k < GROUP / 4; k++) {
      // The compiler must take the block for another, and so drops all of each decoder but the word that is used.
      __asm__ volatile("" : "+r"(data));
      UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) decoder((block){data, (size_t)v * LANES, NULL}, g, w + v);
      UNROLLED_FOR (int t = 0; t < tokens; t++) {
        UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
          vint four = splat_bytes(inputs[t]->planes[plane] + 4 * k);
          UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            add_word(&dots[t][v], w[v].codes[k], four, e, k, plane, planes);
        }
      }
    }
    // The float sums stay in memory, which leaves the registers to the integer ones.
    __asm__ volatile("" : "+r"(sums)::"memory");
    UNROLLED_FOR (int t = 0; t < tokens; t++)
      UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
        sums[t][v] = add_span(sums[t][v], dots[t][v].wide, factors[g][v], activation_factors(inputs[t], GROUP, 0));
  }
}

INLINE void add_block_for_each(group_decoder *decoder, const encoding *e, const product *p, const uint8_t *data,
                               const float *const *x, size_t first_group, const uint8_t *const ahead[STREAMS],
                               size_t stream, panel_sums sums) {
  if (e->codes == CODES_4_BIT && p->out.rows == 3)
    add_words_for_each(decoder, e, 3, 2, data, x, first_group, ahead, stream, sums);
  else if (p->planes == 2) add_words_for_each(decoder, e, 2, 2, data, x, first_group, ahead, stream, sums);
  else add_words_for_each(decoder, e, 2, 1, data, x, first_group, ahead, stream, sums);
}
