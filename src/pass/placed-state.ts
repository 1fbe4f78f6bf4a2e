import { AliasRegion, Region, type Span } from "../backends/memory.js";
import type { KvCache } from "../backends/operands.js";
import { Tensor } from "../backends/tensor.js";
import type { CacheId, LayerState, TensorId } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import { placeOf } from "../store/sites.js";
import { cacheBytes, SequenceState, type StateLayout, type StateSize } from "./state.js";

/** A sequence's state with each part where its layer runs. What lies on a card has a twin in the host's state. */
export class PlacedState implements LayerState {
  /** The host's, and then those on cards. */
  readonly regions: Region[];
  protected readonly onCards: { readonly region: Region; readonly card: number }[] = [];
  private readonly caches: KvCache[];
  private readonly tensors: Tensor[];

  /** `maxRegionBytes` is by card. */
  constructor(
    host: SequenceState,
    layout: StateLayout,
    maxRegionBytes: readonly number[],
    newRegion = (): Region => new Region(),
  ) {
    const reserve = (card: number, bytes: number): Span => {
      let own = this.onCards.find((each) => each.card === card && each.region.bytes + bytes <= maxRegionBytes[card]);
      if (!own) {
        own = { region: newRegion(), card };
        this.onCards.push(own);
      }
      return own.region.reserve(bytes);
    };
    this.tensors = layout.tensors.map(
      ({ rows, cols, site }, tensor: number): Tensor =>
        placeOf(site) === HOST
          ? host.tensor({ tensor })
          : Tensor.at(reserve(placeOf(site), rows * cols * 4), rows, cols),
    );
    this.caches = layout.caches.map(({ site }, index: number): KvCache => {
      const cache = host.cache({ cache: index });
      return placeOf(site) === HOST ? cache : { ...cache, ...reserve(placeOf(site), cacheBytes(cache)) };
    });
    this.regions = [...host.regions, ...this.onCards.map(({ region }): Region => region)];
  }

  cache(id: CacheId): KvCache {
    return this.caches[id.cache];
  }

  tensor(id: TensorId): Tensor {
    return this.tensors[id.tensor];
  }
}

const newAlias = (): Region => new AliasRegion();

/** Stands for any sequence's state in a recorded pass. Its caches take their positions from `origin`. */
export class AliasState extends PlacedState {
  constructor(
    layout: StateLayout,
    size: StateSize,
    maxRegionBytes: readonly number[],
    private readonly origin: Tensor,
  ) {
    super(new SequenceState(layout, size, newAlias), layout, maxRegionBytes, newAlias);
  }

  override cache(id: CacheId): KvCache {
    return { ...super.cache(id), origin: this.origin };
  }

  /** Makes the recorded calls act on this state, from this position. */
  pointAt({ regions }: SequenceState | PlacedState, position: number): void {
    for (let i = 0; i < regions.length; i++) (this.regions[i] as AliasRegion).pointAt(regions[i]);
    this.origin.region.views.ints[this.origin.offset / 4] = position;
  }
}
