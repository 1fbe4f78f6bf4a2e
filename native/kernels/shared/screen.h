// Makes the screen of ../screen.h, and multiplies with it.
#pragma once

// The step of the best even 4-level quantiser for normal numbers, in standard deviations (Max, 1960).
#define SCREEN_STEP 0.9957f
// The relative error of an input that is rounded to 8 bits, once it is rotated.
#define SCREEN_INPUT_ERROR 0.012f

typedef struct {
  // By column: LANES rows.
  vfloat columns[MAX_SCREEN_COLUMNS];
  tile_row values[TILE_COLUMNS];
  tile_group groups[TILE_COLUMNS / GROUP];
} screen_scratch;
_Static_assert(sizeof(screen_scratch) <= SCRATCH_BYTES, "The screen must fit a thread's scratch.");

static void decode_columns(const matrix *m, size_t panel, size_t lane, screen_scratch *s) {
  const encoding *e = m->encoding;
  size_t step_bytes = TILE_COLUMNS / e->block_values * e->block_bytes * PANEL_ROWS;
  for (size_t column = 0, at = 0; column < m->cols; column += TILE_COLUMNS, at += step_bytes) {
    size_t depth = smaller(TILE_COLUMNS, m->cols - column);
    e->unpack(m->panels + panel * m->panel_bytes + at, lane, depth,
              e->codes == FLOAT_VALUES ? (void *)s->values : s->groups);
    if (e->codes != FLOAT_VALUES) expand_codes(e, s->groups, depth, 1, s->values);
    for (size_t k = 0; k < depth; k++) s->columns[column + k] = s->values[k][0];
  }
}

static void sum_panel(const matrix *m, size_t panel, float *sums, void *scratch) {
  screen_scratch *s = scratch;
  for (size_t lane = 0; lane < PANEL_ROWS; lane += LANES) {
    decode_columns(m, panel, lane, s);
    for (size_t k = 0; k < m->cols; k++) sums[k] += sum_lanes(s->columns[k]);
  }
}

// The Walsh-Hadamard transform of `count` floats, among those that lie a multiple of `stride` apart.
static void hadamard(float *x, size_t count, size_t stride) {
  for (; stride < LANES; stride *= 2) {
    for (size_t i = 0; i < count; i = (i + stride + 1) & ~stride) {
      float a = x[i], b = x[i + stride];
      x[i] = a + b, x[i + stride] = a - b;
    }
  }
  // Two steps at a time halve the trips through memory.
  for (; 4 * stride <= count; stride *= 4) {
    for (size_t i = 0; i < count; i = (i + 3 * stride + LANES) & ~(3 * stride)) {
      float *at = x + i;
      vfloat a = load(at), b = load(at + stride), c = load(at + 2 * stride), d = load(at + 3 * stride);
      store(at, (a + b) + (c + d)), store(at + stride, (a - b) + (c - d));
      store(at + 2 * stride, (a + b) - (c + d)), store(at + 3 * stride, (a - b) - (c - d));
    }
  }
  for (size_t i = 0; stride < count && i < stride; i += LANES) {
    vfloat a = load(x + i), b = load(x + i + stride);
    store(x + i, a + b), store(x + i + stride, a - b);
  }
}

// A fixed orthogonal transform of `count` columns of `width` floats each, which spreads any outlier over all of them:
// random signs, and then a Hadamard transform. Where `count` is no power of two, overlapping ones take turns.
INLINE void rotate_columns(float *x, size_t count, size_t width, int stage) {
  size_t size = SCREEN_LINE_COLUMNS;
  while (2 * size <= count) size *= 2;
  float gain = 1 / sqrtf((float)size);
  uint32_t random = 0x9e3779b9u * (uint32_t)(stage + 1);
  for (int round = 0; round < (size == count ? 1 : 3); round++) {
    float *part = x + (round % 2 ? count - size : 0) * width;
    for (size_t k = 0; k < size; k++) {
      random ^= random << 13, random ^= random >> 17, random ^= random << 5;
      float factor = gain * (float)((int)(random >> 30 & 2) - 1);
      if (width == LANES) store(part + k * width, load(part + k * width) * factor);
      else part[k] *= factor;
    }
    hadamard(part, size * width, width);
  }
}

static void rotate_for_screen(float *x, size_t count, int stage) { rotate_columns(x, count, 1, stage); }

INLINE vfloat screen_code(vfloat v, vfloat inverse_step) { return nearest(clamp(v * inverse_step + 1.5f, 0, 3)); }

// Writes one stage for LANES rows, and leaves its error in `columns`. Returns the squared length of that error.
static vfloat screen_stage_rows(const screen *s, int stage, size_t row, vfloat *columns, vfloat *squares_before) {
  rotate_columns((float *)columns, s->padded, LANES, stage);
  vfloat squares = {0}, matches = {0}, errors = {0}, inverse_step;
  for (size_t k = 0; k < s->padded; k++) squares = multiply_add(columns[k], columns[k], squares);
  for (size_t i = 0; i < LANES; i++)
    inverse_step[i] = squares[i] > 0 ? sqrtf((float)s->padded / squares[i]) / SCREEN_STEP : 0;
  for (size_t index = 0; index < s->padded / 16; index++) {
    const vfloat *line = columns + index / 16 * SCREEN_LINE_COLUMNS + index % 16 * 4;
    vuint codes = {0};
    UNROLLED_FOR (int i = 0; i < 16; i++) {
      vfloat v = line[i % 4 * SCREEN_LINE_BYTES + i / 4], code = screen_code(v, inverse_step);
      matches = multiply_add(code - 1.5f, v, matches);
      codes |= (vuint) __builtin_convertvector(code, vint) << 2 * i;
    }
    for (size_t i = 0; i < LANES && row + i < s->rows; i++)
      memcpy((uint8_t *)screen_row(s, stage, row + i) + 4 * index, (uint32_t *)&codes + i, 4);
  }
  // With this scale the error is at right angles to the row, so an input that resembles the row is not underestimated.
  vfloat scale = choose(matches > 0, squares / matches, splat(0));
  for (size_t k = 0; k < s->padded; k++) {
    columns[k] -= scale * (screen_code(columns[k], inverse_step) - 1.5f);
    errors = multiply_add(columns[k], columns[k], errors);
  }
  *squares_before += squares;
  store_some(s->stages[stage].scales + row, scale, s->rows - row);
  return errors;
}

static void screen_panel(const matrix *m, const screen *s, size_t panel, void *scratch) {
  screen_scratch *own = scratch;
  for (size_t lane = 0, row = panel * PANEL_ROWS; lane < PANEL_ROWS && row < s->rows; lane += LANES, row += LANES) {
    decode_columns(m, panel, lane, own);
    for (size_t k = 0; k < s->padded; k++) own->columns[k] = k < s->cols ? own->columns[k] - s->mean_row[k] : splat(0);
    vfloat squares = {0};
    for (int stage = 0; stage < SCREEN_STAGES; stage++) {
      vfloat errors = screen_stage_rows(s, stage, row, own->columns, &squares);
      errors += SCREEN_INPUT_ERROR * SCREEN_INPUT_ERROR * squares;
      for (size_t i = 0; i < LANES && row + i < s->rows; i++)
        s->stages[stage].deviations[row + i] = sqrtf(errors[i] / (float)s->padded);
    }
  }
}

// Adds the products of a line of codes with its 256 inputs.
INLINE vint add_screen_line(vint sums, const uint8_t *line, const int8_t *x) {
#if HAS_NEON
  UNROLLED_FOR (int at = 0; at < SCREEN_LINE_BYTES; at += 16) {
    int16x8_t part = {0};
    UNROLLED_FOR (int field = 0; field < 4; field++) {
      int8x16_t codes = (int8x16_t)byte_fields((vuint)load(line + at), 2 * field, 2, 0);
      int8x16_t inputs = vld1q_s8(x + field * SCREEN_LINE_BYTES + at);
#if HAS_DOTPROD
      sums = vdotq_s32(sums, codes, inputs);
#else
      part = vmlal_high_s8(vmlal_s8(part, vget_low_s8(codes), vget_low_s8(inputs)), codes, inputs);
#endif
    }
    if (!HAS_DOTPROD) sums = vpadalq_s16(sums, part);
  }
  return sums;
#else
  vint part = dot_begin(sums, CODES_4_BIT);
  UNROLLED_FOR (size_t at = 0; at < SCREEN_LINE_BYTES; at += sizeof(vuint)) {
    UNROLLED_FOR (int field = 0; field < 4; field++)
      part = dot_step(part, byte_fields((vuint)load(line + at), 2 * field, 2, 0),
                      (vint)load(x + field * SCREEN_LINE_BYTES + at), CODES_4_BIT);
  }
  return dot_end(sums, part, CODES_4_BIT);
#endif
}

// Two distant rows are read side by side, as in the one-token products. Sums stay below 2^24, so floats hold them
// exactly.
static void screen_dots(const uint8_t *codes, size_t rows, size_t padded, const int8_t *x, int32_t *dots) {
  size_t row_bytes = padded / 4, half = rows / 2;
  for (size_t row = 0; row < rows - half; row++) {
    const uint8_t *first = codes + row * row_bytes, *second = first + half * row_bytes;
    vint sums[2] = {{0}, {0}};
    for (size_t at = 0; at < row_bytes; at += SCREEN_LINE_BYTES) {
      if (half) __builtin_prefetch(first + at + PREFETCH_BYTES), __builtin_prefetch(second + at + PREFETCH_BYTES);
      sums[0] = add_screen_line(sums[0], first + at, x + 4 * at);
      if (half) sums[1] = add_screen_line(sums[1], second + at, x + 4 * at);
    }
    if (half) dots[row + half] = (int32_t)sum_lanes(to_float(sums[1]));
    dots[row] = (int32_t)sum_lanes(to_float(sums[0]));
  }
}
