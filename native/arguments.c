#include "arguments.h"

bool require(arguments *a, bool condition, const char *error) {
  if (!condition && !a->error) a->error = error;
  return !a->error;
}

double next_number(arguments *a) { return require(a, a->next < a->end, "too few arguments") ? *a->next++ : 0; }

static uint64_t whole(arguments *a, double value, uint64_t limit) {
  bool in_range = value >= 0 && value <= 0x1p53 && value == (double)(int64_t)value && (uint64_t)value <= limit;
  return require(a, in_range, "a number is out of range") ? (uint64_t)value : 0;
}

uint64_t next_whole(arguments *a, uint64_t limit) { return whole(a, next_number(a), limit); }

size_t next_size(arguments *a) { return (size_t)next_whole(a, INT32_MAX); }

uint8_t *next_memory(arguments *a, uint64_t bytes, size_t alignment) {
  return memory_at(a, next_number(a), bytes, alignment);
}

uint8_t *memory_at(arguments *a, double number, uint64_t bytes, size_t alignment) {
  uint64_t address = whole(a, number, ((uint64_t)MAX_REGIONS << OFFSET_BITS) - 1);
  uint64_t offset = address & (((uint64_t)1 << OFFSET_BITS) - 1);
  region r = a->regions[address >> OFFSET_BITS];
  require(a, r.data, "no such region");
  require(a, offset <= r.bytes && bytes <= r.bytes - offset, "an address is outside its region");
  return require(a, offset % alignment == 0, "an address is not aligned") ? r.data + offset : NULL;
}

tensor next_tensor(arguments *a) {
  tensor t = {.rows = next_size(a)};
  if (!t.rows) return t;
  t.cols = next_size(a);
  t.stride = next_size(a);
  require(a, t.cols > 0 && t.cols <= t.stride, "a tensor's rows are empty or overlap");
  t.data = (float *)next_memory(a, ((uint64_t)(t.rows - 1) * t.stride + t.cols) * sizeof(float), sizeof(float));
  return a->error ? (tensor){0} : t;
}

const int32_t *next_indices(arguments *a, size_t *count, size_t limit) {
  tensor t = next_tensor(a);
  const int32_t *indices = (const int32_t *)t.data;
  require(a, t.rows <= 1, "indices must be one row");
  *count = t.cols;
  for (size_t i = 0; i < t.cols; i++) require(a, (uint32_t)indices[i] < limit, "an index is out of range");
  return indices;
}
