import { TierwiseError } from "../../errors.js";
import { type Card, cardName, GPU_APIS, type GpuApi, NoCards } from "./device.js";

/** The value of `--gpu`, other than `off`. */
export interface GpuChoice {
  readonly api: GpuApi | "auto";
  readonly indices?: readonly number[];
}

export const API_NAMES: Record<GpuApi, string> = { cuda: "CUDA", webgpu: "WebGPU" };

export const GPU_PATTERN = new RegExp(`^(?:auto|off|(?:${GPU_APIS.join("|")})(?::\\d{1,3}(?:,\\d{1,3}){0,7})?)$`);

/** `text` matches GPU_PATTERN. */
export function parseGpu(text: string): GpuChoice | undefined {
  if (text === "off") return undefined;
  const [api, indices] = text.split(":");
  return { api: api as GpuChoice["api"], indices: indices?.split(",").map(Number) };
}

/** An API's cards, or why it has none. Its code and its library load only now. */
export async function listCards(api: GpuApi, thorough: boolean): Promise<Card[] | string> {
  try {
    if (api === "cuda") return await (await import("../cuda/index.js")).findCards();
    return await (await import("../webgpu/index.js")).findCards(thorough);
  } catch (error) {
    if (!(error instanceof NoCards)) throw error;
    return `${API_NAMES[api]} is unavailable: ${error.message}`;
  }
}

/** The cards that the user named. Without numbers, a software adapter is taken only if there is no other. */
export async function namedCards(api: GpuApi, indices?: readonly number[]): Promise<Card[]> {
  const cards = await listCards(api, true);
  if (typeof cards === "string") throw new TierwiseError(`${cards.replace(/\.$/, "")}. --gpu auto runs without it.`);
  if (!indices)
    return cards.some(({ software }) => !software) ? cards.filter(({ software }) => !software) : cards.slice(0, 1);
  return indices.map((index: number): Card => {
    const card = cards.find((candidate: Card): boolean => candidate.index === index);
    if (card) return card;
    const present = cards.map((each: Card): string => `${each.index} (${cardName(each)})`).join(", ");
    throw new TierwiseError(`${API_NAMES[api]} has no card ${index}. Its cards are ${present}.`);
  });
}
