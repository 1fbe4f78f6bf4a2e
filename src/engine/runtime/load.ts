import { chooseBackend } from "../../backends/select.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { NO_TOWER } from "../../formats/pictures/views.js";
import { buildHead, locateHead } from "../../models/prediction-head.js";
import { type BuiltModel, buildModel } from "../../models/registry.js";
import { locateTower } from "../../models/vision.js";
import type { TrunkForm } from "../../quant/encoders.js";
import { SavedHeat } from "../../store/experts/saved-heat.js";
import { type Blueprint, backendName } from "../planning/blueprint.js";
import { planWithCards } from "../planning/card-blueprint.js";
import { noGpu } from "../planning/card-report.js";
import type { ModelFacts } from "../planning/facts.js";
import { factsOf } from "../planning/facts.js";
import { planHost, type Sized, sizeModel } from "../planning/host-plan.js";
import { type OpenCards, openCards } from "../planning/open-cards.js";
import type { RuntimeOptions } from "../planning/options.js";
import { firstTrunkThatFits } from "../planning/trunk-choice.js";
import { planWithTower, sizeTower } from "../planning/vision.js";
import { LoadedModel } from "./model.js";
import type { LoadObserver, Runtime } from "./types.js";

export const describeModel = (checkpoint: Checkpoint): ModelFacts => factsOf(checkpoint, buildModel(checkpoint));

/** Opens the cards and the heat, and makes every decision. Cards that the blueprint does not use are closed. */
async function prepare(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  notice: (message: string) => void,
): Promise<{ blueprint: Blueprint; cards: OpenCards; heat: SavedHeat }> {
  const { trunk = "auto", place = "auto" } = options;
  const firstForm = trunk === "auto" ? "keep" : trunk;
  const first = buildModel(checkpoint, firstForm);
  for (const message of first.notices) notice(message);
  const { banks } = first.parts;
  const identity = {
    fingerprint: checkpoint.fingerprint,
    layers: banks.length,
    expertsPerLayer: banks[0]?.experts ?? 0,
  };
  const heat = new SavedHeat(options.heat ?? "auto", identity, notice);
  const choice = chooseBackend(options.backend);
  if (options.draft === "off" && options.draftModel) notice("--draft-model has no effect, since nothing is drafted.");
  const isDrafting = options.draft !== "off" && first.network.parts.head.matrices.length > 0;
  const headFiles = isDrafting ? locateHead(checkpoint, first, options.draftModel, notice) : undefined;
  const found = checkpoint.embedsOnly ? NO_TOWER : locateTower(checkpoint, first, options.mmproj);
  const size = (model: BuiltModel, form: TrunkForm): Promise<Sized> =>
    sizeModel(checkpoint, model, choice, options, headFiles && buildHead(headFiles, form));
  const firstSized = await size(first, firstForm);
  const cards = await openCards(firstSized, options, notice);
  const draw = async (form: TrunkForm): Promise<Blueprint> => {
    const sized = form === firstForm ? firstSized : await size(buildModel(checkpoint, form), form);
    const tower = found.kind === "none" ? found : sizeTower(found, sized.facts.hidden, sized.arithmetic, options);
    return planWithTower(tower, options, async (asideBytes: number): Promise<Blueprint> => {
      const own = { ...sized, needs: { ...sized.needs, runtimeBytes: sized.needs.runtimeBytes + asideBytes } };
      const chosen = { ...options, reservedBytes: (options.reservedBytes ?? 0) + asideBytes };
      if (cards.links.length > 0) return planWithCards(checkpoint, own, chosen, cards, heat.saved);
      return { ...planHost(own, chosen), gpu: noGpu(cards.declined) };
    });
  };
  try {
    const blueprint: Blueprint = await (trunk === "auto" ? firstTrunkThatFits(draw) : draw(trunk));
    const isIdle = blueprint.gpu.cards.every(({ usedBytes }): boolean => usedBytes === 0);
    if (!blueprint.cards) await cards.close();
    if (blueprint.trunkNotice) notice(blueprint.trunkNotice);
    if (isIdle && (blueprint.cards || place !== "auto")) {
      notice("Nothing of this model is placed on a GPU, so the CPU does all the work. `tierwise plan` says why.");
    }
    return { blueprint, cards, heat };
  } catch (error) {
    await cards.close();
    throw error;
  }
}

/** Reads no weights, and refuses whatever loading would refuse. */
export async function planRuntime(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  notice: (message: string) => void = (): void => {},
): Promise<Pick<Runtime, "facts" | "plan" | "gpu" | "backend" | "threads" | "trunk">> {
  const { blueprint, cards } = await prepare(checkpoint, options, notice);
  await cards.close();
  const { model, facts, memory, gpu, threads } = blueprint;
  return { facts, plan: memory, gpu, backend: backendName(blueprint), threads, trunk: model.parts.trunk.form };
}

export async function loadRuntime(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  observer: LoadObserver = {},
): Promise<Runtime> {
  const notice = (message: string): void => observer.notice?.(message);
  const { blueprint, cards, heat } = await prepare(checkpoint, options, notice);
  if (blueprint.choice.notice) notice(blueprint.choice.notice);
  let model: LoadedModel | undefined;
  try {
    model = new LoadedModel(checkpoint, blueprint, cards, heat, options, observer);
    await model.load();
    return model;
  } catch (error) {
    await (model ?? cards).close();
    throw error;
  }
}
