// Opens a model that is still on a hub. The start of each file is fetched into a temporary folder, where the usual
// readers check it, so a model is refused for the same reasons before its download as after.
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, sep } from "node:path";
import pMap from "p-map";
import { TierwiseError } from "../errors.js";
import { explainFileError } from "../platform/file-errors.js";
import { SAFETENSORS_INDEX } from "../platform/file-names.js";
import { MAX_TEXT_BYTES } from "../platform/files.js";
import { chooseCompanions, VOCABULARIES } from "../platform/hub/choice.js";
import type { HubClient, RemoteFile } from "../platform/hub/client.js";
import type { RemoteModel } from "../platform/hub/repository.js";
import { titleOf } from "../platform/stores/store.js";
import type { Checkpoint, OpenOptions, TensorLocation } from "./checkpoint.js";
import { HeaderCutShort } from "./file-cursor.js";
import { type GgufFile, readGgufFile } from "./gguf/file.js";
import { openGguf } from "./gguf/open.js";
import { MAX_HEADER_BYTES } from "./safetensors/file.js";
import { openSafetensors } from "./safetensors/open.js";

/** A GGUF does not say how long its header is, so it is fetched in growing steps until it parses. */
const FIRST_STEP_BYTES = 32 * 2 ** 10;
const STEADY_STEP_BYTES = 4 * 2 ** 20;
/** This much must agree at each end of a tokenizer's list for it to count as one that was already fetched. */
const ANCHOR_BYTES = 2 ** 10;
/** A list's item type and length, which come before its items. */
const LIST_PREFIX_BYTES = 12;
const MAX_INTEGER_TENSOR_BYTES = 2 ** 12;
const MAX_INTEGER_TENSORS = 256;
const PARALLEL = { concurrency: 6 };

/**
 * What the caller will use of a checkpoint. With `tensors` it can be planned, but its tokenizer has only the right
 * size. With the others, safetensors have an empty tensor table.
 */
export type Aspect = "settings" | "tokenizer" | "tensors";

/** Lends `use` an empty folder, which messages call `title`. */
async function inTemporaryFolder<T>(title: string, use: (folder: string) => Promise<T>): Promise<T> {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), "tierwise-headers-"));
    return await use(folder);
  } catch (error) {
    if (error instanceof TierwiseError && folder) {
      error.message = error.message
        .replaceAll(folder + sep, `${title}/`)
        .replaceAll(folder, title)
        .replace(/ (Mend it, or download|Download) it again\.$/, " The hub's copy is at fault, so choose another.");
    }
    throw explainFileError(error, "write", tmpdir());
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true, maxRetries: 2 });
  }
}

async function fetchSafetensorsHeader(hub: HubClient, file: RemoteFile, path: string): Promise<void> {
  const start = await hub.readPart(file, 0, FIRST_STEP_BYTES);
  appendFileSync(path, start);
  const headerBytes = start.length < 8 ? 0 : Number(start.readBigUInt64LE());
  // A larger one is left for the reader to refuse.
  if (headerBytes <= MAX_HEADER_BYTES)
    appendFileSync(path, await hub.readPart(file, start.length, 8 + headerBytes - start.length));
}

/** Small integer tensors hold settings, such as the n-gram hash's, which building a model reads. */
async function withIntegers(
  checkpoint: Checkpoint,
  hub: HubClient,
  files: ReadonlyMap<string, RemoteFile>,
): Promise<Checkpoint> {
  const wanted: TensorLocation[] = [];
  for (const tensor of checkpoint.tensors.values())
    if (tensor.encoding.name === "I64" && tensor.bytes <= MAX_INTEGER_TENSOR_BYTES) wanted.push(tensor);
  if (wanted.length === 0) return checkpoint;
  const tensors = new Map(checkpoint.tensors);
  const fetchOne = async (tensor: TensorLocation, index: number): Promise<void> => {
    const file = `${tensor.file}.${index}`;
    appendFileSync(file, await hub.readPart(files.get(tensor.file) as RemoteFile, tensor.offset, tensor.bytes));
    tensors.set(tensor.name, { ...tensor, file, offset: 0 });
  };
  await pMap(wanted.slice(0, MAX_INTEGER_TENSORS), fetchOne, PARALLEL);
  return { ...checkpoint, tensors };
}

async function openFolder(
  hub: HubClient,
  folder: string,
  files: ReadonlyMap<string, RemoteFile>,
  aspect: Aspect,
  options: OpenOptions,
): Promise<Checkpoint> {
  const names = Array.from(files.values(), ({ path }: RemoteFile): string => path);
  const companions = chooseCompanions(names);
  const fetchOne = async ([path, file]: [string, RemoteFile]): Promise<void> => {
    if (VOCABULARIES.includes(file.path) && aspect !== "tokenizer") {
      // A plan asks only for the size of these, which can be 30 MB.
      appendFileSync(path, new Uint8Array());
      truncateSync(path, Math.min(file.bytes, MAX_TEXT_BYTES));
    } else if (companions.includes(file.path) || file.path === SAFETENSORS_INDEX) {
      appendFileSync(path, await hub.readSmallFile(file));
    } else if (aspect === "tensors") {
      await fetchSafetensorsHeader(hub, file, path);
    }
  };
  await pMap(files, fetchOne, PARALLEL);
  const checkpoint = openSafetensors(folder, aspect === "tensors" ? names : [], options);
  return withIntegers({ ...checkpoint, name: titleOf(hub.name.repo, "") ?? checkpoint.name }, hub, files);
}

/** Reads the headers of one repository's models. */
export class RemoteHeaders {
  /**
   * The tokenizer's lists in the last GGUF, as they are stored. They are nearly all of a header, some 10 MB, and are
   * the same in each of a model's twenty quantisations.
   */
  private knownLists: readonly Buffer[] = [];

  /** The checkpoint is good only while `use` runs. It holds no weights. */
  open<T>(model: RemoteModel, aspect: Aspect, use: (checkpoint: Checkpoint) => T | Promise<T>): Promise<T> {
    const { client } = model.repository;
    return inTemporaryFolder(client.title, async (folder: string): Promise<T> => {
      const files = new Map(model.files.map((file): [string, RemoteFile] => [join(folder, file.path), file]));
      for (const path of files.keys()) mkdirSync(dirname(path), { recursive: true });
      const options: OpenOptions = { headersOnly: (path: string): number => files.get(path)?.bytes ?? 0 };
      if (model.entry === "") return use(await openFolder(client, folder, files, aspect, options));
      const known = aspect === "tokenizer" ? [] : this.knownLists;
      await pMap(files, ([path, file]) => this.fetchGgufHeader(client, file, path, known), PARALLEL);
      return use(openGguf(join(folder, model.entry), options));
    });
  }

  private async fetchGgufHeader(
    hub: HubClient,
    file: RemoteFile,
    path: string,
    known: readonly Buffer[],
  ): Promise<void> {
    let head = Buffer.alloc(0);
    const extend = (...pieces: Buffer[]): void => {
      for (const piece of pieces) appendFileSync(path, piece);
      head = Buffer.concat([head, ...pieces]);
    };
    for (let step = FIRST_STEP_BYTES; ; step = Math.min(4 * step, Math.max(STEADY_STEP_BYTES, head.length / 2))) {
      extend(await hub.readPart(file, head.length, Math.ceil(step)));
      for (const list of known) {
        const start = head.indexOf(list.subarray(0, ANCHOR_BYTES));
        if (start < 0 || start + list.length <= head.length) continue;
        const next = await hub.readPart(file, start + list.length - ANCHOR_BYTES, FIRST_STEP_BYTES);
        if (!next.subarray(0, ANCHOR_BYTES).equals(list.subarray(-ANCHOR_BYTES))) continue;
        extend(list.subarray(head.length - start), next.subarray(ANCHOR_BYTES));
        step = FIRST_STEP_BYTES;
      }
      try {
        return this.rememberLists(head, readGgufFile(path, file.bytes));
      } catch (error) {
        if (!(error instanceof HeaderCutShort) || head.length === file.bytes) throw error;
      }
    }
  }

  private rememberLists(head: Buffer, { lists }: GgufFile): void {
    const large = [...lists.values()].filter(({ bytes }): boolean => bytes > FIRST_STEP_BYTES);
    if (large.length === 0) return;
    this.knownLists = large.map(({ offset, bytes }) => head.subarray(offset - LIST_PREFIX_BYTES, offset + bytes));
  }
}
