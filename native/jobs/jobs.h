// A job checks its arguments, cuts the work into units and runs a kernel over them on the pool. It does nothing when
// an argument is wrong. It reads them in the order in which src/backends/kernels.ts declares them.
#pragma once
#include "../arguments.h"
#include "../pool.h"

enum { MAX_EXPERTS = 1 << 16 };

typedef struct {
  const kernel_table *kernels;
  pool *pool;
  bool read_once;
} processor;

typedef void job_function(const processor *cpu, arguments *a);

kv_cache next_cache(arguments *a);
// A number, plus the index in an optional tensor.
size_t next_position(arguments *a);
gate_function next_gate(arguments *a);
// Fills `best` with the indices of the `k` largest scores, largest first. Ties go to the lower index.
void top_k(const float *scores, size_t count, size_t k, uint32_t *best);
// How many of a selection's first tokens have no more whole groups behind them than they may choose.
size_t tokens_without_choice(tensor groups, size_t group_size, size_t position);

// clang-format off
// The kernels of a pass, which programs may hold.
#define EACH_PASS_JOB(X) \
  X(quantize) X(tabulate) X(multiply) X(norm) X(mix) X(gate) X(rotate) X(center) X(agreement) X(decay) X(blend) \
  X(route) X(find_experts) X(experts) X(sum_rows) X(convolve) X(delta_rule) X(store_keys) X(select_keys) X(attend) \
  X(soft_cap) X(combine) X(weigh_streams) X(pool_keys) X(attend_pooled)
// The others, whose arguments src/backends/native writes by hand.
#define EACH_OTHER_JOB(X) \
  X(set_grid) X(pack) X(pack_columns) X(pack_cells) X(encode) X(search_codebooks) X(scan) \
  X(build_screen) X(estimate_logits) X(refine_logits)
// clang-format on

#define DECLARE_JOB(name) job_function name##_job;
EACH_PASS_JOB(DECLARE_JOB)
EACH_OTHER_JOB(DECLARE_JOB)
