// Loaded with LD_PRELOAD. Positional reads fail while the file $FAULTS/fail exists, and hang while $FAULTS/hang does.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_set(const char *name) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
  return access(path, F_OK) == 0;
}

ssize_t pread64(int file, void *into, size_t bytes, off64_t offset) {
  while (is_set("hang")) usleep(200000);
  if (is_set("fail")) return errno = EIO, -1;
  return syscall(SYS_pread64, file, into, bytes, offset);
}

ssize_t pread(int file, void *into, size_t bytes, off_t offset) { return pread64(file, into, bytes, offset); }
