// From stored rows to a panel (see blocks.h). The bytes only move, so a packed matrix is no larger than a stored one.
#pragma once

// Interleaves `bytes` from offset `at` of each row. A last, partial word is padded with zeros.
INLINE void interleave_words(const uint8_t *const rows[PANEL_ROWS], size_t at, size_t bytes, uint8_t *to) {
  for (size_t done = 0; done < bytes; done += sizeof(vfloat), to += LANES * LINE_BYTES) {
    size_t left = smaller(bytes - done, sizeof(vfloat)), words = ceiling(left, 4);
    for (size_t lane = 0; lane < PANEL_ROWS; lane += LANES) {
      vfloat v[LANES];
      UNROLL for (size_t i = 0; i < LANES; i++) v[i] = load_bytes(rows[lane + i] + at + done, left);
      transpose(v);
      UNROLL for (size_t i = 0; i < LANES; i++) if (i < words) store(to + i * LINE_BYTES + lane * 4, v[i]);
    }
  }
}

static void pack_panel(const matrix *m, const uint8_t *source, size_t row_stride, size_t panel) {
  const encoding *e = m->encoding;
  const uint8_t *rows[PANEL_ROWS];
  // Rows past the end repeat the last one. Their results are never stored.
  for (size_t i = 0; i < PANEL_ROWS; i++) rows[i] = source + smaller(panel * PANEL_ROWS + i, m->rows - 1) * row_stride;
  uint8_t *to = m->panels + panel * m->panel_bytes;
  size_t row_bytes = m->cols / e->block_values * e->block_bytes, odd = e->block_values > 1 ? e->block_bytes % 4 : 0;
  if (!odd) {
    interleave_words(rows, 0, row_bytes, to);
    return;
  }
  size_t body = e->block_bytes - odd, body_at = e->odd_bytes_first ? odd : 0, odd_at = e->odd_bytes_first ? 0 : body;
  for (size_t at = 0; at < row_bytes; at += e->block_bytes) {
    interleave_words(rows, at + body_at, body, to);
    to += PANEL_ROWS * body;
    UNROLL for (size_t i = 0; i < PANEL_ROWS; i++) {
      if (odd == 2)
        memcpy(to + 2 * i, rows[i] + at + odd_at, 2);
      else
        to[i] = rows[i][at + odd_at];
    }
    to += PANEL_ROWS * odd;
  }
}
