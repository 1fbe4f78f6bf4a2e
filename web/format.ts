export { formatBytes } from "../src/errors.js";

export const formatCount = (count: number): string => count.toLocaleString("en");

export const formatRate = (perSecond: number): string => perSecond.toFixed(perSecond < 100 ? 1 : 0);

export const formatShare = (part: number, whole: number): string =>
  whole > 0 ? `${Math.round((100 * part) / whole)} %` : "–";

export function formatDuration(seconds: number): string {
  const whole = Math.max(Math.floor(seconds), 0);
  return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

export const TIER_NAMES: Record<string, string> = { disk: "Disk", ram: "RAM", vram: "VRAM" };
