#if !defined(_WIN32)
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#include "platform.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

static size_t whole_pages(size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  return (bytes + page - 1) / page * page;
}

void *platform_allocate(size_t bytes, bool huge_pages) {
  // Map too much and trim it, because a huge page must start at a multiple of its size.
  size_t size = whole_pages(bytes);
  uint8_t *mapped = mmap(NULL, size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  size_t before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
  if (before) munmap(mapped, before);
  munmap(mapped + before + size, HUGE_PAGE_BYTES - before);
#ifdef MADV_HUGEPAGE
  madvise(mapped + before, size, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#else
  (void)huge_pages;
#endif
#ifdef MADV_DONTFORK
  // A fork would make the pages copy-on-write under reads that are in flight, and break up the huge ones.
  madvise(mapped + before, size, MADV_DONTFORK);
#endif
  return mapped + before;
}

void platform_free(void *memory, size_t bytes) { munmap(memory, whole_pages(bytes)); }

bool platform_discard(void *memory, size_t bytes) {
#if defined(__linux__)
  return madvise(memory, whole_pages(bytes), MADV_DONTNEED) == 0;
#else
  // Elsewhere that advice leaves the pages resident.
  return mmap(memory, whole_pages(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
         MAP_FAILED;
#endif
}

#if !defined(__APPLE__)
uint64_t platform_available_bytes(void) { return 0; }

size_t platform_core_classes(uint8_t classes[MAX_CORES]) {
  (void)classes;
  return 0;
}
#endif

int platform_open(const char *path, bool bypass_cache, platform_file *file) {
  int flags = O_RDONLY | O_CLOEXEC;
#ifdef O_DIRECT
  if (bypass_cache) flags |= O_DIRECT;
#endif
  int fd = open(path, flags);
  if (fd < 0) return -errno;
#ifdef F_NOCACHE
  if (bypass_cache && fcntl(fd, F_NOCACHE, 1) < 0) {
    close(fd);
    return -EINVAL;
  }
#endif
  *file = fd;
  return 0;
}

int64_t platform_read(platform_file file, void *into, size_t bytes, uint64_t offset) {
  for (;;) {
    ssize_t count = pread((int)file, into, bytes, (off_t)offset);
    if (count >= 0) return count;
    if (errno != EINTR) return -errno;
  }
}

void platform_close(platform_file file) { close((int)file); }

struct platform_thread {
  pthread_t id;
  void (*run)(void *);
  void *argument;
};

static void *thread_main(void *self) {
  platform_thread *thread = self;
  thread->run(thread->argument);
  return NULL;
}

void platform_begin_computing(size_t index) { (void)index; }

platform_thread *platform_thread_start(void (*run)(void *), void *argument) {
  platform_thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (platform_thread){.run = run, .argument = argument};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
#if defined(__APPLE__)
  // Threads cannot be pinned here. Their class of service decides which cores they get.
  pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
#endif
  int failed = pthread_create(&thread->id, &attributes, thread_main, thread);
  pthread_attr_destroy(&attributes);
  if (!failed) return thread;
  free(thread);
  return NULL;
}

void platform_thread_join(platform_thread *thread) {
  pthread_join(thread->id, NULL);
  free(thread);
}

void platform_yield(void) { sched_yield(); }

uint64_t platform_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

struct platform_monitor {
  pthread_mutex_t mutex;
  pthread_cond_t conditions[2];
};

platform_monitor *platform_monitor_create(void) {
  platform_monitor *monitor = malloc(sizeof *monitor);
  if (!monitor) return NULL;
  pthread_mutex_init(&monitor->mutex, NULL);
  for (int i = 0; i < 2; i++) pthread_cond_init(&monitor->conditions[i], NULL);
  return monitor;
}

void platform_monitor_destroy(platform_monitor *monitor) {
  pthread_mutex_destroy(&monitor->mutex);
  for (int i = 0; i < 2; i++) pthread_cond_destroy(&monitor->conditions[i]);
  free(monitor);
}

void platform_lock(platform_monitor *monitor) { pthread_mutex_lock(&monitor->mutex); }
void platform_unlock(platform_monitor *monitor) { pthread_mutex_unlock(&monitor->mutex); }
void platform_wait(platform_monitor *monitor, int condition) {
  pthread_cond_wait(&monitor->conditions[condition], &monitor->mutex);
}
void platform_wake_one(platform_monitor *monitor, int condition) {
  pthread_cond_signal(&monitor->conditions[condition]);
}
void platform_wake_all(platform_monitor *monitor, int condition) {
  pthread_cond_broadcast(&monitor->conditions[condition]);
}
#endif
