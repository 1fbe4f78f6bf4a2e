import { expect, test, vi } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { HeadDrafter, HeadRecord } from "../../src/engine/speculation/head.js";
import { LookupDrafter, LookupRecord } from "../../src/engine/speculation/lookup.js";
import { Speculator } from "../../src/engine/speculation/speculator.js";
import { chooseDrafts } from "../../src/policy/draft-length.js";

/** What each draft adds to a plain pass, what the head takes for it, and how much times vary. */
const MACHINES = {
  card: { perDraft: 0.08, head: 0.1, jitter: 0.05 },
  ram: { perDraft: 0.35, head: 0.12, jitter: 0.1 },
  disk: { perDraft: 0.9, head: 0.05, jitter: 0.6 },
};
const TOKENS = 1000;

/** The speed of `--draft auto` against plain decoding, on a simulated clock. Passes get slower as the context grows. */
async function gainOf({ perDraft, head, jitter }, chanceAt) {
  const random = seededRandom(3);
  let [nowMs, plainMs] = [0, 0];
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  const tokens = [0];
  const passMs = () => 50 * (1 + tokens.length / TOKENS);
  const predict = async (count) => {
    nowMs += count * head * passMs();
    return Array.from({ length: count }, () => Number(random() >= chanceAt(tokens.length)));
  };
  const drafters = [new HeadDrafter(tokens, new HeadRecord(), predict)];
  const speculator = new Speculator({ speculation: { draft: "auto", mostDrafts: 31, mostRows: 32 } });
  while (tokens.length < TOKENS) {
    const [drafts] = await speculator.draft([{ drafters, room: TOKENS }]);
    const noise = 1 + jitter * (random() - 0.5);
    const ms = passMs() * (1 + perDraft * drafts.length) * noise;
    const kept = [...drafts, 1].indexOf(1) + 1;
    speculator.record([drafts], ms);
    nowMs += ms;
    plainMs += kept * passMs() * noise;
    tokens.push(...Array(kept).fill(0));
  }
  clock.mockRestore();
  return plainMs / nowMs;
}

const bestFixedGain = ({ perDraft, head }, chance) =>
  Math.max(
    ...Array.from({ length: 8 }, (_, drafts) => {
      const tokens = chance === 1 ? drafts + 1 : (1 - chance ** (drafts + 1)) / (1 - chance);
      return tokens / (1 + drafts * (perDraft + head));
    }),
  );

test.each(Object.keys(MACHINES))("auto never loses much, and comes near the best length: %s", async (name) => {
  for (const chance of [0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.85, 1]) {
    const gain = await gainOf(MACHINES[name], () => chance);
    expect(gain, `at ${chance}`).toBeGreaterThan(Math.max(0.97, 0.9 * bestFixedGain(MACHINES[name], chance)));
  }
});

test("a head that was given up is used again once it is right", async () => {
  expect(await gainOf(MACHINES.ram, (position) => (position < 300 ? 0 : 0.95))).toBeGreaterThan(1.2);
});

test("answers share a pass's drafts by their chances, each from its better drafter", () => {
  const costs = { plainMs: 10, relative: (drafts) => 1 + 0.1 * drafts };
  const offer = (chance, msEach) => ({ length: 7, chance: () => chance, msEach });
  const answers = [[offer(0.9, 4), offer(0.9, 0)], [offer(0.05, 0)], [offer(0.7, 0)]];
  expect(chooseDrafts(answers, costs, 4)).toEqual([
    { offer: 1, count: 3 },
    { offer: 0, count: 0 },
    { offer: 0, count: 1 },
  ]);
});

async function lookUp(tokens, count, drafter = new LookupDrafter(tokens, new LookupRecord())) {
  return drafter.offer(count).length > 0 ? drafter.draft(count) : [];
}

test("lookup follows the longest match, goes round a repetition, and has nothing for a new token", async () => {
  expect(await lookUp([1, 2, 3, 4, 5, 9, 3, 7, 1, 2, 3], 2)).toEqual([4, 5]);
  expect(await lookUp([8, 1, 2, 1, 2], 5)).toEqual([1, 2, 1, 2, 1]);
  expect(await lookUp([1, 2, 3], 4)).toEqual([]);
});

test("lookup takes up a copy again just after an edit, although a later match is as long", async () => {
  const file = Array.from({ length: 30 }, (_, i) => 100 + i);
  const tokens = [...file, 113, 7, 8, 0];
  const drafter = new LookupDrafter(tokens, new LookupRecord());
  for (const token of [...file.slice(0, 12), 55, 113]) {
    drafter.offer(0);
    tokens.push(token);
  }
  expect(await lookUp(tokens, 3, drafter)).toEqual([114, 115, 116]);
});
