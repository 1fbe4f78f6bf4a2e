// Threads that run positional reads, so that a disk's queue stays full while the caller computes.
#pragma once
#include "platform.h"

enum { MAX_READER_THREADS = 64 };

typedef struct read_request {
  platform_file file;
  bool bypass_cache;
  uint64_t offset;
  uint8_t *into;
  // `bytes` is rounded up for alignment and may pass the end of the file. The read is whole once it has `needed`.
  size_t bytes, needed;
  uint32_t ticket;
  // The bytes read, or a negative error number.
  int64_t result;
  struct read_request *next;
} read_request;

typedef struct reader reader;

reader *reader_create(size_t threads);
// Lets the reads that have begun end, and drops the others.
void reader_destroy(reader *self);
bool reader_submit(reader *self, read_request request);
// Takes one finished read. With `wait` it sleeps until there is one, unless none is under way.
bool reader_collect(reader *self, bool wait, read_request *finished);
// Sleeps until no read is queued or running, after which their memory and files may go.
void reader_settle(reader *self);
