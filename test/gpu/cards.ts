import { DeviceFailure } from "../../src/backends/gpu/device.js";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { logitsOf } from "../support/runtime.js";
import { deviceKernelsCalling } from "./spans.js";

const CALLS = ["allocate", "upload", "download", "flush", "wait", "stage", "join"];

/**
 * A card that lends an open device to one model after another, which spares compiling its kernels each time. From its
 * `failAt`th call on, every call fails. `calls` lists what was asked of it.
 */
export function lentCard(device, { failAt = Infinity, index = device.card.index } = {}) {
  const calls = [];
  const count = (name) => {
    if (calls.push(name) >= failAt) throw new DeviceFailure(`Its ${name} failed on purpose.`);
  };
  const open = async () => {
    const before = { ...device.counters };
    const { freeBytes, maxRegionBytes, hostBytes } = device;
    const lent = { card, freeBytes, maxRegionBytes, hostBytes, lacks: (call) => device.lacks(call) };
    for (const name of CALLS) {
      lent[name] = (...args) => {
        count(name);
        return device[name](...args);
      };
    }
    // The device fills the downloads that are left, and must do so while their memory is still there.
    lent.close = async () => {
      device.join();
      await device.wait();
    };
    lent.kernels = deviceKernelsCalling(({ kernel, args }) => {
      count("dispatch");
      device.kernels[kernel](...args);
    });
    if (device.record) {
      lent.record = (work) => {
        const replay = device.record(work);
        return () => {
          count("dispatch");
          replay();
        };
      };
    }
    for (const kernel of Object.keys(lent.kernels)) if (!(kernel in device.kernels)) delete lent.kernels[kernel];
    const since = () => Object.fromEntries(Object.entries(device.counters).map(([key, n]) => [key, n - before[key]]));
    return Object.defineProperty(lent, "counters", { get: since });
  };
  const card = { ...device.card, index, calls, open };
  return card;
}

/** The same options, with just enough `--vram` on each card for this share of the experts that it would hold. */
export async function withRoomFor(share, path, options) {
  const { gpu } = await planRuntime(openCheckpoint(path), { heat: "off", context: 128, ...options });
  const sizes = gpu.cards.map(({ usedBytes, expertBytes }) => usedBytes - Math.floor(expertBytes * (1 - share)));
  return { ...options, vramBytes: Math.max(...sizes) };
}

/** The logits of every position, from a prompt, three rows, single tokens, and the rest. */
export async function logitsInPhases(runtime, tokens, state = runtime.createSequence()) {
  const parts = [];
  let done = 0;
  for (const count of [20, 3, 1, 1, 1, 1, tokens.length]) {
    parts.push(...(await logitsOf(runtime, tokens.slice(done, done + count), undefined, state)));
    done += count;
  }
  return Float32Array.from(parts);
}
