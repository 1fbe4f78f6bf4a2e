import { fillWithExperts } from "../../src/policy/placement/fill-cards.js";
import { HOST, type Layout, type Workload } from "../../src/policy/placement/layout.js";
import { rankLayouts } from "../../src/policy/placement/placement.js";
import type { Trace } from "../cache-simulation.js";
import { passesOf, type Replayed, replay } from "./replay.js";
import { hardwareOf, type PAIRS, qwenLike } from "./rigs.js";
import { bestLayout } from "./search.js";

const workloadOf = ({ tokens: [token], expertsPerLayer }: Trace): Workload =>
  qwenLike(token.length, expertsPerLayer, token[0].length);

/** The answer's hits on one card that holds this share of the experts, and starts with no heat. */
export function residentHits(trace: Trace, share: number, replans: boolean): Replayed {
  const workload = workloadOf(trace);
  const hardware = hardwareOf(workload, [["middling", share]]);
  const roomy = { ...hardware, cards: [{ ...hardware.cards[0], scratchBytes: 0 }] };
  const layout = fillWithExperts(
    workload,
    roomy,
    workload.components.map(() => HOST),
    workload.banks.map(() => [0]),
  );
  return replay(workload, hardware, layout, passesOf(trace), replans);
}

export interface Verdict {
  readonly chosen: string;
  readonly estimatedSeconds: number;
  readonly autoSeconds: number;
  readonly bestSeconds: number;
}

/** What `auto` chooses for a pair of cards, beside the best of its other candidates and of a search. */
export function judgeAuto(trace: Trace, [first, second, ramShare]: (typeof PAIRS)[number], steps: number): Verdict {
  const [workload, passes] = [workloadOf(trace), passesOf(trace)];
  const hardware = hardwareOf(workload, [first, second], ramShare);
  const secondsOf = (layout: Layout): number => replay(workload, hardware, layout, passes).tokenSeconds;
  const candidates = rankLayouts(workload, hardware, { place: "auto", home: "auto", insisted: false });
  const replayed = candidates.map(({ layout }): number => secondsOf(layout));
  const found = bestLayout(workload, hardware, secondsOf, steps);
  const bestSeconds = Math.min(...replayed, found.seconds);
  return { chosen: candidates[0].name, estimatedSeconds: candidates[0].seconds, autoSeconds: replayed[0], bestSeconds };
}
