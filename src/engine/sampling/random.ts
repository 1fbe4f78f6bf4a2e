const mix = (value: number): number => {
  const once = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
  return twice ^ (twice >>> 15);
};

/** Uniform numbers in [0, 1) from any safe integer, by SplitMix32. */
export function seededRandom(seed: number): () => number {
  // Mixing keeps one seed's stream from being another's, shifted.
  let state = mix(seed ^ mix(Math.floor(seed / 2 ** 32)));
  return (): number => {
    state = (state + 0x9e3779b9) | 0;
    return (mix(state) >>> 0) / 2 ** 32;
  };
}
