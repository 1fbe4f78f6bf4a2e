import * as z from "zod/mini";
import { formatBytes, TierwiseError } from "../errors.js";
import { type CompletionOptions, checkChatOptions } from "../library/answer-options.js";
import { sizeOrAuto } from "../library/fields.js";
import { checkOptions } from "../library/validate.js";
import { readText } from "../platform/files.js";
import { hostName, isLoopback } from "../server/access.js";
import type { ServerSettings } from "../server/server.js";
import { flagName, type ModelFlags } from "./flags.js";
import { showNotice } from "./progress.js";

/** The flags that stand in for what a request leaves out. */
const DEFAULTS = [
  "maxTokens",
  "temperature",
  "topK",
  "topP",
  "minP",
  "repetitionPenalty",
  "presencePenalty",
  "frequencyPenalty",
  "seed",
] as const;

export interface ServeFlags extends ModelFlags, Pick<CompletionOptions, (typeof DEFAULTS)[number]> {
  alias?: string[];
  embeddingModel?: string;
  embeddingContext?: number;
  host: string;
  port: number;
  apiKey?: string;
  apiKeyFile?: string;
  auth: boolean;
  allowHost?: string[];
  allowOrigin?: string[];
  queue: number;
  maxBody?: string;
  think?: boolean;
}

const BODY_BYTES = { least: 2 ** 10, usual: 8 * 2 ** 20, most: 256 * 2 ** 20 };
const KEEP_ALIVE_MS = 3000;
const MAX_PORT = 65_535;

function readKey({ apiKey, apiKeyFile }: ServeFlags): string | undefined {
  const key = apiKeyFile === undefined ? apiKey : readText(apiKeyFile).trim();
  if (key === undefined || /^[!-~]+$/.test(key)) return key;
  throw new TierwiseError("The API key must be one word of printable ASCII, so that a header can carry it.");
}

function bodyLimit({ maxBody }: ServeFlags): number {
  const { least, usual, most } = BODY_BYTES;
  const bytes = checkOptions(z.strictObject({ maxBody: sizeOrAuto() }), { maxBody }, flagName).maxBody ?? usual;
  if (bytes >= least && bytes <= most) return bytes;
  throw new TierwiseError(`--max-body must be from ${formatBytes(least)} to ${formatBytes(most)}, such as 16M.`);
}

function allowedHost(text: string): string {
  const name = text === "*" ? text : hostName(text);
  if (name !== undefined) return name;
  throw new TierwiseError(`--allow-host must be a name such as llm.example.com, or *, not ${JSON.stringify(text)}.`);
}

function allowedOrigin(text: string): string {
  if (/^(\*|[a-z][\w+.-]*:\/\/[^\s/*]+\/?)$/i.test(text)) return text.toLowerCase().replace(/\/$/, "");
  throw new TierwiseError(`--allow-origin must be such as https://example.com, or *, not ${JSON.stringify(text)}.`);
}

export function serverSettings(flags: ServeFlags): Omit<ServerSettings, "memory"> {
  const { port, queue, think } = flags;
  const host = flags.host.replace(/^\[(.*)\]$/, "$1");
  const apiKey = readKey(flags);
  if (host === "") throw new TierwiseError("--host needs an address, such as 127.0.0.1.");
  if (port > MAX_PORT) throw new TierwiseError(`--port must be from 0 to ${MAX_PORT}, not ${port}.`);
  if (!isLoopback(host) && apiKey === undefined && flags.auth) {
    throw new TierwiseError(
      `Other machines could use a server on ${host}. Give it an --api-key, or add --no-auth to let anyone in.`,
    );
  }
  return {
    host,
    port,
    apiKey,
    allowedHosts: (flags.allowHost ?? []).map(allowedHost),
    allowedOrigins: (flags.allowOrigin ?? []).map(allowedOrigin),
    queue,
    maxBodyBytes: bodyLimit(flags),
    keepAliveMs: KEEP_ALIVE_MS,
    think,
    defaults: checkChatOptions(Object.fromEntries(DEFAULTS.map((key) => [key, flags[key]])), flagName),
    log: showNotice,
  };
}
