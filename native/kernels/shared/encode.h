// Weights to stored Q8_0 or Q4_0 blocks, a vector of rows at a time. No multiplication is fused with an addition, so
// that the bytes are those of src/quant/encoders.ts on every processor.
#pragma once

INLINE vfloat code_of(vfloat value, vfloat inverse, int bits) {
  float least = -(float)(1 << (bits - 1));
  return nearest(clamp(value * inverse, least, -least - 1));
}

INLINE vfloat divide_unless_tiny(vfloat a, vfloat b) { return choose(magnitude_of(b) < 0x1p-30f, splat(0), a / b); }

INLINE vfloat best_scale(const tile_row *values, const encoder *how) {
  vfloat peak = {0}, best = {0}, best_gain = {0};
  for (int i = 0; i < GROUP; i++) peak = choose(magnitude_of(*values[i]) > magnitude_of(peak), *values[i], peak);
  for (size_t trial = 0; trial < how->trials; trial++) {
    vfloat inverse = divide_unless_tiny(splat(how->peak_codes[trial]), peak), cross = {0}, squares = {0};
    for (int i = 0; i < GROUP; i++) {
      vfloat code = code_of(*values[i], inverse, how->bits);
      cross += *values[i] * code;
      squares += code * code;
    }
    vfloat scale = divide_unless_tiny(cross, squares), gain = scale * cross;
    vint worse = gain <= best_gain;
    best = choose(worse, best, scale);
    best_gain = choose(worse, best_gain, gain);
  }
  return best;
}

INLINE void encode_blocks(const tile_row *values, const encoder *how, size_t rows, size_t row_bytes, uint8_t *out) {
  uint16_t halves[LANES];
  store_halves(halves, clamp(best_scale(values, how), -65504, 65504));
  vfloat inverse = divide_unless_tiny(splat(1), load_halves(halves)), words[LANES > 8 ? LANES : 8] = {0};
  for (int i = 0; i < GROUP; i++) {
    vuint code = (vuint) __builtin_convertvector(code_of(*values[i], inverse, how->bits), vint);
    vuint bits = how->bits == 8 ? code & 255 : ((code + 8) & 15) << i / 16 * 4;
    vfloat *to = &words[i / 4 & (how->bits - 1)];
    *to = (vfloat)((vuint)*to | bits << i % 4 * 8);
  }
  for (size_t row = 0; row < rows; row++) memcpy(out + row * row_bytes, &halves[row], 2);
  for (int first = 0; first < how->bits; first += LANES) {
    transpose(words + first);
    for (size_t row = 0; row < rows; row++)
      store_bytes(out + row * row_bytes + 2 + 4 * first, words[(size_t)first + row], 4 * (size_t)(how->bits - first));
  }
}

static void encode_panel(const matrix *m, const encoder *how, uint8_t *out, size_t panel, void *scratch) {
  const encoding *e = m->encoding;
  size_t block_bytes = encoded_block_bytes(how), row_bytes = m->cols / GROUP * block_bytes;
  tile_row *values = scratch;
  for (size_t row = panel * PANEL_ROWS; row < smaller((panel + 1) * PANEL_ROWS, m->rows); row += LANES) {
    for (size_t column = 0; column < m->cols; column += GROUP) {
      if (column % TILE_COLUMNS == 0) {
        size_t at = panel * m->panel_bytes + column / e->block_values * e->block_bytes * PANEL_ROWS;
        e->unpack(m->panels + at, row % PANEL_ROWS, smaller(TILE_COLUMNS, m->cols - column), values);
      }
      encode_blocks(values + column % TILE_COLUMNS, how, smaller(LANES, m->rows - row), row_bytes,
                    out + row * row_bytes + column / GROUP * block_bytes);
    }
  }
}
