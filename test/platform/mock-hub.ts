import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join, relative } from "node:path";
import { onTestFinished, vi } from "vitest";
import { parseHubName } from "../../src/platform/hub/name.js";
import { pullModel } from "../../src/platform/hub/pull.js";
import { fixture, scratchFolder } from "../support/files.js";

export const COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac";
const PAGE_ENTRIES = 10;
const ZEROS = Buffer.alloc(2 ** 16);

export const named = (...names) => Object.fromEntries(names.map((name) => [name, `content of ${name}`]));
export const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [`${folder}/${name}`, content]));
export const sha256 = (content) => createHash("sha256").update(content).digest("hex");

/** A tiny model's files, as a repository of safetensors has them. */
export function releaseOf(name) {
  const folder = fixture("models", name);
  const names = readdirSync(folder).filter((file) => /\.(json|safetensors|jinja)$/.test(file));
  return Object.fromEntries(names.map((file) => [file, readFileSync(join(folder, file))]));
}

/** The names in real repositories, with fewer quantisations and parts. */
export const LAYOUTS = {
  /** ggml-org/gpt-oss-20b-GGUF */
  gptOss: named("README.md", "eagle3-gpt-oss-20b-BF16.gguf", "eagle3-gpt-oss-20b-Q8_0.gguf", "gpt-oss-20b-MXFP4.gguf"),
  /** unsloth/Qwen3.8-Flash-Next-GGUF */
  flashNext: named(
    "README.md",
    "MTP/mtp-Qwen3.8-Flash-Next-Q8_0.gguf",
    ...["BF16", "Q4_K_M", "Q8_0"].map((quant) => `MTP/mtp-Qwen3.8-Flash-Next-shared-${quant}.gguf`),
    ...["Q8_0", "UD-Q4_K_XL"].flatMap((quant) =>
      [1, 2].map((part) => `${quant}/Qwen3.8-Flash-Next-${quant}-0000${part}-of-00002.gguf`),
    ),
    "mmproj-BF16.gguf",
    "mmproj-F16.gguf",
  ),
};
// The whole head is larger than the one that shares the model's matrices.
LAYOUTS.flashNext["MTP/mtp-Qwen3.8-Flash-Next-Q8_0.gguf"] += " and of the output matrix";

/** Gives the test an empty home, with no models, token or proxy. */
export function freshMachine() {
  const home = scratchFolder();
  for (const name of Object.keys(process.env)) {
    if (/^(HF_|HUGGING|TRANSFORMERS_|XDG_CACHE)|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  }
  for (const name of ["HOME", "USERPROFILE"]) vi.stubEnv(name, home);
  vi.stubEnv("TIERWISE_HOME", scratchFolder());
  vi.stubEnv("OLLAMA_MODELS", join(home, "ollama"));
  // A test that forgets its hub must not reach the real one.
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  onTestFinished(() => void vi.unstubAllEnvs());
}

function entryOf([path, content]) {
  if (content.head) return { type: "file", path, size: content.size, oid: "", lfs: { oid: sha256(path) } };
  const size = Buffer.byteLength(content);
  const oid = createHash("sha1").update(`blob ${size}\0`).update(content).digest("hex");
  const lfs = /\.(gguf|safetensors)$/.test(path) ? { oid: sha256(content), size, pointerSize: 134 } : undefined;
  return { type: "file", path, size, oid, lfs };
}

/** Serves on the loopback address until the test ends. */
export async function listen(handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.closeAllConnections();
    server.close();
  };
  onTestFinished(stop);
  return { server, stop, url: `http://127.0.0.1:${server.address().port}` };
}

/**
 * A hub that serves `files` for any repository and revision, and becomes `HF_ENDPOINT`. A file may be `{ head, size }`,
 * which goes on in zeros. Each function pushed to `faults` answers one download in its place, and `intercept` may
 * answer any request. With `cdn`, large files are redirected to a second server, as on the real hub.
 */
export async function mockHub(files, { cdn = false } = {}) {
  const listing = Object.entries(files).map(entryOf);
  const hub = { listing, requests: 0, sentBytes: 0, urls: [], downloads: [], faults: [], intercept: () => false };

  function list(url, response) {
    const from = Number(url.searchParams.get("cursor"));
    url.searchParams.set("cursor", from + PAGE_ENTRIES);
    if (from + PAGE_ENTRIES < listing.length) response.setHeader("link", `<${url}>; rel="next"`);
    const page = JSON.stringify(listing.slice(from, from + PAGE_ENTRIES));
    hub.sentBytes += page.length;
    response.end(page);
  }

  async function send(request, response, { path, size }) {
    const [start, last] = request.headers.range?.match(/\d+/g).map(Number) ?? [0, size - 1];
    const content = files[path].head ?? Buffer.from(files[path]);
    hub.downloads.push({ path, start, authorization: request.headers.authorization });
    const fault = hub.faults.shift();
    if (fault) return fault(response, content, request);
    if (request.headers.range) response.writeHead(206, { "content-range": `bytes ${start}-${last}/${size}` });
    for (let at = start; at <= last && !response.destroyed; ) {
      const piece = (at < content.length ? content.subarray(at) : ZEROS).subarray(0, last + 1 - at);
      hub.sentBytes += piece.length;
      at += piece.length;
      await new Promise((resolve) => response.write(piece, resolve));
    }
    response.end();
  }

  const fileAt = (url) =>
    listing.find(({ path }) => path === decodeURIComponent(url.replace(/.*?\/resolve\/[^/]+\//, "")));
  const storage = cdn && (await listen((request, response) => send(request, response, fileAt(request.url))));
  const { url, stop } = await listen((request, response) => {
    hub.requests++;
    hub.urls.push(request.url);
    if (hub.intercept(request, response)) return;
    if (/^\/api\/models\/.*\/tree\//.test(request.url)) return list(new URL(request.url, hub.url), response);
    if (request.url.startsWith("/api/models/")) {
      const siblings = listing.map(({ path }) => ({ rfilename: path }));
      return response.end(JSON.stringify({ id: "owner/repo", sha: COMMIT, siblings }));
    }
    const file = fileAt(request.url);
    if (!file) return response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
    if (request.method === "HEAD") {
      const etag = `"${file.lfs?.oid ?? file.oid}"`;
      return response.writeHead(200, { "x-repo-commit": COMMIT, etag, "content-length": file.size }).end();
    }
    if (storage && file.lfs) return response.writeHead(302, { location: storage.url + request.url }).end();
    return send(request, response, file);
  });
  vi.stubEnv("HF_ENDPOINT", url);
  vi.stubEnv("HF_HUB_OFFLINE", undefined);
  return Object.assign(hub, { url, stop });
}

export const pull = async (hub, suffix = "", options = {}) =>
  (await pullModel(parseHubName(`hf:owner/repo${suffix}`), { hubUrl: hub.url, firstRetryMs: 1, ...options })).path;

export const downloaded = (hub) => [...new Set(hub.downloads.map(({ path }) => path))].sort();

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

/** Puts files in the Hugging Face cache as huggingface_hub does, and gives the snapshot's folder. */
export function cacheFiles(files, { repo = "owner/repo", commit = COMMIT, ref = "main" } = {}) {
  const cache = process.env.HF_HUB_CACHE ?? join(process.env.HOME, ".cache", "huggingface", "hub");
  const root = join(cache, `models--${repo.replace("/", "--")}`);
  if (ref) writeFiles(root, { [`refs/${ref}`]: commit });
  for (const [name, content] of Object.entries(files)) {
    const { oid, lfs } = entryOf([name, content]);
    const [blob, link] = [join("blobs", lfs?.oid ?? oid), join(root, "snapshots", commit, name)];
    writeFiles(root, { [blob]: content });
    mkdirSync(dirname(link), { recursive: true });
    // Windows lets few users make links, so there the cache holds copies.
    if (process.platform === "win32") writeFileSync(link, content);
    else symlinkSync(relative(dirname(link), join(root, blob)), link);
  }
  return join(root, "snapshots", commit);
}

/** Puts a model in Ollama's store, and gives the path of its weights. `layers` has each one's content by its kind. */
export function storeInOllama(manifest, layers) {
  const described = Object.entries(layers).map(([kind, content]) => {
    writeFiles(process.env.OLLAMA_MODELS, { [`blobs/sha256-${sha256(content)}`]: content });
    return {
      mediaType: `application/vnd.ollama.image.${kind}`,
      digest: `sha256:${sha256(content)}`,
      size: content.length,
    };
  });
  writeFiles(process.env.OLLAMA_MODELS, {
    [`manifests/${manifest}`]: JSON.stringify({ schemaVersion: 2, layers: described }),
  });
  return join(process.env.OLLAMA_MODELS, "blobs", `sha256-${sha256(layers.model ?? "")}`);
}
