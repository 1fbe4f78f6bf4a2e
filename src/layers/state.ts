import { cacheRowValues, type KvCache, type KvShape } from "../backends/kernels.js";
import { type Allocator, advance, bytesAt, Region, type Span } from "../backends/memory.js";
import { Tensor } from "../backends/tensor.js";

/** Name a part of every sequence's state. A layer gets them when it is built. */
export interface CacheSlot {
  readonly cache: number;
}
export interface TensorSlot {
  readonly tensor: number;
}

export interface StateSize {
  readonly context: number;
  /** Of a number in a KV cache. */
  readonly valueBytes: number;
}

/** What a model remembers of a sequence: KV caches, which grow with it, and tensors, which do not. */
export class StateLayout {
  readonly caches: KvShape[] = [];
  readonly tensors: { readonly rows: number; readonly cols: number }[] = [];

  addCache(shape: KvShape): CacheSlot {
    return { cache: this.caches.push(shape) - 1 };
  }

  addTensor(rows: number, cols: number): TensorSlot {
    return { tensor: this.tensors.push({ rows, cols }) - 1 };
  }
}

/** One sequence's state, laid out. It takes memory only once it is allocated. */
export class SequenceState {
  /** The part that cannot be rolled back by forgetting positions, and so is what a snapshot copies. */
  readonly fixed = new Region();
  private readonly regions = [this.fixed];
  private readonly caches: KvCache[];
  private readonly tensors: Tensor[];

  constructor(layout: StateLayout, { context, valueBytes }: StateSize) {
    this.tensors = layout.tensors.map(
      ({ rows, cols }): Tensor => Tensor.at(this.fixed.reserve(rows * cols * 4), rows, cols),
    );
    this.caches = layout.caches.map((shape: KvShape): KvCache => {
      const place = this.reserveGrowing(shape.heads * context * cacheRowValues(shape) * valueBytes);
      return { ...shape, ...place, capacity: context, valueBytes };
    });
  }

  get bytes(): number {
    return this.regions.reduce((sum: number, region: Region): number => sum + region.bytes, 0);
  }

  cache(slot: CacheSlot): KvCache {
    return this.caches[slot.cache];
  }

  tensor(slot: TensorSlot): Tensor {
    return this.tensors[slot.tensor];
  }

  allocate(allocator: Allocator): void {
    for (const region of this.regions) region.allocate(allocator);
  }

  fixedBytes(): Uint8Array {
    return bytesAt({ region: this.fixed, offset: 0 }, this.fixed.bytes);
  }

  /** All that is remembered of the first `positions` tokens. The order and sizes do not depend on the context. */
  buffers(positions: number): Uint8Array[] {
    const heads = this.caches.flatMap((cache: KvCache): Uint8Array[] => {
      const rowBytes = cacheRowValues(cache) * cache.valueBytes;
      return Array.from(
        { length: cache.heads },
        (_: unknown, head: number): Uint8Array =>
          bytesAt(advance(cache, head * cache.capacity * rowBytes), positions * rowBytes),
      );
    });
    return [this.fixedBytes(), ...heads];
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  private reserveGrowing(bytes: number): Span {
    const last = this.regions[this.regions.length - 1];
    if (last === this.fixed || last.bytes + bytes > 2 ** 30) this.regions.push(new Region());
    return this.regions[this.regions.length - 1].reserve(bytes);
  }
}
