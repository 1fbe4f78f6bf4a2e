import { type Card, cardName, DeviceFailure, GPU_APIS } from "../../backends/gpu/device.js";
import { CardLink } from "../../backends/gpu/link.js";
import { API_NAMES, listCards, namedCards } from "../../backends/gpu/select.js";
import { selfTest } from "../../backends/gpu/self-test.js";
import { TierwiseError } from "../../errors.js";
import { OverBudget } from "../../policy/plan.js";
import { planHost, type Sized } from "./host-plan.js";
import type { RuntimeOptions } from "./options.js";

const USUAL_DRIVER_BYTES = 512 << 20;
/** A CPU reads this much in a millisecond or so, which is less than a token's waits for a card. */
const LEAST_TOKEN_BYTES = 32 << 20;

/** The cards that a load may use, and why it may not use others. */
export class OpenCards {
  links: CardLink[] = [];
  /** For `plan` to show. */
  readonly declined: string[] = [];

  /** `insisted` is set where the user named an API. */
  constructor(
    readonly insisted: boolean,
    private readonly notice: (message: string) => void,
  ) {}

  async open(cards: readonly Card[]): Promise<void> {
    for (const card of cards) this.links.push(new CardLink(await card.open()));
  }

  /** Goes on without the cards after a failure of one. Any other error is passed on. */
  async giveUp(error: unknown): Promise<void> {
    await this.close();
    if (!(error instanceof DeviceFailure)) throw error;
    this.notice(`The GPU failed, so the CPU takes over, which is slower. ${error.message}`);
    this.declined.push(error.message);
  }

  async close(): Promise<void> {
    for (const link of this.links.splice(0)) await link.close();
  }
}

/** The first way in which the card's kernels differ from the CPU's, for this model's encodings. */
async function disagreementOf({ device }: CardLink, { model, choice, arithmetic }: Sized): Promise<string | undefined> {
  const { trunk, banks } = model.parts;
  const encodings = [...trunk.sources, ...banks.flatMap(({ shapes }) => shapes)].map(({ encoding }) => encoding);
  const cpu = choice.start(1, 1);
  return selfTest(device, cpu, encodings, arithmetic.planes).finally((): void => cpu.close());
}

/** Opens the cards of the first API that has any which are real, and which compute as the CPU does. */
async function openAutomatically(open: OpenCards, sized: Sized, notice: (message: string) => void): Promise<void> {
  for (const api of GPU_APIS) {
    const found = await listCards(api, false);
    if (typeof found === "string") open.declined.push(found);
    for (const card of typeof found === "string" ? [] : found) {
      let link: CardLink | undefined;
      let objection: string | undefined = "it is a software adapter";
      try {
        link = card.software ? undefined : new CardLink(await card.open());
        if (link) objection = await disagreementOf(link, sized);
      } catch (error) {
        if (!(error instanceof DeviceFailure)) throw error;
        objection = error.message;
      }
      if (link && !objection) {
        open.links.push(link);
        continue;
      }
      await link?.close();
      const reason = `${cardName(card)} is not used through ${API_NAMES[api]}: ${objection}`;
      open.declined.push(reason);
      if (!card.software) notice(reason);
    }
    if (open.links.length > 0) return;
  }
}

/** Why `auto` need not look for a card. Loading a driver takes time, and RAM that it never gives back. */
function reasonNotToLook(sized: Sized, options: RuntimeOptions): string | undefined {
  try {
    const { memory } = planHost({ ...sized, needs: { ...sized.needs, trunkBytes: USUAL_DRIVER_BYTES } }, options);
    const isSmall = memory.trunkBytesPerToken + memory.expertBytesPerToken < LEAST_TOKEN_BYTES;
    return isSmall && (options.place ?? "auto") === "auto" ? "the model is too small to gain from one" : undefined;
  } catch (error) {
    if (!(error instanceof OverBudget)) throw error;
    return "--ram has no room for its driver";
  }
}

export async function openCards(
  sized: Sized,
  options: RuntimeOptions,
  notice: (message: string) => void,
): Promise<OpenCards> {
  const { gpu, vramBytes } = options;
  const isAutomatic = gpu !== undefined && "api" in gpu && gpu.api === "auto";
  const open = new OpenCards(gpu !== undefined && !isAutomatic, notice);
  if (!gpu) return open;
  const obstacle =
    (vramBytes === 0 && "--vram is 0") ||
    (sized.choice.name === "baseline" && "the baseline backend cannot pack weights for one") ||
    (isAutomatic && reasonNotToLook(sized, options));
  if (obstacle && open.insisted) throw new TierwiseError(`No GPU can be used, because ${obstacle}. Leave out --gpu.`);
  try {
    if (obstacle) open.declined.push(`No GPU is used, because ${obstacle}`);
    else if (!("api" in gpu)) await open.open(gpu);
    else if (gpu.api !== "auto") await open.open(await namedCards(gpu.api, gpu.indices));
    else await openAutomatically(open, sized, notice);
  } catch (error) {
    await open.giveUp(error);
  }
  return open;
}
