// The compute threads. They spin briefly between jobs, then park.
#pragma once
#include <stddef.h>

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
void pool_run(pool *self, pool_task *task, const void *job, size_t units, size_t unit_bytes);

// Names memory that the next job is likely to read. Idle threads prefetch it until that job starts, so that the memory
// bus works while the caller is busy with something else. The memory need not stay valid.
void pool_expect(pool *self, const void *memory, size_t bytes);
