// The steps that choose, or act on a choice, while the host knows nothing of it. A step with more arguments than a
// record holds has a second one behind it, whose `work` is 0.
#pragma once
#include "job.cuh"
#include "step.cuh"

// A number as an integer of the same order, above 0. NaN is the highest, and both zeros are one.
INLINE uint32_t order_of(float x) {
  uint32_t bits = __float_as_uint(x);
  return x != x ? 0xfffffffeu : bits >> 31 ? 0u - bits : bits | 0x80000000u;
}

// A walk through `count` items from the highest order down, in which ties go to the lower index. An item of order 0 is
// left out. A whole warp takes each step.
struct descent {
  uint32_t order = ~0u, index = 0;

  template <class Order> INLINE uint32_t next(uint32_t count, Order order_at) {
    uint32_t best = 0, at = 0;
    ROLLED_FOR (uint32_t i = threadIdx.x % WARP; i < count; i += WARP) {
      uint32_t own = order_at(i);
      if (own > best && (own < order || (own == order && i > index))) best = own, at = i;
    }
    order = largest_lane(best);
    return index = ~largest_lane(best == order ? ~at : 0u);
  }
};

enum scoring { SCORING_SOFTMAX, SCORING_SIGMOID, SCORING_ROOT_SOFTPLUS };

// One token's scores. They are computed again wherever they are needed, which costs less than a barrier would.
struct router_scores {
  const float *logits, *bias;
  uint32_t scoring;
  float peak, total;

  INLINE void find_softmax(uint32_t count) {
    peak = logits[0], total = 0;
    ROLLED_FOR (uint32_t i = threadIdx.x % WARP; i < count; i += WARP) peak = larger(logits[i], peak);
    peak = largest_lane(peak);
    ROLLED_FOR (uint32_t i = threadIdx.x % WARP; i < count; i += WARP) total += expf(logits[i] - peak);
    total = sum_lanes(total);
  }

  INLINE float score(uint32_t expert) const {
    float x = logits[expert];
    if (scoring == SCORING_SOFTMAX) return expf(x - peak) / total;
    return scoring == SCORING_SIGMOID ? sigmoid(x) : sqrtf(larger(0.0f, x) + log1pf(expf(-fabsf(x))));
  }

  // A plain softmax ranks as its logits do, and they keep apart what it would round together.
  INLINE float ranking(uint32_t expert) const {
    return bias ? score(expert) + bias[expert] : scoring == SCORING_SOFTMAX ? logits[expert] : score(expert);
  }

  // A bit for each group that is kept. Lane g rates group g.
  INLINE uint32_t best_groups(uint32_t groups, uint32_t kept, uint32_t size) const {
    uint32_t first = smaller(threadIdx.x % WARP, groups - 1) * size, mask = 0;
    float best = ranking(first), second = 0;
    ROLLED_FOR (uint32_t i = 1; i < size; i++) {
      float own = ranking(first + i), lower = smaller(own, best);
      second = i == 1 ? lower : larger(lower, second);
      best = larger(own, best);
    }
    uint32_t merit = order_of(scoring == SCORING_SOFTMAX ? best : best + second);
    descent walk;
    ROLLED_FOR (uint32_t n = 0; n < kept; n++) mask |= 1u << walk.next(groups, [&](uint32_t) { return merit; });
    return mask;
  }
};

// out: experts; a: logits; b: bias; c: weights; whole: the scoring, the groups, and those kept; real: the scale.
// The second record has a: the experts' scales; b: given experts; whole: whether to renormalise.
INLINE void route(const step &s) {
  const step &more = (&s)[1];
  each_run(s, 1, s.a.cols, [&](const team &t) {
    if (!t.width) return;
    router_scores scores = {s.a.row(t.row), s.b.data, s.whole[0], 0, 0};
    if (scores.scoring == SCORING_SOFTMAX) scores.find_softmax(t.width);
    uint32_t size = t.width / s.whole[1], kept = s.whole[1] > 1 ? scores.best_groups(s.whole[1], s.whole[2], size) : 1;
    auto order_at = [&](uint32_t i) {
      return s.whole[1] == 1 || (kept >> i / size & 1) ? order_of(scores.ranking(i)) : 0u;
    };
    int32_t *experts = s.out.indices(t.row);
    descent walk;
    // Each lane writes every 32nd choice, and reads only those back.
    ROLLED_FOR (uint32_t n = 0; n < s.out.cols; n++) {
      uint32_t expert =
          more.b.data ? clamp_index((int32_t)more.b.row(t.row)[n], t.width) : walk.next(t.width, order_at);
      if (n % WARP == t.member) experts[n] = (int32_t)expert;
    }
    float sum = 0;
    ROLLED_FOR (uint32_t n = t.member; n < s.out.cols; n += WARP) sum += scores.score(experts[n]);
    sum = more.whole[0] ? 1e-20f + sum_lanes(sum) : 1.0f;
    ROLLED_FOR (uint32_t n = t.member; n < s.out.cols; n += WARP)
      s.c.row(t.row)[n] = s.real[0] * scores.score(experts[n]) / sum * (more.a.data ? more.a.data[experts[n]] : 1.0f);
  });
}

// out: the list; a: logits; whole: the classes, and the depth.
INLINE void shortlist(const step &s) {
  uint32_t classes = s.whole[0], depth = s.whole[1];
  each_run(s, classes, 1, [&](const team &t) {
    if (!t.width) return;
    const float *logits = s.a.row(t.row) + t.run;
    descent walk;
    ROLLED_FOR (uint32_t n = 0; n < depth; n++) {
      uint32_t at = classes * walk.next(ceiling(s.a.cols - t.run, classes),
                                        [&](uint32_t i) { return order_of(logits[i * classes]); });
      if (t.member) continue;
      s.out.row(t.row)[t.run * depth + n] = logits[at];
      s.out.indices(t.row)[(classes + t.run) * depth + n] = (int32_t)(t.run + at);
    }
  });
}

// out: the jobs; a: the chosen experts; b: the directory; whole: its experts, and the choices that share an input.
// The second record ends with the job of choice 0, for an expert at address 0. An absent expert's job gets no rows.
INLINE void write_jobs(const step &s) {
  each_thread(s, [&](uint32_t choice) {
    product_job job = *(const product_job *)((const uint8_t *)(&s + 2) - sizeof(product_job));
    const uint32_t *entry = (const uint32_t *)s.b.row(clamp_index(s.a.indices(0)[choice], s.whole[0]));
    job.weights = (const uint8_t *)((size_t)job.weights + ((size_t)entry[1] << 32 | entry[0]) + entry[2]);
    job.input += (size_t)(choice / s.whole[1]) * job.input_stride;
    job.out += (size_t)choice * job.out_stride;
    if (!entry[3]) job.rows = 0;
    ((product_job *)s.out.data)[choice] = job;
  });
}
