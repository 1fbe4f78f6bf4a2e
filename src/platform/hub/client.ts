import { setTimeout as sleep } from "node:timers/promises";
import type { ListFileEntry } from "@huggingface/hub";
import { formatBytes, TierwiseError } from "../../errors.js";
import { errorCode } from "../file-errors.js";
import { MAX_TEXT_BYTES } from "../files.js";
import { formatHubName, type HubName } from "./name.js";
import { HubError, PassingFailure, refusalOf } from "./refusals.js";
import { hubEndpoint, hubToken, offlineVariable, proxyFor, silenceLimitMs } from "./settings.js";

const MAX_ATTEMPTS = 6;
/** The hub counts requests in windows of five minutes. A longer wait is left to the user. */
const MAX_WAIT_MS = 600_000;
/** For a question whose answer we can do without. */
const BRIEF_LIMIT_MS = 5000;

export interface RemoteFile {
  readonly path: string;
  readonly bytes: number;
  /** Large files have a SHA-256 of their content. Small ones have git's SHA-1, which also covers a short prefix. */
  readonly checksum: { readonly kind: "sha256" | "git"; readonly hex: string };
}

export interface ClientOptions {
  readonly signal?: AbortSignal;
  readonly onNotice?: (message: string) => void;
  /** In place of `HF_ENDPOINT`. */
  readonly hubUrl?: string;
  /** The wait after a first failure. It doubles with each further one. */
  readonly firstRetryMs?: number;
}

function asPassingFailure(error: unknown): Error {
  if (error instanceof TierwiseError || error instanceof PassingFailure) return error;
  let cause = error;
  while (cause instanceof Error && cause.cause) cause = cause.cause;
  const proxyStatus = cause instanceof Error && /^Proxy response \((\d+)\)/.exec(cause.message)?.[1];
  // Only the code is kept, because fetch may quote the request's headers, and so the token.
  return new PassingFailure(
    proxyStatus ? `the proxy answered ${proxyStatus}` : (errorCode(cause) ?? "no valid answer"),
  );
}

function toRemoteFile({ path, size, oid = "", lfs }: ListFileEntry): RemoteFile {
  if (typeof path !== "string" || !Number.isSafeInteger(size) || size < 0) throw new PassingFailure("a bad file list");
  return { path, bytes: size, checksum: lfs ? { kind: "sha256", hex: lfs.oid } : { kind: "git", hex: oid } };
}

/** Node's own fetch ignores the proxy variables. The agent applies `NO_PROXY` to each redirect. */
async function fetchThrough(proxy: string): Promise<typeof fetch> {
  const undici = await import("undici");
  const dispatcher = new undici.EnvHttpProxyAgent({ httpProxy: proxy, httpsProxy: proxy, proxyTunnel: false });
  const proxied: typeof undici.fetch = (url, options) => undici.fetch(url, { ...options, dispatcher });
  return proxied as unknown as typeof fetch;
}

/** One revision of one repository on a hub. */
export class HubClient {
  /** Its name in messages. */
  readonly title: string;
  readonly signal: AbortSignal | undefined;
  private readonly hubUrl: string;
  private readonly token: ReturnType<typeof hubToken>;
  private readonly proxy: ReturnType<typeof proxyFor>;
  private readonly smallFiles = new Map<string, Buffer>();
  private fetcher?: Promise<typeof fetch>;
  private announcedWaitEndMs = 0;

  constructor(
    readonly name: HubName,
    private readonly options: ClientOptions,
  ) {
    const offline = offlineVariable();
    if (offline) {
      throw new TierwiseError(
        `${formatHubName(name)} is not on this machine, and ${offline} forbids asking the hub. ` +
          "Unset it, or choose a model that `tierwise list` shows.",
      );
    }
    this.title = formatHubName({ ...name, quant: undefined });
    this.signal = options.signal;
    this.hubUrl = options.hubUrl ?? hubEndpoint();
    this.token = hubToken();
    this.proxy = proxyFor(this.hubUrl);
  }

  /** Repeats `attempt` after passing failures. One that moved `progress` on does not count against it. */
  async retrying<T>(
    what: string,
    attempt: () => Promise<T>,
    { progress, attempts = MAX_ATTEMPTS }: { progress?: () => number; attempts?: number } = {},
  ): Promise<T> {
    let furthest = progress?.() ?? 0;
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        this.signal?.throwIfAborted();
        if (!(error instanceof PassingFailure)) throw error;
        if (progress && progress() > furthest) [furthest, failures] = [progress(), 1];
        if (failures === attempts || (error.waitMs ?? 0) > MAX_WAIT_MS) throw this.givingUp(what, error, furthest > 0);
        if (error.waitMs) this.announceWait(error.waitMs, error.message);
        const waitMs = error.waitMs ?? (this.options.firstRetryMs ?? 250) * 2 ** (failures - 1);
        await sleep(waitMs, undefined, { signal: this.signal });
      }
    }
  }

  /** `isOptional` allows one brief attempt. */
  async listFiles(isOptional: boolean): Promise<Map<string, RemoteFile>> {
    const { listFiles } = await import("@huggingface/hub");
    const limitMs = isOptional ? BRIEF_LIMIT_MS : silenceLimitMs();
    const fetchPage = (url: string | URL | Request): Promise<Response> =>
      this.request(String(url), { accept: "application/json" }, AbortSignal.timeout(limitMs));
    const { repo: name, revision } = this.name;
    const query = { repo: { type: "model", name }, revision, hubUrl: this.hubUrl, recursive: true } as const;
    const attempt = async (): Promise<Map<string, RemoteFile>> => {
      const files = new Map<string, RemoteFile>();
      try {
        for await (const entry of listFiles({ ...query, fetch: fetchPage })) {
          if (entry.type === "file") files.set(entry.path, toRemoteFile(entry));
        }
      } catch (error) {
        throw asPassingFailure(error);
      }
      return files;
    };
    return this.retrying("the file list", attempt, { attempts: isOptional ? 1 : MAX_ATTEMPTS });
  }

  /**
   * A file's bytes from `start`, to `end` or further. The hub library's own download cannot be used to resume, because
   * it hides whether the server honoured the range.
   */
  async *read(path: string, start: number, end: number): AsyncGenerator<Uint8Array> {
    const steps = [this.name.revision ?? "main", ...path.split("/")].map(encodeURIComponent);
    const url = `${this.hubUrl}/${this.name.repo}/resolve/${steps.join("/")}`;
    const connection = new AbortController();
    const silence = setTimeout((): void => connection.abort(), silenceLimitMs());
    try {
      const response = await this.request(url, { range: `bytes=${start}-${end - 1}` }, connection.signal);
      let position = Number(/^bytes (\d+)-/.exec(response.headers.get("content-range") ?? "")?.[1] ?? 0);
      if (position > start) throw new PassingFailure("the wrong part of the file");
      for await (const chunk of response.body ?? []) {
        silence.refresh();
        if (position + chunk.length > start) yield chunk.subarray(Math.max(start - position, 0));
        position += chunk.length;
      }
      if (position < end) throw new PassingFailure("the answer ended early");
    } catch (error) {
      throw asPassingFailure(error);
    } finally {
      clearTimeout(silence);
      connection.abort();
    }
  }

  /** Up to `bytes` from `start`; fewer where the file ends. */
  async readPart(file: RemoteFile, start: number, bytes: number): Promise<Buffer> {
    const wantedBytes = Math.min(bytes, file.bytes - start);
    if (wantedBytes <= 0) return Buffer.alloc(0);
    return this.retrying(file.path, async (): Promise<Buffer> => {
      const chunks: Uint8Array[] = [];
      let doneBytes = 0;
      for await (const chunk of this.read(file.path, start, start + wantedBytes)) {
        chunks.push(chunk);
        doneBytes += chunk.length;
        // A server that ignores the range would go on to send all the weights.
        if (doneBytes > wantedBytes) break;
      }
      return Buffer.concat(chunks, wantedBytes);
    });
  }

  /** All of a file of settings or words. It is fetched once. */
  async readSmallFile(file: RemoteFile): Promise<Buffer> {
    if (file.bytes > MAX_TEXT_BYTES) {
      throw new TierwiseError(
        `${file.path} of ${this.title} is over ${formatBytes(MAX_TEXT_BYTES)}, too large for a text file. ` +
          "Choose another repository.",
      );
    }
    const content = this.smallFiles.get(file.path) ?? (await this.readPart(file, 0, file.bytes));
    this.smallFiles.set(file.path, content);
    return content;
  }

  private async request(url: string, headers: Record<string, string>, timeout: AbortSignal): Promise<Response> {
    // The token goes to the hub alone. fetch drops it at a redirect to another origin.
    const token = url.startsWith(`${this.hubUrl}/`) ? this.token : undefined;
    this.fetcher ??= this.proxy ? fetchThrough(this.proxy.value) : Promise.resolve(fetch);
    const response = await (await this.fetcher)(url, {
      headers: token ? { ...headers, authorization: `Bearer ${token.value}` } : headers,
      signal: this.signal ? AbortSignal.any([this.signal, timeout]) : timeout,
    });
    if (response.ok) return response;
    throw await refusalOf(response, this.name, this.hubUrl, token);
  }

  /** Requests that run together are all told to wait, and the user needs to hear it once. */
  private announceWait(waitMs: number, cause: string): void {
    if (Date.now() < this.announcedWaitEndMs) return;
    this.announcedWaitEndMs = Date.now() + waitMs;
    this.options.onNotice?.(`Waiting ${Math.ceil(waitMs / 1000)} s, as the hub asks (${cause}).`);
  }

  private givingUp(what: string, { message, remedy, waitMs }: PassingFailure, resumes: boolean): HubError {
    const route = this.proxy ? `, with ${this.proxy.origin} set` : "";
    const wait = waitMs ? ` It asks for a wait of ${Math.ceil(waitMs / 1000)} s.` : "";
    return new HubError(
      `Cannot download ${what} of ${this.title} from ${this.hubUrl}${route} (${message}).${wait} ` +
        `${remedy}${resumes ? ": the download resumes where it stopped" : ""}.`,
    );
  }
}
