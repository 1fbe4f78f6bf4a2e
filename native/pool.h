// The compute threads. They spin briefly between jobs, then park.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { MAX_THREADS = 256 };

typedef struct pool pool;

// Does the units from `begin` to `end`. `scratch` is SCRATCH_BYTES that belong to the running thread.
typedef void pool_task(const void *job, size_t begin, size_t end, void *scratch);

// `threads` counts the caller, which works too. Only the first `fast_threads` take part in small jobs.
pool *pool_create(size_t threads, size_t fast_threads);
void pool_destroy(pool *self);
size_t pool_threads(const pool *self);

// SCRATCH_BYTES that no task is handed, for what a job's tasks share.
void *pool_shared_scratch(pool *self);

// Runs `task` over [0, units) and returns when all is done. `unit_bytes` is the cost of a unit, as the bytes that
// could be read from memory in the same time.
#define pool_run(self, task, ...) pool_run_named(self, #task, task, __VA_ARGS__)
void pool_run_named(pool *self, const char *name, pool_task *task, const void *job, size_t units, size_t unit_bytes);

// For bench/work-units.ts, which judges a machine with more cores than it has. While a process keeps a census, callers
// run every range themselves, and note each job.
typedef struct {
  const char *name;
  // The ranges that threads could have claimed, and that held any work.
  size_t ranges;
  uint64_t nanoseconds;
} census_entry;

enum { MAX_CENSUS_ENTRIES = 1 << 14 };
typedef struct {
  size_t count;
  census_entry entries[MAX_CENSUS_ENTRIES];
} census;

extern census *pool_census;

// Names memory that the next job is likely to read. Idle threads prefetch it until that job starts, so that the memory
// bus works while the caller is busy with something else. The memory need not stay valid.
void pool_expect(pool *self, const void *memory, size_t bytes);
