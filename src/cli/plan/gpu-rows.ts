import type { CardUse, Decision, GpuReport } from "../../engine/planning/card-report.js";
import { formatBytes } from "../../errors.js";
import { formatCount, formatPercent, formatRate, type Row } from "../output.js";

const SHOWN_LAYOUTS = 5;

function cardRows(card: CardUse, index: number): Row[] {
  const shared = card.unified ? ", out of the RAM's" : "";
  return [
    [`Card ${index}`, `${card.name}, through ${card.api}`],
    ["  memory", `${formatBytes(card.usedBytes)}, of a budget of ${formatBytes(card.budgetBytes)}${shared}`],
    ["  trunk", card.trunkBytes > 0 && formatBytes(card.trunkBytes)],
    ["  state", card.stateBytes > 0 && formatBytes(card.stateBytes)],
    ["  scratch", card.scratchBytes > 0 && formatBytes(card.scratchBytes)],
    ["  experts", card.experts > 0 && `${formatBytes(card.expertBytes)}, ${formatCount(card.experts, "slot")}`],
    ["  products", card.bytesPerSecond && `${formatBytes(card.bytesPerSecond)}/s, measured now`],
  ];
}

function decisionRow({ component, layers, bytes, card, reason }: Decision): Row {
  const amount = component === "lmhead" ? formatBytes(bytes) : `${formatCount(layers, "layer")}, ${formatBytes(bytes)}`;
  return [`  ${component}`, `${card === undefined ? "CPU" : `card ${card}`} (${amount}): ${reason}`];
}

/** What goes where, and why. */
export function gpuRows({ cards, decisions, layouts, hitRate, declined }: GpuReport): Row[] {
  const absent = declined.map((reason: string, i: number): Row => [i === 0 ? "GPU" : "", reason]);
  if (cards.length === 0) return absent;
  const [chosen, ...others] = layouts
    .slice(0, SHOWN_LAYOUTS)
    .map(({ name, tokensPerSecond }): string =>
      tokensPerSecond ? `${name}: ${formatRate(tokensPerSecond)}, estimated` : name,
    );
  return [
    ...absent,
    ...cards.flatMap(cardRows),
    ["Placement", chosen],
    ...decisions.map(decisionRow),
    ["  assumed VRAM hits", hitRate > 0 && formatPercent(hitRate)],
    ...others.map((text: string, i: number): Row => [i === 0 ? "Passed over" : "", text]),
  ];
}
