// Looks at a model without downloading it. This is apart from `locate.ts` so that an ordinary start need not load it.
import { join } from "node:path";
import type { Checkpoint } from "../formats/checkpoint.js";
import { openCheckpoint } from "../formats/open.js";
import { type Aspect, RemoteHeaders } from "../formats/remote-headers.js";
import { architectureOf, buildModel } from "../models/registry.js";
import type { ClientOptions } from "../platform/hub/client.js";
import { parseHubName } from "../platform/hub/name.js";
import { lookUp } from "../platform/hub/pull.js";
import type { RemoteModel } from "../platform/hub/repository.js";
import { resolveLocal } from "../platform/stores/catalogue.js";
import { downloadFolder } from "../platform/stores/downloads.js";
import type { ModelPath } from "../platform/stores/store.js";

/** A model whose weights may still be on a hub. */
export interface Inspected {
  readonly checkpoint: Checkpoint;
  /** Set if they are: the size of the model's files, and the path that it will have. */
  readonly download?: { readonly bytes: number; readonly path: string };
}

type Use<T> = (inspected: Inspected) => T | Promise<T>;

/** `headers` may be one that has read another quantisation of the model. */
export async function inspectFound<T>(
  found: ModelPath | RemoteModel,
  aspect: Aspect,
  use: Use<T>,
  headers = new RemoteHeaders(),
): Promise<T> {
  if ("path" in found) return use({ checkpoint: openCheckpoint(found.path, { name: found.title }) });
  const download = { bytes: found.bytes, path: join(downloadFolder(found.repository.client.name), found.entry) };
  // An unsupported architecture shows in one small file, so that is looked at before hundreds of shards.
  if (aspect === "tensors" && found.entry === "") await headers.open(found, "settings", architectureOf);
  return headers.open(found, aspect, (checkpoint: Checkpoint) => use({ checkpoint, download }));
}

/** Takes any name. Of a model on the hub it fetches only what `aspect` needs, and keeps it while `use` runs. */
export async function inspectModel<T>(model: string, aspect: Aspect, options: ClientOptions, use: Use<T>): Promise<T> {
  const name = parseHubName(model);
  return inspectFound(name ? await lookUp(name, options) : resolveLocal(model, options.onNotice), aspect, use);
}

/** Refuses a model that could not be run, as loading it would. */
export const checkSupport = (model: RemoteModel): Promise<void> =>
  inspectFound(model, "tensors", ({ checkpoint }: Inspected): void => void buildModel(checkpoint));
