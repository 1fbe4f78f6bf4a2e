import type { PageStatus, RequestState } from "../src/server/page-status.js";

export type { PageStatus, RequestState };

export type WirePart = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

export interface WireMessage {
  role: "system" | "user" | "assistant";
  content: string | WirePart[];
  reasoning_content?: string;
}

export interface ChatRequest {
  model?: string;
  messages: WireMessage[];
  temperature?: number;
  chat_template_kwargs?: { enable_thinking: boolean };
}

/** What the page reads of a chat completion's chunk. */
export interface Chunk {
  choices?: { delta: { content?: string; reasoning_content?: string }; finish_reason: string | null }[];
  usage?: { prompt_tokens: number; completion_tokens: number; prompt_tokens_details: { cached_tokens: number } } | null;
  error?: { message: string; code?: string | null };
}

/** What the page reads of an entry of `/v1/models`. */
export interface ListedModel {
  id: string;
  capabilities?: string[];
}

/** An error that the server sent. One inside a stream has the status 200. */
export class ServerError extends Error {
  readonly code?: string | null;

  constructor(
    readonly status: number,
    error: Chunk["error"],
  ) {
    super(error?.message ?? `The server, or a proxy before it, answered with status ${status}.`);
    this.code = error?.code;
  }
}

/** Paths are relative, so that the page also works under a proxy's prefix. */
async function call(path: string, key: string, init: RequestInit): Promise<Response> {
  const headers = { ...init.headers, ...(key !== "" && { "x-api-key": key }) };
  const response = await fetch(path, { ...init, headers });
  if (response.ok) return response;
  const body: Chunk = await response.json().catch(() => ({}));
  throw new ServerError(response.status, body.error);
}

/** With a `requestId`, the status also says how far that request has come. */
export async function fetchStatus(key: string, signal: AbortSignal, requestId?: string): Promise<PageStatus> {
  return (await call(requestId ? `status?request=${requestId}` : "status", key, { signal })).json();
}

/** The models that can chat. */
export async function fetchModels(key: string, signal: AbortSignal): Promise<ListedModel[]> {
  const { data }: { data: ListedModel[] } = await (await call("v1/models", key, { signal })).json();
  return data.filter(({ capabilities }) => !capabilities?.includes("embedding"));
}

export async function* streamChat(
  request: ChatRequest,
  { key, requestId, signal }: { key: string; requestId: string; signal: AbortSignal },
): AsyncGenerator<Chunk> {
  const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
  const headers = { "Content-Type": "application/json", "X-Request-Id": requestId };
  const response = await call("v1/chat/completions", key, { method: "POST", headers, body, signal });
  const reader = (response.body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) {
      if (event === "data: [DONE]") return;
      if (!event.startsWith("data: ")) continue;
      const chunk: Chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new ServerError(response.status, chunk.error);
      yield chunk;
    }
  }
  throw new Error("The stream ended before its last event.");
}
