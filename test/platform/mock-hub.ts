import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

function entryOf([path, content]) {
  const size = Buffer.byteLength(content);
  const oid = createHash("sha1").update(`blob ${size}\0`).update(content).digest("hex");
  const lfs = /\.(gguf|safetensors)$/.test(path)
    ? { oid: createHash("sha256").update(content).digest("hex"), size }
    : undefined;
  return { type: "file", path, size, oid, lfs };
}

/**
 * A hub on the loopback address that serves `files` for any repository, until the test ends. Each function pushed to
 * `faults` answers one download in its place.
 */
export async function mockHub(files) {
  const hub = { url: "", listing: Object.entries(files).map(entryOf), requests: 0, downloads: [], faults: [] };
  const server = createServer((request, response) => {
    hub.requests++;
    if (request.url.startsWith("/api/models/")) return response.end(JSON.stringify(hub.listing));
    const path = decodeURIComponent(request.url.split("/resolve/main/")[1]);
    const [start, last] = request.headers.range.match(/\d+/g).map(Number);
    const content = Buffer.from(files[path]);
    hub.downloads.push({ path, start, authorization: request.headers.authorization });
    const fault = hub.faults.shift();
    if (fault) return fault(response, content, request);
    response.writeHead(206, { "content-range": `bytes ${start}-${last}/${content.length}` });
    response.end(content.subarray(start, last + 1));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  hub.url = `http://127.0.0.1:${server.address().port}`;
  return hub;
}
