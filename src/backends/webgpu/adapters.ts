import type { Card } from "../gpu/device.js";
import type { VulkanCard } from "./vulkan.js";

/** What is assumed of a card whose memory nothing reports. */
const UNKNOWN_CARD_BYTES = 2 * 2 ** 30;
/** The share of a card that is taken to be free when only its size is known. */
const ASSUMED_FREE_SHARE = 0.75;
/** Metal lets a process keep at least this share of the RAM resident. */
const APPLE_SHARE = 2 / 3;
/** Windows and Linux let an integrated GPU map this share of the RAM. */
const INTEGRATED_SHARE = 1 / 2;
/** A carve-out of this share of the RAM serves as a card's own memory. With a smaller one, borrowing RAM gives far more. */
const LEAST_CARVE_OUT_SHARE = 1 / 4;

export interface Adapter extends Omit<Card, "api" | "index" | "open"> {
  readonly freeBytes: number;
}

/** What the process that looks for adapters answers. */
export type Survey = { readonly adapters: Adapter[] } | { readonly problem: string };

/** Dawn has no list of adapters, except in the error for a name that matches none. It can open one of each name. */
export const namesIn = (error: string): string[] => [
  ...new Set(Array.from(error.matchAll(/name: '(.*)'$/gm), ([, name]: string[]): string => name)),
];

/** Names differ between APIs in case, punctuation and trade marks. */
const plainName = (name: string): string => name.toLowerCase().replace(/\((r|tm)\)|[^a-z0-9]/g, "");

export function describeAdapter(
  model: string,
  info: Pick<GPUAdapterInfo, "vendor" | "isFallbackAdapter">,
  known: readonly VulkanCard[],
  ramBytes: number,
): Adapter {
  const twins = known.filter(({ name }: VulkanCard): boolean => plainName(name) === plainName(model));
  const card = twins.at(0);
  const software = info.isFallbackAdapter || card?.software === true;
  if (card?.carveOut && card.carveOut.totalBytes >= ramBytes * LEAST_CARVE_OUT_SHARE) {
    const freeBytes = Math.min(card.carveOut.freeBytes, card.freeBytes ?? card.totalBytes);
    return { model, busId: card.busId, software, unified: false, totalBytes: card.carveOut.totalBytes, freeBytes };
  }
  const apple = info.vendor === "apple";
  // Where Vulkan is silent, an Intel GPU is far more often integrated than not.
  const unified = software || apple || (card ? card.integrated : info.vendor === "intel");
  if (unified) {
    const totalBytes = Math.floor(ramBytes * (apple ? APPLE_SHARE : INTEGRATED_SHARE));
    return { model, busId: card?.busId, software, unified, totalBytes, freeBytes: totalBytes };
  }
  // Nothing says which of several cards of one model Dawn opens, so the fullest is assumed.
  const free = twins.map(({ freeBytes, totalBytes }) => freeBytes ?? Math.floor(totalBytes * ASSUMED_FREE_SHARE));
  const totalBytes = card?.totalBytes ?? UNKNOWN_CARD_BYTES;
  const freeBytes = card ? Math.min(totalBytes, ...free) : totalBytes * ASSUMED_FREE_SHARE;
  return { model, busId: twins.length === 1 ? card?.busId : undefined, software, unified, totalBytes, freeBytes };
}
