// Packing a vector-quantised matrix, and summing the table entries that its rows name.
#pragma once

enum { CELLS_PREFETCH_BYTES = 6 << 10 };

INLINE size_t row_at(size_t place) { return place % BYTES_PER_LANE * QUARTER + place / BYTES_PER_LANE; }
INLINE size_t cells_in_run(const vq_matrix *m, size_t run) { return smaller(RUN_CELLS, m->cells - run * RUN_CELLS); }

INLINE uint8_t *run_of_block(const vq_matrix *m, size_t run, size_t block) {
  return m->data + cells_bytes(m, run * RUN_CELLS) + block * cells_in_run(m, run) * BLOCK_ROWS * cell_bytes(m->codec);
}

// Turns 64 rows' cells into a plane for each of their bytes. `readable` bytes may be read.
INLINE void split_cells(const uint8_t *from, size_t bytes, size_t readable, const uint8_t *starts, uint8_t *to) {
#ifdef HAS_BYTE_LOOKUPS
  if (bytes * BLOCK_ROWS <= 256 && readable >= 256) {
    for (size_t byte = 0; byte < bytes; byte++)
      UNROLLED_FOR (size_t at = 0; at < BLOCK_ROWS; at += sizeof(vuint)) {
        vuint places = (vuint)load(starts + at) + (uint32_t)byte * 0x01010101;
        store(to + byte * BLOCK_ROWS + at, (vfloat)look_up_bytes(from, 256, places));
      }
    return;
  }
#endif
  (void)readable, (void)starts;
  for (size_t byte = 0; byte < bytes; byte++)
    UNROLLED_FOR (size_t at = 0; at < BLOCK_ROWS; at++) to[byte * BLOCK_ROWS + at] = from[row_at(at) * bytes + byte];
}

static void pack_block(const vq_matrix *m, const uint8_t *cells, size_t block) {
  const size_t bytes = cell_bytes(m->codec), step = BLOCK_ROWS * bytes;
  const uint8_t *from = cells + block * m->cells * step, *end = cells + cells_bytes(m, m->cells);
  uint8_t starts[BLOCK_ROWS];
  for (size_t at = 0; at < BLOCK_ROWS; at++) starts[at] = (uint8_t)(row_at(at) * bytes);
  for (size_t run = 0; run * RUN_CELLS < m->cells; run++) {
    uint8_t *to = run_of_block(m, run, block);
    for (size_t left = cells_in_run(m, run); left; left--, from += step, to += step)
      split_cells(from, bytes, (size_t)(end - from), starts, to);
  }
}

// One stage's indices for a vector of rows. With 64 slots, the top two bits of each byte are left over.
INLINE vuint stage_indices(const uint8_t *cell, vq_codec c, size_t stage) {
  if (c.slots == 256 || stage == 0) return (vuint)load(cell + stage * BLOCK_ROWS);
  const uint32_t own_bits = 2 * (uint32_t)stage, own_mask = ((1u << own_bits) - 1) * 0x01010101;
  vuint low = (vuint)load(cell + (stage - 1) * BLOCK_ROWS) >> (8 - own_bits);
  return stage == 3 ? low : (low & own_mask) | ((vuint)load(cell + stage * BLOCK_ROWS) << own_bits & ~own_mask);
}

// Gives each of a block's indices a byte of its own.
INLINE const uint8_t *widen_indices(const uint8_t *block, size_t cells, vq_codec c, uint8_t *room) {
  if (c.slots == 256) return block;
  for (size_t cell = 0; cell < cells; cell++) {
    UNROLLED_FOR (size_t s = 0; s < c.stages; s++) {
      for (size_t place = 0; place < BLOCK_ROWS; place += sizeof(vuint)) {
        vuint indices = stage_indices(block + cell * BLOCK_ROWS * cell_bytes(c) + place, c, s) & 0x3f3f3f3f;
        store(room + (cell * c.stages + s) * BLOCK_ROWS + place, (vfloat)indices);
      }
    }
  }
  return room;
}

// One load for each lookup, with enough rows at once to hide the additions' latency.
INLINE void add_floats(const uint8_t *block, size_t cells, vq_codec c, const run_table *table, float *sums) {
  enum { ROWS = 8 };
  uint8_t room[RUN_CELLS * MAX_STAGES * BLOCK_ROWS];
  const uint8_t *indices = widen_indices(block, cells, c, room);
  for (size_t first = 0; first < BLOCK_ROWS; first += ROWS) {
    float totals[ROWS] = {0};
    const float *entries = (const float *)table->entries;
    for (size_t i = 0; i < cells * c.stages; i++, entries += c.slots) {
      UNROLLED_FOR (size_t row = 0; row < ROWS; row++) {
        totals[row] += entries[indices[i * BLOCK_ROWS + first + row]];
      }
    }
    UNROLLED_FOR (size_t row = 0; row < ROWS; row++) sums[row_at(first + row)] += totals[row] * table->scale;
  }
}

#ifdef HAS_BYTE_LOOKUPS
typedef uint16_t vwords __attribute__((vector_size(sizeof(vuint))));

// Sums of bytes. `both` adds whole words and may wrap; the even bytes' sums come out of it at the end.
typedef struct {
  vwords both, odd;
} byte_sums;

INLINE void add_totals(const byte_sums planes_sums[2], int planes, int bias, float scale, float *sums) {
  UNROLLED_FOR (int k = 0; k < BYTES_PER_LANE; k++) {
    vuint total = {0};
    UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
      byte_sums s = planes_sums[plane];
      vuint words = (vuint)(k % 2 ? s.odd : s.both - (s.odd << 8));
      total = (total << 8) + (k / 2 ? words >> 16 : words & 0xffff);
    }
    store(sums + k * QUARTER, load(sums + k * QUARTER) + to_float((vint)total - bias) * scale);
  }
}

#if HAS_NEON
#include "../neon/add_integers.h"
#else
#ifndef look_up_planes
INLINE void look_up_planes(const uint8_t *table, size_t stride, int planes, size_t slots, vuint indices, vuint *out) {
  UNROLLED_FOR (int p = 0; p < planes; p++) out[p] = look_up_bytes(table + (size_t)p * stride, slots, indices);
}
#endif

// Blocks that share each load of a table, where there are registers for it.
enum { BLOCKS_AT_ONCE = LANES / 8 };

INLINE void add_integers(const uint8_t *first_block, int blocks, size_t cells, vq_codec c, const run_table *table,
                         int planes, float *sums) {
  const size_t step = BLOCK_ROWS * cell_bytes(c), block_bytes = cells * step, entries = entries_per_cell(c);
  ROLLED_FOR (size_t place = 0; place < BLOCK_ROWS; place += sizeof(vuint)) {
    byte_sums found[BLOCKS_AT_ONCE][2] = {0};
    const uint8_t *cell = first_block + place, *cell_table = table->entries;
    // In the order of addresses, which suits the processor's own prefetching better than the order of use does.
    const uint8_t *ahead = cell + CELLS_PREFETCH_BYTES;
    for (size_t i = 0; i < cells; i++, cell += step, cell_table += planes * entries) {
      _Pragma("GCC unroll 4") for (size_t s = 0; s < c.stages; s++) {
        UNROLLED_FOR (int b = 0; b < blocks; b++) {
          if (s < cell_bytes(c)) __builtin_prefetch(ahead += BLOCK_ROWS);
          vuint indices = stage_indices(cell + b * block_bytes, c, s), entry_bytes[2];
          look_up_planes(cell_table + s * c.slots, entries, planes, c.slots, indices, entry_bytes);
          UNROLLED_FOR (int plane = 0; plane < planes; plane++) {
            vwords bytes = (vwords)entry_bytes[plane];
            found[b][plane].both += bytes;
            found[b][plane].odd += bytes >> 8;
          }
        }
      }
    }
    UNROLLED_FOR (int b = 0; b < blocks; b++) {
      add_totals(found[b], planes, (int)(cells * c.stages) * entry_bias(planes), table->scale,
                 sums + b * BLOCK_ROWS + place / BYTES_PER_LANE);
    }
  }
}
#endif
#endif

INLINE void add_blocks(const uint8_t *data, size_t blocks, size_t cells, vq_codec c, const run_table *table, int planes,
                       float *sums) {
  const size_t block_bytes = cells * BLOCK_ROWS * cell_bytes(c);
  size_t b = 0;
#ifdef HAS_BYTE_LOOKUPS
  for (; planes && b + BLOCKS_AT_ONCE <= blocks; b += BLOCKS_AT_ONCE)
    add_integers(data + b * block_bytes, BLOCKS_AT_ONCE, cells, c, table, planes, sums + b * BLOCK_ROWS);
  for (; planes && BLOCKS_AT_ONCE > 1 && b < blocks; b++)
    add_integers(data + b * block_bytes, 1, cells, c, table, planes, sums + b * BLOCK_ROWS);
#endif
  (void)planes;
  for (; b < blocks; b++) add_floats(data + b * block_bytes, cells, c, table, sums + b * BLOCK_ROWS);
}

// Compiles `statement` once for each usual codec, with `name` a constant, and once for the rest.
#define WITH_CODEC(codec, name, statement)                                                                             \
  do {                                                                                                                 \
    if ((codec).slots == 64) {                                                                                         \
      const vq_codec name = {4, 64};                                                                                   \
      statement;                                                                                                       \
    } else if ((codec).stages == 3) {                                                                                  \
      const vq_codec name = {3, 256};                                                                                  \
      statement;                                                                                                       \
    } else {                                                                                                           \
      const vq_codec name = {(codec).stages, 256};                                                                     \
      statement;                                                                                                       \
    }                                                                                                                  \
  } while (0)

static void add_run(const vq_matrix *m, size_t run, size_t first_block, size_t blocks, const run_table *table,
                    int planes, float *sums) {
  const uint8_t *data = run_of_block(m, run, first_block);
  size_t cells = cells_in_run(m, run);
  if (planes == 2) WITH_CODEC(m->codec, c, add_blocks(data, blocks, cells, c, table, 2, sums));
  else if (planes == 1) WITH_CODEC(m->codec, c, add_blocks(data, blocks, cells, c, table, 1, sums));
  else WITH_CODEC(m->codec, c, add_blocks(data, blocks, cells, c, table, 0, sums));
}

static void scale_rows(const float *sums, const uint8_t *halves, size_t rows, float *out) {
  for (size_t i = 0; i < rows; i += LANES) store_some(out + i, load(sums + i) * load_halves(halves + 2 * i), rows - i);
}
