import type { NoSight } from "../../formats/pictures/views.js";
import type { CardPlan } from "./card-plan.js";
import type { GpuReport } from "./card-report.js";
import type { HostBlueprint } from "./host-plan.js";
import type { SizedTower } from "./vision.js";

/** Every decision about a model that can be made before a weight is read. */
export interface Blueprint extends HostBlueprint {
  readonly gpu: GpuReport;
  /** Set when cards are in use. The CPU takes over with `fallback`, which is absent if the trunk would not fit. */
  readonly cards?: { readonly plan: CardPlan; readonly fallback?: HostBlueprint };
  /** Set when the trunk is quantised without the user having asked. */
  readonly trunkNotice?: string;
  readonly vision?: SizedTower | NoSight;
}

export const backendName = ({ choice, cards, gpu }: Blueprint): string =>
  cards ? `${choice.name}+${gpu.cards[0].api}` : choice.name;
