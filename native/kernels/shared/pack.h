// From stored rows to a panel (see blocks.h). The bits only move, so a packed block is no larger than a stored one.
#pragma once

// Where the lines of interleaved words go: `gap_bytes` are left free after every `run` of them.
typedef struct {
  uint8_t *next;
  size_t run, gap_bytes, done;
} line_writer;

// Interleaves `bytes` from offset `at` of each row. A last, partial word is padded with zeros.
INLINE void interleave_words(const uint8_t *const rows[PANEL_ROWS], size_t at, size_t bytes, line_writer to) {
  // Sixteen short streams defeat the processor's own prefetcher, so the next panel's rows are fetched as one.
  const uint8_t *ahead = rows[PANEL_ROWS - 1] + (rows[1] - rows[0]) + at * PANEL_ROWS;
  for (size_t done = 0; done < bytes; done += sizeof(vfloat)) {
    size_t left = smaller(bytes - done, sizeof(vfloat)), words = ceiling(left, 4);
    for (size_t i = 0; i < words; i++) __builtin_prefetch(ahead + done * PANEL_ROWS + i * LINE_BYTES, 0, 2);
    line_writer start = to;
    for (size_t lane = 0; lane < PANEL_ROWS; lane += LANES) {
      vfloat v[LANES];
      UNROLLED_FOR (size_t i = 0; i < LANES; i++) v[i] = load_bytes(rows[lane + i] + at + done, left);
      transpose(v);
      to = start;
      UNROLLED_FOR (size_t i = 0; i < LANES; i++) {
        if (i < words) store(to.next + lane * 4, v[i]);
        to.next += LINE_BYTES;
        if (to.gap_bytes && ++to.done == to.run) to.next += to.gap_bytes, to.done = 0;
      }
    }
  }
}

// Lays `bytes` from offset `at` of each row side by side, each at the end of a field of `width`.
INLINE void interleave_fields(const uint8_t *const rows[PANEL_ROWS], size_t at, size_t bytes, size_t width,
                              uint8_t *to) {
  if (bytes < width) memset(to, 0, PANEL_ROWS * width);
  UNROLLED_FOR (size_t i = 0; i < PANEL_ROWS; i++) memcpy(to + (i + 1) * width - bytes, rows[i] + at, bytes);
}

INLINE void interleave_scales(const uint8_t *const rows[PANEL_ROWS], size_t at, size_t bytes, size_t width,
                              uint8_t *to) {
  if (width == 1) interleave_fields(rows, at, 1, 1, to);
  else if (width == 2) interleave_fields(rows, at, 2, 2, to);
  else if (bytes == 2) interleave_fields(rows, at, 2, 4, to);
  else interleave_fields(rows, at, 4, 4, to);
}

INLINE void pack_blocks(const matrix *m, const uint8_t *const rows[PANEL_ROWS], uint8_t *to) {
  const encoding *e = m->encoding;
  size_t row_bytes = stored_row_bytes(m), odd = e->block_values > 1 ? e->block_bytes % 4 : 0;
  if (!odd) {
    interleave_words(rows, 0, row_bytes, (line_writer){.next = to});
    return;
  }
  size_t body = e->block_bytes - odd, body_at = e->odd_bytes_first ? odd : 0, odd_at = e->odd_bytes_first ? 0 : body;
  for (size_t at = 0; at < row_bytes; at += e->block_bytes, to += PANEL_ROWS * e->block_bytes) {
    // With a constant length, the commonest small blocks are read by plain loads and not by calls of memcpy.
    if (body == 16) interleave_words(rows, at + body_at, 16, (line_writer){.next = to});
    else interleave_words(rows, at + body_at, body, (line_writer){.next = to});
    interleave_scales(rows, at + odd_at, odd, odd, to + PANEL_ROWS * body);
  }
}

// A line of float32 scales, from an exponent for each row or else from the matrix's factor.
INLINE void widen_scales(const uint8_t *const exponents[PANEL_ROWS], size_t at, float factor, uint8_t *to) {
  for (size_t i = 0; i < PANEL_ROWS; i++) {
    uint32_t bits = exponents ? (uint32_t)exponents[i][at] << 23 : 0;
    memcpy(to + 4 * i, exponents ? (const void *)&bits : &factor, 4);
  }
}

INLINE void gather_blocks(const matrix *m, const uint8_t *const codes[PANEL_ROWS],
                          const uint8_t *const scales[PANEL_ROWS], const scale_grid *grid, uint8_t *to) {
  const encoding *e = m->encoding;
  size_t block_bytes = PANEL_ROWS * e->block_bytes, scale_bytes = PANEL_ROWS * e->scale_bytes;
  // Scales that are whole words stay first, and odd bytes go last.
  size_t codes_at = e->scale_bytes >= 4 ? scale_bytes : 0, scale_at = codes_at ? 0 : block_bytes - scale_bytes;
  if (m->cols % e->block_values) memset(to + m->panel_bytes - block_bytes, 0, block_bytes);
  line_writer lines = {to + codes_at, (block_bytes - scale_bytes) / LINE_BYTES, scale_bytes, 0};
  interleave_words(codes, 0, code_bytes(m), lines);
  if (e->scale_bytes > 4) {
    // Each block has the factor, and then its share of the row's scales.
    size_t run = scale_bytes / LINE_BYTES - 1;
    interleave_words(scales, 0, grid->row_bytes,
                     (line_writer){to + LINE_BYTES, run, block_bytes - run * LINE_BYTES, 0});
    for (size_t at = 0; at < m->panel_bytes; at += block_bytes) widen_scales(NULL, 0, grid->factor, to + at);
    return;
  }
  for (size_t column = 0, at = 0, next = grid->block_cols; column < m->cols; column += e->block_values) {
    if (column == next) at += grid->value_bytes, next += grid->block_cols;
    if (e->scale_bytes == 4 && grid->value_bytes < 2)
      widen_scales(grid->value_bytes ? scales : NULL, at, grid->factor, to);
    else interleave_scales(scales, at, grid->value_bytes, e->scale_bytes, to + scale_at);
    to += block_bytes;
  }
}

static void pack_panel(const matrix *m, const uint8_t *source, size_t row_stride, const scale_grid *grid,
                       size_t panel) {
  const uint8_t *rows[PANEL_ROWS], *scales[PANEL_ROWS];
  for (size_t i = 0; i < PANEL_ROWS; i++) {
    // Rows past the end repeat the last one. Their results are never stored.
    size_t row = smaller(panel * PANEL_ROWS + i, m->rows - 1);
    rows[i] = source + row * row_stride;
    scales[i] = grid ? grid->data + scales_before(grid, row) * grid->row_bytes : NULL;
  }
  uint8_t *to = m->panels + panel * m->panel_bytes;
  if (grid) gather_blocks(m, rows, scales, grid, to);
  else pack_blocks(m, rows, to);
  if (m->encoding->arrange) m->encoding->arrange(to, m->panel_bytes);
}
