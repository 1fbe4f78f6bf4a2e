// Products with several tokens. A tile of weights is decoded once into the first-level cache, and then multiplied with
// TILE_TOKENS tokens at a time, whose sums stay in registers.
#pragma once

enum { TILE_ROWS = TILE_VECTORS * LANES };

typedef vfloat tile_row[TILE_VECTORS];
typedef weight_group tile_group[TILE_VECTORS];

// Walks through memory that is needed next, a little at each step of the arithmetic.
typedef struct {
  const uint8_t *next, *end;
  size_t step_bytes;
} lookahead;

INLINE lookahead look_ahead(const void *from, size_t bytes, size_t steps) {
  return (lookahead){from, (const uint8_t *)from + bytes, ceiling(bytes, steps)};
}

INLINE void prefetch_step(lookahead *ahead) {
  const uint8_t *next = ahead->next, *stop = next + ahead->step_bytes;
  ROLLED_FOR (stop = stop < ahead->end ? stop : ahead->end; next < stop; next += LINE_BYTES)
    __builtin_prefetch(next, 0, 2);
  ahead->next = next;
}

// Expands to a switch that runs `call(n)` with `count`, which is at most TILE_TOKENS, as the constant `n`.
#define TOKEN_CASE(call, n)                                                                                            \
  case n:                                                                                                              \
    if (n <= TILE_TOKENS) call(n <= TILE_TOKENS ? n : 1);                                                              \
    break;
#define WITH_CONSTANT_TOKENS(count, call)                                                                              \
  switch (count) {                                                                                                     \
    TOKEN_CASE(call, 1)                                                                                                \
    TOKEN_CASE(call, 2)                                                                                                \
    TOKEN_CASE(call, 3)                                                                                                \
    TOKEN_CASE(call, 4) TOKEN_CASE(call, 5) TOKEN_CASE(call, 6) TOKEN_CASE(call, 7) TOKEN_CASE(call, 8)                \
  }

// Cuts what is left into equal tiles, since a tile of one or two tokens runs far below full speed.
INLINE size_t next_tile_tokens(size_t left) {
#if HAS_I8MM
  // Tokens are multiplied in pairs, so two tiles of three would cost as much as two of four.
  if (left == 6) return 4;
#endif
  return left >= 2 * TILE_TOKENS ? TILE_TOKENS : left > TILE_TOKENS ? (left + 1) / 2 : left;
}

INLINE void float_tile(int tokens, const tile_row *tile, size_t depth, const float *const *x, size_t column,
                       tile_row *sums, lookahead *ahead) {
  vfloat acc[TILE_TOKENS][TILE_VECTORS];
  UNROLLED_FOR (int t = 0; t < tokens; t++)
    UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) acc[t][v] = sums[t][v];
  for (size_t start = 0; start < depth; start += GROUP) {
    prefetch_step(ahead);
    ROLLED_FOR (size_t k = start, end = smaller(start + GROUP, depth); k < end; k++) {
      UNROLLED_FOR (int t = 0; t < tokens; t++) {
        vfloat value = splat(x[t][column + k]);
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) acc[t][v] = multiply_add(tile[k][v], value, acc[t][v]);
      }
    }
  }
  UNROLLED_FOR (int t = 0; t < tokens; t++)
    UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) sums[t][v] = acc[t][v];
}

// sums[t] += tile x the `depth` numbers from `column` of x[t]. Takes one look-ahead step per GROUP and token tile.
static void float_tiles(const tile_row *tile, size_t depth, const float *const *x, size_t column, size_t tokens,
                        tile_row *sums, lookahead *ahead) {
  for (size_t t = 0, count; t < tokens; t += count) {
    count = next_tile_tokens(tokens - t);
#define CALL(n) float_tile(n, tile, depth, x + t, column, sums + t, ahead)
    WITH_CONSTANT_TOKENS(count, CALL)
#undef CALL
  }
}

INLINE void integer_span(int tokens, int planes, int span, code_range codes, int s, const weight_group *w,
                         const float *const *x, size_t group, tile_row *sums) {
  vint dots[TILE_TOKENS][TILE_VECTORS];
#if HAS_NEON
  tile_dots(tokens, planes, span, codes, s, w, x, group, dots);
#else
  vint parts[TILE_TOKENS][TILE_VECTORS];
  UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
      UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
        dots[t][v] = plane ? shift_plane(dots[t][v]) : (vint){0};
        parts[t][v] = dot_begin(dots[t][v], codes);
      }
    }
    // Makes the compiler load the codes again for each plane, since keeping them would push the sums out of registers.
    __asm__("" : "+r"(w) : "r"(plane));
    UNROLLED_FOR (int k = s * span; k < (s + 1) * span; k += 4) {
      UNROLLED_FOR (int t = 0; t < tokens; t++) {
        vint four = splat_bytes(group_at(x[t], planes, group)->planes[plane] + k);
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
          parts[t][v] = dot_step(parts[t][v], w[v].codes[k / 4], four, codes);
      }
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
      UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) dots[t][v] = dot_end(dots[t][v], parts[t][v], codes);
  }
#endif
  span_factors weights[TILE_VECTORS];
  UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) weights[v] = weight_factors(w + v, s);
  UNROLLED_FOR (int t = 0; t < tokens; t++) {
    span_factors activations = activation_factors(group_at(x[t], planes, group), span, s);
    UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
      sums[t][v] = add_span(sums[t][v], dots[t][v], weights[v], activations);
  }
}

#ifdef HAS_WORD_TILES
#include "../avx2/word_tiles.h"
#else
typedef char wide_codes;
#endif

INLINE void integer_tile(int tokens, int planes, int span, code_range codes, const tile_group *tile, size_t depth,
                         const float *const *x, size_t column, tile_row *sums, lookahead *ahead, wide_codes *wide,
                         bool is_first) {
  (void)wide, (void)is_first;
  const float *rows[TILE_TOKENS];
  UNROLLED_FOR (int t = 0; t < tokens; t++) rows[t] = (const float *)group_at(x[t], planes, column / GROUP);
  ROLLED_FOR (size_t g = 0; g < depth / GROUP; g++) {
    prefetch_step(ahead);
    UNROLLED_FOR (int s = 0; s < GROUP / span; s++) {
      // The float sums stay in memory, which leaves the registers to the integer ones.
      __asm__ volatile("" : "+r"(sums)::"memory");
#ifdef HAS_WORD_TILES
      if (planes == 2) {
        word_span(tokens, span, codes, s, tile[g], rows, g, sums, wide[g], is_first ? WIDEN_AND_KEEP : WIDENED);
        continue;
      }
#endif
      integer_span(tokens, planes, span, codes, s, tile[g], rows, g, sums);
    }
  }
}

typedef void integer_tiles(const tile_group *tile, size_t depth, const float *const *x, size_t column, size_t tokens,
                           tile_row *sums, lookahead *ahead);

INLINE void each_integer_tile(int planes, int span, code_range codes, const tile_group *tile, size_t depth,
                              const float *const *x, size_t column, size_t tokens, tile_row *sums, lookahead *ahead) {
  wide_codes wide[TILE_COLUMNS / GROUP];
  const bool widens = sizeof(wide_codes) > 1 && planes == 2;
  for (size_t t = 0, count; t < tokens; t += count) {
    count = next_tile_tokens(tokens - t);
#define CALL(n)                                                                                                        \
  integer_tile(n, planes, span, codes, tile, depth, x + t, column, sums + t, ahead, wide, widens && t == 0)
    if (widens && t == 0) WITH_CONSTANT_TOKENS(count, CALL)
    else WITH_CONSTANT_TOKENS(count, CALL)
#undef CALL
  }
}

#define INTEGER_TILES(planes, span, codes)                                                                             \
  static void tiles_##planes##_##span##_##codes(const tile_group *tile, size_t depth, const float *const *x,           \
                                                size_t column, size_t tokens, tile_row *sums, lookahead *ahead) {      \
    each_integer_tile(planes, span, codes, tile, depth, x, column, tokens, sums, ahead);                               \
  }
#define TILES_OF_RANGE(codes)                                                                                          \
  INTEGER_TILES(1, 16, codes)                                                                                          \
  INTEGER_TILES(1, 32, codes)                                                                                          \
  INTEGER_TILES(2, 16, codes)                                                                                          \
  INTEGER_TILES(2, 32, codes)                                                                                          \
  static integer_tiles *const tiles_##codes[2][2] = {{tiles_1_16_##codes, tiles_1_32_##codes},                         \
                                                     {tiles_2_16_##codes, tiles_2_32_##codes}};

TILES_OF_RANGE(CODES_4_BIT)
TILES_OF_RANGE(CODES_7_BIT)
TILES_OF_RANGE(CODES_SIGNED)

INLINE integer_tiles *integer_tiles_for(const encoding *e, int planes) {
  int wide = e->span == GROUP;
  if (!DIRECT_DOT && e->codes == CODES_4_BIT) return tiles_CODES_4_BIT[planes - 1][wide];
  if (!DIRECT_DOT && e->codes == CODES_SIGNED) return tiles_CODES_SIGNED[planes - 1][wide];
  return tiles_CODES_7_BIT[planes - 1][wide];
}

// For float activations, which multiply the weights' own values.
static void expand_codes(const encoding *e, const tile_group *groups, size_t depth, int vectors, tile_row *values) {
  bool is_signed = e->codes == CODES_SIGNED && !UNSIGNED_CODES;
  for (size_t k = 0; k < depth; k += 4) {
    int s = (int)(k % GROUP) / e->span;
    for (int v = 0; v < vectors; v++) {
      const weight_group *w = &groups[k / GROUP][v];
      vuint codes = tile_codes(w, k % GROUP / 4);
      UNROLLED_FOR (int i = 0; i < 4; i++) {
        vint code = is_signed ? signed_byte(codes, i) : field(codes, 8 * i, 8);
        values[k + (size_t)i][v] = multiply_add(to_float(code), w->scale[s], w->offset[s]);
      }
    }
  }
}

typedef struct {
  tile_row sums[MAX_BLOCK_TOKENS], values[TILE_COLUMNS];
  tile_group groups[TILE_COLUMNS / GROUP];
  const float *x[MAX_BLOCK_TOKENS];
#ifdef HAS_WORD_TILES
  joined_planes joined;
#endif
} tile_scratch;
_Static_assert(sizeof(tile_scratch) <= SCRATCH_BYTES, "Tiles must fit a thread's scratch.");

static void multiply_tiles(const product *p, size_t first_token, size_t tokens, size_t first_panel, size_t end_panel,
                           void *scratch) {
  tile_scratch *s = scratch;
  const matrix *m = &p->weights;
  const encoding *e = m->encoding;
#ifdef HAS_WORD_TILES
  // Decoding the weights twice costs less than joining the planes for every tile.
  if (p->planes == 2 && tokens > 4 * TILE_TOKENS && !joins_whole_rows(tokens, m->cols)) {
    multiply_tiles(p, first_token, tokens / 2, first_panel, end_panel, scratch);
    multiply_tiles(p, first_token + tokens / 2, tokens - tokens / 2, first_panel, end_panel, scratch);
    return;
  }
#endif
  size_t end_row = end_panel * PANEL_ROWS, tile_bytes = ceiling(TILE_ROWS, PANEL_ROWS) * m->panel_bytes;
  size_t steps = ceiling(m->cols, GROUP) * ceiling(tokens, TILE_TOKENS);
  size_t step_bytes = TILE_COLUMNS / e->block_values * e->block_bytes * PANEL_ROWS;
  for (size_t t = 0; t < tokens; t++) s->x[t] = input_row(p, first_token + t);

  for (size_t row = first_panel * PANEL_ROWS; row < end_row; row += TILE_ROWS) {
    lookahead ahead = look_ahead(m->panels + row / PANEL_ROWS * m->panel_bytes + tile_bytes, tile_bytes, steps);
    memset(s->sums, 0, tokens * sizeof *s->sums);
    for (size_t column = 0, at = 0; column < m->cols; column += TILE_COLUMNS, at += step_bytes) {
      size_t depth = smaller(TILE_COLUMNS, m->cols - column);
      for (size_t v = 0; v < TILE_VECTORS; v++) {
        size_t from = smaller(row + v * LANES, end_row - LANES);
        void *tile = e->codes == FLOAT_VALUES ? (void *)&s->values[0][v] : (void *)&s->groups[0][v];
        e->unpack(m->panels + from / PANEL_ROWS * m->panel_bytes + at, from % PANEL_ROWS, depth, tile);
      }
#ifdef HAS_WORD_TILES
      if (p->planes == 2) {
        const float *const *words =
            join_planes(&s->joined, s->x, tokens, m->cols, column, row == first_panel * PANEL_ROWS);
        integer_tiles_for(e, 2)(s->groups, depth, words, 0, tokens, s->sums, &ahead);
        continue;
      }
#endif
      if (p->planes) {
        integer_tiles_for(e, p->planes)(s->groups, depth, s->x, column, tokens, s->sums, &ahead);
        continue;
      }
      if (e->codes != FLOAT_VALUES) expand_codes(e, s->groups, depth, TILE_VECTORS, s->values);
      float_tiles(s->values, depth, s->x, column, tokens, s->sums, &ahead);
    }
    for (size_t t = 0; t < tokens; t++)
      for (size_t v = 0; v < TILE_VECTORS && row + v * LANES < end_row; v++)
        store_rows(p, first_token + t, row + v * LANES, s->sums[t][v]);
  }
}
