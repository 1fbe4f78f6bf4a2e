import type { NumberRange } from "./constraint-grammar.js";

const NUMERAL_START = /^(-?)(?:(0|[1-9]\d*)(?:(\.)(\d*))?)?$/;

/** Whether a text is a number of the range, and whether it is the start of a longer one. */
export function judgeNumeral(text: string, range: NumberRange): { isWhole: boolean; mayGoOn: boolean } {
  const [match, sign, whole, point, fraction = ""] = NUMERAL_START.exec(text) ?? [];
  const { step, decimals } = range;
  if (match === undefined || fraction.length > decimals) return { isWhole: false, mayGoOn: false };
  // From here on, numbers are magnitudes. Zero takes no sign.
  const [low, high] = sign ? [range.high < 0n ? -range.high : 1n, -range.low] : [range.low, range.high];
  const hasNumberIn = (from: bigint, size: bigint): boolean => {
    const first = (((from > low ? from : low) + step - 1n) / step) * step;
    return first < from + size && first <= high;
  };
  if (whole === undefined) return { isWhole: false, mayGoOn: high >= 0n && hasNumberIn(0n, high + 1n) };

  const value = BigInt(whole + fraction.padEnd(decimals, "0"));
  const size = 10n ** BigInt(decimals - fraction.length);
  let mayGoOn = size > 1n && hasNumberIn(value, size);
  if (!point && whole !== "0") {
    for (let scale = 10n; !mayGoOn && value * scale <= high; scale *= 10n) {
      mayGoOn = hasNumberIn(value * scale, size * scale);
    }
  }
  return { isWhole: !(point && fraction === "") && hasNumberIn(value, 1n), mayGoOn };
}
