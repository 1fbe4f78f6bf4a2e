// Elementary functions on vectors, good to about one part in ten million.
#pragma once

INLINE vfloat load_some(const float *from, size_t count) { return load_bytes(from, count * sizeof(float)); }
INLINE void store_some(float *to, vfloat v, size_t count) { store_bytes(to, v, count * sizeof(float)); }
INLINE vfloat magnitude_of(vfloat x) { return (vfloat)((vint)x & 0x7fffffff); }
// NaN passes through.
INLINE vfloat clamp(vfloat x, float low, float high) { return smaller_of(splat(high), larger_of(splat(low), x)); }

// To the nearest integer, for magnitudes below 2^22.
INLINE vfloat nearest(vfloat x) { return (x + 0x1.8p23f) - 0x1.8p23f; }

INLINE vfloat exponential(vfloat x) {
  // e^x = 2^n e^r with |r| <= ln(2) / 2. At the lower bound n is -127, whose power has the bits of zero.
  x = clamp(x, -88.0f, 88.0f);
  vfloat shifted = multiply_add(x, splat(1.44269504f), splat(0x1.8p23f)), n = shifted - 0x1.8p23f;
  vfloat r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
  static const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  vfloat series = splat(1.0f / 5040);
  UNROLLED_FOR (int i = 0; i < 7; i++) series = multiply_add(series, r, splat(taylor[i]));
  return series * (vfloat)(((vuint)shifted + 127) << 23);
}

INLINE vfloat sigmoid(vfloat x) { return 1.0f / (1.0f + exponential(-x)); }
INLINE vfloat silu(vfloat x) { return x / (1.0f + exponential(-x)); }

// bound tanh(x / bound)
INLINE vfloat soft_bound(vfloat x, float bound) {
  // Lambert's continued fraction, to 14 terms. Unlike a difference of exponentials, it stays accurate near zero.
  vfloat z = clamp(x * (1 / bound), -9.0f, 9.0f), above = splat(27), below = splat(1);
  UNROLLED_FOR (int odd = 25; odd > 0; odd -= 2) {
    vfloat next = multiply_add(above, splat((float)odd), z * z * below);
    below = above;
    above = next;
  }
  return bound * z * below / above;
}

INLINE vfloat softplus(vfloat x) {
  // max(x, 0) + ln(1 + u) with u = e^-|x|, and ln(1 + u) = 2 atanh(s) with s = u / (2 + u) <= 1/3.
  vfloat u = exponential(-magnitude_of(x)), s = u / (2.0f + u), series = splat(2.0f / 15);
  UNROLLED_FOR (int power = 13; power > 0; power -= 2) series = multiply_add(series, s * s, splat(2.0f / (float)power));
  return multiply_add(series, s, larger_of(splat(0), x));
}
