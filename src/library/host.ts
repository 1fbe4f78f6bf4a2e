import { type ChatFormat, chatFormatOf } from "../chat/format.js";
import { Engine, modelClosed } from "../engine/worker/client.js";
import type { Methods } from "../engine/worker/rpc.js";
import type { Loaded } from "../engine/worker/service.js";
import { type TierwiseError, withCode } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { type EmbeddingSettings, readEmbeddingSettings } from "../formats/embedding-settings.js";
import { identityOf, modelChanged, weightFiles } from "../formats/identity.js";
import { openCheckpoint } from "../formats/open.js";
import { readChatSettings } from "../formats/tokenizer/chat-settings.js";
import { loadTokenizer } from "../formats/tokenizer/vocabulary.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { type CheckedLoadOptions, warn } from "./load-options.js";
import { type TextLimits, withAnswerMemory } from "./memory.js";
import { TextThread } from "./text-thread/client.js";

/** One load of a model: its two threads, and what the calling thread needs to read their tokens. */
export interface Instance<Service extends Methods<Service>> {
  engine: Engine;
  text: TextThread<Service>;
  loaded: Loaded;
  tokenizer: Tokenizer;
  format: ChatFormat;
  /** Or why the model cannot give embeddings. */
  embedding: EmbeddingSettings | TierwiseError;
  /** Those that hold the weights. */
  files: string[];
}

export interface HostOptions extends CheckedLoadOptions {
  /** The module that the text thread runs. */
  textEntry: URL;
  limits: TextLimits;
}

/** Of the GPUs that hold a part of the model. */
export const cardNames = ({ gpu }: Pick<Loaded, "gpu">): string[] =>
  gpu.cards.filter(({ usedBytes }) => usedBytes > 0).map(({ name }) => name);

async function loadInstance<Service extends Methods<Service>>(
  checkpoint: Checkpoint,
  { runtime, prefixDiskBytes, signal, onProgress, onNotice = warn, textEntry, limits }: HostOptions,
): Promise<Instance<Service>> {
  const { path, name } = checkpoint;
  const identity = identityOf(checkpoint);
  const request = { path, name, options: withAnswerMemory(checkpoint, runtime, limits), prefixDiskBytes };
  const engine = new Engine(onNotice);
  let text: TextThread<Service> | undefined;
  const loadText = async (): Promise<Pick<Instance<Service>, "tokenizer" | "format" | "embedding" | "text">> => {
    const tokenizer = loadTokenizer(checkpoint);
    const settings = readChatSettings(checkpoint, tokenizer);
    const { promptBytes, heapBytes } = limits;
    text = new TextThread(textEntry, { name, vocabulary: tokenizer.vocabulary, settings, promptBytes }, heapBytes);
    const embedding = readEmbeddingSettings(checkpoint, tokenizer, settings);
    return { tokenizer, format: chatFormatOf(name, settings, tokenizer), embedding, text };
  };
  try {
    // The worker reads the weights while this thread reads the tokenizer.
    const [loaded, textSide] = await Promise.all([
      engine.call("load", request, { signal, onEvent: (step) => onProgress?.({ phase: "load", ...step }) }),
      loadText(),
    ]);
    if (loaded.identity !== identity) throw modelChanged(path);
    return { engine, loaded, ...textSide, files: weightFiles(checkpoint) };
  } catch (error) {
    // Closing waits for a load that is under way, and the caller should not have to.
    Promise.all([engine.close(), text?.close(modelClosed())]).catch(() => {});
    throw error;
  }
}

async function closeInstance<Service extends Methods<Service>>(
  { engine, text }: Instance<Service>,
  reason: Error,
): Promise<void> {
  await Promise.all([engine.close(reason), text.close(reason)]);
}

/** Keeps a model loaded. After its files have changed, nothing of the old load can be trusted, so it is loaded again. */
export class ModelHost<Service extends Methods<Service>> {
  readonly name: string;
  readonly #path: string;
  readonly #closing = new AbortController();
  #checking?: Promise<void>;
  #reloading?: Promise<Instance<Service>>;

  private constructor(
    { name, path }: Checkpoint,
    readonly options: HostOptions,
    /** The latest load, which may be of files that have changed since. */
    public current: Instance<Service>,
  ) {
    this.name = name;
    this.#path = path;
  }

  static async load<Service extends Methods<Service>>(
    checkpoint: Checkpoint,
    options: HostOptions,
  ): Promise<ModelHost<Service>> {
    return new ModelHost(checkpoint, options, await loadInstance<Service>(checkpoint, options));
  }

  /** The load to use now. If the files have changed, it loads them again, or throws why it cannot. */
  async ready(): Promise<Instance<Service>> {
    // A busy engine would answer only after its pass, and its own answers check the files. Any other failure of the
    // check will be met again by the call that follows.
    const { engine } = this.current;
    if (engine.isIdle) this.#checking = engine.call("checkFiles", undefined).catch(() => {});
    await this.#checking;
    const { change } = this.current.engine;
    if (!change) return this.current;
    this.#reloading ??= this.#reload(change).finally(() => (this.#reloading = undefined));
    return this.#reloading;
  }

  async close(): Promise<void> {
    this.#closing.abort(modelClosed());
    await this.#reloading?.catch(() => {});
    await closeInstance(this.current, this.#closing.signal.reason);
  }

  async #reload(change: Error): Promise<Instance<Service>> {
    const { signal } = this.#closing;
    // The budget has room for one load only.
    await closeInstance(this.current, change);
    signal.throwIfAborted();
    try {
      const checkpoint = openCheckpoint(this.#path, { name: this.name });
      this.current = await loadInstance(checkpoint, { ...this.options, signal });
    } catch (error) {
      throw withCode(error, "load_failed");
    }
    (this.options.onNotice ?? warn)(`The files of ${this.name} have changed, so it was loaded again.`);
    return this.current;
  }
}
