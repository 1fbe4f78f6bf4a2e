// A program is a list of jobs with their arguments, which src/backends/native/program.ts writes. A step is:
//   how many numbers follow, the job's index, its phase, bytes to prefetch after it (and their address, unless none),
//   and the job's arguments.
// Every step is checked each time that it runs, as if JavaScript had made the call.
#pragma once
#include "jobs/jobs.h"

enum { PHASES = 4 };

extern const char *const pass_job_names[];
extern const size_t pass_job_count;

// Reads a job's index, and runs it.
void run_pass_job(const processor *cpu, arguments *a);

// Runs the steps in `a` until they end, one fails or misses, or the time is up. Returns how many were completed, and
// adds the milliseconds of each to its phase.
size_t run_steps(const processor *cpu, arguments *a, uint64_t most_nanoseconds, double phase_ms[PHASES]);
