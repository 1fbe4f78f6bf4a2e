// Quantised activations. A row is a run of chunks, from the first multiple of 16 bytes in its room.
#pragma once
#include "launch.cuh"

constexpr uint32_t CHUNK_GROUPS = 4, CHUNK_COLS = 128;

// A value is scale x (256 x its byte in the first plane + its byte in the second), or scale x its only byte. The header
// is followed by the planes. The sums are of those integers, so that a weight's offset cancels exactly.
struct chunk_header {
  float scales[CHUNK_GROUPS], sums[CHUNK_GROUPS], first_half_sums[CHUNK_GROUPS];
};

// Words k and k + 4 of a group lie side by side, since one lane of a matrix product takes both.
INLINE constexpr uint32_t place_of_word(uint32_t k) { return k % 4 * 2 + k / 4; }

INLINE uint32_t chunk_bytes(uint32_t planes) { return (uint32_t)sizeof(chunk_header) + planes * CHUNK_COLS; }

INLINE uint8_t *chunk_at(const void *row, uint32_t planes, uint32_t chunk) {
  return (uint8_t *)(((size_t)row + 15) & ~(size_t)15) + chunk * chunk_bytes(planes);
}

INLINE uint8_t *bytes_of(uint8_t *chunk, uint32_t plane, uint32_t group) {
  return chunk + (size_t)(plane * CHUNK_COLS) + sizeof(chunk_header) + group * (CHUNK_COLS / CHUNK_GROUPS);
}

// A whole warp quantises one chunk of a row.
INLINE void quantize_chunk(const float *x, uint32_t cols, uint32_t planes, uint32_t chunk, void *row) {
  uint32_t lane = threadIdx.x % WARP, group = lane / 8, first = chunk * CHUNK_COLS + 4 * lane, peak_bits = 0;
  const four loaded = four::from(x + first, cols - smaller(first, cols));
  const float *values = loaded.at;
  // As bits, NaN is the largest, and so reaches the scale.
  UNROLLED_FOR (uint32_t i = 0; i < 4; i++) peak_bits = larger(peak_bits, __float_as_uint(values[i]) & 0x7fffffff);
  float peak = __uint_as_float(largest_lane(peak_bits, 8)), steps = planes == 2 ? 127 * 256 : 127;
  float inverse = peak > 1e-30f ? __fdividef(steps, peak) : 0.0f;
  uint32_t high = 0, low = 0;
  int sum = 0;
  UNROLLED_FOR (uint32_t i = 0; i < 4; i++) {
    int whole = __float2int_rn(values[i] * inverse);
    high |= (uint32_t)((whole + 128) >> 8 & 255) << 8 * i;
    low |= (uint32_t)(whole & 255) << 8 * i;
    sum += whole;
  }
  int half_sum = sum_lanes(sum, 4), other_half = from_lane_xor(half_sum, 4);
  uint8_t *out = chunk_at(row, planes, chunk);
  uint32_t *words = (uint32_t *)bytes_of(out, 0, group) + place_of_word(lane % 8);
  if (planes == 2) words[0] = high;
  words[(planes - 1) * CHUNK_COLS / 4] = low;
  if (lane % 8) return;
  chunk_header *header = (chunk_header *)out;
  header->scales[group] = peak * (planes == 2 ? 1.0f / (127 * 256) : 1.0f / 127);
  header->sums[group] = (float)(half_sum + other_half);
  header->first_half_sums[group] = (float)half_sum;
}
