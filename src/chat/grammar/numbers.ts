import type { JsonNumber } from "../exact-json.js";
import { type Branch, valuesOf } from "../schema/branch.js";
import { type Decimal, divideUp, isUsableNumber, negative, toDecimal, unitsOf } from "../schema/decimals.js";
import type { Builder } from "./builder.js";

/** Enough for any id of 64 bits. Without a limit, a model that has lost its way writes digits for ever. */
const USUAL_DIGITS = 20;
/** A bound with more digits is taken as none. */
const MOST_DIGITS = 40;
const USUAL_DECIMALS = 10;
const MOST_DECIMALS = 60;
const ZERO = "0".charCodeAt(0);

const greatest = (values: readonly bigint[]): bigint => values.toSorted((a, b) => Number(b - a))[0];
const commonDivisor = (a: bigint, b: bigint): bigint => (b === 0n ? a : commonDivisor(b, a % b));

function anyNumber(builder: Builder, isInteger: boolean): number {
  const digits = (least: number, most: number): number =>
    builder.repeat(builder.byteRange(ZERO, ZERO + 9), least, most);
  const positive = builder.sequence(builder.byteRange(ZERO + 1, ZERO + 9), digits(0, USUAL_DIGITS - 1));
  if (isInteger) return builder.choice(["0", builder.sequence(builder.optional("-"), positive)]);
  return builder.sequence(
    builder.optional("-"),
    builder.choice(["0", positive]),
    builder.optional(".", digits(1, 17)),
    builder.optional(builder.texts(["e", "E"]), builder.texts(["", "+", "-"]), digits(1, 2)),
  );
}

/** The bounds on one side, turned so that they all bound from below. */
interface Side {
  inclusive: Decimal[];
  exclusive: Decimal[];
}

/** The least count of units that a side allows. With `isCautious`, also one that reads as a larger float than a bound. */
function lowestOf({ inclusive, exclusive }: Side, decimals: number, isCautious: boolean): bigint[] {
  const above = (bound: Decimal): bigint => {
    const units = -unitsOf(negative(bound), decimals);
    return units + 1n + (isCautious ? greatest([units, -units]) >> 52n : 0n);
  };
  return [...inclusive.map((bound) => unitsOf(bound, decimals)), ...exclusive.map(above)];
}

/** Enough decimals to come near every bound, as 1e-20 needs more than usual. */
function decimalsFor(bounds: readonly Decimal[]): number {
  const needed = ({ units, decimals }: Decimal): number => {
    const leadingZeros = decimals - String(greatest([units, -units])).length + 1;
    return Math.max(decimals + 1, USUAL_DECIMALS + Math.max(leadingZeros, 0));
  };
  return bounds.map(needed).reduce((a, b) => (b > MOST_DECIMALS ? a : Math.max(a, b)), USUAL_DECIMALS);
}

/** The numbers that a branch allows. `multipleOf` is exact in decimals, so 19.99 is a multiple of 0.01. */
export function numberRule(builder: Builder, branch: Branch, isInteger: boolean): number {
  const decimalsOf = (
    keyword: "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf",
  ): Decimal[] => valuesOf(branch, keyword).map(toDecimal);
  const below = { inclusive: decimalsOf("minimum"), exclusive: decimalsOf("exclusiveMinimum") };
  const above = {
    inclusive: decimalsOf("maximum").map(negative),
    exclusive: decimalsOf("exclusiveMaximum").map(negative),
  };
  const bounds = [below, above].flatMap(({ inclusive, exclusive }) => [...inclusive, ...exclusive]);
  const divisors = decimalsOf("multipleOf");
  const holes: JsonNumber[] = valuesOf(branch, "otherThan").flat().filter(isUsableNumber);
  if (bounds.length + divisors.length + holes.length === 0)
    return builder.named(`any ${isInteger}`, () => anyNumber(builder, isInteger));

  const steps = isInteger ? [...divisors, toDecimal(1)] : divisors;
  const finest = steps.length > 0 ? Math.max(...steps.map((step) => step.decimals)) : decimalsFor(bounds);
  const step = steps.map((each) => unitsOf(each, finest)).reduce((a, b) => (a * b) / commonDivisor(a, b), 1n);
  const one = 10n ** BigInt(finest);
  // A reader that makes floats of them cannot tell the multiples among longer numbers.
  const usual = greatest([divisors.length > 0 ? 10n ** 15n - 1n : 10n ** BigInt(USUAL_DIGITS) * one - 1n, 100n * step]);
  const rangeOf = (isCautious: boolean): bigint[] => {
    const [lows, highs] = [below, above].map((side) => lowestOf(side, finest, isCautious));
    const endOf = (own: bigint[], opposite: bigint[]): bigint => {
      const reach = greatest([usual, ...opposite.map((bound) => 100n * bound)]);
      const isBounded = own.some((bound) => -bound < 10n ** BigInt(MOST_DIGITS) * one);
      return greatest(isBounded ? own : [...own, -reach]);
    };
    return [endOf(lows, highs), -endOf(highs, lows)];
  };
  const holdsAny = ([low, high]: bigint[]): boolean => divideUp(low, step) * step <= high;
  const [low, high] = [true, false].map(rangeOf).find(holdsAny) ?? [1n, 0n];

  // The values that are ruled out cut the range into pieces.
  const cuts = holes.map(toDecimal).map((hole) => ({ inclusive: [], exclusive: [hole] }));
  const starts = cuts.map((cut) => lowestOf(cut, finest, true)[0]);
  const ends = cuts.map(
    ({ exclusive }) => -lowestOf({ inclusive: [], exclusive: exclusive.map(negative) }, finest, true)[0],
  );
  for (const list of [starts, ends]) list.sort((a, b) => Number(a - b));
  const pieces = [low, ...starts].map((start, index) => [
    greatest([start, low]),
    -greatest([-(ends[index] ?? high), -high]),
  ]);
  return builder.choice(
    pieces.filter(holdsAny).map(([first, last]) => builder.number({ low: first, high: last, step, decimals: finest })),
  );
}
