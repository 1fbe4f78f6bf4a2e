// A job checks its arguments, cuts the work into units and runs a kernel over them on the pool. It does nothing when
// an argument is wrong. src/backends/native/kernels.ts writes the arguments in the order that they are read here.
#pragma once
#include "../arguments.h"
#include "../pool.h"

typedef struct {
  const kernel_table *kernels;
  pool *pool;
  bool read_once;
} processor;

typedef void job_function(const processor *cpu, arguments *a);

kv_cache next_cache(arguments *a);
// How many of a selection's first tokens have no more whole groups behind them than they may choose.
size_t tokens_without_choice(tensor groups, size_t group_size, size_t position);

// clang-format off
#define EACH_JOB(X) \
  X(set_grid) X(pack) X(pack_columns) X(encode) X(quantize) X(multiply) X(scan) X(norm) \
  X(mix) X(gate) X(rotate) X(decay) X(blend) X(sum_rows) X(convolve) X(delta_rule) \
  X(store_keys) X(select_keys) X(attend) X(pack_cells) X(tabulate) X(look_up) X(search_codebooks)
// clang-format on

#define DECLARE_JOB(name) job_function name##_job;
EACH_JOB(DECLARE_JOB)
