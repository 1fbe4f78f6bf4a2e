// Products with one token, which run at the speed of memory. They round exactly as the tiles do, so a token's result
// does not depend on how many others share its product.
#pragma once

enum {
  // Distant panels that are read in turn: one stream does not keep enough requests in flight.
  STREAMS = 2,
  // Each row of floats is one chain of additions, so it takes more of them to hide the latency. On NEON a panel
  // is already four chains.
  FLOAT_STREAMS = HAS_NEON ? 2 : 4,
  PREFETCH_BYTES = 2048,
};

INLINE const float *input_row(const product *p, size_t token) {
  return row_of(p->input, p->selection ? index_below(p->selection[token], p->input.rows) : token);
}

INLINE void store_rows(const product *p, size_t token, size_t row, vfloat sums) {
  if (row < p->weights.rows) store_some(row_of(p->out, token) + row, sums, p->weights.rows - row);
}

// What turns a span's integer dot product into a float, from the side of the weights or of the activations.
typedef struct {
  vfloat scale, offset;
} span_factors;

INLINE span_factors weight_factors(const weight_group *w, int s) { return (span_factors){w->scale[s], w->offset[s]}; }

INLINE span_factors activation_factors(const activation_group *x, int span, int s) {
  return (span_factors){splat(x->scale), splat(span == GROUP ? x->sum : x->half_sums[s])};
}

// This is the only rounding in an integer product.
INLINE vfloat add_span(vfloat sum, vint dot, span_factors w, span_factors x) {
  return multiply_add(to_float(dot), w.scale * x.scale, multiply_add(w.offset, x.offset, sum));
}

INLINE vint shift_plane(vint dot) { return (vint)((vuint)dot << 8); }

#if HAS_NEON
#include "../neon/dots.h"
#elif !defined(dot_step_once)
#define dot_step_once(sums, codes, x, range) dot_step(sums, codes, splat_bytes(x), range)
#endif

#ifdef HAS_WORD_TILES
#include "../avx2/span_dot.h"
#else
// Span `s` of a group, with all planes of one token.
INLINE vint span_dot(const weight_group *w, const activation_group *x, const encoding *e, int s, int planes) {
  vint dots[2];
  UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
#if HAS_NEON
    dots[plane] = token_dot(w, x->planes[plane], e->span, s, e->codes);
#else
    vint part = {0};
    UNROLLED_FOR (int k = s * e->span; k < (s + 1) * e->span; k += 4)
      part = dot_step_once(part, w->codes[k / 4], x->planes[plane] + k, e->codes);
    dots[plane] = dot_end((vint){0}, part, e->codes);
#endif
  }
  return planes == 2 ? shift_plane(dots[0]) + dots[1] : dots[0];
}
#endif

INLINE vfloat add_group(vfloat sum, const weight_group *w, const activation_group *x, const encoding *e, int planes) {
  UNROLLED_FOR (int s = 0; s < GROUP / e->span; s++)
    sum = add_span(sum, span_dot(w, x, e, s, planes), weight_factors(w, s), activation_factors(x, e->span, s));
  return sum;
}

INLINE void prefetch_lines(const uint8_t *const streams[STREAMS], size_t at, int first, int end, bool read_once) {
  UNROLLED_FOR (int line = first; line < end; line++) {
    const uint8_t *address = streams[line % STREAMS] + at + line / STREAMS * LINE_BYTES;
    if (read_once) __builtin_prefetch(address, 0, 0);
    else __builtin_prefetch(address);
  }
}

// Group `g`'s share of the lines in a slice of each stream.
INLINE void prefetch_share(const uint8_t *const streams[STREAMS], size_t at, size_t slice_bytes, int g, int groups,
                           int unrolled, bool read_once) {
  size_t run_bytes = slice_bytes * (size_t)unrolled / (size_t)groups;
  int lines = (int)ceiling(run_bytes, LINE_BYTES) * STREAMS, within = g & (unrolled - 1);
  prefetch_lines(streams, at + (unsigned)g / (unsigned)unrolled * run_bytes, within * lines / unrolled,
                 (within + 1) * lines / unrolled, read_once);
}

#if HAS_NEON
#include "../neon/add_block.h"
#else
// While one stream's block is computed, a slice of every stream's later blocks is prefetched, line by line in turn.
INLINE void add_block(group_decoder *decoder, const encoding *e, int planes, const uint8_t *data, const void *x,
                      const uint8_t *const ahead[STREAMS], size_t stream, bool read_once, vfloat sums[PANEL_VECTORS]) {
  const int groups = groups_of(e), unrolled = unrolled_groups(e);
  const size_t slice_bytes = PANEL_ROWS * e->block_bytes / (STREAMS * PANEL_VECTORS);
  point_indices points;
  ROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++) {
    vfloat sum = sums[v];
    size_t slice = (stream * PANEL_VECTORS + v) * slice_bytes;
    // Keeps the compiler from making a copy of the loop for each vector.
    if (groups > 1) __asm__("" : "+r"(v));
    FOR_EACH_GROUP (g, groups, unrolled) {
      // Left alone, the compiler copies all the activations to the stack, and issues all the prefetches in one burst.
      __asm__ volatile("" : "+r"(x), "+" VECTOR_REGISTER(sum));
      if (read_once) prefetch_share(ahead, slice, slice_bytes, g, groups, unrolled, true);
      else prefetch_share(ahead, slice, slice_bytes, g, groups, unrolled, false);
      weight_group w;
      decode_group(decoder, e, (block){data, v * LANES, &points}, g, &w);
      sum = add_group(sum, &w, group_at(x, planes, (size_t)g), e, planes);
    }
    sums[v] = sum;
  }
}
#endif

INLINE void integer_one_token(group_decoder *decoder, const encoding *e, int planes, const product *p, size_t first,
                              size_t end) {
  const matrix *m = &p->weights;
  const float *x = input_row(p, 0);
  size_t share = ceiling(end - first, STREAMS), step_bytes = PANEL_ROWS * e->block_bytes;
  size_t lead_bytes = step_bytes > PREFETCH_BYTES ? step_bytes : PREFETCH_BYTES;
  for (size_t start = first; start < first + share; start++) {
    vfloat sums[STREAMS][PANEL_VECTORS] = {0};
    for (size_t b = 0; b < m->cols / e->block_values; b++) {
      const void *groups = group_at(x, planes, b * (e->block_values / GROUP));
      const uint8_t *blocks = m->panels + b * step_bytes, *ahead[STREAMS];
      UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
        ahead[s] = blocks + (start + s * share) * m->panel_bytes + lead_bytes;
      ROLLED_FOR (size_t s = 0, panel = start; panel < end; s++, panel += share)
        add_block(decoder, e, planes, blocks + panel * m->panel_bytes, groups, ahead, s, p->read_once, sums[s]);
    }
    for (size_t s = 0, panel = start; panel < end; s++, panel += share)
      for (size_t v = 0; v < PANEL_VECTORS; v++) store_rows(p, 0, panel * PANEL_ROWS + v * LANES, sums[s][v]);
  }
}

INLINE void add_words(word_decoder *decoder, int values, const uint8_t *const panels[FLOAT_STREAMS], int index,
                      const float *x, vfloat sums[FLOAT_STREAMS][PANEL_VECTORS]) {
  UNROLLED_FOR (int s = 0; s < FLOAT_STREAMS; s++) {
    __builtin_prefetch(panels[s] + index * LINE_BYTES + PREFETCH_BYTES / 2);
    UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++) {
      vfloat w[2];
      decoder(word((block){panels[s], v * LANES, NULL}, index), w);
      UNROLLED_FOR (int i = 0; i < values; i++) sums[s][v] = multiply_add(w[i], splat(x[i]), sums[s][v]);
    }
  }
}

INLINE void float_one_token(word_decoder *decoder, int per_word, const product *p, size_t first, size_t end) {
  const matrix *m = &p->weights;
  const float *x = input_row(p, 0);
  size_t share = ceiling(end - first, FLOAT_STREAMS);
  int words = (int)m->cols / per_word;
  for (size_t start = first; start < first + share; start++) {
    const uint8_t *panels[FLOAT_STREAMS];
    vfloat sums[FLOAT_STREAMS][PANEL_VECTORS] = {0};
    // A stream without a panel repeats the first, which costs no memory traffic.
    UNROLLED_FOR (size_t s = 0; s < FLOAT_STREAMS; s++)
      panels[s] = m->panels + (start + s * share < end ? start + s * share : start) * m->panel_bytes;
    for (int index = 0; index < words; index++) add_words(decoder, per_word, panels, index, x + index * per_word, sums);
    if ((int)m->cols % per_word) add_words(decoder, 1, panels, words, x + words * per_word, sums);
    UNROLLED_FOR (size_t s = 0; s < FLOAT_STREAMS; s++)
      UNROLLED_FOR (size_t v = 0; v < PANEL_VECTORS; v++)
        if (start + s * share < end) store_rows(p, 0, (start + s * share) * PANEL_ROWS + v * LANES, sums[s][v]);
  }
}

// Reads memory as the products do, to measure its speed.
static uint32_t scan(const uint8_t *bytes, size_t count) {
  size_t share = count / FLOAT_STREAMS / sizeof(vuint) * sizeof(vuint);
  vuint sum = {0};
  for (size_t at = 0; at < share; at += sizeof(vuint)) {
    UNROLLED_FOR (size_t s = 0; s < FLOAT_STREAMS; s++) {
      __builtin_prefetch(bytes + s * share + at + PREFETCH_BYTES / 2);
      sum += (vuint)load(bytes + s * share + at);
    }
  }
  return (uint32_t)largest_lane(to_float((vint)(sum >> 8)));
}
