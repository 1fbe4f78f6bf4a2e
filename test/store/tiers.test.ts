import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { baselineBackend } from "../../src/backends/baseline/index.js";
import { bytesAt } from "../../src/backends/memory.js";
import { equalBanks, Heat } from "../../src/policy/heat.js";
import { F32 } from "../../src/quant/plain.js";
import { Disk } from "../../src/store/disk.js";
import { slotBytes } from "../../src/store/experts/bank.js";
import { ExpertDirectory } from "../../src/store/experts/directory.js";
import { RamTier } from "../../src/store/experts/ram.js";
import { storedRows } from "../../src/store/sources/source.js";
import { fileWith } from "../support/folders.js";

const [LAYERS, EXPERTS, TRANSIT_SLOTS] = [3, 40, 4];
const SHAPE = { encoding: F32, rows: 16, cols: 64 };
const EXPERT_BYTES = 16 * 64 * 4;
const ALL = Array.from({ length: EXPERTS }, (_, expert) => expert);

/** Every byte of an expert is its id. */
const file = fileWith(
  "experts.bin",
  Buffer.concat(Array.from({ length: LAYERS * EXPERTS }, (_, id) => Buffer.alloc(EXPERT_BYTES, id))),
);
const banks = Array.from({ length: LAYERS }, (_, index) => ({
  index,
  firstId: index * EXPERTS,
  experts: EXPERTS,
  shapes: [SHAPE],
  sources: (expert) => [storedRows(SHAPE, file, (index * EXPERTS + expert) * EXPERT_BYTES)],
}));

function openTiers(slots, bytesOfSlot = slotBytes(banks[0])) {
  const disk = new Disk(baselineBackend.openReader(), false, () => {});
  const plan = { pools: [{ slotBytes: bytesOfSlot, slots }], transitSlots: TRANSIT_SLOTS, keeps: true };
  const directory = new ExpertDirectory(banks).allocate(baselineBackend);
  const tiers = new RamTier(banks, plan, directory, baselineBackend, disk, new Heat(equalBanks(LAYERS, EXPERTS)));
  onTestFinished(() => disk.close());

  /** Begins a pass in which every layer's router chooses these experts. */
  function begin(experts, tokens) {
    for (const { chosen, rows } of directory.tables) {
      chosen.indices().set([experts.length, ...experts]);
      rows.indices().fill(Math.ceil((2 * tokens) / EXPERTS));
    }
    const rows = { decode: 0, prefill: 0, [tokens > 1 ? "prefill" : "decode"]: tokens, endsPrompt: false };
    tiers.beginPass(
      banks.map((bank) => ({ bank, tokens })),
      rows,
    );
  }

  /** Runs such a pass, checks what arrives, and gives the number of misses. */
  async function pass(experts, tokens = 1, afterLayer = () => {}) {
    const before = tiers.counts.expertMisses;
    begin(experts, tokens);
    for (const bank of banks) {
      const fetch = tiers.fetchExperts(bank.index);
      const arrived = [];
      do {
        for (const id of fetch.batch) {
          expect(Buffer.alloc(EXPERT_BYTES, id).equals(bytesAt(directory.ramAddress(id), EXPERT_BYTES))).toBe(true);
          arrived.push(id - bank.firstId);
        }
        await fetch.next(baselineBackend.kernels);
      } while (fetch.batch.length > 0);
      expect(arrived.sort((a, b) => a - b)).toEqual(experts);
      await afterLayer(bank);
    }
    tiers.endPass(true);
    return tiers.counts.expertMisses - before;
  }
  return { tiers, disk, begin, pass };
}

test("a prompt reads each expert once, through the fewest slots that a plan gives", async () => {
  const { disk, pass } = openTiers(TRANSIT_SLOTS);
  expect(await pass(ALL, 200)).toBe(LAYERS * EXPERTS);
  expect(disk.bytesRead).toBe(LAYERS * EXPERTS * EXPERT_BYTES);
});

test("a prompt does not flush the hot set", async () => {
  const { pass } = openTiers(24);
  const hot = [3, 17, 30, 38];
  for (let token = 0; token < 60; token++) await pass(hot);
  for (let chunk = 0; chunk < 5; chunk++) await pass(ALL, 500);
  expect(await pass(hot)).toBe(0);
});

test.each([
  { situation: "a prompt reads ahead into the next layer", experts: ALL, tokens: 200, ahead: TRANSIT_SLOTS },
  { situation: "one token does not read ahead", experts: [1, 2], tokens: 1, ahead: 0 },
])("$situation", async ({ experts, tokens, ahead }) => {
  const { disk, pass } = openTiers(24);
  const expertsRead = [];
  await pass(experts, tokens, async () => {
    while (disk.busy) await disk.wait();
    expertsRead.push(disk.bytesRead / EXPERT_BYTES);
  });
  expect(expertsRead).toEqual([experts.length + ahead, 2 * experts.length + ahead, 3 * experts.length]);
});

test("experts that were read ahead in vain give their slots back", async () => {
  const { pass } = openTiers(TRANSIT_SLOTS);
  for (let i = 0; i < 3; i++) expect(await pass(ALL.slice(8), 200)).toBeGreaterThan(0);
});

test("a read that failed after its pass had ended does not fail the next pass", async () => {
  const { tiers, begin, pass } = openTiers(24);
  const whole = readFileSync(file);
  truncateSync(file, 0);
  begin([1, 2], 1);
  tiers.fetchExperts(0);
  tiers.endPass(false);
  await tiers.settle();
  writeFileSync(file, whole);
  await pass([1, 2]);
});

// Slots this large make several slabs, and take no memory beyond the little that is written to them.
const LARGE_SLOT_BYTES = 64 << 20;

test.each([1, 2, 3, 4, 5])("a shrunken cache stays shrunken and right, after %d passes", async (passes) => {
  const { tiers, pass } = openTiers(15, LARGE_SLOT_BYTES);
  const experts = [0, 1, 2, 3, 4];
  for (let i = 1; i < passes; i++) await pass([10 + i, 20 + i, 30 + i]);
  for (let i = 0; i < 30; i++) await pass(experts);
  expect(await pass(experts)).toBe(0);

  expect(await tiers.shrink(1)).toBe(4 * LARGE_SLOT_BYTES);
  for (let i = 0; i < 5; i++) expect(await pass(experts)).toBeGreaterThanOrEqual(4);

  expect(await tiers.shrink(Infinity)).toBe(4 * LARGE_SLOT_BYTES);
  expect(await tiers.shrink(Infinity)).toBe(0);
  expect(await pass(ALL, 200)).toBeGreaterThanOrEqual(LAYERS * EXPERTS - 7);
});
