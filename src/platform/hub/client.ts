import { setTimeout as sleep } from "node:timers/promises";
import type { ListFileEntry } from "@huggingface/hub";
import { TierwiseError } from "../../errors.js";
import { errorCode } from "../file-errors.js";

const MAX_ATTEMPTS = 6;
/** A connection that is silent for this long is given up, and tried again. */
const SILENCE_MS = 60_000;

export interface RemoteFile {
  readonly path: string;
  readonly bytes: number;
  /** Large files have a SHA-256 of their content. Small ones have git's SHA-1, which also covers a short prefix. */
  readonly checksum: { readonly kind: "sha256" | "git"; readonly hex: string };
}

/** A failure that another attempt may not meet. */
class PassingFailure extends Error {}

function asPassingFailure(error: unknown): Error {
  if (error instanceof TierwiseError || error instanceof PassingFailure) return error;
  // Only the code is kept, because fetch may quote the request's headers, and so the token.
  const code = error instanceof Error ? errorCode(error.cause) : undefined;
  return new PassingFailure(code ?? "no valid answer");
}

function toRemoteFile({ path, size, oid = "", lfs }: ListFileEntry): RemoteFile {
  if (typeof path !== "string" || !Number.isSafeInteger(size) || size < 0) throw new PassingFailure("a bad file list");
  return { path, bytes: size, checksum: lfs ? { kind: "sha256", hex: lfs.oid } : { kind: "git", hex: oid } };
}

/** One repository on a hub. */
export class HubClient {
  constructor(
    readonly repo: string,
    private readonly hubUrl: string,
    private readonly firstRetryMs: number,
    readonly signal: AbortSignal | undefined,
  ) {}

  /** Repeats `attempt` after passing failures. One that moved `progress` on does not count against it. */
  async retrying<T>(what: string, attempt: () => Promise<T>, progress?: () => number): Promise<T> {
    let furthest = progress?.() ?? 0;
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        this.signal?.throwIfAborted();
        if (!(error instanceof PassingFailure)) throw error;
        if (progress && progress() > furthest) [furthest, failures] = [progress(), 1];
        if (failures === MAX_ATTEMPTS) {
          throw new TierwiseError(
            `Cannot download ${what} of hf:${this.repo} from ${this.hubUrl} (${error.message}). ` +
              "Check the connection and try again: the download resumes where it stopped.",
          );
        }
        await sleep(this.firstRetryMs * 2 ** (failures - 1), undefined, { signal: this.signal });
      }
    }
  }

  async listFiles(): Promise<Map<string, RemoteFile>> {
    const { listFiles } = await import("@huggingface/hub");
    const fetchPage = (url: string | URL | Request): Promise<Response> =>
      this.request(String(url), { accept: "application/json" }, AbortSignal.timeout(SILENCE_MS));
    return this.retrying("the file list", async (): Promise<Map<string, RemoteFile>> => {
      const files = new Map<string, RemoteFile>();
      const repo = { type: "model", name: this.repo } as const;
      try {
        for await (const entry of listFiles({ repo, hubUrl: this.hubUrl, recursive: true, fetch: fetchPage })) {
          if (entry.type === "file") files.set(entry.path, toRemoteFile(entry));
        }
      } catch (error) {
        throw asPassingFailure(error);
      }
      return files;
    });
  }

  /**
   * A file's bytes from `start`, to `end` or further. The hub library's own download cannot be used to resume, because
   * it hides whether the server honoured the range.
   */
  async *read(path: string, start: number, end: number): AsyncGenerator<Uint8Array> {
    const url = `${this.hubUrl}/${this.repo}/resolve/main/${path.split("/").map(encodeURIComponent).join("/")}`;
    const connection = new AbortController();
    const silence = setTimeout((): void => connection.abort(), SILENCE_MS);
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

  private async request(url: string, headers: Record<string, string>, timeout: AbortSignal): Promise<Response> {
    // The token goes to the hub alone. fetch drops it at a redirect to another origin.
    const token = url.startsWith(`${this.hubUrl}/`) ? process.env.HF_TOKEN?.trim() : undefined;
    const response = await fetch(url, {
      headers: token ? { ...headers, authorization: `Bearer ${token}` } : headers,
      signal: this.signal ? AbortSignal.any([this.signal, timeout]) : timeout,
    });
    if (response.ok) return response;
    await response.body?.cancel();
    throw this.refusal(response);
  }

  private refusal({ status, headers }: Response): Error {
    if (status >= 500 || status === 408 || status === 429) return new PassingFailure(`status ${status}`);
    const login = "set HF_TOKEN to the access token of an account that";
    return new TierwiseError(
      headers.get("x-error-code") === "GatedRepo"
        ? `hf:${this.repo} is gated. Accept its terms at ${this.hubUrl}/${this.repo}, and ${login} did so.`
        : `hf:${this.repo} was not found, or is private or gated (status ${status}). Check the name, or ${login} may read it.`,
    );
  }
}
