import { formatBytes, TierwiseError } from "../errors.js";
import { openCheckpoint } from "../formats/open.js";
import { buildModel } from "../models/registry.js";
import { sizeOnDisk } from "../platform/folders.js";
import { listModels } from "../platform/stores/catalogue.js";
import { SOURCE_TITLES, type StoredModel } from "../platform/stores/store.js";
import type { OutputFlags } from "./flags.js";
import { printJson, printNote, printTable } from "./output.js";

/** Why a model cannot be run, going by its headers. Other programs' stores hold all kinds. */
function problemOf({ path, title }: StoredModel): string | undefined {
  try {
    buildModel(openCheckpoint(path, { name: title, headersOnly: (file: string): number => sizeOnDisk(file) ?? 0 }));
    return undefined;
  } catch (error) {
    if (error instanceof TierwiseError) return error.message;
    throw error;
  }
}

export async function list(flags: OutputFlags): Promise<void> {
  const models = listModels(printNote).map((model: StoredModel) => {
    const { name, path, bytes, source } = model;
    return { name, path, bytes, source, problem: problemOf(model) };
  });
  if (flags.json) return printJson({ models });
  if (models.length === 0) return printNote("No model is on this machine yet. `tierwise plan` suggests some.");
  printTable(
    ["Name", "Size", "From", "Runs"],
    models.map(({ name, bytes, source, problem }) => [
      name,
      formatBytes(bytes),
      SOURCE_TITLES[source],
      problem ? "no" : "yes",
    ]),
  );
  if (models.some(({ problem }) => problem)) printNote("`tierwise info NAME` says why a model does not run.");
}
