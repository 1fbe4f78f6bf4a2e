import { TierwiseError } from "../../errors.js";
import { sum } from "../../numbers.js";
import { ggufModelNames, ggufStem, partNames, SAFETENSORS_INDEX, staysInFolder } from "../file-names.js";
import { decodeText } from "../files.js";
import { parseJsonObject } from "../json.js";
import { hasSafetensorsModel, modelsMeant, onlyOne, quantFor, safetensorsFiles, unclearChoice } from "./choice.js";
import { type ClientOptions, HubClient, type RemoteFile } from "./client.js";
import type { HubName } from "./name.js";
import { chooseSideFiles, type PlacedFile } from "./side-files.js";

/** A model of which only the files' names and sizes are known so far. */
export interface RemoteModel {
  readonly repository: HubRepository;
  /** What to open: a GGUF's first part, or "" for a folder of safetensors. */
  readonly entry: string;
  readonly files: readonly RemoteFile[];
  readonly bytes: number;
}

/** The models in one revision of a repository. */
export class HubRepository {
  private readonly names: readonly string[];
  private readonly ggufs: readonly string[];

  private constructor(
    readonly client: HubClient,
    private readonly files: ReadonlyMap<string, RemoteFile>,
  ) {
    this.names = [...files.keys()];
    this.ggufs = ggufModelNames(this.names);
  }

  /** `isOptional` is for a caller that can go on without the hub, and should not be kept waiting. */
  static async open(name: HubName, options: ClientOptions, isOptional = false): Promise<HubRepository> {
    const client = new HubClient(name, options);
    return new HubRepository(client, await client.listFiles(isOptional));
  }

  /** The entry that `quant` means, if it means one. */
  entryFor(quant: string | undefined): string | undefined {
    return quant === undefined && hasSafetensorsModel(this.names) ? "" : onlyOne(modelsMeant(this.ggufs, quant));
  }

  /** The `:QUANT` of each GGUF model. */
  quantisations(): string[] {
    const byStem = new Map(this.ggufs.map((entry: string): [string, string] => [ggufStem(entry), entry]));
    return Array.from(byStem.values(), (entry: string): string => quantFor(entry, this.ggufs));
  }

  async choose(quant: string | undefined): Promise<RemoteModel> {
    const entry = this.entryFor(quant);
    if (entry === undefined) throw unclearChoice({ ...this.client.name, quant }, this.names);
    const names = entry === "" ? safetensorsFiles(this.names, await this.readIndex()) : partNames(entry);
    const files = names.map((name: string): RemoteFile => this.file(name));
    return { repository: this, entry, files, bytes: sum(files.map(({ bytes }: RemoteFile): number => bytes)) };
  }

  sideFilesOf(entry: string): PlacedFile[] {
    return entry === "" ? [] : chooseSideFiles(entry, this.files).filter(({ target }) => staysInFolder(target));
  }

  private file(name: string): RemoteFile {
    const file = this.files.get(name);
    if (file && staysInFolder(name)) return file;
    const fault = file ? "has a file with the unsafe name" : "lacks the model's file";
    throw new TierwiseError(`${this.client.title} ${fault} ${JSON.stringify(name)}. Choose another repository.`);
  }

  private async readIndex(): Promise<Record<string, unknown> | undefined> {
    const file = this.files.get(SAFETENSORS_INDEX);
    if (!file) return undefined;
    const text = decodeText(await this.client.readSmallFile(file));
    return parseJsonObject(text, `${SAFETENSORS_INDEX} of ${this.client.title}`, "Choose another repository.");
  }
}
