#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include "platform.h"
#include <process.h>
#include <stdlib.h>
#include <windows.h>

// Large pages need a privilege that accounts lack by default, and could not be committed lazily.
void *platform_allocate(size_t bytes, bool huge_pages) {
  (void)huge_pages;
  return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void platform_free(void *memory, size_t bytes) {
  (void)bytes;
  VirtualFree(memory, 0, MEM_RELEASE);
}

bool platform_discard(void *memory, size_t bytes) {
  return VirtualFree(memory, bytes, MEM_DECOMMIT) && VirtualAlloc(memory, bytes, MEM_COMMIT, PAGE_READWRITE);
}

uint64_t platform_available_bytes(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  if (!GlobalMemoryStatusEx(&status)) return 0;
  // Windows does not overcommit, so with a small page file the limit on commitments is reached before RAM is full.
  return status.ullAvailPhys < status.ullAvailPageFile ? status.ullAvailPhys : status.ullAvailPageFile;
}

size_t platform_core_classes(uint8_t classes[MAX_CORES]) {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, NULL, &bytes);
  uint8_t *records = malloc(bytes);
  size_t count = 0;
  // An affinity mask covers one processor group, so it is followed only on a machine that has no more.
  DWORD_PTR allowed, system;
  if (GetActiveProcessorGroupCount() > 1 || !GetProcessAffinityMask(GetCurrentProcess(), &allowed, &system))
    allowed = ~(DWORD_PTR)0;
  if (records && GetLogicalProcessorInformationEx(RelationProcessorCore, (void *)records, &bytes)) {
    for (size_t at = 0; at < bytes && count < MAX_CORES;) {
      const SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *core = (const void *)(records + at);
      if (core->Processor.GroupMask[0].Mask & allowed) classes[count++] = core->Processor.EfficiencyClass;
      at += core->Size;
    }
  }
  free(records);
  return count;
}

// On Windows libuv has error numbers of its own.
enum {
  UV_EBUSY = -4082,
  UV_EINVAL = -4071,
  UV_EIO = -4070,
  UV_EMFILE = -4066,
  UV_ENAMETOOLONG = -4064,
  UV_ENOENT = -4058,
  UV_ENOMEM = -4057,
  UV_EPERM = -4048,
};

static int last_error(void) {
  switch (GetLastError()) {
  case ERROR_FILE_NOT_FOUND:
  case ERROR_PATH_NOT_FOUND:
  case ERROR_INVALID_NAME:
  case ERROR_INVALID_DRIVE:
  case ERROR_BAD_PATHNAME:
  case ERROR_BAD_NETPATH:
  case ERROR_BAD_NET_NAME:
    return UV_ENOENT;
  case ERROR_ACCESS_DENIED:
    return UV_EPERM;
  case ERROR_SHARING_VIOLATION:
  case ERROR_LOCK_VIOLATION:
    return UV_EBUSY;
  // The caller answers these by reading through the cache.
  case ERROR_INVALID_PARAMETER:
  case ERROR_INVALID_FUNCTION:
  case ERROR_NOT_SUPPORTED:
  case ERROR_OFFSET_ALIGNMENT_VIOLATION:
    return UV_EINVAL;
  case ERROR_FILENAME_EXCED_RANGE:
    return UV_ENAMETOOLONG;
  case ERROR_TOO_MANY_OPEN_FILES:
    return UV_EMFILE;
  case ERROR_NOT_ENOUGH_MEMORY:
  case ERROR_OUTOFMEMORY:
  case ERROR_NO_SYSTEM_RESOURCES:
  case ERROR_WORKING_SET_QUOTA:
    return UV_ENOMEM;
  default:
    return UV_EIO;
  }
}

int platform_open(const char *path, bool bypass_cache, platform_file *file) {
  int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
  if (!length) return UV_ENOENT;
  wchar_t *wide = malloc((size_t)length * sizeof *wide);
  if (!wide) return UV_ENOMEM;
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
  // Without FILE_FLAG_OVERLAPPED the system runs a handle's reads one at a time, whichever threads they come from.
  DWORD flags = FILE_FLAG_OVERLAPPED | (bypass_cache ? FILE_FLAG_NO_BUFFERING : 0);
  DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE handle = CreateFileW(wide, GENERIC_READ, sharing, NULL, OPEN_EXISTING, flags, NULL);
  int error = handle == INVALID_HANDLE_VALUE ? last_error() : 0;
  free(wide);
  *file = (platform_file)handle;
  return error;
}

int64_t platform_read(platform_file file, void *into, size_t bytes, uint64_t offset) {
  // The handle itself is signalled by whichever read ends first, so each needs an event of its own.
  OVERLAPPED read = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
  if (!read.hEvent) return last_error();
  read.Offset = (DWORD)offset;
  read.OffsetHigh = (DWORD)(offset >> 32);
  DWORD count = 0;
  bool started = ReadFile((HANDLE)file, into, (DWORD)bytes, NULL, &read) || GetLastError() == ERROR_IO_PENDING;
  bool done = started && GetOverlappedResult((HANDLE)file, &read, &count, TRUE);
  int64_t result = done || GetLastError() == ERROR_HANDLE_EOF ? (int64_t)count : last_error();
  CloseHandle(read.hEvent);
  return result;
}

void platform_close(platform_file file) { CloseHandle((HANDLE)file); }

struct platform_thread {
  HANDLE handle;
  void (*run)(void *);
  void *argument;
};

// Before Windows 11 a process stays in one group of at most 64 processors, so threads are dealt out to the groups.
static void join_group(size_t index) {
  WORD groups = GetActiveProcessorGroupCount();
  GROUP_AFFINITY affinity;
  if (groups < 2 || !GetThreadGroupAffinity(GetCurrentThread(), &affinity)) return;
  affinity.Group = (WORD)((affinity.Group + index) % groups);
  affinity.Mask = ~(KAFFINITY)0 >> (64 - GetActiveProcessorCount(affinity.Group));
  SetThreadGroupAffinity(GetCurrentThread(), &affinity, NULL);
}

void platform_begin_computing(size_t index) {
  if (index > 0) join_group(index);
  // Windows 11 otherwise moves the threads of a window that is not in front to the efficiency cores.
  THREAD_POWER_THROTTLING_STATE never = {.Version = THREAD_POWER_THROTTLING_CURRENT_VERSION,
                                         .ControlMask = THREAD_POWER_THROTTLING_EXECUTION_SPEED};
  SetThreadInformation(GetCurrentThread(), ThreadPowerThrottling, &never, sizeof never);
}

static unsigned __stdcall thread_main(void *self) {
  platform_begin_computing(0);
  platform_thread *thread = self;
  thread->run(thread->argument);
  return 0;
}

platform_thread *platform_thread_start(void (*run)(void *), void *argument) {
  platform_thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (platform_thread){.run = run, .argument = argument};
  thread->handle =
      (HANDLE)_beginthreadex(NULL, STACK_BYTES, thread_main, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  if (thread->handle) return thread;
  free(thread);
  return NULL;
}

void platform_thread_join(platform_thread *thread) {
  WaitForSingleObject(thread->handle, INFINITE);
  CloseHandle(thread->handle);
  free(thread);
}

void platform_yield(void) { SwitchToThread(); }

uint64_t platform_nanoseconds(void) {
  LARGE_INTEGER now, hertz;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&hertz);
  return (uint64_t)((double)now.QuadPart * 1e9 / (double)hertz.QuadPart);
}

struct platform_monitor {
  SRWLOCK lock;
  CONDITION_VARIABLE conditions[2];
};

// Zeros are the initial state of both.
platform_monitor *platform_monitor_create(void) { return calloc(1, sizeof(platform_monitor)); }
void platform_monitor_destroy(platform_monitor *monitor) { free(monitor); }

void platform_lock(platform_monitor *monitor) { AcquireSRWLockExclusive(&monitor->lock); }
void platform_unlock(platform_monitor *monitor) { ReleaseSRWLockExclusive(&monitor->lock); }
void platform_wait(platform_monitor *monitor, int condition) {
  SleepConditionVariableSRW(&monitor->conditions[condition], &monitor->lock, INFINITE, 0);
}
void platform_wake_one(platform_monitor *monitor, int condition) {
  WakeConditionVariable(&monitor->conditions[condition]);
}
void platform_wake_all(platform_monitor *monitor, int condition) {
  WakeAllConditionVariable(&monitor->conditions[condition]);
}
#endif
