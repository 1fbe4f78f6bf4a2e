// Products with a few tokens, as when drafts are verified or answers share a pass. Memory is read as for one token, and
// each group is decoded once, into registers. With more than FUSED_TOKENS, tiles are faster.
#pragma once

typedef vfloat panel_sums[FUSED_TOKENS][PANEL_VECTORS];

#ifdef HAS_WORD_TILES
#include "../avx2/few_tokens.h"
#else
INLINE bool is_fused_for(const encoding *e, const product *p) {
  (void)e;
  return p->out.rows <= FUSED_TOKENS;
}

INLINE void add_block_for_each(group_decoder *decoder, const encoding *e, const product *p, const uint8_t *data,
                               const float *const *x, size_t first_group, const uint8_t *const ahead[STREAMS],
                               size_t stream, panel_sums sums) {
  const int groups = groups_of(e), unrolled = (int)smaller((size_t)unrolled_groups(e), 4);
  const size_t slice_bytes = PANEL_ROWS * e->block_bytes / (STREAMS * PANEL_VECTORS);
  const size_t tokens = p->out.rows, group_bytes = activation_group_bytes(p->planes);
  point_indices points;
  ROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++) {
    FOR_EACH_GROUP (g, groups, unrolled) {
      prefetch_share(ahead, (stream * PANEL_VECTORS + v) * slice_bytes, slice_bytes, g, groups, unrolled, false);
      weight_group w;
      decode_group(decoder, e, (block){data, v * LANES, &points}, g, &w);
      ROLLED_FOR (size_t t = 0; t < tokens; t++) {
        const void *group = (const uint8_t *)x[t] + (first_group + (size_t)g) * group_bytes;
        sums[t][v] = p->planes == 2 ? add_group(sums[t][v], &w, group, e, 2) : add_group(sums[t][v], &w, group, e, 1);
      }
    }
  }
}
#endif

INLINE bool integer_few_tokens(group_decoder *decoder, const encoding *e, const product *p, size_t first, size_t end) {
  if (!is_fused_for(e, p)) return false;
  const matrix *m = &p->weights;
  const float *x[FUSED_TOKENS];
  size_t tokens = p->out.rows, share = ceiling(end - first, STREAMS), step_bytes = PANEL_ROWS * e->block_bytes;
  size_t lead_bytes = step_bytes > PREFETCH_BYTES ? step_bytes : PREFETCH_BYTES;
  ROLLED_FOR (size_t t = 0; t < tokens; t++) x[t] = input_row(p, t);
  for (size_t start = first; start < first + share; start++) {
    panel_sums sums[STREAMS] = {0};
    for (size_t b = 0; b < m->cols / e->block_values; b++) {
      const uint8_t *blocks = m->panels + b * step_bytes, *ahead[STREAMS];
      UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
        ahead[s] = blocks + (start + s * share) * m->panel_bytes + lead_bytes;
      ROLLED_FOR (size_t s = 0, panel = start; panel < end; s++, panel += share)
        add_block_for_each(decoder, e, p, blocks + panel * m->panel_bytes, x, b * (size_t)groups_of(e), ahead, s,
                           sums[s]);
    }
    ROLLED_FOR (size_t s = 0, panel = start; panel < end; s++, panel += share)
      ROLLED_FOR (size_t i = 0; i < tokens * PANEL_VECTORS; i++)
        store_rows(p, i / PANEL_VECTORS, panel * PANEL_ROWS + i % PANEL_VECTORS * LANES,
                   sums[s][i / PANEL_VECTORS][i % PANEL_VECTORS]);
  }
  return true;
}
