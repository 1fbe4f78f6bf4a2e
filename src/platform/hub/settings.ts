// huggingface_hub's environment, read as it reads it. @huggingface/hub knows only the cache's variables, and expands
// neither `~` nor `$NAME` in them.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { TierwiseError } from "../../errors.js";
import { readText } from "../files.js";

const DEFAULT_TIMEOUT_SECONDS = 60;

const isOn = (value: string | undefined): boolean => /^(1|on|yes|true)$/i.test(value ?? "");

const expanded = (path: string): string =>
  resolve(
    path
      .replace(/^~(?=$|[\\/])/, homedir)
      .replace(/\$(\w+)|\$\{(\w+)\}/g, (whole, plain, braced) => process.env[plain ?? braced] ?? whole),
  );

const hubHome = (): string =>
  expanded(process.env.HF_HOME || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"));

export const hubCacheFolder = (): string =>
  expanded(process.env.HF_HUB_CACHE || process.env.HUGGINGFACE_HUB_CACHE || join(hubHome(), "hub"));

/** The hub's address, with no slash at its end. */
export function hubEndpoint(): string {
  const endpoint = process.env.HF_ENDPOINT || "https://huggingface.co";
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username) return url.href.replace(/\/+$/, "");
  throw new TierwiseError("HF_ENDPOINT must be an address such as https://mirror.example, with no user name in it.");
}

/** The variable that forbids using the network, if one does. */
export function offlineVariable(): string | undefined {
  const name = process.env.HF_HUB_OFFLINE ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
  return isOn(process.env[name]) ? name : undefined;
}

/** How long a connection may be silent. */
export function silenceLimitMs(): number {
  const seconds = Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT);
  // Node's timers end at 2^31 ms.
  return Math.min(Math.ceil((seconds > 0 ? seconds : DEFAULT_TIMEOUT_SECONDS) * 1000), 2 ** 31 - 1);
}

/** A secret, and the variable or file that it came from. Messages name only the latter. */
export interface Credential {
  readonly value: string;
  readonly origin: string;
}

const firstVariable = (names: readonly string[]): Credential | undefined =>
  names
    .map((origin: string): Credential => ({ value: process.env[origin]?.trim() ?? "", origin }))
    .find(({ value }: Credential): boolean => value !== "");

function storedToken(): Credential | undefined {
  const origin = expanded(process.env.HF_TOKEN_PATH || join(hubHome(), "token"));
  const value = existsSync(origin) ? readText(origin).trim() : "";
  return value === "" ? undefined : { value, origin };
}

export function hubToken(): Credential | undefined {
  if (isOn(process.env.HF_HUB_DISABLE_IMPLICIT_TOKEN)) return undefined;
  const token = firstVariable(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]) ?? storedToken();
  if (!token || /^[!-~]+$/.test(token.value)) return token;
  throw new TierwiseError(`The token in ${token.origin} has characters that no token has. Set it again.`);
}

/** The proxy for addresses like `url`. Its own address may hold a password. */
export function proxyFor(url: string): Credential | undefined {
  const names = [url.startsWith("https:") ? "https_proxy" : "http_proxy", "all_proxy"];
  const proxy = firstVariable(names.flatMap((name: string): string[] => [name, name.toUpperCase()]));
  if (!proxy) return undefined;
  const value = proxy.value.includes("://") ? proxy.value.replace(/^socks5h:/, "socks5:") : `http://${proxy.value}`;
  if (URL.canParse(value) && /^(https?|socks5):/i.test(value)) return { ...proxy, value };
  throw new TierwiseError(`${proxy.origin} must be the address of an HTTP or SOCKS5 proxy, such as http://proxy:3128.`);
}
