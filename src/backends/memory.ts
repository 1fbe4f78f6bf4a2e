/** Zeroed, aligned memory of some backend. */
export interface Allocation {
  /** The address of the first byte as native kernels name it. */
  readonly base: number;
  /** Asked for at most once, and never for weights that only native code reads, which may pass 4 GiB. */
  buffer(): ArrayBuffer;
  /** Gives the pages back to the system until they are touched again. What they held is lost. */
  discard?(): void;
  free(): void;
}

export interface Allocator {
  /** `sparse` memory is touched in many small places, each of which would cost a whole huge page. */
  allocate(bytes: number, sparse?: boolean): Allocation;
}

interface Views {
  readonly bytes: Uint8Array;
  readonly data: DataView;
  readonly halves: Uint16Array;
  readonly ints: Int32Array;
  readonly floats: Float32Array;
}

/** An address: a region, and an offset in it. */
export interface Span {
  readonly region: Region;
  readonly offset: number;
}

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;
export const advance = (span: Span, bytes: number): Span => ({ region: span.region, offset: span.offset + bytes });

export function bytesAt(span: Span, length: number): Uint8Array {
  if (span.offset + length > span.region.bytes) throw new RangeError("A span reaches beyond its region.");
  return span.region.views.bytes.subarray(span.offset, span.offset + length);
}

const CACHE_LINE_BYTES = 64;

/** A run of memory that is laid out first and allocated later, so that a model can be sized without being loaded. */
export class Region {
  base = 0;
  /** Whose memory it is, while it is allocated. */
  allocator?: Allocator;
  private allocation?: Allocation;
  private madeViews?: Views;

  constructor(public bytes = 0) {}

  /** Makes room at the end of a region that is not yet allocated. */
  reserve(bytes: number): Span {
    const offset = this.bytes;
    this.bytes += roundUp(bytes, CACHE_LINE_BYTES);
    return { region: this, offset };
  }

  allocate(allocator: Allocator, sparse = false): this {
    this.allocation = allocator.allocate(roundUp(Math.max(this.bytes, 1), CACHE_LINE_BYTES), sparse);
    this.base = this.allocation.base;
    this.allocator = allocator;
    return this;
  }

  get views(): Views {
    if (this.madeViews) return this.madeViews;
    if (!this.allocation) throw new Error("This memory is not allocated, or was freed.");
    const buffer = this.allocation.buffer();
    this.madeViews = {
      bytes: new Uint8Array(buffer),
      data: new DataView(buffer),
      halves: new Uint16Array(buffer),
      ints: new Int32Array(buffer),
      floats: new Float32Array(buffer),
    };
    return this.madeViews;
  }

  discard(): void {
    this.allocation?.discard?.();
  }

  free(): void {
    this.allocation?.free();
    this.allocator = this.allocation = this.madeViews = undefined;
    this.base = 0;
  }
}

/** Stands for whichever region it last pointed at. A recorded pass names a sequence's state this way. */
export class AliasRegion extends Region {
  private target?: Region;

  pointAt(target: Region): void {
    this.target = target;
    this.base = target.base;
    this.allocator = target.allocator;
  }

  override get views(): Views {
    return this.target ? this.target.views : super.views;
  }
}
