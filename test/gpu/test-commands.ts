// The built CLI on an API's first card. `twoCards` is a value of --gpu that gives two devices.
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectRefusal, json, tierwise } from "../cli/support.js";
import { readFloats, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { QWEN } from "./test-models.js";

export function testCommands(api, twoCards) {
  const { path, tokens, greedy } = QWEN;

  test.each([
    ["--gpu", api, "--place", "all"],
    ["--gpu", api],
    ["--gpu", twoCards, "--home", "layer", "--place", "lmhead=0,dnproj=0:1+1:2,experts=all"],
  ])("eval %s %s %s %s gives the reference's answer", async (...flags) => {
    const out = join(scratchFolder(), "logits.f32");
    const request = ["--tokens", tokens.join(), "--greedy", 4, "--precision", "exact", "--logits-out", out];
    const result = await json(["eval", path, ...request, ...flags]);
    expect(result).toMatchObject({ greedy: greedy.slice(0, 4), backend: expect.stringContaining(api) });
    expect(result.gpuDispatches).toBeGreaterThan(0);
    expect(relativeError(readFloats(out), QWEN.logits())).toBeLessThan(1e-4);
  });

  test("plan says what goes where and why, and bench counts what the card does", async () => {
    const { stdout } = await tierwise(["plan", path, "--gpu", api, "--place", "all"]);
    expect(stdout).toMatch(/Card 0 .*\n.*of a budget of/);
    expect(stdout).toMatch(/dnproj +card 0 \(3 layers, .*\): a token reads/);
    expect(stdout).toMatch(/experts +card 0 .*all 32 fit/);
    const { decode } = await json(["bench", path, "--gpu", api, "--place", "all", "--prompt", 0, "--generate", 4]);
    expect(decode).toMatchObject({ hitRates: { vram: 1, ram: 0, disk: 0 }, gpuWaitsPerToken: 1, swapBytesPerToken: 0 });
    expect(decode.gpuDispatchesPerToken * decode.busBytesPerToken).toBeGreaterThan(0);
  });

  test("info lists the card, and one that is not there is refused by name", async () => {
    const { gpus } = await json(["info"]);
    const { cards } = gpus.find((entry) => entry.api === api);
    expect(cards[0].index).toBe(0);
    await expectRefusal(["plan", path, "--gpu", `${api}:7`], /has no card 7\. Its cards are 0 \(/);
  });
}
