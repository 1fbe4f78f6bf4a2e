// Every system call that the addon makes. A port to another system implements this file and nothing else.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads that bypass the page cache need their address, offset and length to be multiples of this.
enum { IO_ALIGNMENT = 4096 };
// macOS refuses a read of 2 GiB, and Windows counts in 32 bits.
enum { MAX_READ_BYTES = 1 << 30 };
enum { MAX_CORES = 1024, STACK_BYTES = 512 << 10 };

// Zeroed, page-aligned memory that takes up RAM only once it is touched. Huge pages are a wish, not a demand.
void *platform_allocate(size_t bytes, bool huge_pages);
void platform_free(void *memory, size_t bytes);
// Gives the pages of a whole allocation back. It keeps its address, and what it held is lost.
bool platform_discard(void *memory, size_t bytes);

// These two return 0 where the system has no call for them. Linux tells in files, with the limits of control groups.
// The RAM that this process could take now, counting cache that the system would give up.
uint64_t platform_available_bytes(void);
// Gives each physical core a class, higher for faster ones, and returns how many cores there are.
size_t platform_core_classes(uint8_t classes[MAX_CORES]);

typedef intptr_t platform_file;
// Takes a UTF-8 path. Returns 0, or a negative error number as libuv spells it.
int platform_open(const char *path, bool bypass_cache, platform_file *file);
// Returns the bytes read, which may be too few, or a negative error number. Safe from several threads at once.
int64_t platform_read(platform_file file, void *into, size_t bytes, uint64_t offset);
void platform_close(platform_file file);

typedef struct platform_thread platform_thread;
// Readies the calling thread to be a pool's `index`th. The one that makes the pool is number 0.
void platform_begin_computing(size_t index);
platform_thread *platform_thread_start(void (*run)(void *), void *argument);
void platform_thread_join(platform_thread *thread);
void platform_yield(void);
uint64_t platform_nanoseconds(void);

// A lock with two conditions, so that two kinds of waiter do not wake each other.
typedef struct platform_monitor platform_monitor;
platform_monitor *platform_monitor_create(void);
void platform_monitor_destroy(platform_monitor *monitor);
void platform_lock(platform_monitor *monitor);
void platform_unlock(platform_monitor *monitor);
void platform_wait(platform_monitor *monitor, int condition);
void platform_wake_one(platform_monitor *monitor, int condition);
void platform_wake_all(platform_monitor *monitor, int condition);
