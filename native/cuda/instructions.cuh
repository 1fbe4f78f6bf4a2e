// The instructions that CUDA C++ has no function for. All are in Turing (sm_75). The tests' stand-in has its own.
#pragma once

#ifdef __CUDACC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;

#define INLINE __forceinline__
#define UNROLLED_FOR _Pragma("unroll") for
#define ROLLED_FOR _Pragma("unroll 1") for
#define DEVICE_VARIABLE __device__

INLINE float half_to_float(uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

INLINE uint16_t float_to_half(float value) {
  uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

// The sum plus the dot product of four signed bytes.
INLINE int dot_bytes(uint32_t a, uint32_t b, int sum) {
  asm("dp4a.s32.s32 %0,%1,%2,%0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

// `__byte_perm`, except that a selector with its top bit set gives the sign of its byte: 0 or 0xff.
INLINE uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0,%1,%2,%3;" : "=r"(bytes) : "r"(a), "r"(b), "r"(selectors));
  return bytes;
}

INLINE void prefetch(const void *address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// In both matrix products, lane 4g + q of the warp has a quarter q of row g of a and of column g of b, and it gets
// columns 2q and 2q + 1 of row g of the sums.

// sums += a b, for signed bytes: 8 x 16 times 16 x 8.
INLINE void multiply_bytes(int (&sums)[2], uint32_t a, uint32_t b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1},{%2},{%3},{%0,%1};"
               : "+r"(sums[0]), "+r"(sums[1])
               : "r"(a), "r"(b));
}

// sums += a b, for float16: 16 x 8 times 8 x 8. `below` and the last two sums belong to row g + 8.
INLINE void multiply_halves(float (&sums)[4], uint32_t a, uint32_t below, uint32_t b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(a), "r"(below), "r"(b));
}
#endif
