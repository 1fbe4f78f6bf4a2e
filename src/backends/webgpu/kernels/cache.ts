import { cacheRowValues, type KvCache } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import type { Launcher } from "../launcher.js";
import type { Access, Shader } from "../shader.js";
import { forElements, runElements } from "./common.js";

/** The operand `cache` counts in its own values: `rows` is the capacity, and `cols` the bytes of a value. */
export const addCache = (launch: Launcher, cache: KvCache): Launcher =>
  launch.region(cache.region, cache.offset / cache.valueBytes, cacheRowValues(cache), cache.capacity, cache.valueBytes);

export const CACHE_ROW = `
  fn cache_row(head: u32, position: u32) -> u32 {
    return p.cache.at + (head * p.cache.rows + position % p.cache.rows) * p.cache.stride;
  }`;

/** Reads one value of a cache of either precision. */
export const CACHED_VALUE = `
  fn cached_value(at: u32) -> f32 {
    let halves = p.cache.cols == 2;
    let word = cache_word(at >> u32(halves));
    return select(bitcast<f32>(word), unpack2x16float(word >> (at % 2 * 16)).x, halves);
  }`;

/** Defines `cached(at, count)`: eight values from `at`, of which those beyond `count` are zero. */
export interface CacheReader {
  readonly access: Access;
  readonly source: string;
}

const reader = (access: Access, statements: string, functions = ""): CacheReader => ({
  access,
  source: `${CACHE_ROW} ${functions}
    fn cached(at: u32, count: u32) -> mat2x4f { ${statements} }`,
});

const ALIGNED_HALVES = reader(
  "vectors",
  `let w = cache_vector(at / 8);
  return mat2x4f(vec4f(unpack2x16float(w.x), unpack2x16float(w.y)), vec4f(unpack2x16float(w.z), unpack2x16float(w.w)));`,
);

const ALIGNED_FLOATS = reader(
  "vectors",
  "return mat2x4f(bitcast<vec4f>(cache_vector(at / 4)), bitcast<vec4f>(cache_vector(at / 4 + 1)));",
);

const UNALIGNED = reader(
  "read",
  `var low = vec4f();
  var high = vec4f();
  for (var i = 0u; i < min(count, 8); i++) {
    let value = cached_value(at + i);
    low = select(low, vec4f(value), vec4u(0, 1, 2, 3) == vec4u(i));
    high = select(high, vec4f(value), vec4u(4, 5, 6, 7) == vec4u(i));
  }
  return mat2x4f(low, high);`,
  CACHED_VALUE,
);

/** A software adapter takes seconds to compile each, so it gets the one that reads any cache. */
export function readerOf(
  { workspace }: Launcher,
  { offset, valueBytes, keySize, valueAt, valueSize }: KvCache,
): CacheReader {
  if (workspace.software || offset % 16 !== 0 || (keySize | valueAt | valueSize) % 8 !== 0) return UNALIGNED;
  return valueBytes === 2 ? ALIGNED_HALVES : ALIGNED_FLOATS;
}

/** What a thread stores. Where two rows can share a word, its halves are stored by separate dispatches. */
const STORES = { lowHalf: 0, highHalf: 1, bothHalves: 2, float: 3 };

const STORE_KEYS: Shader = {
  operands: { x: "read", cache: "write" },
  numbers: { position: "u32", size: "u32", at: "u32", stores: "u32" },
  body: `
    ${CACHE_ROW}
    // As quant/half.ts rounds. pack2x16float may round either way, and does not saturate.
    fn to_half(value: f32) -> u32 {
      let bits = bitcast<u32>(value);
      let magnitude = bits & 0x7fffffff;
      if (magnitude > 0x7f800000) { return 0x7e00; }
      let normal = min((magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13, 0x7bff);
      let subnormal = u32(round(min(abs(value), 1) * 0x1p24f));
      return ((bits >> 16) & 0x8000) | select(normal, subnormal, magnitude < (113u << 23));
    }
    ${forElements(
      "p.x.rows",
      "p.x.cols",
      `let at = cache_row(column / p.size, p.position + row) + p.at + column % p.size;
      if (p.stores == ${STORES.float}) {
        set_cache_word(at, x_index(row, column));
      } else if (at % 2 == p.stores) {
        set_cache_word(at / 2, insertBits(cache_word(at / 2), to_half(x(row, column)), at % 2 * 16, 16));
      } else if (p.stores == ${STORES.bothHalves} && at % 2 == 0) {
        set_cache_word(at / 2, to_half(x(row, column)) | (to_half(x(row, column + 1)) << 16));
      }`,
    )}`,
};

export function storeKeys(launch: Launcher, x: Tensor, cache: KvCache, position: number, at: number): void {
  // Tokens that later ones would overwrite in a ring must not race with those.
  const skipped = Math.max(x.rows - cache.capacity, 0);
  const kept = x.sliceRows(skipped, x.rows - skipped);
  const size = x.cols / cache.heads;
  const store = (stores: number): void => {
    addCache(launch.begin(STORE_KEYS).tensor(kept), cache);
    runElements(
      launch
        .u32(position + skipped)
        .u32(size)
        .u32(at)
        .u32(stores),
      kept.rows * kept.cols,
    );
  };
  if (cache.valueBytes === 4) store(STORES.float);
  else if (((cache.offset / 2) | cacheRowValues(cache) | at | size) % 2 === 0) store(STORES.bothHalves);
  else [STORES.lowHalf, STORES.highHalf].forEach(store);
}
