// Chooses each token's top-k experts from the router's logits. The scores are doubles, as on the baseline, so that
// every backend makes the same choice from the same logits.
#include "jobs.h"
#include <math.h>

typedef enum { SOFTMAX, SIGMOID, SQRT_SOFTPLUS } scoring;

typedef struct {
  tensor logits, experts, weights, bias, expert_scales, given;
  scoring scoring;
  bool renormalize;
  size_t groups, kept_groups;
  double scale;
} routing;

typedef struct {
  float ranking[MAX_EXPERTS], merits[MAX_EXPERTS];
  uint32_t best[MAX_EXPERTS];
  bool kept[MAX_EXPERTS];
} routing_scratch;
_Static_assert(sizeof(routing_scratch) <= SCRATCH_BYTES, "no room");

void top_k(const float *scores, size_t count, size_t k, uint32_t *best) {
  size_t filled = 0;
  float least = 0;
  for (size_t i = 0; i < count; i++) {
    if (filled == k && !(scores[i] > least)) continue;
    size_t at = filled < k ? filled++ : k - 1;
    for (; at > 0 && scores[i] > scores[best[at - 1]]; at--) best[at] = best[at - 1];
    best[at] = (uint32_t)i;
    least = scores[best[filled - 1]];
  }
}

// Takes the experts of all but the best groups out of the ranking.
static void keep_best_groups(const routing *r, routing_scratch *s) {
  size_t size = r->logits.cols / r->groups, leaders = smaller(r->scoring == SOFTMAX ? 1 : 2, size);
  for (size_t group = 0; group < r->groups; group++) {
    const float *own = s->ranking + group * size;
    top_k(own, size, leaders, s->best);
    s->merits[group] = own[s->best[0]] + (leaders > 1 ? own[s->best[1]] : 0);
    s->kept[group] = false;
  }
  top_k(s->merits, r->groups, r->kept_groups, s->best);
  for (size_t i = 0; i < r->kept_groups; i++) s->kept[s->best[i]] = true;
  for (size_t group = 0; group < r->groups; group++)
    for (size_t i = 0; !s->kept[group] && i < size; i++) s->ranking[group * size + i] = -INFINITY;
}

typedef struct {
  double peak, total;
} softmax_scale;

static softmax_scale scale_of(const routing *r, const float *logits) {
  float peak = -INFINITY;
  for (size_t i = 0; i < r->logits.cols; i++) peak = logits[i] > peak ? logits[i] : peak;
  // Where only the chosen scores' ratios matter, an exponential for each expert is saved.
  if (r->renormalize && !r->bias.rows && !r->given.rows) return (softmax_scale){peak, 1};
  double total = 0;
  for (size_t i = 0; i < r->logits.cols; i++) total += exp((double)logits[i] - peak);
  return (softmax_scale){peak, total};
}

static double score_of(const routing *r, softmax_scale s, double logit) {
  if (r->scoring == SQRT_SOFTPLUS) return sqrt(fmax(logit, 0) + log1p(exp(-fabs(logit))));
  return r->scoring == SIGMOID ? 1 / (1 + exp(-logit)) : exp(logit - s.peak) / s.total;
}

// It is checked as it is read, because a call's outputs may overlap it.
static uint32_t given_expert(const routing *r, size_t token, size_t choice) {
  float expert = row_of(r->given, token)[choice];
  return expert >= 0 && expert < (float)r->logits.cols ? (uint32_t)expert : 0;
}

static void route_tokens(const void *job, size_t begin, size_t end, void *scratch) {
  const routing *r = job;
  routing_scratch *s = scratch;
  size_t count = r->logits.cols, k = r->experts.cols;
  for (size_t t = begin; t < end; t++) {
    const float *logits = row_of(r->logits, t);
    softmax_scale scale = r->scoring == SOFTMAX ? scale_of(r, logits) : (softmax_scale){0, 1};
    // A plain softmax ranks as its logits do.
    bool by_score = r->scoring != SOFTMAX || r->bias.rows;
    for (size_t i = 0; i < count; i++)
      s->ranking[i] =
          by_score ? (float)(score_of(r, scale, logits[i]) + (r->bias.rows ? r->bias.data[i] : 0)) : logits[i];
    if (r->kept_groups < r->groups) keep_best_groups(r, s);
    top_k(s->ranking, count, k, s->best);
    for (size_t i = 0; r->given.rows && i < k; i++) s->best[i] = given_expert(r, t, i);
    // The small term keeps sigmoids that are all zero from dividing by zero.
    double total = r->renormalize ? 1e-20 : 1;
    for (size_t i = 0; r->renormalize && i < k; i++) total += score_of(r, scale, logits[s->best[i]]);
    for (size_t i = 0; i < k; i++) {
      double own_scale = r->expert_scales.rows ? r->expert_scales.data[s->best[i]] : 1;
      row_of(r->weights, t)[i] = (float)(r->scale * score_of(r, scale, logits[s->best[i]]) / total * own_scale);
      ((uint32_t *)row_of(r->experts, t))[i] = s->best[i];
    }
  }
}

void route_job(const processor *cpu, arguments *a) {
  routing r = {.logits = next_tensor(a)};
  r.experts = next_tensor(a);
  r.weights = next_tensor(a);
  r.bias = next_tensor(a);
  r.scoring = (scoring)next_whole(a, SQRT_SOFTPLUS);
  r.groups = next_size(a);
  r.kept_groups = (size_t)next_whole(a, r.groups);
  r.renormalize = next_whole(a, 1);
  r.scale = next_number(a);
  r.expert_scales = next_tensor(a);
  r.given = next_tensor(a);
  size_t tokens = r.logits.rows, count = r.logits.cols;
  bool agree = tokens && count <= MAX_EXPERTS && r.experts.rows == tokens &&
               has_shape(r.weights, tokens, r.experts.cols) && (!r.bias.rows || has_shape(r.bias, 1, count)) &&
               (!r.expert_scales.rows || has_shape(r.expert_scales, 1, count)) &&
               (!r.given.rows || has_shape(r.given, tokens, r.experts.cols)) && r.groups && count % r.groups == 0 &&
               r.experts.cols <= count / r.groups * r.kept_groups;
  if (require(a, agree, "shapes differ")) pool_run(cpu->pool, route_tokens, &r, tokens, 64 * count);
}
