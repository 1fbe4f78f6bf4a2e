// What depends on the processor outside the kernels themselves.
#pragma once
#include "kernels/table.h"

typedef struct {
  const kernel_table *kernels;
  bool usable;
} instruction_set;

enum { MAX_INSTRUCTION_SETS = 8 };

// Lists the kernel tables in this binary, best first, and returns how many there are.
size_t cpu_instruction_sets(instruction_set sets[MAX_INSTRUCTION_SETS]);

#if defined(__x86_64__)
// The widest vectors that can be multiplied without carries: 512, 128 or 0.
int cpu_carryless_bits(void);
#endif

// Weights that pass through the caches evict everything else a token needs. A non-temporal prefetch spares the caches,
// but on many processors it also costs bandwidth, so it is used only where it was measured to gain.
bool cpu_reads_once_at_full_speed(void);

// A decaying recurrent state reaches subnormal numbers, which many processors handle a hundred times slower.
// Returns the previous mode, for `cpu_restore_mode`.
uint64_t cpu_flush_subnormals(void);
void cpu_restore_mode(uint64_t mode);

// One turn of a spin loop.
void cpu_relax(void);
