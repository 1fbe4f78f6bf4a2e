import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../file-errors.js";
import { SAFETENSORS_INDEX, safetensorsNames, staysInFolder } from "../file-names.js";
import { readJson } from "../files.js";
import { homeFolder } from "../home.js";
import { isRecord } from "../json.js";
import { withLock } from "../lock.js";
import { chooseCompanions, chooseGguf, hasSafetensorsModel } from "./choice.js";
import { HubClient, type RemoteFile } from "./client.js";
import { type DownloadProgress, downloadFiles } from "./download.js";
import { downloadedModel, type Receipt, writeReceipt } from "./receipt.js";

const HUB_NAME = /^hf:(\w[\w.-]*\/\w[\w.-]*)(?::(.+))?$/;

export interface ResolveOptions {
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: DownloadProgress) => void;
  readonly hubUrl?: string;
  /** The wait after a first failure. It doubles with each further one. */
  readonly firstRetryMs?: number;
}

/** Downloads the named files of a repository, and gives their sizes. */
type Fetcher = (names: readonly string[]) => Promise<Receipt["sizes"]>;

function fetcherOf(
  hub: HubClient,
  listing: ReadonlyMap<string, RemoteFile>,
  folder: string,
  options: ResolveOptions,
): Fetcher {
  const find = (name: string): RemoteFile => {
    const file = listing.get(name);
    if (file && staysInFolder(name)) return file;
    const fault = file ? "has a file with the unsafe name" : "lacks the model's file";
    throw new TierwiseError(`hf:${hub.repo} ${fault} ${JSON.stringify(name)}. Choose another repository.`);
  };
  return async (names: readonly string[]): Promise<Receipt["sizes"]> => {
    const files = names.map(find);
    await downloadFiles(hub, files, folder, options.onProgress);
    return Object.fromEntries(files.map(({ path, bytes }: RemoteFile): [string, number] => [path, bytes]));
  };
}

async function pullSafetensors(names: readonly string[], folder: string, fetchFiles: Fetcher): Promise<Receipt> {
  let weights = safetensorsNames(names);
  if (names.includes(SAFETENSORS_INDEX)) {
    await fetchFiles([SAFETENSORS_INDEX]);
    const shardOf = readJson(join(folder, SAFETENSORS_INDEX)).weight_map;
    weights = [SAFETENSORS_INDEX, ...new Set(isRecord(shardOf) ? Object.values(shardOf).map(String) : weights)];
  }
  return { model: "", sizes: await fetchFiles([...chooseCompanions(names), ...weights]) };
}

async function pull(repo: string, quant: string | undefined, folder: string, options: ResolveOptions): Promise<string> {
  const { hubUrl = "https://huggingface.co", firstRetryMs = 250, signal } = options;
  const hub = new HubClient(repo, hubUrl.replace(/\/$/, ""), firstRetryMs, signal);
  const listing = await hub.listFiles();
  const names = [...listing.keys()];
  const parts = quant === undefined && hasSafetensorsModel(names) ? undefined : chooseGguf(repo, names, quant);
  const fetchFiles = fetcherOf(hub, listing, folder, options);
  mkdirSync(folder, { recursive: true });
  return withLock(join(folder, ".lock"), signal, async (): Promise<string> => {
    const pulledMeanwhile = downloadedModel(folder, quant);
    if (pulledMeanwhile) return pulledMeanwhile;
    const receipt = parts
      ? { model: parts[0], sizes: await fetchFiles(parts) }
      : await pullSafetensors(names, folder, fetchFiles);
    writeReceipt(folder, quant, receipt);
    return join(folder, receipt.model);
  });
}

/** The local path of a model. `hf:owner/repo[:QUANT]` is downloaded on first use, and needs no network afterwards. */
export async function resolveModel(model: string, options: ResolveOptions = {}): Promise<string> {
  if (!model.startsWith("hf:")) return model;
  const [, repo, quant] = HUB_NAME.exec(model) ?? [];
  if (!repo || !staysInFolder(repo)) {
    throw new TierwiseError(`${model} is not a model's name. Write hf:owner/repo, or hf:owner/repo:QUANT.`);
  }
  const folder = homeFolder("models", repo);
  try {
    return downloadedModel(folder, quant) ?? (await pull(repo, quant, folder, options));
  } catch (error) {
    throw explainFileError(error, "write", folder);
  }
}
