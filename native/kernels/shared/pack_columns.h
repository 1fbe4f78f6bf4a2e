// From plain numbers that are stored column by column to panels. A panel's line is one word of 16 rows, so neighbours
// in a column are neighbours there too, and nothing has to be transposed.
#pragma once

typedef uint16_t vhalf __attribute__((vector_size(2 * LANES)));

// One number of each row from `first`, in the low bytes of its lane. Rows past the end repeat the last one.
INLINE vuint load_column(const uint8_t *column, size_t first, size_t rows, size_t row_stride, size_t bytes) {
  if (first + LANES < rows && row_stride == 4) return (vuint)load(column + first * 4) & (bytes == 2 ? 0xffffu : ~0u);
  if (first + LANES <= rows && row_stride == 2 && bytes == 2) {
    vhalf halves;
    memcpy(&halves, column + first * 2, sizeof halves);
    return __builtin_convertvector(halves, vuint);
  }
  uint32_t lanes[LANES] = {0};
  for (size_t i = 0; i < LANES; i++) memcpy(lanes + i, column + smaller(first + i, rows - 1) * row_stride, bytes);
  return (vuint)load(lanes);
}

INLINE void pack_column_words(matrix m, const uint8_t *source, size_t column_stride, size_t row_stride, size_t bytes,
                              size_t first_panel, size_t end_panel) {
  enum { COLUMNS_AHEAD = 8 };
  for (size_t column = 0; column < m.cols; column += 4 / bytes) {
    const uint8_t *from = source + column * column_stride;
    for (size_t row = first_panel * PANEL_ROWS; row < end_panel * PANEL_ROWS; row += LANES) {
      for (size_t i = 0; i < 4 / bytes; i++)
        __builtin_prefetch(from + (COLUMNS_AHEAD + i) * column_stride + row * row_stride);
      vuint words = load_column(from, row, m.rows, row_stride, bytes);
      if (bytes == 2 && column + 1 < m.cols)
        words |= load_column(from + column_stride, row, m.rows, row_stride, 2) << 16;
      store(m.panels + row / PANEL_ROWS * m.panel_bytes + column * bytes * PANEL_ROWS + row % PANEL_ROWS * 4,
            (vfloat)words);
    }
  }
}

static void pack_columns(const matrix *m, const uint8_t *source, size_t column_stride, size_t row_stride,
                         size_t first_panel, size_t end_panel) {
  if (m->encoding->block_bytes == 2)
    pack_column_words(*m, source, column_stride, row_stride, 2, first_panel, end_panel);
  else pack_column_words(*m, source, column_stride, row_stride, 4, first_panel, end_panel);
}
