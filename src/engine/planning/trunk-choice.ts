import { formatBytes } from "../../errors.js";
import { type MemoryPlan, OverBudget } from "../../policy/plan.js";
import type { TrunkForm } from "../../quant/encoders.js";

/** Saving less than this is not worth changing a model's answers for. */
const MIB = 2 ** 20;

/** `--trunk auto`: the first of keep, q8 and q4 whose plan fits the budget, with what to tell the user of it. */
export async function firstTrunkThatFits<T extends { memory: MemoryPlan }>(
  plan: (form: TrunkForm) => Promise<T>,
): Promise<T & { trunkNotice?: string }> {
  const attempt = (form: TrunkForm): Promise<T | OverBudget> =>
    plan(form).catch((error: unknown) => (error instanceof OverBudget ? error : Promise.reject(error)));

  const kept = await attempt("keep");
  if (!(kept instanceof OverBudget)) return kept;
  let refusal = kept.message;
  for (const form of ["q8", "q4"] as const) {
    const smaller = await attempt(form);
    const { minimumBytes } = smaller instanceof OverBudget ? smaller : smaller.memory;
    if (minimumBytes > kept.minimumBytes - MIB) continue;
    if (!(smaller instanceof OverBudget)) {
      const trunkNotice = `The trunk is quantised to ${form} as it loads, which costs some accuracy, because the model as it is stored needs ${formatBytes(kept.minimumBytes)} and the budget is ${formatBytes(smaller.memory.budgetBytes)}. --trunk keep forbids this.`;
      return { ...smaller, trunkNotice };
    }
    refusal = `${kept.message} With --trunk ${form}, which costs some accuracy, ${Math.ceil(minimumBytes / MIB)}M is enough.`;
  }
  throw new OverBudget(refusal, kept.minimumBytes);
}
