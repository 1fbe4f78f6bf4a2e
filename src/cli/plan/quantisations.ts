import pMap from "p-map";
import type { RemoteHeaders } from "../../formats/remote-headers.js";
import { type Inspected, inspectFound } from "../../library/inspect.js";
import { formatHubName } from "../../platform/hub/name.js";
import type { HubRepository } from "../../platform/hub/repository.js";
import { LocalCopies } from "../../platform/stores/checkouts.js";
import { asOutcome, type Candidate, compare, type Offer, type Outcome } from "./candidates.js";
import type { Planner } from "./planner.js";

const PARALLEL_MODELS = 4;

/** Planning for a card opens, tests and times it, which is too slow to do twenty times unless `--gpu` asks. */
export const countsCards = ({ runtime: { gpu } }: Planner): boolean =>
  gpu !== undefined && "api" in gpu && gpu.api !== "auto";

/** Plans each of a repository's GGUFs from its own headers. */
export async function planQuantisations(
  planner: Planner,
  repository: HubRepository,
  headers: RemoteHeaders,
): Promise<Candidate[]> {
  const { name } = repository.client;
  const copies = new LocalCopies(name);
  const changes = countsCards(planner) ? {} : { gpu: undefined };
  const planOne = async (quant: string): Promise<[Offer, Outcome]> => {
    const offer = { name: formatHubName({ ...name, quant }), bytes: 0, downloaded: false };
    try {
      const remote = await repository.choose(quant);
      const copy = copies.copyOf(remote);
      Object.assign(offer, { bytes: remote.bytes, downloaded: copy !== undefined });
      const plan = ({ checkpoint }: Inspected): Promise<Outcome> => planner.plan(checkpoint, changes);
      return [offer, await inspectFound(copy ?? remote, "tensors", plan, headers)];
    } catch (error) {
      return [offer, asOutcome(error)];
    }
  };
  const waiting = repository.quantisations();
  const plans: [Offer, Outcome][] = [];
  // One header is fetched alone, since the others can then skip the vocabulary that they share with it.
  while (waiting.length > 0 && plans.every(([offer]) => offer.downloaded))
    plans.push(await planOne(waiting.shift() as string));
  plans.push(...(await pMap(waiting, planOne, { concurrency: countsCards(planner) ? 1 : PARALLEL_MODELS })));
  return compare(planner, plans);
}
