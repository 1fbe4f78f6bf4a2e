import type { Loop, LoopState } from "../../engine/sampling/constraint-grammar.js";

/** A loop's state, as its maker knows it. */
export type Station = Pick<LoopState, "final" | "edges">;

/** The fewest steps from each state to a final one, by a search backwards from those. */
function shortestWalks(stations: readonly Station[]): number[] {
  const sources = stations.map((): number[] => []);
  for (const [index, { edges }] of stations.entries()) for (const [, target] of edges) sources[target].push(index);
  const steps = stations.map(({ final }) => (final ? 0 : Infinity));
  const queue = stations.flatMap(({ final }, index) => (final ? index : []));
  for (const index of queue) {
    for (const source of sources[index]) {
      if (steps[source] < Infinity) continue;
      steps[source] = steps[index] + 1;
      queue.push(source);
    }
  }
  return steps;
}

/** The loop with only the edges that are usable and lead on to a final state, and with its distances. */
export function trimLoop(loop: Loop, isUsable: (rule: number) => boolean): Loop {
  const usable = loop.states.map(({ final, edges }) => ({ final, edges: edges.filter(([rule]) => isUsable(rule)) }));
  const shortest = shortestWalks(usable);
  const states = usable.map(({ final, edges }, index): LoopState => {
    const onward = edges.filter(([, target]) => shortest[target] < Infinity);
    return { final, edges: onward, shortest: shortest[index], longest: -1 };
  });
  const measure = (state: LoopState): number => {
    if (state.longest >= 0) return state.longest;
    // Whoever meets this state again before it is measured is on a cycle.
    state.longest = Infinity;
    let longest = 0;
    for (const [, target] of state.edges) longest = Math.max(longest, 1 + measure(states[target]));
    state.longest = longest;
    return longest;
  };
  // From the back, since edges mostly lead forward, which keeps the recursion shallow.
  for (const state of states.toReversed()) measure(state);
  return { ...loop, states };
}

/** Whether a trimmed loop has a walk within its limits. */
export const isWalkable = ({ states: [{ shortest, longest }], least, most }: Loop): boolean =>
  shortest < Infinity && least <= most && shortest <= most && longest >= least;
