import { systemText } from "../../platform/system-files.js";

/** Memory that the firmware reserves for an integrated GPU. The system does not count it as RAM. */
export interface CarveOut {
  readonly totalBytes: number;
  readonly freeBytes: number;
}

/**
 * The carve-out of an AMD GPU on Linux, as its driver reports it. Vulkan's heaps do not tell, since they blend it with
 * the RAM that the GPU may borrow. `root` is the folder that holds `sys`.
 */
export function carveOutAt(busId: string, root = "/"): CarveOut | undefined {
  const bytes = (name: string): number => Number(systemText(root, "sys/bus/pci/devices", busId, name));
  const totalBytes = bytes("mem_info_vram_total");
  return totalBytes > 0 ? { totalBytes, freeBytes: totalBytes - bytes("mem_info_vram_used") } : undefined;
}
