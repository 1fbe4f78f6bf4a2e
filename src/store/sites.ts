import { type ComponentName, HOST } from "../policy/placement/layout.js";

/** A part of the trunk that runs in one place. It owns the weights and the state that were asked for inside it. */
export interface Site {
  readonly index: number;
  readonly layer: number;
  readonly place: number;
  /** The site that it runs in the middle of. */
  readonly parent?: Site;
  name: ComponentName;
  /** Whether another site uses one of its KV caches, or it one of another's. Both then stay on the host. */
  sharesCache?: boolean;
}

/** A model is built once on the host, to be measured, and again with the places that the placer chose. */
export interface Placement {
  /** By site. */
  readonly places: readonly number[];
  /** By card. */
  readonly maxRegionBytes: readonly number[];
}

/** The sites of a model, and the one that is being built. */
export class Sites {
  readonly all: Site[] = [];
  current?: Site;

  constructor(readonly placement?: Placement) {}

  add<T>(name: ComponentName, layer: number, build: (site: Site) => T): T {
    const index = this.all.length;
    const site = { index, name, layer, parent: this.current, place: this.placement?.places[index] ?? HOST };
    this.all.push(site);
    return this.within(site, (): T => build(site));
  }

  /** For what the host needs wherever the layer runs. */
  onHost<T>(build: () => T): T {
    return this.within(undefined, build);
  }

  private within<T>(site: Site | undefined, build: () => T): T {
    const outer = this.current;
    this.current = site;
    const result = build();
    this.current = outer;
    return result;
  }
}

export const placeOf = (site: Site | undefined): number => site?.place ?? HOST;
