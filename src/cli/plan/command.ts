import { formatBytes, TierwiseError } from "../../errors.js";
import { RemoteHeaders } from "../../formats/remote-headers.js";
import { type Inspected, inspectFound, inspectModel } from "../../library/inspect.js";
import { type HubName, parseHubName } from "../../platform/hub/name.js";
import { lookUp, optionally } from "../../platform/hub/pull.js";
import { HubError } from "../../platform/hub/refusals.js";
import { HubRepository } from "../../platform/hub/repository.js";
import { LocalCopies } from "../../platform/stores/checkouts.js";
import type { ModelFlags } from "../flags.js";
import { printJson, printNote, printRows } from "../output.js";
import { showNotice } from "../progress.js";
import { type Candidate, printCandidates } from "./candidates.js";
import { planModel, type Report } from "./model-plan.js";
import { Planner } from "./planner.js";
import { countsCards, planQuantisations } from "./quantisations.js";
import { suggestModels } from "./suggestions.js";

const WATCHER = { onNotice: showNotice };

interface Answer {
  /** The plan of the model that the name means, or its refusal. */
  readonly report?: Report | TierwiseError;
  readonly quantisations?: Candidate[];
}

/** A name without a quantisation also gets all the others. For a model that is here, the hub is only a help. */
async function planRepository(planner: Planner, name: HubName): Promise<Answer> {
  const headers = new RemoteHeaders();
  const copies = new LocalCopies(name);
  const local = copies.exact() ?? copies.likely();
  const fromHub = <T>(ask: () => Promise<T>): Promise<T | undefined> =>
    local ? optionally(WATCHER, `Only ${local.name}, which is on this machine, is planned.`, ask) : ask();
  const repository = await fromHub(() => HubRepository.open(name, WATCHER, local !== undefined));
  const offersChoice = repository !== undefined && repository.quantisations().length > 1;

  const planDefault = async (): Promise<Answer["report"]> => {
    if (offersChoice && !local && repository.entryFor(undefined) === undefined) return undefined;
    try {
      const found = !repository && local ? local : await lookUp(name, WATCHER, repository);
      return await inspectFound(found, "tensors", (model: Inspected) => planModel(planner, model), headers);
    } catch (error) {
      // Another quantisation may fit, or be supported.
      if (offersChoice && error instanceof TierwiseError && !(error instanceof HubError)) return error;
      throw error;
    }
  };
  const report = await planDefault();
  return {
    report,
    quantisations: offersChoice ? await fromHub(() => planQuantisations(planner, repository, headers)) : undefined,
  };
}

async function planNamed(planner: Planner, model: string): Promise<Answer> {
  const name = parseHubName(model);
  // Safetensors come in one form, so if they are here the hub has nothing to add.
  const hasChoice = name && name.quant === undefined && !new LocalCopies(name).hasSafetensors();
  if (hasChoice) return planRepository(planner, name);
  return { report: await inspectModel(model, "tensors", WATCHER, (found: Inspected) => planModel(planner, found)) };
}

async function suggest(planner: Planner, flags: ModelFlags): Promise<void> {
  const suggestions = await suggestModels(planner);
  if (flags.json) return printJson({ suggestions });
  printCandidates(suggestions, "Decoding, on the CPU");
  printNote("These figures are rough. `tierwise plan NAME` reads a model's own headers, and counts a GPU in.");
}

export async function plan(model: string | undefined, flags: ModelFlags): Promise<void> {
  const planner = new Planner(flags);
  if (planner.exceededBytes) {
    printNote(
      `This machine allows ${formatBytes(planner.exceededBytes)} of RAM. The plan is for one like it with more.`,
    );
  }
  if (model === undefined) return suggest(planner, flags);
  const { report, quantisations } = await planNamed(planner, model);
  const shown = report instanceof TierwiseError ? undefined : report;
  if (flags.json) {
    printJson({ ...shown?.json, quantisations });
  } else {
    if (shown) printRows(shown.rows);
    if (shown && quantisations) process.stdout.write("\n");
    if (quantisations) printCandidates(quantisations, countsCards(planner) ? "Decoding" : "Decoding, on the CPU");
  }
  if (report instanceof TierwiseError) throw report;
}
