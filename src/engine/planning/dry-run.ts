// Records a pass of one token for memory that does not exist. No layer has to declare what it needs, and so none can
// declare it wrongly.

import { Region } from "../../backends/memory.js";
import type { Planes } from "../../backends/operands.js";
import type { BuiltModel } from "../../models/registry.js";
import type { PassMemory, Places } from "../../pass/places.js";
import type { Recording } from "../../pass/recording.js";
import { SequenceState } from "../../pass/state.js";
import { ExpertDirectory } from "../../store/experts/directory.js";
import type { Site } from "../../store/sites.js";

/** Endless memory for the host and this many cards. */
export const endlessMemory = ({ parts }: Pick<BuiltModel, "parts">, planes: Planes, cards = 0): PassMemory => ({
  planes,
  arenas: Array.from({ length: 1 + cards }, (): Region => new Region(Infinity)),
  inputBlock: new Region(Infinity),
  directory: new ExpertDirectory(parts.banks),
});

export function dryRun(
  { network, parts }: Pick<BuiltModel, "network" | "parts">,
  valueBytes: number,
  places: Places,
  placeOf: (site: Site) => number,
  drafts = 0,
): Recording {
  const state = new SequenceState(parts.state, { context: parts.maxContext, valueBytes });
  return network.record(
    { places, runs: [{ firstRow: 0, rows: 1 + drafts, drafts, position: 0, state }], placeOf },
    [0],
  );
}
