import { expect, test } from "vitest";
import { BODIES, finish, gate, read, STATUS, say, scripted, serve } from "./support.js";

const CHAT = "/v1/chat/completions";

test("the status follows each request, and says how old the engine's figures are while a pass keeps it busy", async () => {
  const [reading, answering, queued] = [gate(), gate(), gate()];
  const served = scripted(
    [read(512, 2000), reading.wait, read(2000, 2000), say("Hi"), answering.wait, finish()],
    [queued.wait, finish()],
  );
  const { url, post, asked } = await serve(served);
  const statusOf = async (id) => (await fetch(`${url}/status?request=${id}`)).json();
  const replies = [];
  for (const id of ["a", "b", "c"]) {
    replies.push(post(CHAT, BODIES[CHAT], { headers: { "x-request-id": id } }));
    await expect.poll(() => asked.length, { timeout: 30_000 }).toBe(replies.length);
  }
  expect((await statusOf("c")).activity.own).toEqual({ phase: "waiting", place: 2 });
  expect((await statusOf("other")).activity).toEqual({ waiting: 2, reading: 1, answering: 0 });

  let endPass = () => {};
  served.status = () => new Promise((resolve) => (endPass = () => resolve(STATUS)));
  const during = await statusOf("a");
  expect(during).toMatchObject({ running: 1, waiting: 2, activity: { own: { done: 512, total: 2000 } } });
  expect(during.ageSeconds).toBeGreaterThan(0.4);
  served.status = async () => STATUS;
  endPass();

  reading.open();
  await expect.poll(async () => (await statusOf("a")).activity.own).toEqual({ phase: "answering" });
  answering.open();
  queued.open();
  for (const reply of replies) await (await reply).text();
  await expect.poll(async () => (await statusOf("a")).activity).toEqual({ waiting: 0, reading: 0, answering: 0 });
});
