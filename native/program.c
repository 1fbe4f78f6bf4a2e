#include "program.h"
#include "platform.h"

#define JOB_NAME(name) #name,
#define JOB_FUNCTION(name) name##_job,
const char *const pass_job_names[] = {EACH_PASS_JOB(JOB_NAME)};
static job_function *const pass_jobs[] = {EACH_PASS_JOB(JOB_FUNCTION)};
const size_t pass_job_count = sizeof pass_jobs / sizeof *pass_jobs;

static job_function *next_job(arguments *a) { return pass_jobs[next_whole(a, pass_job_count - 1)]; }

void run_pass_job(const processor *cpu, arguments *a) {
  job_function *job = next_job(a);
  if (!a->error) job(cpu, a);
}

size_t run_steps(const processor *cpu, arguments *a, uint64_t most_nanoseconds, double phase_ms[PHASES]) {
  const double *end = a->end;
  uint64_t start = platform_nanoseconds(), before = start;
  size_t done = 0;
  for (; a->next < end && before - start < most_nanoseconds; done++) {
    a->end = end;
    size_t length = (size_t)next_whole(a, (uint64_t)(end - a->next) - 1);
    a->end = a->next + length;
    job_function *job = next_job(a);
    size_t phase = (size_t)next_whole(a, PHASES - 1), prefetch_bytes = next_size(a);
    const uint8_t *prefetch = prefetch_bytes ? next_memory(a, prefetch_bytes, 1) : NULL;
    if (a->error) break;
    job(cpu, a);
    if (prefetch) pool_expect(cpu->pool, prefetch, prefetch_bytes);
    uint64_t now = platform_nanoseconds();
    phase_ms[phase] += (double)(now - before) / 1e6;
    before = now;
    if (!require(a, a->next == a->end, "too many arguments") || a->missed) break;
  }
  return done;
}
