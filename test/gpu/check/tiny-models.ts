import { relativeError } from "../../support/numbers.js";
import { MODELS, withRuntime } from "../../support/runtime.js";
import { lentCard, logitsInPhases, withRoomFor } from "../cards.js";

const BOUND = 1e-4;

/** The fixtures that are checked by default, and that an archive has room for. */
export const FIXTURES = ["qwen3_5_moe", "qwen3_5_moe_fp8", "kimi_linear", "k3-vq3r", "gpt_oss_mxfp4"];

export const tinyModels = ({ only, large }) =>
  MODELS.filter(({ name }) => (large || FIXTURES.includes(name.split(" ")[0])) && only.test(`model ${name}`));

/** A fallback to the CPU gives right logits too, so a notice fails the check, as does an idle card. */
async function errorOf(model, options) {
  const notices = [];
  const run = async (runtime) => {
    const before = runtime.counters().gpuDispatches;
    const error = relativeError(await logitsInPhases(runtime, model.tokens), model.logits());
    if (notices.length > 0) throw new Error(notices[0]);
    if (runtime.counters().gpuDispatches === before) throw new Error("The card did nothing.");
    if (!(error < BOUND)) throw new Error(`The logits are off by ${error.toPrecision(2)}, beyond ${BOUND}.`);
    return error;
  };
  return withRuntime(model.path, options, run, { notice: (text) => notices.push(text) });
}

/** Holds each model against its reference logits, with all of its experts on the card and with some. */
export async function checkModels(device, models, report) {
  const errors = [];
  for (const model of models) {
    const whole = { gpu: [lentCard(device)], place: "all", precision: "exact", chunk: 32, threads: 1 };
    try {
      errors.push(
        Math.max(await errorOf(model, whole), await errorOf(model, await withRoomFor(0.6, model.path, whole))),
      );
      report.print(`ok model ${model.name}`);
    } catch (error) {
      report.fail(`model ${model.name}`, error.message);
    }
  }
  const worst = errors.length > 0 ? `, with logits within ${Math.max(...errors).toPrecision(2)} of the reference` : "";
  report.print(`Tiny models: ${errors.length} of ${models.length} passed${worst}\n`);
}
