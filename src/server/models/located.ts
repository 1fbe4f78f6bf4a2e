import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import type { ModelFacts } from "../../engine/planning/facts.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { readPooling } from "../../formats/embedding-settings.js";
import { weightFiles } from "../../formats/identity.js";
import { openCheckpoint } from "../../formats/open.js";
import { readTemplate } from "../../formats/tokenizer/chat-settings.js";
import type { HostOptions } from "../../library/host.js";
import { locateModel } from "../../library/locate.js";
import { sum } from "../../numbers.js";
import type { ModelDetails } from "./offer.js";

export type LoadSettings = Omit<HostOptions, "textEntry">;

/** What is kept of a checkpoint, whose list of tensors can take tens of megabytes. */
export interface Located {
  path: string;
  name: string;
  otherNames: string[];
  details: Pick<ModelDetails, "format" | "bytes" | "modifiedAt" | "fingerprint" | "thinks">;
}

/** Downloads the model if need be. One that is wanted only for embeddings is refused here if it cannot give any. */
export async function locate(given: string, settings: LoadSettings): Promise<Located> {
  const checkpoint = await locateModel(given, settings);
  if (settings.runtime.embedsOnly) readPooling(checkpoint);
  const files = weightFiles(checkpoint).map((file) => statSync(file));
  const details = {
    format: checkpoint.format,
    bytes: sum(files.map(({ size }) => size)),
    modifiedAt: new Date(Math.max(0, ...files.map(({ mtimeMs }) => mtimeMs))),
    fingerprint: createHash("sha256").update(checkpoint.fingerprint).digest("hex"),
    thinks: /think|reasoning/.test(readTemplate(checkpoint) ?? ""),
  };
  return { path: checkpoint.path, name: checkpoint.name, otherNames: [], details };
}

export const open = ({ path, name }: Located): Checkpoint => openCheckpoint(path, { name });

export function detailsOf({ details }: Located, facts: ModelFacts): ModelDetails {
  const { architecture, parameters, hidden, layers, encodings, embedsOnly } = facts;
  const [[encoding]] = Object.entries(encodings).sort(([, a], [, b]) => b - a);
  return { ...details, architecture, parameters, hidden, layers, encoding, embedsOnly };
}
