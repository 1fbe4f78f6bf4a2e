// What macOS has beyond platform_posix.c.
#if defined(__APPLE__)
#include "platform.h"
#include <mach/mach.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>

// macOS keeps few pages free, so those alone say far too little.
uint64_t platform_available_bytes(void) {
  vm_statistics64_data_t pages;
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  mach_port_t host = mach_host_self();
  kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
  mach_port_deallocate(mach_task_self(), host);
  if (result != KERN_SUCCESS) return 0;
  // Speculative pages are counted both as free and as backed by a file.
  uint64_t reclaimable = (uint64_t)pages.purgeable_count + pages.external_page_count;
  // These are the kernel's pages: 16 KiB on Apple silicon, even where Rosetta shows a process 4 KiB.
  return (reclaimable + pages.free_count - pages.speculative_count) * vm_kernel_page_size;
}

static size_t core_count(const char *name) {
  uint32_t count = 0;
  size_t bytes = sizeof count;
  if (sysctlbyname(name, &count, &bytes, NULL, 0) != 0) return 0;
  return count < MAX_CORES ? count : MAX_CORES;
}

size_t platform_core_classes(uint8_t classes[MAX_CORES]) {
  memset(classes, 0, MAX_CORES);
  // Levels go from the fastest down, and before macOS 12 there are none. An M5 Pro's are "Super" and "Performance".
  size_t fast = 0;
  for (size_t level = 0; level < core_count("hw.nperflevels"); level++) {
    char key[48], name[32] = {0};
    size_t bytes = sizeof name - 1;
    snprintf(key, sizeof key, "hw.perflevel%zu.name", level);
    if (level > 0 && (sysctlbyname(key, name, &bytes, NULL, 0) != 0 || strcmp(name, "Efficiency") == 0)) break;
    snprintf(key, sizeof key, "hw.perflevel%zu.physicalcpu", level);
    fast += core_count(key);
  }
  memset(classes, 1, fast < MAX_CORES ? fast : MAX_CORES);
  return core_count("hw.physicalcpu");
}
#endif
