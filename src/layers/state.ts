import { cacheRowValues, type KvCache, type KvShape } from "../backends/kernels.js";
import { type Allocator, advance, bytesAt, Region, type Span } from "../backends/memory.js";
import { Tensor } from "../backends/tensor.js";
import type { Site, Sites } from "../store/sites.js";

/** Name a part of every sequence's state. A layer gets them when it is built. */
export interface CacheId {
  readonly cache: number;
}
export interface TensorId {
  readonly tensor: number;
}

export interface StateSize {
  readonly context: number;
  /** Of a number in a KV cache. */
  readonly valueBytes: number;
}

export interface CacheLayout extends KvShape {
  /** For a cache that has one row for each group of this many positions. */
  readonly groupSize?: number;
  /** For a cache that keeps only this many of the latest positions. It overwrites rows, so it is part of `fixed`. */
  readonly ringRows?: number;
}

/** What a model remembers of a sequence: KV caches, which grow with it, and tensors, which do not. */
export class StateLayout {
  readonly caches: (CacheLayout & { readonly site?: Site })[] = [];
  readonly tensors: { readonly rows: number; readonly cols: number; readonly site?: Site }[] = [];

  constructor(private readonly sites: Sites) {}

  addCache(shape: CacheLayout): CacheId {
    return { cache: this.caches.push({ ...shape, site: this.sites.current }) - 1 };
  }

  addTensor(rows: number, cols: number): TensorId {
    return { tensor: this.tensors.push({ rows, cols, site: this.sites.current }) - 1 };
  }
}

/** A sequence's state, with each part where its layer runs. */
export interface LayerState {
  cache(id: CacheId): KvCache;
  tensor(id: TensorId): Tensor;
}

export const cacheRowBytes = (cache: KvCache): number => cacheRowValues(cache) * cache.valueBytes;
export const cacheBytes = (cache: KvCache): number => cache.heads * cache.capacity * cacheRowBytes(cache);

/** Up to this many KV heads in all, huge pages waste at most 64 MiB on a short context. */
const HUGE_PAGE_HEADS = 32;

/** One sequence's state, laid out. It takes memory only once it is allocated. */
export class SequenceState implements LayerState {
  /** The part that cannot be rolled back by forgetting positions, and so is what a snapshot copies. */
  readonly fixed = new Region();
  private readonly regions = [this.fixed];
  private readonly caches: (KvCache & CacheLayout)[];
  private readonly tensors: Tensor[];

  constructor(layout: StateLayout, { context, valueBytes }: StateSize) {
    this.tensors = layout.tensors.map(
      ({ rows, cols }): Tensor => Tensor.at(this.fixed.reserve(rows * cols * 4), rows, cols),
    );
    this.caches = layout.caches.map((shape: CacheLayout): KvCache & CacheLayout => {
      const capacity = shape.ringRows ?? Math.ceil(context / (shape.groupSize ?? 1));
      const bytes = shape.heads * capacity * cacheRowValues(shape) * valueBytes;
      const place = shape.ringRows ? this.fixed.reserve(bytes) : this.reserveGrowing(bytes);
      return { ...shape, ...place, capacity, valueBytes };
    });
  }

  get bytes(): number {
    return this.regions.reduce((sum: number, region: Region): number => sum + region.bytes, 0);
  }

  cache(id: CacheId): KvCache {
    return this.caches[id.cache];
  }

  tensor(id: TensorId): Tensor {
    return this.tensors[id.tensor];
  }

  allocate(allocator: Allocator): void {
    // Each head's rows start at a place of their own, which even the first token touches.
    const heads = this.caches.reduce((sum: number, cache: KvCache): number => sum + cache.heads, 0);
    for (const region of this.regions) region.allocate(allocator, region !== this.fixed && heads > HUGE_PAGE_HEADS);
  }

  fixedBytes(): Uint8Array {
    return bytesAt({ region: this.fixed, offset: 0 }, this.fixed.bytes);
  }

  /** All that is remembered of the first `positions` tokens. The order and sizes do not depend on the context. */
  buffers(positions: number): Uint8Array[] {
    const heads = this.caches.flatMap((cache: KvCache & CacheLayout): Uint8Array[] => {
      if (cache.ringRows) return [];
      const rows = Math.floor(positions / (cache.groupSize ?? 1));
      const rowBytes = cacheRowBytes(cache);
      return Array.from(
        { length: cache.heads },
        (_: unknown, head: number): Uint8Array =>
          bytesAt(advance(cache, head * cache.capacity * rowBytes), rows * rowBytes),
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
