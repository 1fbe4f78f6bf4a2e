// A quarter of a group's codes: words q and q + 4, which one lane hands to a matrix product. The decoders in
// native/kernels/encodings define them, but yield all eight words, which a lane could not pick from without loading
// all.
#pragma once
#include "encodings.cuh"

struct quarter {
  vuint first, second;
};

// For encodings in which word k of the codes comes from the kth of some stored words.
template <class Code> INLINE quarter words_from(int q, Code code) { return {code(q), code(q + 4)}; }

INLINE quarter nibbles_of(vuint stored) { return {byte_fields(stored, 0, 4, 0), byte_fields(stored, 4, 4, 0)}; }

INLINE quarter levels_of(const int8_t levels[16], vuint stored) {
  quarter codes = nibbles_of(stored);
  look_up_nibble_pairs(levels, &codes.first, &codes.second);
  return codes;
}

INLINE quarter quarter_of(q4_0, block b, int, int q) { return nibbles_of(word(b, q)); }
INLINE quarter quarter_of(q4_1, block b, int, int q) { return nibbles_of(word(b, 1 + q)); }
INLINE quarter quarter_of(mxfp4, block b, int, int q) { return levels_of(mxfp4_levels, word(b, q)); }
INLINE quarter quarter_of(iq4_nl, block b, int, int q) { return levels_of(iq4_levels, word(b, q)); }

INLINE quarter quarter_of(iq4_xs, block b, int group, int q) {
  return levels_of(iq4_levels, word(b, 2 + 4 * group + q));
}

INLINE quarter quarter_of(q8_0, block b, int, int q) {
  return words_from(q, [&](int k) { return word(b, k); });
}

INLINE quarter quarter_of(q2_k, block b, int group, int q) {
  return words_from(q, [&](int k) { return two_bit_codes(b, 4, group, k, 0); });
}

INLINE quarter quarter_of(q3_k, block b, int group, int q) {
  return words_from(q, [&](int k) { return q3_k_codes(b, group, k); });
}

INLINE quarter quarter_of(q4_k, block b, int group, int q) {
  return words_from(q, [&](int k) { return four_bit_codes(b, 4, group, k); });
}

INLINE quarter quarter_of(q5_k, block b, int group, int q) {
  return words_from(q, [&](int k) { return four_bit_codes(b, 12, group, k) | q5_k_fifth_bits(b, group, k); });
}

INLINE quarter quarter_of(q6_k, block b, int group, int q) {
  return words_from(q, [&](int k) { return q6_k_codes(b, group, k); });
}

template <class E>
concept has_quarters = requires(block b) { quarter_of(E{}, b, 0, 0); };
