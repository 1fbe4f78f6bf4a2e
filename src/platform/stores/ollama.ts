// Ollama's store. `manifests/HOST/NAMESPACE/MODEL/TAG` lists a model's layers, and each layer is a file in `blobs`.
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { TierwiseError } from "../../errors.js";
import { readJson } from "../files.js";
import { filesUnder, sizeOnDisk } from "../folders.js";
import { isRecord } from "../json.js";
import { type Notice, type StoredModel, skippingFaults } from "./store.js";

export const OLLAMA_PREFIX = "ollama:";
/** The home of the account that Ollama's installer makes for its service. */
const LINUX_SERVICE_STORE = "/usr/share/ollama/.ollama/models";

interface Manifest {
  /** As `ollama list` shows it. */
  readonly name: string;
  readonly store: string;
  readonly path: string;
}

function storeFolders(): string[] {
  // Ollama strips quotes too, because Windows keeps them in a variable's value.
  const chosen = process.env.OLLAMA_MODELS?.trim().replace(/^["']+|["']+$/g, "");
  if (chosen) return [resolve(chosen)];
  return [join(homedir(), ".ollama", "models"), ...(process.platform === "linux" ? [LINUX_SERVICE_STORE] : [])];
}

const shortName = (name: string): string => name.replace(/^(registry\.ollama\.ai\/)?(library\/(?!.*\/))?/i, "");

function manifestsIn(store: string): Manifest[] {
  return [...filesUnder(join(store, "manifests")).keys()]
    .filter((file: string): boolean => file.split("/").length === 4)
    .map((file) => ({ name: shortName(file.replace(/\/(?!.*\/)/, ":")), store, path: join(store, "manifests", file) }));
}

const manifests = (notice: Notice): Manifest[] =>
  storeFolders().flatMap((store: string): Manifest[] => skippingFaults(notice, () => manifestsIn(store)));

/** Where Ollama would have a file with this SHA-256. */
export const ollamaBlobs = (sha256: string): string[] =>
  storeFolders().map((store: string): string => join(store, "blobs", `sha256-${sha256}`));

/** A manifest's layers, by the last word of their media type: `model`, `system`, `template` and so on. */
function readLayers({ path }: Manifest): Map<string, Record<string, unknown>> {
  const { layers } = readJson(path);
  const records = Array.isArray(layers) ? layers.filter(isRecord) : [];
  return new Map(records.map((layer) => [String(layer.mediaType).replace("application/vnd.ollama.image.", ""), layer]));
}

function blobOf({ store }: Manifest, layer?: Record<string, unknown>): string | undefined {
  const sha256 = /^sha256[:-]([0-9a-f]{64})$/.exec(String(layer?.digest))?.[1];
  return sha256 && join(store, "blobs", `sha256-${sha256}`);
}

/** The vision projectors that manifests list with the model in this blob. */
export function ollamaProjectors(path: string): string[] {
  if (!basename(path).startsWith("sha256-")) return [];
  const silent: Notice = () => {};
  return manifests(silent).flatMap((manifest: Manifest): string[] =>
    skippingFaults(silent, () => {
      const layers = readLayers(manifest);
      const projector = blobOf(manifest, layers.get("projector"));
      return projector && blobOf(manifest, layers.get("model")) === path ? [projector] : [];
    }),
  );
}

/** The model, or why tierwise cannot run it. */
function modelOf(manifest: Manifest, layers: ReturnType<typeof readLayers>): StoredModel | string {
  const { name } = manifest;
  const path = blobOf(manifest, layers.get("model"));
  if (!path) return "has no GGUF: it runs in Ollama's cloud, or through MLX. Choose another tag";
  if (layers.has("adapter")) return "has a LoRA adapter, which tierwise cannot apply. Merge it into the model first";
  const bytes = sizeOnDisk(path);
  if (bytes === undefined) return `lacks its weights, ${path}. Fetch them with \`ollama pull ${name}\``;
  return { name: OLLAMA_PREFIX + name, path, bytes, source: "ollama", title: name };
}

export const ollamaModels = (notice: Notice): StoredModel[] =>
  manifests(notice).flatMap((manifest: Manifest): StoredModel[] =>
    skippingFaults(notice, () => {
      const model = modelOf(manifest, readLayers(manifest));
      return typeof model === "string" ? [] : [model];
    }),
  );

/** `name` is in any form that Ollama takes, such as `qwen3` or `hf.co/owner/repo:Q4_K_M`. */
export function findOllamaModel(name: string, notice: Notice): StoredModel {
  const wanted = shortName(/:[^/]*$/.test(name) ? name : `${name}:latest`).toLowerCase();
  const all = manifests(notice);
  const manifest = all.find((known: Manifest): boolean => known.name.toLowerCase() === wanted);
  if (!manifest) {
    const untagged = wanted.slice(0, wanted.lastIndexOf(":") + 1);
    const tags = all.filter((known: Manifest): boolean => known.name.toLowerCase().startsWith(untagged));
    throw new TierwiseError(
      `Ollama has no model ${wanted} in ${storeFolders().join(" or ")}. ` +
        (tags.length > 0
          ? `It has ${tags.map((known: Manifest): string => OLLAMA_PREFIX + known.name).join(", ")}.`
          : "See `tierwise list`, fetch it with `ollama pull`, or set OLLAMA_MODELS to the store."),
    );
  }
  const layers = readLayers(manifest);
  const model = modelOf(manifest, layers);
  if (typeof model === "string") throw new TierwiseError(`${OLLAMA_PREFIX}${manifest.name} ${model}.`);
  if (layers.has("system") || layers.has("messages")) {
    notice(`Only the weights of ${model.name} are used, not the system prompt or the messages of its Modelfile.`);
  }
  return model;
}
