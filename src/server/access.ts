import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { BlockList, isIP } from "node:net";
import { hostname } from "node:os";
import { HttpError } from "./errors.js";

export interface Access {
  /** The address that the server listens on. */
  host: string;
  apiKey?: string;
  /** In lower case. `*` allows any. */
  allowedHosts: string[];
  allowedOrigins: string[];
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8, "ipv4");
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? host.toLowerCase() === "localhost" : LOOPBACK.check(host, family === 4 ? "ipv4" : "ipv6");
}

/** The name or address in a Host header, without its port or brackets. */
export function hostName(header: string): string | undefined {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?$/i.exec(header);
  return (match?.[1] ?? match?.[2])?.toLowerCase();
}

const includes = (allowed: string[], value: string): boolean => allowed.includes("*") || allowed.includes(value);

/** A web page can point a name of its own at this machine, and would then count as the server's own origin. */
export function checkHost({ headers }: IncomingMessage, { host, allowedHosts }: Access): void {
  const name = hostName(headers.host ?? "") ?? "";
  if (isLoopback(name) || includes(allowedHosts, name)) return;
  if (!isLoopback(host) && (isIP(name) || [host, hostname()].some((own) => own.toLowerCase() === name))) return;
  const quoted = JSON.stringify(headers.host ?? "");
  throw new HttpError(403, `The Host ${quoted} is not allowed. Start the server with --allow-host to allow it.`);
}

/** Refuses other sites' pages, and tells the browser of those that are allowed. */
export function checkOrigin({ headers }: IncomingMessage, response: ServerResponse, access: Access): void {
  const origin = headers.origin?.toLowerCase();
  const host = headers.host?.toLowerCase();
  if (origin === undefined || origin === `http://${host}` || origin === `https://${host}`) return;
  if (!includes(access.allowedOrigins, origin)) {
    const quoted = JSON.stringify(origin);
    throw new HttpError(403, `The Origin ${quoted} is not allowed. Start the server with --allow-origin to allow it.`);
  }
  response.setHeader("Vary", "Origin");
  response.setHeader("Access-Control-Allow-Origin", headers.origin ?? "");
  response.setHeader("Access-Control-Allow-Methods", "GET, POST");
  response.setHeader("Access-Control-Allow-Headers", headers["access-control-request-headers"] ?? "");
  response.setHeader("Access-Control-Expose-Headers", "Retry-After, Request-Id, X-Request-Id");
}

/** Digests have one length, so comparing them tells nothing of the key's. */
const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

export function checkKey({ headers }: IncomingMessage, { apiKey }: Access): void {
  if (apiKey === undefined) return;
  const offered = [/^bearer +(.*)$/i.exec(headers.authorization ?? "")?.[1], headers["x-api-key"]];
  if (offered.some((key) => typeof key === "string" && timingSafeEqual(digest(key), digest(apiKey)))) return;
  throw new HttpError(401, 'The API key is missing or wrong. Send it as "Authorization: Bearer KEY" or as x-api-key.');
}
