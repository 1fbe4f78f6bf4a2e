import { readFileSync } from "node:fs";
import { request as forward } from "node:http";
import { join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { parseHubName } from "../../src/platform/hub/name.js";
import { pullModel } from "../../src/platform/hub/pull.js";
import { hubCacheFolder, proxyFor } from "../../src/platform/hub/settings.js";
import { freshMachine, listen, mockHub, named, pull, writeFiles } from "./mock-hub.js";

const FILES = named("m-Q8_0.gguf");
const setVariables = (variables) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
};
const refuse =
  (status, headers = {}, body = "") =>
  (response) =>
    response.writeHead(status, headers).end(body);

beforeEach(freshMachine);

describe("a name", () => {
  test.each([
    ["hf:a/b", undefined, undefined],
    ["hf:a/b@main:Q8_0", undefined, "Q8_0"],
    ["hf:a/b@refs/pr/3:x/m.gguf", "refs/pr/3", "x/m.gguf"],
    ["hf://a/b@v1/x/m.gguf", "v1", "x/m.gguf"],
    ["hf.co/a/b:Q4_K_M", undefined, "Q4_K_M"],
    ["https://huggingface.co/a/b/", undefined, undefined],
    ["https://huggingface.co/a/b/tree/refs%2Fpr%2F3/UD-Q2_K_XL", "refs/pr/3", "UD-Q2_K_XL"],
    ["https://huggingface.co/a/b/blob/v1/config.json", "v1", undefined],
    ["https://huggingface.co/a/b/resolve/main/x/m%20n.gguf?download=true", undefined, "x/m n.gguf"],
    ["https://huggingface.co/a/b?show_file_info=m.gguf", undefined, "m.gguf"],
    ["https://mirror.example/hub/a/b/blob/main/m.gguf", undefined, "m.gguf"],
  ])("%s is read", (text, revision, quant) => {
    vi.stubEnv("HF_ENDPOINT", "https://mirror.example/hub/");
    expect(parseHubName(text)).toEqual({ repo: "a/b", revision, quant });
  });

  test.each(["hf:", "hf:repo", "hf:../repo", "hf:owner/..", "hf:a/b/c", "hf:a/b:", "hf:a/b@..", "hf.co/datasets/a/b"])(
    "%s is refused",
    (text) => expect(() => parseHubName(text)).toThrow("Write hf:owner/repo"),
  );

  test("of another site is refused, and a path is none", () => {
    expect(() => parseHubName("https://other.example/a/b")).toThrow("set HF_ENDPOINT");
    expect(parseHubName("some/model.gguf")).toBeUndefined();
  });

  test("with a revision asks for it, keeps it apart, and shares the files that are the same", async () => {
    const hub = await mockHub(FILES);
    const pinned = await pull(hub, "@refs/pr/3");
    expect(hub.urls.map((url) => /\/(tree|resolve)\/([^/?]+)/.exec(url)[2])).toEqual(Array(2).fill("refs%2Fpr%2F3"));
    expect(await pull(hub)).not.toBe(pinned);
    expect(hub.downloads).toHaveLength(1);
  });

  test("of any part, or of a folder, means the whole model", async () => {
    const hub = await mockHub(named("big/m-00001-of-00002.gguf", "big/m-00002-of-00002.gguf", "m-Q8_0.gguf"));
    const path = await pull(hub, ":big/m-00002-of-00002.gguf");
    expect([path.endsWith("m-00001-of-00002.gguf"), await pull(hub, ":big")]).toEqual([true, path]);
  });
});

describe("huggingface_hub's settings", () => {
  test.each([
    [{}, "Bearer stored"],
    [{ HF_TOKEN: " first\r\n", HUGGING_FACE_HUB_TOKEN: "older" }, "Bearer first"],
    [{ HF_TOKEN: "", HUGGING_FACE_HUB_TOKEN: "older" }, "Bearer older"],
    [{ HF_HOME: "~/elsewhere" }, "Bearer moved"],
    [{ HF_TOKEN_PATH: "$HOME/elsewhere/token" }, "Bearer moved"],
    [{ HF_TOKEN: "first", HF_HUB_DISABLE_IMPLICIT_TOKEN: "yes" }, undefined],
  ])("give the token (%o)", async (variables, authorization) => {
    writeFiles(process.env.HOME, { ".cache/huggingface/token": "stored\n", "elsewhere/token": "\ufeffmoved\r\n" });
    const hub = await mockHub(FILES);
    setVariables(variables);
    await pull(hub);
    expect(hub.downloads[0].authorization).toBe(authorization);
  });

  test("give the cache", () => {
    const { HOME } = process.env;
    const byPrecedence = {
      XDG_CACHE_HOME: "x/huggingface/hub",
      HF_HOME: "x/hub",
      HUGGINGFACE_HUB_CACHE: "x",
      HF_HUB_CACHE: "x",
    };
    for (const [name, folder] of Object.entries(byPrecedence)) {
      vi.stubEnv(name, `~/${name}/x`);
      expect(hubCacheFolder()).toBe(join(HOME, name, folder));
    }
  });

  test("give a mirror, and its CDN never sees the token", async () => {
    const hub = await mockHub(FILES, { cdn: true });
    const tokens = new Set();
    hub.intercept = ({ headers }) => !tokens.add(headers.authorization);
    setVariables({ HF_ENDPOINT: `${hub.url}/`, HF_TOKEN: "hf_example" });
    expect(readFileSync((await pullModel({ repo: "a/b" })).path, "utf8")).toBe(FILES["m-Q8_0.gguf"]);
    expect([[...tokens], hub.downloads[0].authorization]).toEqual([["Bearer hf_example"], undefined]);
  });

  test.each([
    [(proxy) => ({ HTTP_PROXY: proxy }), 3],
    [(proxy) => ({ all_proxy: proxy.replace("http://", "") }), 3],
    [(proxy) => ({ http_proxy: proxy, NO_PROXY: "example.org, 127.0.0.1" }), 0],
    [(proxy) => ({ HTTPS_PROXY: proxy }), 0],
  ])("give a proxy, for the hub and its CDN (%#)", async (variables, count) => {
    const hub = await mockHub(FILES, { cdn: true });
    const logins = [];
    const proxy = await listen((request, response) => {
      logins.push(request.headers["proxy-authorization"]);
      const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      forward(request.url, { headers: request.headers }, relay).end();
    });
    setVariables(variables(proxy.url.replace("//", "//me:secret@")));
    expect(readFileSync(await pull(hub), "utf8")).toBe(FILES["m-Q8_0.gguf"]);
    expect(logins).toEqual(Array(count).fill(`Basic ${btoa("me:secret")}`));
  });

  test("a proxy that refuses a tunnel is named, without its password", async () => {
    const hub = await mockHub(FILES);
    const proxy = await listen();
    proxy.server.on("connect", (_, socket) => socket.end("HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n"));
    vi.stubEnv("HTTPS_PROXY", proxy.url.replace("//", "//me:secret@"));
    const { message } = await pull({ url: hub.url.replace("http", "https") }).catch((error) => error);
    expect(message).toMatch(/with https_proxy set \(the proxy answered 407\)/i);
    expect(message).not.toContain("secret");
    vi.stubEnv("HTTPS_PROXY", "ftp://me:secret@proxy");
    expect(() => proxyFor("https://a")).toThrow(/^https_proxy must be the address of an HTTP or SOCKS5 proxy, such/i);
  });

  test.each(["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])("%s forbids every request", async (name) => {
    const hub = await mockHub(FILES);
    vi.stubEnv(name, "TRUE");
    await expect(pull(hub)).rejects.toThrow(`hf:owner/repo is not on this machine, and ${name} forbids`);
    expect(hub.requests).toBe(0);
    vi.stubEnv(name, "0");
    await pull(hub);
  });

  test("give the time that a connection may be silent", async () => {
    const hub = await mockHub(FILES);
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3");
    hub.faults.push(() => {});
    expect(readFileSync(await pull(hub), "utf8")).toBe(FILES["m-Q8_0.gguf"]);
  });
});

describe("a rate limit", () => {
  test("is waited out", async () => {
    const hub = await mockHub(FILES);
    const events = [];
    const tooMany = refuse(429, { "retry-after": "1" });
    // A client that ignored the header would spend its attempts before this timer ends.
    hub.faults.push(...Array(6).fill(tooMany));
    const onNotice = (text) => {
      events.push(text);
      setTimeout(() => hub.faults.splice(0), 500);
    };
    await pull(hub, "", { onNotice });
    expect([events, hub.downloads.length]).toEqual([
      ["Waiting 1 s, as the hub asks (too many requests, status 429)."],
      2,
    ]);
  });

  test.each([
    [() => ({ "retry-after": "20" }), /^Waiting 20 s/],
    [() => ({ "retry-after": new Date(Date.now() + 90_000).toUTCString() }), /^Waiting (8\d|90) s/],
    [() => ({ ratelimit: '"resolvers";r=0;t=55', "retry-after": "20" }), /^Waiting 55 s/],
    [() => ({ ratelimit: '"resolvers";r=9;t=55', "retry-after": "20" }), /^Waiting 20 s/],
  ])("is announced, and the wait can be cancelled (%#)", async (headers, notice) => {
    const hub = await mockHub(FILES);
    hub.intercept = (_, response) => refuse(429, headers())(response);
    const stop = new AbortController();
    await expect(pull(hub, "", { signal: stop.signal, onNotice: (text) => stop.abort(text) })).rejects.toThrow();
    expect([stop.signal.reason, hub.requests]).toEqual([expect.stringMatching(notice), 1]);
  });
});

test.each([
  ["", refuse(401, { "x-error-code": "GatedRepo" }), /is gated.*set HF_TOKEN/],
  ["hf_old", refuse(403, { "x-error-code": "GatedRepo" }), /is gated.*the token in HF_TOKEN/],
  ["", refuse(401, { "x-error-message": "Invalid username or password." }), /not found, or is private.*Check the name/],
  ["hf_old", refuse(404, { "x-error-code": "RepoNotFound" }), /not found, or is private/],
  ["", refuse(404, { "x-error-code": "RevisionNotFound" }), /no branch, tag or commit called main/],
  [
    "hf_old",
    refuse(401, { "x-error-message": 'User Access Token "laptop" is expired' }),
    /rejected the token in HF_TOKEN.*"laptop" is expired/,
  ],
  [
    "hf_old",
    refuse(401, { "content-type": "application/json" }, '{"error":"Invalid credentials: hf_old"}'),
    /rejected the token.*Invalid credentials: \.\.\.\)/,
  ],
  [
    "hf_old",
    refuse(403, { "x-error-message": "This token cannot read gated repositories" }),
    /cannot read gated.*permissions of the token/,
  ],
  ["", refuse(429, { "retry-after": "3600" }), /too many requests.*wait of 3600 s.*set HF_TOKEN/],
])("a refusal is given its real cause, and is not retried (%#)", async (token, fault, message) => {
  const hub = await mockHub(FILES);
  vi.stubEnv("HF_TOKEN", token);
  hub.faults.push(fault);
  await expect(pull(hub)).rejects.toThrow(message);
});

test("a 403 from the CDN gets a new link, and is named if it lasts", async () => {
  const hub = await mockHub(FILES, { cdn: true });
  hub.faults.push(...Array(7).fill(refuse(403)));
  await expect(pull(hub)).rejects.toThrow(
    /the hub allowed it, but its CDN at 127.0.0.1:\d+ refused with status 403.*firewall/,
  );
  expect(readFileSync(await pull(hub), "utf8")).toBe(FILES["m-Q8_0.gguf"]);
});
