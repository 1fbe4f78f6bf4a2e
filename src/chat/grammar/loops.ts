import { Loop, LoopState, UNBOUNDED } from "../../engine/sampling/constraint-grammar.js";

/** A state of a loop, as its maker knows it. */
export interface Station {
  final: boolean;
  edges: readonly (readonly [rule: number, target: number])[];
}

/**
 * Writes the distances of the loop at offset `at`, over the edges that are usable. Says whether it has a walk within
 * its limits.
 */
export function measureLoop(code: Int32Array, at: number, isUsable: (rule: number) => boolean): boolean {
  const count = code[at + Loop.stateCount];
  const offsets = Array.from({ length: count }, (_, index) => at + Loop.states + LoopState.size * index);
  const sources = offsets.map((): number[] => []);
  const reached: number[] = [];
  for (const [index, state] of offsets.entries()) {
    for (let edge = code[state + LoopState.firstEdge]; edge < code[state + LoopState.endEdge]; edge += 2) {
      if (isUsable(code[edge])) sources[code[edge + 1]].push(index);
    }
    if (code[state + LoopState.shortest] === 0) reached.push(index);
    else code[state + LoopState.shortest] = UNBOUNDED;
    code[state + LoopState.longest] = UNBOUNDED;
  }

  // The shortest walks, by a search backwards from the final states.
  const unmeasuredEdges = new Int32Array(count);
  for (const index of reached) {
    for (const source of sources[index]) {
      unmeasuredEdges[source]++;
      if (code[offsets[source] + LoopState.shortest] < UNBOUNDED) continue;
      code[offsets[source] + LoopState.shortest] = code[offsets[index] + LoopState.shortest] + 1;
      reached.push(source);
    }
  }

  // The longest walk of a state is known once those of all its targets are. That never happens before a cycle.
  const longest = new Int32Array(count);
  const measured = reached.filter((index) => unmeasuredEdges[index] === 0);
  for (const index of measured) {
    code[offsets[index] + LoopState.longest] = longest[index];
    for (const source of sources[index]) {
      longest[source] = Math.max(longest[source], longest[index] + 1);
      if (--unmeasuredEdges[source] === 0) measured.push(source);
    }
  }
  const [least, most] = [code[at + Loop.least], code[at + Loop.most]];
  const shortest = code[offsets[0] + LoopState.shortest];
  return shortest < UNBOUNDED && least <= most && shortest <= most && code[offsets[0] + LoopState.longest] >= least;
}
