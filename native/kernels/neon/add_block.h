// One block of a panel times one token, for shared/one_token.h. A vector has only four rows, so whatever can be done
// once for a block is kept out of the loops over its groups and vectors.
#pragma once

INLINE void add_block(group_decoder *decoder, const encoding *e, int planes, const uint8_t *data, const void *x,
                      const uint8_t *const ahead[STREAMS], size_t stream, bool read_once, vfloat sums[PANEL_VECTORS]) {
  (void)read_once;
  const int groups = (int)e->block_values / GROUP, together = groups == 1 ? PANEL_VECTORS : 1;
  size_t slice_bytes = PANEL_ROWS * e->block_bytes * together / (STREAMS * PANEL_VECTORS);
  point_indices points;
  ROLLED_FOR (size_t first = 0; first < PANEL_VECTORS; first += together) {
    size_t slice = (stream * PANEL_VECTORS + first) / together * slice_bytes;
    prefetch_lines(ahead, slice, 0, (int)ceiling(slice_bytes, LINE_BYTES) * STREAMS, false);
    UNROLLED_FOR (int i = 0; i < together; i++) {
      vfloat sum = sums[first + i];
      UNROLLED_FOR (int g = 0; g < groups; g++) {
        weight_group w;
        decode_group(decoder, e, (block){data, (first + i) * LANES, &points}, g, &w);
        sum = add_group(sum, &w, group_at(x, planes, (size_t)g), e, planes);
        // These keep the compiler from loading the next group's bytes early, and spilling. A scale that is not in the
        // odd bytes takes longer to decode, so there it may keep what it has loaded of the block.
        if (groups > 1) __asm__("" : "+r"(x), "+w"(sum));
        if (groups == 1 || e->block_bytes % 4) __asm__("" : "+r"(data), "+w"(sum));
      }
      sums[first + i] = sum;
    }
  }
}
