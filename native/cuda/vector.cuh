// What the decoders in native/kernels/encodings need of an instruction set. A vector is one thread's LANES rows, which
// come in one load. As with C's vectors, a cast keeps the bits.
#pragma once
#include "launch.cuh"

#define EACH_LANE UNROLLED_FOR (int i = 0; i < LANES; i++)

INLINE uint32_t bits_of(float x) { return __float_as_uint(x); }
INLINE uint32_t bits_of(int32_t x) { return (uint32_t)x; }
INLINE uint32_t bits_of(uint32_t x) { return x; }
INLINE void set_bits(float &x, uint32_t bits) { x = __uint_as_float(bits); }
INLINE void set_bits(int32_t &x, uint32_t bits) { x = (int32_t)bits; }
INLINE void set_bits(uint32_t &x, uint32_t bits) { x = bits; }

template <class T> struct vector {
  typedef T scalar;
  T lane[LANES];

  template <class U> INLINE explicit operator vector<U>() const {
    vector<U> out;
    EACH_LANE set_bits(out.lane[i], bits_of(lane[i]));
    return out;
  }
};

typedef vector<float> vfloat;
typedef vector<int32_t> vint;
typedef vector<uint32_t> vuint;

#define VECTOR_OPERATOR(op)                                                                                            \
  template <class T> INLINE vector<T> operator op(vector<T> a, vector<T> b) {                                          \
    EACH_LANE a.lane[i] = a.lane[i] op b.lane[i];                                                                      \
    return a;                                                                                                          \
  }                                                                                                                    \
  template <class T> INLINE vector<T> operator op(vector<T> a, typename vector<T>::scalar b) {                         \
    EACH_LANE a.lane[i] = a.lane[i] op b;                                                                              \
    return a;                                                                                                          \
  }                                                                                                                    \
  template <class T> INLINE vector<T> operator op(typename vector<T>::scalar a, vector<T> b) {                         \
    EACH_LANE b.lane[i] = a op b.lane[i];                                                                              \
    return b;                                                                                                          \
  }                                                                                                                    \
  template <class T, class U> INLINE void operator op## = (vector<T> & a, U b) { a = a op b; }

VECTOR_OPERATOR(+)
VECTOR_OPERATOR(-)
VECTOR_OPERATOR(*)
VECTOR_OPERATOR(&)
VECTOR_OPERATOR(|)
VECTOR_OPERATOR(^)
VECTOR_OPERATOR(<<)
VECTOR_OPERATOR(>>)

INLINE vfloat operator-(vfloat v) {
  EACH_LANE v.lane[i] = -v.lane[i];
  return v;
}

INLINE vfloat splat(float x) {
  vfloat out;
  EACH_LANE out.lane[i] = x;
  return out;
}

INLINE vfloat to_float(vint v) {
  vfloat out;
  EACH_LANE out.lane[i] = (float)v.lane[i];
  return out;
}

// Reads `BYTES` aligned bytes with one instruction.
template <int BYTES> INLINE void read_words(const void *from, uint32_t *words) {
  if constexpr (BYTES == 16) {
    uint4 four = read<uint4>(from);
    words[0] = four.x, words[1] = four.y, words[2] = four.z, words[3] = four.w;
  } else if constexpr (BYTES == 8) {
    uint2 two = read<uint2>(from);
    words[0] = two.x, words[1] = two.y;
  } else if constexpr (BYTES == 4) words[0] = read<uint32_t>(from);
  else if constexpr (BYTES == 2) words[0] = read<uint16_t>(from);
  else words[0] = read<uint8_t>(from);
}

INLINE vuint load(const void *from) {
  vuint out;
  read_words<4 * LANES>(from, out.lane);
  return out;
}

INLINE vfloat load_halves(const void *from) {
  uint32_t words[2];
  read_words<2 * LANES>(from, words);
  vfloat out;
  EACH_LANE out.lane[i] = half_to_float((uint16_t)(words[i / 2] >> i % 2 * 16));
  return out;
}

INLINE vuint widen_shorts(const void *from) {
  uint32_t words[2];
  read_words<2 * LANES>(from, words);
  vuint out;
  EACH_LANE out.lane[i] = words[i / 2] >> i % 2 * 16 & 0xffff;
  return out;
}

INLINE vuint widen_bytes(const void *from) {
  uint32_t bytes;
  read_words<LANES>(from, &bytes);
  vuint out;
  EACH_LANE out.lane[i] = bytes >> 8 * i & 255;
  return out;
}

INLINE void split_halves(vuint word, vfloat out[2]) {
  EACH_LANE {
    out[0].lane[i] = half_to_float((uint16_t)word.lane[i]);
    out[1].lane[i] = half_to_float((uint16_t)(word.lane[i] >> 16));
  }
}

// A byte permutation picks among eight bytes, so one picks from each half of the table, and a third between the two.
INLINE vuint look_up_nibbles(const int8_t table[16], vuint indices) {
  uint32_t words[4] = {};
  UNROLLED_FOR (int i = 0; i < 16; i++) words[i / 4] |= (uint32_t)(uint8_t)table[i] << i % 4 * 8;
  EACH_LANE {
    uint32_t nibbles = __byte_perm(indices.lane[i] | indices.lane[i] >> 4, 0, 0x20), within = nibbles & 0x7777;
    indices.lane[i] = __byte_perm(__byte_perm(words[0], words[1], within), __byte_perm(words[2], words[3], within),
                                  0x3210 | (nibbles >> 1 & 0x4444));
  }
  return indices;
}

// The same for the low and the high nibbles of one stored word. A permutation takes nibbles as its selectors, so the
// word is put together again, and looked up whole.
#define LOOKS_UP_NIBBLE_PAIRS 1
INLINE void look_up_nibble_pairs(const int8_t table[16], vuint *low, vuint *high) {
  uint32_t words[4] = {};
  UNROLLED_FOR (int i = 0; i < 16; i++) words[i / 4] |= (uint32_t)(uint8_t)table[i] << i % 4 * 8;
  bool has_negatives = (words[0] | words[1] | words[2] | words[3]) & 0x80808080u;
  EACH_LANE {
    uint32_t stored = low->lane[i] | high->lane[i] << 4, found[2];
    uint32_t within = stored & 0x77777777u, halves = 0x32103210u | (stored >> 1 & 0x44444444u);
    UNROLLED_FOR (int n = 0; n < 2; n++) {
      // Without negative entries, a selector's top bit gives 0, so each half of the table answers only for itself.
      found[n] = has_negatives ? permute_bytes(permute_bytes(words[0], words[1], within >> 16 * n),
                                               permute_bytes(words[2], words[3], within >> 16 * n), halves >> 16 * n)
                               : permute_bytes(words[0], words[1], stored >> 16 * n) |
                                     permute_bytes(words[2], words[3], (stored ^ 0x88888888u) >> 16 * n);
    }
    low->lane[i] = permute_bytes(found[0], found[1], 0x6420), high->lane[i] = permute_bytes(found[0], found[1], 0x7531);
  }
}

INLINE vuint look_up_words(const uint32_t *table, vint indices) {
  vuint out;
  EACH_LANE out.lane[i] = read<uint32_t>(table + indices.lane[i]);
  return out;
}
