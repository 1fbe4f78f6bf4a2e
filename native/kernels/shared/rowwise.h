// Kernels that work along one row.
#pragma once

static void rms_norm(const float *x, const float *weight, float epsilon, size_t count, float *out) {
  vfloat squares = {0};
  for (size_t i = 0; i < count; i += LANES) {
    vfloat v = load_some(x + i, count - i);
    squares = multiply_add(v, v, squares);
  }
  float scale = 1 / sqrtf(sum_lanes(squares) / (float)count + epsilon);
  for (size_t i = 0; i < count; i += LANES)
    store_some(out + i, load_some(x + i, count - i) * scale * load_some(weight + i, count - i), count - i);
}

static void mix(const float *a, float a_scale, const float *b, float b_scale, size_t count, float *out) {
  for (size_t i = 0; i < count; i += LANES) {
    size_t left = count - i;
    store_some(out + i, multiply_add(load_some(b + i, left), splat(b_scale), load_some(a + i, left) * a_scale), left);
  }
}

INLINE vfloat gated(gate_function f, vfloat g, vfloat u) {
  if (f.kind == GATE_SILU) return silu(g) * u;
  if (f.kind == GATE_SIGMOID) return sigmoid(g) * u;
  if (f.kind == GATE_SITU) return soft_bound(g, f.first) * sigmoid(g) * soft_bound(u, f.second);
  // GELU's (1 + tanh(z)) / 2 is the sigmoid of 2z.
  if (f.kind == GATE_GELU) return g * sigmoid(g * multiply_add(g * g, splat(0.071354816f), splat(1.5957691f))) * u;
  g = smaller_of(splat(f.first), g);
  if (f.kind == GATE_LIMITED) return silu(g) * clamp(u, -f.first, f.first);
  return g * sigmoid(g * f.second) * (clamp(u, -f.first, f.first) + 1.0f);
}

static void apply_gate(gate_function f, const float *gate, bool one_gate, const float *x, size_t count, float *out) {
  for (size_t i = 0; i < count; i += LANES) {
    size_t left = count - i;
    vfloat g = one_gate ? splat(*gate) : load_some(gate + i, left);
    store_some(out + i, gated(f, g, load_some(x + i, left)), left);
  }
}

static void soft_cap(const float *x, float bound, size_t count, float *out) {
  for (size_t i = 0; i < count; i += LANES)
    store_some(out + i, soft_bound(load_some(x + i, count - i), bound), count - i);
}

static void rotate(float *x, const float *cosines, const float *sines, size_t pairs, bool adjacent) {
  if (adjacent) {
    for (size_t i = 0; i < pairs; i++) {
      float a = x[2 * i], b = x[2 * i + 1];
      x[2 * i] = a * cosines[i] - b * sines[i];
      x[2 * i + 1] = b * cosines[i] + a * sines[i];
    }
    return;
  }
  for (size_t i = 0; i < pairs; i += LANES) {
    size_t left = pairs - i;
    vfloat a = load_some(x + i, left), b = load_some(x + pairs + i, left);
    vfloat cosine = load_some(cosines + i, left), sine = load_some(sines + i, left);
    store_some(x + i, a * cosine - b * sine, left);
    store_some(x + pairs + i, b * cosine + a * sine, left);
  }
}

static void decay(const float *x, const float *bias, const float *rate, float floor, size_t count, float *out) {
  for (size_t i = 0; i < count; i += LANES) {
    size_t left = count - i;
    vfloat z = load_some(x + i, left) + load_some(bias + i, left), r = load_some(rate + i, left);
    store_some(out + i, exponential(floor < 0 ? floor * sigmoid(-r * z) : r * softplus(z)), left);
  }
}

// The average is kept up to date run by run, so each run is read from memory once.
static void blend(const float *x, size_t runs, const float *probe, float epsilon, size_t count, float *out) {
  float peak = -INFINITY, total = 0;
  for (const float *run = x; run < x + runs * count; run += count) {
    vfloat squares = {0}, products = {0};
    for (size_t i = 0; i < count; i += LANES) {
      vfloat v = load_some(run + i, count - i);
      squares = multiply_add(v, v, squares);
      products = multiply_add(v, load_some(probe + i, count - i), products);
    }
    float score = sum_lanes(products) / sqrtf(sum_lanes(squares) / (float)count + epsilon);
    float higher = fmaxf(peak, score), earlier = total * expf(peak - higher), weight = expf(score - higher);
    peak = higher;
    total = earlier + weight;
    mix(run == x ? run : out, earlier / total, run, weight / total, count, out);
  }
}

static void to_halves(const float *x, size_t count, uint16_t *out) {
  for (size_t i = 0; i < count; i += LANES) {
    uint16_t halves[LANES];
    // An infinity in the cache would turn every later token into NaN.
    store_halves(halves, clamp(load_some(x + i, count - i), -65504, 65504));
    if (count - i >= LANES) memcpy(out + i, halves, sizeof halves);
    else memcpy(out + i, halves, (count - i) * sizeof *halves);
  }
}
