import { isNumber, type JsonNumber } from "../exact-json.js";

/** Exactly `units` times 10^-decimals. */
export interface Decimal {
  units: bigint;
  /** The fewest that it takes. */
  decimals: number;
}

/** Longer numerals and smaller exponents would make arithmetic slow, and no float has them. */
const MOST_DIGITS = 400;

export function isUsableNumber(value: unknown): value is JsonNumber {
  if (!isNumber(value) || !Number.isFinite(Number(value))) return false;
  if (typeof value === "number") return true;
  const [digits, exponent = "0"] = String(value).split(/e/i);
  return digits.length <= MOST_DIGITS && Math.abs(Number(exponent)) <= MOST_DIGITS;
}

/** A float counts as its shortest numeral, which is what its author wrote. */
export function toDecimal(value: JsonNumber): Decimal {
  const [digits, exponent = "0"] = String(value).toLowerCase().split("e");
  const [whole, fraction = ""] = digits.split(".");
  let [units, decimals] = [BigInt(whole + fraction), fraction.length - Number(exponent)];
  if (decimals < 0) return { units: units * 10n ** BigInt(-decimals), decimals: 0 };
  for (; decimals > 0 && units % 10n === 0n; decimals--) units /= 10n;
  return { units, decimals };
}

/** The quotient, rounded up. The divisor is above 0. */
export const divideUp = (dividend: bigint, divisor: bigint): bigint =>
  dividend / divisor + (dividend % divisor > 0n ? 1n : 0n);

/** In units of 10^-decimals, rounded up. */
export function unitsOf(value: Decimal, decimals: number): bigint {
  const shift = BigInt(decimals - value.decimals);
  return shift >= 0n ? value.units * 10n ** shift : divideUp(value.units, 10n ** -shift);
}

export const negative = ({ units, decimals }: Decimal): Decimal => ({ units: -units, decimals });

/** Both in the same units. */
export function aligned(a: JsonNumber, b: JsonNumber): [bigint, bigint] {
  const [first, second] = [toDecimal(a), toDecimal(b)];
  const decimals = Math.max(first.decimals, second.decimals);
  return [unitsOf(first, decimals), unitsOf(second, decimals)];
}

/** Below, at or above 0, as `a` is to `b`. */
export function compare(a: JsonNumber, b: JsonNumber): number {
  if (typeof a === "number" && typeof b === "number") return a - b;
  const [first, second] = aligned(a, b);
  return Number(first - second);
}
