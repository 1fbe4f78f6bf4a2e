import { describe, expect, test } from "vitest";
import { hardwareOf, qwenLike } from "../../scripts/cards/rigs.js";
import { TierwiseError } from "../../src/errors.js";
import { HOST } from "../../src/policy/placement/layout.js";
import { parsePlacing } from "../../src/policy/placement/place-list.js";
import { rankLayouts } from "../../src/policy/placement/placement.js";

const MODEL = qwenLike(8, 256);
const RIG = hardwareOf(MODEL, [
  ["middling", 0.35],
  ["slower than the CPU", 0.35],
]);

function place(text, { home = "auto", workload = MODEL, rig = RIG } = {}) {
  const [{ layout }] = rankLayouts(workload, rig, { place: parsePlacing(text), home, insisted: true });
  return { ...layout, of: (name) => layout.places.filter((_, i) => workload.components[i].name === name) };
}

describe("a list is obeyed as written", () => {
  test("even where it is slower, and what it leaves out stays on the CPU", () => {
    const layout = place("lmhead=1,dnproj=0:2+1:3,experts=all");
    expect(layout.of("lmhead")).toEqual([1]);
    expect(layout.of("dnproj")).toEqual([0, 0, 1, 1, 1, HOST]);
    expect(layout.of("attnproj")).toEqual([HOST, HOST]);
    expect(new Set(layout.of("shexp"))).toEqual(new Set([HOST]));
  });

  test("dnout and the router follow their layer, unless they are named", () => {
    expect(place("dnproj=0:1+1:1").of("dnout").slice(0, 3)).toEqual([0, 1, HOST]);
    expect(place("dnproj=0:1+1:1").of("router").slice(0, 3)).toEqual([0, 1, HOST]);
    expect(place("dnproj=0,dnout=cpu:1+1").of("dnout").slice(0, 3)).toEqual([HOST, 1, 1]);
  });

  test("all spreads a component over the cards", () => {
    expect(place("dnproj=all").of("dnproj")).toEqual([0, 0, 0, 1, 1, 1]);
  });

  test.each([
    ["experts=1", "auto", Array(8).fill([1])],
    ["experts=0+1", "expert", Array(8).fill([0, 1])],
    ["experts=1:2+cpu:1+0:3", "auto", [[1], [1], [], [0], [0], [0], [], []]],
    ["experts=off", "auto", Array(8).fill([])],
  ])("%s with --home %s", (text, home, homes) => {
    expect(place(text, { home }).homes).toEqual(homes);
  });
});

describe("a list is refused", () => {
  const lacking = { ...MODEL, components: MODEL.components.map((part) => ({ ...part, lacks: ["IQ1_S products"] })) };
  const tiny = hardwareOf(MODEL, [["fast", 0.01]]);

  test.each([
    ["", '"" is not name=place'],
    ["lmhead", '"lmhead" is not name=place'],
    ["lmhead=0,", '"" is not name=place'],
    ["head=0", '"head" is none of lmhead'],
    ["__proto__=0", "is none of"],
    ["lmhead=0,lmhead=1", "names lmhead twice"],
    ["lmhead=-1", '"-1" is not all, cpu, a card or card:layers'],
    ["dnproj=0:2+", '"" is not all'],
    ["dnproj=0:1.5", '"0:1.5" is not all'],
    ["dnproj=0+1", "each but the last needs its number of layers"],
    ["experts=0+1:4", "each but the last needs its number of layers"],
    ["experts=2", "numbered 0 to 1"],
    ["lmhead=0", "which lacks IQ1_S products", { workload: lacking }],
    ["lmhead=0", /needs [\d.]+ MiB on card 0, which has [\d.]+ MiB/, { rig: tiny }],
  ])("for %j", (text, reason, options = {}) => {
    expect(() => place(text, options)).toThrow(TierwiseError);
    expect(() => place(text, options)).toThrow(reason);
  });
});
