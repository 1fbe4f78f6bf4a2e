// The kernels are written once, on vectors of LANES 32-bit numbers. An instruction set supplies the width and, in its
// own vector.h, the few operations that C has no operator for.
#pragma once
#include "../table.h"
#include <math.h>
#include <string.h>

#ifndef HAS_NEON
#define HAS_NEON 0
#define SETTLE(sum)
#endif

#ifndef UNROLLS_GROUPS
#define UNROLLS_GROUPS 1
#endif

#define INLINE static inline __attribute__((always_inline))
// Unrolling makes a loop's index a constant, which keeps small arrays in registers.
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
#define ROLLED_FOR _Pragma("GCC unroll 1") for

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));

INLINE vfloat load(const void *from) {
  vfloat v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(void *to, vfloat v) { memcpy(to, &v, sizeof v); }
INLINE vfloat splat(float x) { return x - (vfloat){0}; }
INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }
INLINE vfloat choose(vint mask, vfloat yes, vfloat no) { return (vfloat)((mask & (vint)yes) | (~mask & (vint)no)); }

INLINE vint splat_bytes(const int8_t *four) {
  int32_t word;
  memcpy(&word, four, sizeof word);
  return word - (vint){0};
}
