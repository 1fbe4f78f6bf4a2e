// WebGPU tells nothing of a card's memory, so Vulkan is asked. The offsets are those of vulkan_core.h on 64-bit systems.
import { type CarveOut, carveOutAt } from "./carve-out.js";
import { type Koffi, type Library, loadKoffi } from "./koffi.js";

const VERSION_1_1 = (1 << 22) | (1 << 12);
const MAX_DEVICES = 32;
const STRUCTURE = {
  application: 0,
  instance: 1,
  properties: 1000059001,
  memory: 1000059006,
  busInfo: 1000212000,
  budget: 1000237000,
};
const DEVICE_TYPE = { integrated: 1, cpu: 4 };
const DEVICE_LOCAL = 1;

export interface VulkanCard {
  readonly name: string;
  readonly busId?: string;
  readonly integrated: boolean;
  readonly software: boolean;
  /** The largest heap that is local to the card. */
  readonly totalBytes: number;
  /** What the driver would let this process have of that heap, if it says. */
  readonly freeBytes?: number;
  readonly carveOut?: CarveOut;
}

/** A structure of any of the types here, which all fit in this size, chained to the `next`. */
function structure(koffi: Koffi, type: number, next?: Buffer): Buffer {
  const bytes = Buffer.alloc(1024);
  bytes.writeUInt32LE(type, 0);
  if (next) bytes.writeBigUInt64LE(koffi.address(next), 8);
  return bytes;
}

function describe(koffi: Koffi, vulkan: Library, device: bigint): VulkanCard {
  // A driver leaves alone a structure that it does not know.
  const [bus, budget] = [structure(koffi, STRUCTURE.busInfo), structure(koffi, STRUCTURE.budget)];
  const properties = structure(koffi, STRUCTURE.properties, bus);
  const memory = structure(koffi, STRUCTURE.memory, budget);
  vulkan.func("void vkGetPhysicalDeviceProperties2(uint64_t, void *)")(device, properties);
  vulkan.func("void vkGetPhysicalDeviceMemoryProperties2(uint64_t, void *)")(device, memory);

  const heaps = Array.from({ length: memory.readUInt32LE(276) }, (_: unknown, i: number) => ({
    totalBytes: memory.readUInt32LE(288 + 16 * i) & DEVICE_LOCAL ? Number(memory.readBigUInt64LE(280 + 16 * i)) : 0,
    freeBytes: Number(budget.readBigUInt64LE(16 + 8 * i)) || undefined,
  }));
  const [domain, number, slot, part] = [16, 20, 24, 28].map((at: number): number => bus.readUInt32LE(at));
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");
  const type = properties.readUInt32LE(32);
  const busId = domain + number + slot > 0 ? `${hex(domain, 4)}:${hex(number, 2)}:${hex(slot, 2)}.${part}` : undefined;
  const integrated = type === DEVICE_TYPE.integrated;
  return {
    name: properties.toString("utf8", 36, properties.indexOf(0, 36)),
    busId,
    integrated,
    carveOut: integrated && busId ? carveOutAt(busId) : undefined,
    software: type === DEVICE_TYPE.cpu,
    ...heaps.sort((a, b) => b.totalBytes - a.totalBytes)[0],
  };
}

/** None where there is no Vulkan. For a process that is about to end, since the instance is not destroyed. */
export async function vulkanCards(): Promise<VulkanCard[]> {
  try {
    const koffi = await loadKoffi();
    const vulkan = koffi.load(process.platform === "win32" ? "vulkan-1.dll" : "libvulkan.so.1");
    const application = structure(koffi, STRUCTURE.application);
    application.writeUInt32LE(VERSION_1_1, 44);
    const request = structure(koffi, STRUCTURE.instance);
    request.writeBigUInt64LE(koffi.address(application), 24);
    const instance = new BigUint64Array(1);
    if (vulkan.func("int vkCreateInstance(void *, void *, void *)")(request, null, instance) !== 0) return [];
    const [count, devices] = [Uint32Array.of(MAX_DEVICES), new BigUint64Array(MAX_DEVICES)];
    if (vulkan.func("int vkEnumeratePhysicalDevices(uint64_t, void *, void *)")(instance[0], count, devices) < 0)
      return [];
    return Array.from(devices.subarray(0, count[0]), (device: bigint): VulkanCard => describe(koffi, vulkan, device));
  } catch {
    return [];
  }
}
