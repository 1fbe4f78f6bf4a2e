// How an encoding's decoder sees a packed block, and what it yields.
//
// A panel holds 16 rows. For each block it has the block's 32-bit words, each as a line of 16, and then the 16 rows'
// odd bytes. So a decoder is the scalar one with vectors in place of words, and nothing is summed across lanes.
#pragma once

enum {
  LINE_BYTES = 64,
  PANEL_VECTORS = PANEL_ROWS / LANES,
  // The vectors of rows in a register tile. NEON's are narrow, and it has the registers for a whole panel.
  TILE_VECTORS = HAS_NEON ? 4 : 2,
  // The columns that are decoded at a time. Every encoding's block size divides it.
  TILE_COLUMNS = 256,
};

// Room for the indices of a block's grid points, where encodings/grids.h works them out ahead of their use.
typedef struct {
  uint16_t of_part[16][2][LANES][2];
} point_indices;

// One block of LANES rows, which start at row `lane` of their panel.
typedef struct {
  const uint8_t *data;
  size_t lane;
  point_indices *points;
} block;

INLINE vuint word(block b, int index) { return (vuint)load(b.data + index * LINE_BYTES + b.lane * 4); }
INLINE vfloat odd_half(block b, int words) { return load_halves(b.data + words * LINE_BYTES + b.lane * 2); }
INLINE vuint odd_byte(block b, int words) { return widen_bytes(b.data + words * LINE_BYTES + b.lane); }

// `width` bits from bit `from` of each word.
INLINE vint field(vuint w, int from, int width) { return (vint)(w >> from & ((1u << width) - 1)); }
INLINE vint signed_byte(vuint w, int index) { return (vint)(w << (24 - 8 * index)) >> 24; }

// `width` bits from bit `from` of each byte, moved to bit `to`.
INLINE vuint byte_fields(vuint w, int from, int width, int to) {
#if HAS_NEON
  // A shift of bytes leaves nothing to mask.
  if (from + width == 8 && to == 0) return (vuint)((uint8x16_t)w >> (uint8_t)from);
#endif
  return (from > to ? w >> (from - to) : w << (to - from)) & ((1u << width) - 1) * 0x01010101u << to;
}

// Moves every bit to the place whose number is that of its own with bits `low` and `high` exchanged.
INLINE vuint swap_index_bits(vuint w, int low, int high) {
  const uint32_t places_with[] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00, 0xffff0000};
  int distance = (1 << high) - (1 << low);
  vuint differences = (w ^ w >> distance) & (places_with[low] & ~places_with[high]);
  return w ^ differences ^ differences << distance;
}

// Moves bit 4k + i to bit k of byte i.
INLINE vuint arrange_bits(vuint w) {
  return swap_index_bits(swap_index_bits(swap_index_bits(swap_index_bits(w, 0, 2), 1, 3), 2, 4), 3, 4);
}

// 32 columns of LANES rows: weight = scale * code + offset. Each word of `codes` has four columns, a byte each.
// Encodings with a span of 32 fill only the first scale and offset.
typedef struct {
  vuint codes[GROUP / 4];
  vfloat scale[2], offset[2];
} weight_group;

typedef void group_decoder(block b, int group, weight_group *out);
// Yields the one or two values of a word of floats.
typedef void word_decoder(vuint w, vfloat *out);

INLINE void set_scale(weight_group *w, int span, vfloat scale, float zero_code) {
  w->scale[span] = scale;
  w->offset[span] = scale * -zero_code;
}

// native/cuda shares the decoders, and makes kernels of its own from them.
#ifndef DECODERS_ONLY
INLINE int groups_of(const encoding *e) { return (int)e->block_values / GROUP; }

// With a block's groups unrolled, a decoder's shifts are constants. It also makes each kernel that many times as long.
INLINE int unrolled_groups(const encoding *e) {
  return !UNROLLS_GROUPS ? 1 : e->unrolled && LANES < 16 ? e->unrolled : groups_of(e);
}

// A loop over a block's groups, in unrolled runs whose length is a power of two.
#define FOR_EACH_GROUP(g, groups, unrolled)                                                                            \
  ROLLED_FOR (unsigned run = 0; run < (unsigned)((groups) / (unrolled)); run++)                                        \
    UNROLLED_FOR (int within = 0, g = (int)run * (unrolled); within < (unrolled);                                      \
                  within++, g = (int)run * (unrolled) | within)

INLINE void decode_group(group_decoder *decoder, const encoding *e, block b, int group, weight_group *out) {
  decoder(b, group, out);
  if (e->codes != CODES_SIGNED || !UNSIGNED_CODES) return;
  UNROLLED_FOR (int k = 0; k < GROUP / 4; k++) out->codes[k] ^= 0x80808080u;
  UNROLLED_FOR (int s = 0; s < GROUP / e->span; s++) set_scale(out, s, out->scale[s], 128);
}

// Word `k` of a group's codes as a tile holds it, or the other way round. For i8mm, two words become eight columns of
// the even rows and of the odd ones.
INLINE vuint tile_codes(const weight_group *w, size_t k) {
#if HAS_I8MM
  return k % 2 ? vtrn2q_u32(w->codes[k - 1], w->codes[k]) : vtrn1q_u32(w->codes[k], w->codes[k + 1]);
#else
  return w->codes[k];
#endif
}

INLINE void unpack_codes(group_decoder *decoder, const encoding *e, block b, size_t columns, weight_group *tile) {
  const int groups = groups_of(e), unrolled = unrolled_groups(e);
  point_indices points;
  b.points = &points;
  ROLLED_FOR (size_t done = 0; done < columns; done += e->block_values, b.data += PANEL_ROWS * e->block_bytes) {
    FOR_EACH_GROUP (g, groups, unrolled) {
      weight_group w;
      decode_group(decoder, e, b, g, &w);
      UNROLLED_FOR (int k = 0; k < GROUP / 4; k++) tile->codes[k] = tile_codes(&w, k);
      UNROLLED_FOR (int s = 0; s < GROUP / e->span; s++) tile->scale[s] = w.scale[s], tile->offset[s] = w.offset[s];
      tile += TILE_VECTORS;
    }
  }
}

INLINE void unpack_floats(word_decoder *decoder, int per_word, block b, size_t columns, vfloat *tile) {
  for (int index = 0; (size_t)(index * per_word) < columns; index++) {
    vfloat values[2];
    decoder(word(b, index), values);
    UNROLLED_FOR (int i = 0; i < per_word; i++, tile += TILE_VECTORS) *tile = values[i];
  }
}

// Defines the encoding `id` and its kernels from the decoder `id##_group`.
#define INTEGER_ENCODING(id, ...)                                                                                      \
  static const encoding id;                                                                                            \
  static void id##_fast(const product *p, size_t first, size_t end) {                                                  \
    integer_one_token(id##_group, &id, 1, p, first, end);                                                              \
  }                                                                                                                    \
  static void id##_high(const product *p, size_t first, size_t end) {                                                  \
    integer_one_token(id##_group, &id, 2, p, first, end);                                                              \
  }                                                                                                                    \
  static bool id##_few(const product *p, size_t first, size_t end) {                                                   \
    return integer_few_tokens(id##_group, &id, p, first, end);                                                         \
  }                                                                                                                    \
  static void id##_unpack(const uint8_t *blocks, size_t lane, size_t columns, void *tile) {                            \
    unpack_codes(id##_group, &id, (block){blocks, lane, NULL}, columns, tile);                                         \
  }                                                                                                                    \
  static const encoding id = {                                                                                         \
      .one_token = {NULL, id##_fast, id##_high}, .few_tokens = id##_few, .unpack = id##_unpack, __VA_ARGS__}

enum { MAX_ARRANGED_WORDS = 52 };

INLINE void arrange_blocks(void arrange(vuint *words), const encoding *e, uint8_t *panel, size_t bytes) {
  int count = (int)e->block_bytes / 4;
  for (uint8_t *data = panel; data < panel + bytes; data += PANEL_ROWS * e->block_bytes) {
    ROLLED_FOR (size_t lane = 0; lane < PANEL_ROWS; lane += LANES) {
      vuint words[MAX_ARRANGED_WORDS];
      UNROLLED_FOR (int i = 0; i < count; i++) words[i] = word((block){data, lane, NULL}, i);
      arrange(words);
      UNROLLED_FOR (int i = 0; i < count; i++) store(data + i * LINE_BYTES + lane * 4, (vfloat)words[i]);
    }
  }
}

// The same for a decoder that expects a block's words as `id##_words` leaves them.
#define ARRANGED_ENCODING(id, ...)                                                                                     \
  static const encoding id;                                                                                            \
  static void id##_arrange(uint8_t *panel, size_t bytes) { arrange_blocks(id##_words, &id, panel, bytes); }            \
  INTEGER_ENCODING(id, .arrange = id##_arrange, __VA_ARGS__)

// Defines the encoding `id` and its kernels from the decoder `id##_word`.
#define FLOAT_ENCODING(id, label, bytes)                                                                               \
  static void id##_exact(const product *p, size_t first, size_t end) {                                                 \
    float_one_token(id##_word, 4 / bytes, p, first, end);                                                              \
  }                                                                                                                    \
  static void id##_unpack(const uint8_t *blocks, size_t lane, size_t columns, void *tile) {                            \
    unpack_floats(id##_word, 4 / bytes, (block){blocks, lane, NULL}, columns, tile);                                   \
  }                                                                                                                    \
  static const encoding id = {                                                                                         \
      .name = label, .block_values = 1, .block_bytes = bytes, .one_token = {id##_exact}, .unpack = id##_unpack}
#endif
