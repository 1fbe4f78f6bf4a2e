import { ENTRY_WORDS, writeEntry } from "../../src/backends/gpu/card-kernels.js";
import { lackOf } from "../../src/backends/gpu/device.js";
import { Region } from "../../src/backends/memory.js";
import { chooseBackend } from "../../src/backends/select.js";
import { Workbench } from "../backends/workbench.js";
import { deviceKernelsCalling, moveSpans } from "./spans.js";

/** As many as a layer on a card draws on: scratch, trunk, state and a slab of experts. */
const SEVERAL_REGIONS = 4;

/** What a device said that it lacks. */
export class Lacking extends Error {}

/**
 * Runs a workbench's cases on a device. A case is laid out and packed in the host's memory, and its calls are only
 * noted. Then all of that memory goes to the card, guard bytes included, the calls are made, and it all comes back.
 */
export class DeviceBench extends Workbench {
  constructor(device, memoryBytes) {
    super(chooseBackend(), 1, memoryBytes);
    this.name = "The device";
    this.device = device;
    this.kernels = { ...this.kernels, ...deviceKernelsCalling((call) => this.calls.push(call)) };
  }

  begin(seed) {
    super.begin(seed);
    this.calls = [];
    this.pieces = [];
  }

  reserve(bytes) {
    const start = this.usedBytes;
    const span = super.reserve(bytes);
    this.pieces.push({ start, bytes: this.usedBytes - start });
    return span;
  }

  pause() {
    this.calls.push(undefined);
  }

  /** The outputs of each of `times` runs. An odd seed has its operands in one region, and an even one in several. */
  async run(kernelCase, seed, times = 1) {
    this.begin(seed);
    kernelCase(this);
    const regions = this.placePieces(seed % 2 ? 1 : SEVERAL_REGIONS);
    try {
      for (const region of regions) region.allocate(this.device);
      const calls = this.calls.map((call) => moveSpans(call, (span) => this.onCard(span)));
      const lacking = calls.map((call) => call && lackOf(this.device, call)).find(Boolean);
      if (lacking) throw new Lacking(lacking);
      const before = new Map(regions.map((region) => [region, new Uint8Array(region.bytes)]));
      const after = new Map(regions.map((region) => [region, new Uint8Array(region.bytes)]));
      this.eachPiece(before, (host, card) => card.set(host));
      const runs = [];
      while (runs.length < times) {
        await this.replay(calls, before, after);
        this.eachPiece(after, (host, card) => host.set(card));
        runs.push(this.outputs(seed));
      }
      return runs;
    } finally {
      for (const region of regions) region.free();
    }
  }

  placePieces(count) {
    const open = Array.from({ length: count }, () => new Region());
    for (const piece of this.pieces) {
      if (piece.bytes > this.device.maxRegionBytes) throw new Lacking(`regions of ${piece.bytes} bytes`);
      const i = this.int(0, count - 1);
      if (open[i].bytes + piece.bytes > this.device.maxRegionBytes) open[i] = new Region();
      piece.span = open[i].reserve(piece.bytes);
    }
    return [...new Set(this.pieces.map(({ span }) => span.region))];
  }

  onCard({ offset }) {
    const { start, span } = this.pieces.findLast((piece) => piece.start <= offset);
    return { region: span.region, offset: span.offset + offset - start };
  }

  eachPiece(images, copy) {
    for (const { start, bytes, span } of this.pieces) {
      const image = images.get(span.region).subarray(span.offset, span.offset + bytes);
      copy(this.region.views.bytes.subarray(start, start + bytes), image);
    }
  }

  /** A case's directory lists its experts' addresses, which become entries only once they are the card's. */
  written({ entries, addresses, slotBytes }) {
    const words = new Uint32Array(ENTRY_WORDS * addresses.length);
    for (const [expert, address] of addresses.entries()) writeEntry(words, expert, address);
    this.device.upload(new Uint8Array(words.buffer), entries);
    return { entries, slotBytes, slabs: [...new Set(addresses.flatMap((address) => address?.region ?? []))] };
  }

  async replay(calls, before, after) {
    const { device } = this;
    for (const [region, image] of before) device.upload(image, { region, offset: 0 });
    for (const call of calls) {
      if (call?.kernel === "multiplyChosen")
        device.kernels.multiplyChosen(this.written(call.args[0]), ...call.args.slice(1));
      else if (call) device.kernels[call.kernel](...call.args);
      else {
        device.flush();
        await device.wait();
      }
    }
    for (const [region, image] of after) device.download({ region, offset: 0 }, image);
    await device.wait();
  }
}
