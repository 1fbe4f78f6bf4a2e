// The screen: a 2-bit copy of the output matrix, from which every logit can be estimated with a known deviation.
// docs/architecture.md describes the method.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
  // The second stage encodes what the first got wrong.
  SCREEN_STAGES = 2,
  // A row of codes is whole cache lines. Byte j of a line has its columns j, 64 + j, 128 + j and 192 + j.
  SCREEN_LINE_BYTES = 64,
  SCREEN_LINE_COLUMNS = 256,
  MAX_SCREEN_COLUMNS = 8192,
};

// A rotated weight is about scale x (code - 1.5). An estimate's error is about deviation x the input's length.
typedef struct {
  uint8_t *codes;
  float *scales, *deviations;
} screen_stage;

typedef struct {
  // `padded` is the columns, rounded up to whole lines.
  size_t rows, cols, padded;
  screen_stage stages[SCREEN_STAGES];
  // What was subtracted from every row.
  float *mean_row;
} screen;

static inline const uint8_t *screen_row(const screen *s, int stage, size_t row) {
  return s->stages[stage].codes + row * (s->padded / 4);
}
