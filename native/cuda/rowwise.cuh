// The steps that work on rows alone. src/backends/baseline/rowwise.ts defines them.
#pragma once
#include "activations.cuh"
#include "step.cuh"

INLINE void copy(const step &s) {
  fill(s, [&](const place &p) { return p.of(s.a); });
}

// out: chunks; a: x; whole: planes.
INLINE void quantize(const step &s) {
  each_run(s, ceiling(s.a.cols, CHUNK_COLS), 1, [&](const team &t) {
    if (t.width) quantize_chunk(s.a.row(t.row), s.a.cols, s.whole[0], t.run, s.out.row(t.row));
  });
}

// a: x; b: weight; whole: width, runs; real: epsilon, 1 / width.
INLINE void norm(const step &s) {
  each_run(s, s.whole[1], s.whole[0], [&](const team &t) {
    uint32_t first = t.run * t.width, own = 4 * t.member, count = t.width - smaller(own, t.width);
    const float *x = s.a.row(t.row) + first, *weights = s.b.data;
    if (s.b.cols != s.whole[0]) weights += first % s.b.cols;
    // A thread's first weights arrive while the sum is taken.
    four values = four::from(x + own, count), factors = four::from(weights + own, count);
    float squares = 0, *out = s.out.row(t.row) + first;
    UNROLLED_FOR (uint32_t i = 0; i < 4; i++) squares += values.at[i] * values.at[i];
    ROLLED_FOR (uint32_t i = 4 * t.size + t.member; i < t.width; i += t.size) squares += x[i] * x[i];
    float scale = rsqrtf(t.sum(squares) * s.real[1] + s.real[0]);
    four_of([&](int i) { return values.at[i] * scale * factors.at[i]; }).store(out + own, count);
    ROLLED_FOR (uint32_t i = 4 * t.size + t.member; i < t.width; i += t.size) out[i] = x[i] * scale * weights[i];
  });
}

// whole: b's rows; real: the scales.
INLINE void mix(const step &s) {
  fill(s, [&](const place &p) {
    uint32_t row = p.row;
    if (row >= s.whole[0]) row = s.whole[0] == 1 ? 0 : row % s.whole[0];
    four a = p.of(s.a), b = p.of(s.b, row);
    return four_of([&](int i) { return a.at[i] * s.real[0] + b.at[i] * s.real[1]; });
  });
}

enum gate_kind { GATE_SILU, GATE_SIGMOID, GATE_SITU, GATE_CLAMPED, GATE_LIMITED, GATE_GELU };

// a: gate; b: x; whole: the kind; real: SiTU's bounds, or the limit and the sharpness.
INLINE void gate(const step &s) {
  fill(s, [&](const place &p) {
    const four gates = s.a.cols > 1 ? p.of(s.a) : four_of([&](int) { return *s.a.row(p.row); }), values = p.of(s.b);
    const float *g = gates.at, *u = values.at, first = s.real[0], second = s.real[1];
    uint32_t kind = s.whole[0];
    if (kind <= GATE_SIGMOID)
      return four_of([&](int i) { return (kind == GATE_SILU ? g[i] : 1.0f) * sigmoid(g[i]) * u[i]; });
    if (kind == GATE_SITU)
      return four_of(
          [&](int i) { return first * tanhf(g[i] / first) * sigmoid(g[i]) * second * tanhf(u[i] / second); });
    if (kind == GATE_GELU)
      return four_of([&](int i) { return g[i] * sigmoid(g[i] * (1.5957691f + 0.071354816f * g[i] * g[i])) * u[i]; });
    return four_of([&](int i) {
      float held = g[i] > first ? first : g[i];
      return held * sigmoid(second * held) * (clamp(u[i], first) + (kind == GATE_CLAMPED));
    });
  });
}

// out: x; a: angles; whole: the head's size, and whether pairs are adjacent.
INLINE void rotate(const step &s) {
  uint32_t pairs = s.a.cols / 2, head_size = s.whole[0], spacing = s.whole[1] ? 2 : 1, apart = s.whole[1] ? 1 : pairs;
  uint32_t in_row = ceiling(s.out.cols, head_size) * pairs;
  each_thread(s, [&](uint32_t at) {
    uint32_t row = at / in_row, i = at % pairs;
    float *x = s.out.row(row) + at % in_row / pairs * head_size + i * spacing;
    float a = x[0], b = x[apart], cosine = s.a.row(row)[i], sine = s.a.row(row)[pairs + i];
    x[0] = a * cosine - b * sine;
    x[apart] = b * cosine + a * sine;
  });
}

INLINE void center(const step &s) {
  each_run(s, 1, s.a.cols, [&](const team &t) {
    const float *x = s.a.row(t.row);
    float mean = t.sum_columns([&](uint32_t i) { return x[i]; }) / (float)s.a.cols;
    t.each_column([&](uint32_t i) { s.out.row(t.row)[i] = x[i] - mean; });
  });
}

INLINE void agreement(const step &s) {
  each_run(s, s.out.cols, s.a.cols / s.out.cols, [&](const team &t) {
    const float *a = s.a.row(t.row) + t.run * t.width, *b = s.b.row(t.row) + t.run * t.width;
    float score = t.sum_columns([&](uint32_t i) { return a[i] * b[i]; }) * rsqrtf((float)t.width);
    float root = sqrtf(larger(1e-6f, fabsf(score)));
    if (t.width && t.member == 0) s.out.row(t.row)[t.run] = score == 0 ? 0.0f : score < 0 ? -root : root;
  });
}

// a: x; b: bias; c: rate; real: the floor.
INLINE void decay(const step &s) {
  each_thread(s, [&](uint32_t at) {
    uint32_t row = at / s.out.cols, i = at % s.out.cols;
    float z = s.a.row(row)[i] + s.b.data[i], rate = s.c.data[i], floor = s.real[0];
    s.out.row(row)[i] =
        expf(floor < 0 ? floor * sigmoid(-rate * z) : rate * (larger(0.0f, z) + log1pf(expf(-fabsf(z)))));
  });
}

// a: x; b: probe; real: epsilon. The output is the mean so far, as each run joins the softmax.
INLINE void blend(const step &s) {
  each_run(s, 1, s.out.cols, [&](const team &t) {
    float peak = 0, total = 0, *out = s.out.row(t.row);
    ROLLED_FOR (uint32_t first = 0; first < s.a.cols; first += s.out.cols) {
      const float *x = s.a.row(t.row) + first;
      float match = t.sum_columns([&](uint32_t i) { return x[i] * s.b.data[i]; });
      float score = match * rsqrtf(t.sum_columns([&](uint32_t i) { return x[i] * x[i]; }) / s.out.cols + s.real[0]);
      float top = first ? larger(peak, score) : score, before = first ? total * expf(peak - top) : 0.0f;
      float weight = expf(score - top);
      peak = top, total = before + weight;
      float old_share = before / total, share = weight / total;
      t.each_column([&](uint32_t i) { out[i] = first ? out[i] * old_share + x[i] * share : x[i]; });
    }
  });
}

// a: x; b: rows; c: weights; whole: x's rows.
INLINE void sum_rows(const step &s) {
  fill(s, [&](const place &p) {
    uint32_t count = s.c.cols;
    const int32_t *indices = s.b.indices(0) + p.row * count;
    four sums = {};
    ROLLED_FOR (uint32_t first = 0; first < count; first += BATCH) {
      four weights = four::from(s.c.row(p.row) + first, count - first), terms[BATCH];
      four rows = four::from((const float *)indices + first, count - first);
      UNROLLED_FOR (uint32_t n = 0; n < BATCH; n++)
        terms[n] =
            first + n < count ? p.of(s.a, clamp_index((int32_t)__float_as_uint(rows.at[n]), s.whole[0])) : four{};
      UNROLLED_FOR (uint32_t i = 0; i < 4 * BATCH; i++) sums.at[i % 4] += weights.at[i / 4] * terms[i / 4].at[i % 4];
    }
    return sums;
  });
}
