#include "pool.h"
#include "cpu.h"
#include "platform.h"
#include <stdatomic.h>
#include <stdlib.h>

enum {
  SPIN_NANOSECONDS = 400000,
  // A job of less than this takes longer to hand over than to do. It is also the least that a thread claims of a job,
  // unless that would leave threads without a share.
  GRAIN_BYTES = 48 << 10,
  LEAST_GRAIN_BYTES = 12 << 10,
  EMPTY_RANGE_NANOSECONDS = 400,
  // A parked efficiency core takes about 50 µs to wake, by which time a smaller job is over.
  WIDE_JOB_BYTES = 4 << 20,
  // A thread looks for work again after prefetching this much.
  PREFETCH_STEP_BYTES = 4096,
};
enum { FAST, SLOW };

typedef struct {
  pool *owner;
  platform_thread *thread;
  int kind;
  void *scratch;
} worker;

// Threads claim shrinking ranges by counting `unclaimed` down, and a job ends when its units are done, not when every
// thread has reported. So a thread that is parked, slow or preempted before it claims delays nobody.
struct pool {
  atomic_size_t unclaimed, grain;
  atomic_bool wide, stopping;
  pool_task *task;
  const void *job;
  size_t units;
  char padding[128];
  atomic_size_t unfinished;
  atomic_int parked[2];
  atomic_uintptr_t expected, expected_end;
  platform_monitor *monitor;
  size_t threads;
  uint8_t *scratch;
  worker workers[MAX_THREADS];
};

static bool has_work(pool *self, int kind) { return self->unclaimed && (kind == FAST || self->wide); }

static void work(pool *self, void *scratch) {
  size_t left = self->unclaimed;
  while (left) {
    size_t take = left / (2 * self->threads), grain = atomic_load_explicit(&self->grain, memory_order_relaxed);
    if (take < grain) take = grain;
    if (take > left) take = left;
    if (!atomic_compare_exchange_weak(&self->unclaimed, &left, left - take)) continue;
    // The job's fields are read only now: it cannot end, and so they cannot change, while this claim is open.
    size_t begin = self->units - left;
    self->task(self->job, begin, begin + take, scratch);
    self->unfinished -= take;
    left = self->unclaimed;
  }
}

static bool prefetch_expected(pool *self) {
  uintptr_t end = self->expected_end;
  if (self->expected >= end) return false;
  uintptr_t from = atomic_fetch_add(&self->expected, PREFETCH_STEP_BYTES);
  for (size_t at = 0; at < PREFETCH_STEP_BYTES; at += 64) __builtin_prefetch((const void *)(from + at), 0, 2);
  return true;
}

static bool spin_for_work(pool *self, int kind) {
  uint64_t deadline = platform_nanoseconds() + SPIN_NANOSECONDS;
  do {
    for (int turn = 0; turn < 256; turn++) {
      if (has_work(self, kind)) return true;
      if (!prefetch_expected(self)) cpu_relax();
    }
    platform_yield();
  } while (platform_nanoseconds() < deadline);
  return false;
}

static void worker_main(void *argument) {
  worker *me = argument;
  pool *self = me->owner;
  cpu_flush_subnormals();
  platform_begin_computing((size_t)(me - self->workers));
  while (!self->stopping) {
    if (spin_for_work(self, me->kind)) {
      work(self, me->scratch);
      continue;
    }
    // Any wake-up leads back to spinning: the job that caused it may be over, but the next one is close.
    platform_lock(self->monitor);
    self->parked[me->kind]++;
    if (!has_work(self, me->kind) && !self->stopping) platform_wait(self->monitor, me->kind);
    self->parked[me->kind]--;
    platform_unlock(self->monitor);
  }
}

static void wake(pool *self, int kind) {
  platform_lock(self->monitor);
  platform_unlock(self->monitor);
  platform_wake_all(self->monitor, kind);
}

static size_t scratch_bytes(const pool *self) { return (self->threads + 1) * (size_t)SCRATCH_BYTES; }

pool *pool_create(size_t threads, size_t fast_threads) {
  pool *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  platform_begin_computing(0);
  self->threads = threads;
  self->monitor = platform_monitor_create();
  self->scratch = platform_allocate(scratch_bytes(self), true);
  bool ready = self->monitor && self->scratch;
  for (size_t i = 1; ready && i < threads; i++) {
    worker *w = &self->workers[i];
    *w = (worker){.owner = self, .kind = i < fast_threads ? FAST : SLOW, .scratch = self->scratch + i * SCRATCH_BYTES};
    w->thread = platform_thread_start(worker_main, w);
    ready = w->thread;
  }
  if (ready) return self;
  pool_destroy(self);
  return NULL;
}

void pool_destroy(pool *self) {
  self->stopping = true;
  if (self->monitor) {
    wake(self, FAST);
    wake(self, SLOW);
    for (size_t i = 1; i < self->threads; i++)
      if (self->workers[i].thread) platform_thread_join(self->workers[i].thread);
    platform_monitor_destroy(self->monitor);
  }
  if (self->scratch) platform_free(self->scratch, scratch_bytes(self));
  free(self);
}

size_t pool_threads(const pool *self) { return self->threads; }
void *pool_shared_scratch(pool *self) { return self->scratch + self->threads * SCRATCH_BYTES; }

void pool_expect(pool *self, const void *memory, size_t bytes) {
  self->expected_end = 0;
  self->expected = (uintptr_t)memory;
  self->expected_end = (uintptr_t)memory + bytes;
}

census *pool_census;

static void take_census(pool *self, const char *name, pool_task *task, const void *job, size_t units, size_t grain) {
  census_entry entry = {.name = name};
  for (size_t begin = 0; begin < units; begin += grain) {
    uint64_t start = platform_nanoseconds();
    task(job, begin, units - begin < grain ? units : begin + grain, self->scratch);
    uint64_t taken = platform_nanoseconds() - start;
    entry.nanoseconds += taken;
    entry.ranges += taken > EMPTY_RANGE_NANOSECONDS;
  }
  if (pool_census->count < MAX_CENSUS_ENTRIES) pool_census->entries[pool_census->count++] = entry;
}

// The fewest units that a thread claims. A small job gets two ranges for each thread, since some may hold no work.
static size_t grain_of(const pool *self, size_t units, size_t unit_bytes) {
  if (!unit_bytes) unit_bytes = 1;
  size_t usual = GRAIN_BYTES / unit_bytes + 1, least = LEAST_GRAIN_BYTES / unit_bytes + 1,
         share = units / (2 * self->threads);
  return units <= usual || share >= usual ? usual : share > least ? share : least;
}

void pool_run_named(pool *self, const char *name, pool_task *task, const void *job, size_t units, size_t unit_bytes) {
  if (!units) return;
  size_t grain = grain_of(self, units, unit_bytes);
  if (pool_census) {
    take_census(self, name, task, job, units, grain);
    return;
  }
  if (self->threads == 1 || units <= grain) {
    task(job, 0, units, self->scratch);
    return;
  }
  bool wide = units * unit_bytes >= WIDE_JOB_BYTES;
  self->task = task;
  self->job = job;
  self->units = units;
  atomic_store_explicit(&self->grain, grain, memory_order_relaxed);
  atomic_store_explicit(&self->wide, wide, memory_order_relaxed);
  atomic_store_explicit(&self->unfinished, units, memory_order_relaxed);
  self->unclaimed = units;
  if (self->parked[FAST]) wake(self, FAST);
  if (wide && self->parked[SLOW]) wake(self, SLOW);
  work(self, self->scratch);
  for (unsigned turn = 1; self->unfinished; turn++) {
    cpu_relax();
    // The thread that holds the last range may be waiting for this very core.
    if (turn % 1024 == 0) platform_yield();
  }
}
