// What a hub's error answers mean.
import { TierwiseError } from "../../errors.js";
import { formatHubName, type HubName } from "./name.js";
import type { Credential } from "./settings.js";

const MAX_QUOTED_LENGTH = 200;

/** A failure to get something from the hub, which says nothing of the model. */
export class HubError extends TierwiseError {}

/** A failure that another attempt may not meet. */
export class PassingFailure extends Error {
  constructor(
    cause: string,
    readonly remedy = "Check the connection and try again",
    /** How long the server asked us to wait. */
    readonly waitMs?: number,
  ) {
    super(cause);
  }
}

/** The hub sends a `RateLimit` header with every answer. It counts only when no requests remain. */
function askedWaitMs(headers: Headers): number | undefined {
  const asked = /;\s*r=0\s*;\s*t=(\d+)/.exec(headers.get("ratelimit") ?? "")?.[1] ?? headers.get("retry-after") ?? "";
  const ms = /^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.now();
  return ms > 0 ? ms : undefined;
}

/** The hub's own words, which are in a header or else in a JSON body. */
async function hubMessage(response: Response, token: Credential | undefined): Promise<string> {
  const isJson = response.headers.get("content-type")?.includes("json");
  const body = isJson ? await response.json().catch((): void => {}) : await response.body?.cancel();
  const message = response.headers.get("x-error-message") ?? (body as { error?: unknown } | undefined)?.error;
  if (typeof message !== "string") return "";
  return (token ? message.replaceAll(token.value, "...") : message).slice(0, MAX_QUOTED_LENGTH);
}

/** The error for an answer that is no success. `token` is the one that was sent. */
export async function refusalOf(
  response: Response,
  name: HubName,
  hubUrl: string,
  token: Credential | undefined,
): Promise<Error> {
  const { status, headers } = response;
  const code = headers.get("x-error-code");
  const message = await hubMessage(response, token);
  const said = `status ${status}${message && `: ${message}`}`;
  const repo = formatHubName({ repo: name.repo });

  if (status === 429) {
    const remedy = token ? "Try again later" : "Try again later, or set HF_TOKEN, since accounts are allowed more";
    return new PassingFailure(`too many requests, ${said}`, remedy, askedWaitMs(headers));
  }
  if (status >= 500 || status === 408) return new PassingFailure(said, undefined, askedWaitMs(headers));
  const { origin, host } = new URL(response.url);
  if (response.redirected && origin !== new URL(hubUrl).origin && !code) {
    // Links to the CDN are signed and expire, and each attempt gets a new one.
    return new PassingFailure(
      `the hub allowed it, but its CDN at ${host} refused with ${said}`,
      `Check that no firewall, proxy or VPN blocks ${host}, and try again`,
    );
  }
  if (token && status === 401 && (!code || /expired|invalid credentials|revoked/i.test(message))) {
    return new HubError(
      `The hub rejected the token in ${token.origin} (${said}). It has expired or is wrong. Replace it, or for a ` +
        "public model set HF_HUB_DISABLE_IMPLICIT_TOKEN=1.",
    );
  }
  const login = `${token ? `replace the token in ${token.origin} with that` : "set HF_TOKEN to the access token"} of an account that`;
  if (code === "GatedRepo") {
    return new HubError(`${repo} is gated. Accept its terms at ${hubUrl}/${name.repo}, and ${login} did so.`);
  }
  if (code === "RevisionNotFound") {
    return new HubError(`${repo} has no branch, tag or commit called ${name.revision ?? "main"}. Check the name.`);
  }
  if (code !== "EntryNotFound" && (status === 401 || status === 404)) {
    return new HubError(`${repo} was not found, or is private (${said}). Check the name, or ${login} may read it.`);
  }
  const suspect = token ? `the permissions of the token in ${token.origin}` : "that no firewall or proxy blocks it";
  return new HubError(
    `${hubUrl} refused a request for ${repo} (${said}).${status === 403 ? ` Check ${suspect}.` : ""}`,
  );
}
