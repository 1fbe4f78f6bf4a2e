import { DeviceFailure } from "../../src/backends/gpu/device.js";
import { bytesAt, Region } from "../../src/backends/memory.js";
import { chooseBackend } from "../../src/backends/select.js";
import { multiplyChosen, shortlist } from "./own-kernels.js";
import { deviceKernelsCalling, moveSpans } from "./spans.js";

const POISON = 0xff;

/** No two allocations have the same, on any device, and none is an address that the CPU's kernels accept. */
let lastBase = 0;

/**
 * A card that the native CPU backend plays. `lacks` lists names of kernels and of encodings. Any field of a `Card` may
 * be given. `devices` collects those that were opened.
 */
export function hostCard({ totalBytes = 2 ** 30, maxRegionBytes = 2 ** 27, lacks = [], ...fields } = {}) {
  const card = {
    api: "webgpu",
    index: 0,
    model: "Host device",
    totalBytes,
    unified: false,
    software: false,
    ...fields,
    devices: [],
    async open() {
      card.devices.push(new HostDevice(card, maxRegionBytes, lacks));
      return card.devices.at(-1);
    },
  };
  return card;
}

/**
 * It does everything as late as the contract allows, and poisons whatever is undefined until then. A breach of the
 * contract throws a plain error, which no fallback should hide. Only running out of memory is a `DeviceFailure`.
 */
class HostDevice {
  counters = { dispatches: 0, waits: 0, uploadedBytes: 0, downloadedBytes: 0 };
  hostBytes = 0;
  usedBytes = 0;
  peakBytes = 0;
  closed = false;
  kernels = deviceKernelsCalling((call) => this.#launch(call));

  #backend = chooseBackend().start(1, 1);
  /** By base: the host memory behind each allocation that is in use. */
  #twins = new Map();
  #unreleased = new Set();
  #queue = [];
  #staged = [];
  #lacking;

  constructor(card, maxRegionBytes, lacking) {
    this.card = card;
    this.freeBytes = card.totalBytes;
    this.maxRegionBytes = maxRegionBytes;
    this.#lacking = lacking;
  }

  allocate(bytes) {
    if (this.closed) throw new Error("The device is closed.");
    if (bytes > this.maxRegionBytes) throw new RangeError(`A region of ${bytes} bytes is beyond the device's limit.`);
    if (this.usedBytes + bytes > this.freeBytes) throw new DeviceFailure("The card is out of memory.");
    const [base, twin] = [++lastBase, new Region(bytes).allocate(this.#backend, true)];
    this.#twins.set(base, twin);
    this.#unreleased.add(twin);
    this.usedBytes += bytes;
    this.peakBytes = Math.max(this.peakBytes, this.usedBytes);
    return {
      base,
      buffer() {
        throw new Error("The host cannot see a card's memory.");
      },
      free: () => {
        if (!this.#twins.delete(base)) return;
        this.usedBytes -= bytes;
        this.#staged = this.#staged.filter(({ to }) => to.region !== twin);
        this.#queue.push(() => this.#unreleased.delete(twin) && twin.free());
      },
    };
  }

  lacks({ kernel, args }) {
    if (this.#lacking.includes(kernel)) return kernel;
    const product = kernel === "multiply" && args[0].find(({ matrix }) => this.#lacking.includes(matrix.encoding.name));
    return product ? `${product.matrix.encoding.name} products` : undefined;
  }

  upload(bytes, to) {
    const [target, copy] = [this.#window(to, bytes.length), new Uint8Array(bytes)];
    this.counters.uploadedBytes += bytes.length;
    this.#queue.push(() => target.set(copy));
  }

  download(from, into) {
    const source = this.#window(from, into.length);
    this.counters.downloadedBytes += into.length;
    into.fill(POISON);
    this.#queue.push(() => into.set(source));
  }

  flush() {}

  async wait() {
    this.counters.waits++;
    const due = this.#queue.splice(0);
    // Nothing has happened yet when a caller forgets to await.
    await undefined;
    for (const work of this.closed ? [] : due) work();
  }

  stage(bytes, to) {
    const [target, copy] = [this.#window(to, bytes.length), new Uint8Array(bytes)];
    this.counters.uploadedBytes += bytes.length;
    this.#queue.push(() => target.fill(POISON));
    this.#staged.push({ to: this.#twinOf(to), arrive: () => target.set(copy) });
  }

  join() {
    for (const { arrive } of this.#staged.splice(0)) this.#queue.push(arrive);
  }

  async close() {
    if (this.closed) return;
    this.closed = true;
    for (const twin of this.#unreleased) twin.free();
    this.#twins.clear();
    this.#queue = [];
    this.#backend.close();
  }

  #twinOf({ region, offset }) {
    const twin = this.#twins.get(region.base);
    if (!twin) throw new RangeError("This memory is not the device's, or was freed.");
    return { region: twin, offset };
  }

  #window(span, bytes) {
    if (span.offset % 4 !== 0 || bytes % 4 !== 0) throw new RangeError("A copy is not of whole words.");
    return bytesAt(this.#twinOf(span), bytes);
  }

  #launch(call) {
    const lacking = this.lacks(call);
    if (lacking) throw new Error(`The device lacks ${lacking}.`);
    const { kernels } = this.#backend;
    const move = (value) => moveSpans(value, (span) => this.#twinOf(span));
    this.counters.dispatches++;
    if (call.kernel !== "multiplyChosen") {
      const args = move(call.args);
      this.#queue.push(() => (call.kernel === "shortlist" ? shortlist : kernels[call.kernel])(...args));
      return;
    }
    const [{ entries, slabs }, ...others] = call.args;
    const [table, args] = move([entries, others]);
    const twins = new Map(slabs.map((region) => [region.base, this.#twinOf({ region }).region]));
    const locate = (expert) => {
      const [base, , offset, isThere] = table.sliceRows(expert, 1).indices();
      if (isThere && !twins.has(base)) throw new Error("An expert lies outside its directory's slabs.");
      return isThere ? { region: twins.get(base), offset } : undefined;
    };
    this.#queue.push(() => multiplyChosen(kernels, locate, ...args));
  }
}
