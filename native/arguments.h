// A job's arguments arrive as a list of numbers, with memory named by region handle and offset. Everything is checked
// as it is read, so no mistake in JavaScript can make a kernel touch memory that is not its own.
#pragma once
#include "kernels/table.h"

enum { MAX_REGIONS = 8192, OFFSET_BITS = 40 };

typedef struct {
  uint8_t *data;
  size_t bytes;
} region;

typedef struct {
  const double *next, *end;
  const region *regions;
  // The first thing that was wrong. Once it is set, what is read is not to be used.
  const char *error;
  // Set by a job that needs an expert which is not in memory.
  bool missed;
} arguments;

// Returns whether all has been well so far.
bool require(arguments *a, bool condition, const char *error);

double next_number(arguments *a);
// A whole number from 0 to `limit`.
uint64_t next_whole(arguments *a, uint64_t limit);
// A count of rows, columns and the like. It is below 2^31, so the product of two cannot overflow.
size_t next_size(arguments *a);
// An address, which is handle * 2^OFFSET_BITS + offset, of at least `bytes`.
uint8_t *next_memory(arguments *a, uint64_t bytes, size_t alignment);
// The same for an address that was found elsewhere than in the list.
uint8_t *memory_at(arguments *a, double address, uint64_t bytes, size_t alignment);
// Rows, columns, stride, address. No rows stands for no tensor.
tensor next_tensor(arguments *a);
// A tensor of one row of whole numbers below `limit`.
const int32_t *next_indices(arguments *a, size_t *count, size_t limit);

static inline bool has_shape(tensor t, size_t rows, size_t cols) { return t.rows == rows && t.cols == cols; }
