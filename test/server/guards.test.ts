import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { checkHost } from "../../src/server/access.js";
import { BODIES, clientsOf, PATHS, rawRequest, scripted, serve } from "./support.js";

const CHAT = "/v1/chat/completions";

test("only the server's own names are accepted as Host", async () => {
  const { url, port } = await serve(scripted(), { allowedHosts: ["llm.example"] });
  const statusFor = async (host) => (await rawRequest(`${url}/v1/models`, { host })).status;
  for (const host of [`localhost:${port}`, "127.0.0.1", "[::1]:1", "LLM.example:443", "llm.example."]) {
    expect(await statusFor(host), host).toBe(200);
  }
  for (const host of ["other.example", "localhost.other.example", "127.0.0.1.other.example", "192.0.2.1"]) {
    expect(await statusFor(host), host).toBe(403);
  }
});

test("a server for other machines accepts any address as Host, but no foreign name", () => {
  const check = (host) => () => checkHost({ headers: { host } }, { host: "0.0.0.0", allowedHosts: [] });
  expect(check("192.0.2.1:8080")).not.toThrow();
  expect(check("other.example")).toThrow(/--allow-host/);
});

test("other sites' pages are refused unless allowed", async () => {
  const { url, asked, post } = await serve(scripted(), { allowedOrigins: ["https://app.example"], apiKey: "k" });
  const from = (origin) => post(CHAT, { ...BODIES[CHAT], stream: true }, { headers: { origin, "x-api-key": "k" } });
  for (const origin of ["https://other.example", "null", "http://127.0.0.1:1", "https://app.example.other.example"]) {
    const { status, headers } = await from(origin);
    expect([status, headers.get("access-control-allow-origin")]).toEqual([403, null]);
  }
  expect(asked).toEqual([]);
  expect((await from(url)).status).toBe(200);
  expect((await from("https://app.example")).headers.get("access-control-allow-origin")).toBe("https://app.example");
  const preflight = { origin: "https://app.example", "access-control-request-headers": "authorization" };
  expect(await rawRequest(url + CHAT, preflight, "OPTIONS")).toMatchObject({
    status: 204,
    headers: { "access-control-allow-headers": "authorization" },
  });
});

test("a key guards all but the health and the page's files", async () => {
  const { url, openai, anthropic, post } = await serve(scripted(), { apiKey: "secret" });
  await openai.chat.completions.create(BODIES[CHAT]);
  await anthropic.messages.create(BODIES["/v1/messages"]);
  const stranger = clientsOf(url, "secreT");
  await expect(stranger.openai.models.list()).rejects.toThrow(OpenAI.AuthenticationError);
  const error = await stranger.anthropic.messages.create(BODIES["/v1/messages"]).catch((error) => error);
  expect(error).toBeInstanceOf(Anthropic.AuthenticationError);
  expect(error.error.error.type).toBe("authentication_error");
  for (const path of [...PATHS, "/v1/messages/count_tokens"]) expect((await post(path, {})).status).toBe(401);
  for (const [path, status] of Object.entries({ "/metrics": 401, "/status": 401, "/health": 200 })) {
    expect((await fetch(url + path)).status).toBe(status);
  }
});

const nested = (depth) => `{"prompt":"[[[","x":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;

test.each([
  ["nothing", "", 400, /not valid JSON/],
  ["cut JSON", '{"prompt":', 400, /not valid JSON/],
  ["a list", "[]", 400, /JSON object/],
  ["null", "null", 400, /JSON object/],
  ["Latin-1", Buffer.from('{"prompt":"é"}', "latin1"), 400, /UTF-8/],
  ["a byte order mark", '\ufeff{"prompt":"é"}', 200, /Hello/],
  ["UTF-16", Buffer.from('\ufeff{"prompt":"é"}', "utf16le"), 200, /Hello/],
  ["nesting at the limit", nested(64), 200, /Hello/],
  ["deeper nesting", nested(65), 400, /more than 64 deep/],
  ["too many values", `{"prompt":[${"1,".repeat(300_000)}1]}`, 413, /300000 values/],
  ["too many bytes", " ".repeat(2 ** 20 + 1), 413, /larger than 1.0 MiB/],
])("a body of %s", async (_, body, status, message) => {
  const { post } = await serve(scripted(), { maxBodyBytes: 2 ** 20 });
  const response = await post("/v1/completions", body);
  expect([response.status, await response.text()]).toEqual([status, expect.stringMatching(message)]);
});

test("the size limit holds without a Content-Length", async () => {
  const { post } = await serve(scripted(), { maxBodyBytes: 1024 });
  const response = await post("/v1/messages", new Blob([" ".repeat(4096)]).stream(), { duplex: "half" });
  expect([response.status, (await response.json()).error.type]).toEqual([413, "request_too_large"]);
});

test("a client that sends all before it reads still gets its refusal", async () => {
  const { port } = await serve(scripted(), { maxBodyBytes: 1024 });
  const body = Buffer.alloc(2 ** 24, " ");
  const socket = connect(port, "127.0.0.1");
  socket.write(
    `POST ${CHAT} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n`,
  );
  await promisify(socket.write.bind(socket))(body);
  expect(await text(socket)).toMatch(/^HTTP\/1.1 413/);
});

test("a conversation of too many messages is refused", async () => {
  const { post, asked } = await serve(scripted());
  expect((await post(CHAT, { messages: Array(8193).fill({ role: "user", content: "" }) })).status).toBe(400);
  expect(asked).toEqual([]);
});

test("wrong routes get the dialect's error", async () => {
  const { url } = await serve(scripted());
  const missing = await fetch(`${url}/chat/completions`, { method: "POST" });
  expect([missing.status, (await missing.json()).error.message]).toEqual([404, expect.stringContaining(CHAT)]);
  const wrong = await fetch(`${url}/v1/messages`);
  expect([wrong.status, wrong.headers.get("allow"), (await wrong.json()).type]).toEqual([405, "POST", "error"]);
});
