import { microbenchmark } from "../../../bench/gpu/microbenchmark.js";
import { cardName, GPU_APIS } from "../../../src/backends/gpu/device.js";
import { listCards, namedCards } from "../../../src/backends/gpu/select.js";
import { selfTest } from "../../../src/backends/gpu/self-test.js";
import { chooseBackend } from "../../../src/backends/select.js";
import { formatBytes } from "../../../src/errors.js";
import { PRECISIONS } from "../../backends/cases/products.js";
import { MODEL_ENCODINGS } from "../kernel-cases.js";
import { runSuite, suiteChecks } from "../suite.js";
import { checkModels, tinyModels } from "./tiny-models.js";

const planesOf = (options) => PRECISIONS.find(({ precision }) => precision === options.precision).planes;

/** What can be done with an open device, in the order in which it is done. */
export const CARD_PARTS = {
  async suite(device, options, report) {
    const checks = suiteChecks(options);
    if (checks.length === 0) return;
    const { passed, failed, skipped, lacking } = await runSuite(device, checks, report.print);
    report.failures += failed;
    const lacks = skipped > 0 ? `, ${skipped} skipped for lack of ${lacking.join(", ")}` : "";
    report.print(`Kernel suite: ${passed} of ${checks.length} passed${lacks}\n`);
  },

  async "self-test"(device, options, report) {
    const cpu = chooseBackend().start(1, 1);
    const encodings = MODEL_ENCODINGS.filter(({ name }) => options.only.test(`multiply ${name}`));
    const disagreement = await selfTest(device, cpu, encodings, planesOf(options)).finally(() => cpu.close());
    if (disagreement) report.fail("self-test", disagreement);
    else report.print("Self-test: passed\n");
  },

  async models(device, options, report) {
    const models = tinyModels(options);
    if (models.length > 0) await checkModels(device, models, report);
  },

  kernels: (device, options, report) => microbenchmark(device, planesOf(options), options.only, report.print),
};

export async function checkCard(card, options, report) {
  const memory = `${formatBytes(card.totalBytes)}${card.unified ? " shared with the CPU" : ""}`;
  const facts = [memory, card.driver && `driver ${card.driver}`, card.software && "emulated, so timed at small sizes"];
  report.print(`## ${card.api}:${card.index}, ${cardName(card)}\n\n${facts.filter(Boolean).join("; ")}\n`);
  const parts = Object.keys(CARD_PARTS).filter((name) => options.parts.includes(name));
  let [device, doing] = [undefined, undefined];
  try {
    for (doing of parts) {
      device ??= await card.open();
      await CARD_PARTS[doing](device, options, report);
    }
  } catch (error) {
    report.fail(device ? doing : "to open", error.message);
  } finally {
    await device?.close();
  }
}

/** An emulated card is left out where its API has a real one. */
async function cardsOf(api, report, list) {
  const found = await list(api, true);
  if (typeof found !== "string")
    return found.filter(({ software }) => !software || found.every((card) => card.software));
  report.print(`- ${found}\n`);
  return [];
}

/**
 * Checks the cards that `options.gpu` names, and returns them. CUDA's are done before WebGPU's are looked for, since
 * that search can take half a minute.
 */
export async function checkCards(options, report, list = listCards) {
  const { api: wanted, indices } = options.gpu;
  const checked = [];
  for (const api of wanted === "auto" ? GPU_APIS : [wanted]) {
    const cards = await (indices ? namedCards(api, indices) : cardsOf(api, report, list));
    for (const card of cards) await checkCard(card, options, report);
    checked.push(...cards);
  }
  return checked;
}
