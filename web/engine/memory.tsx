import type { VNode } from "preact";
import type { PageStatus } from "../api.js";
import { formatBytes } from "../format.js";

const MEANINGS: Record<string, string> = {
  Experts: "weights that only some tokens use",
  Trunk: "weights that every token uses",
  Context: "reserved for chats, even short ones",
  Runtime: "reserved for the program's work",
};

type Memory = PageStatus["memory"][number];

function Tier({ memory, residentBytes }: { memory: Memory; residentBytes: number }): VNode {
  const { tier, name, usedBytes, capacityBytes, parts } = memory;
  const segments = parts.length > 0 ? parts : [[name, usedBytes] as const];
  const amount = `${formatBytes(Math.round(usedBytes))} of ${formatBytes(capacityBytes)}`;
  const remarks: Record<string, string> = { disk: " of experts are only here", ram: " used or reserved" };
  return (
    <div class={`tier ${tier}`}>
      <header>
        <h3>{name}</h3>
        <span class="note">{amount + (remarks[tier] ?? "")}</span>
      </header>
      <div class="bar" role="img" aria-label={`${name}: ${amount}`}>
        {segments.map(([label, bytes]) => (
          <i key={label} style={{ width: `${(100 * bytes) / (capacityBytes || 1)}%` }} />
        ))}
      </div>
      {parts.length > 0 && (
        <dl>
          {parts.map(([label, bytes]) => (
            <div key={label}>
              <dt class="swatch">
                {label} <span class="note">{MEANINGS[label]}</span>
              </dt>
              <dd>{formatBytes(Math.round(bytes))}</dd>
            </div>
          ))}
        </dl>
      )}
      {tier === "ram" && <p class="note">{`${formatBytes(residentBytes)} is in use. Reserves fill as needed.`}</p>}
    </div>
  );
}

export function MemoryPanel({ status: { memory, tiers, residentBytes } }: { status: PageStatus }): VNode {
  const fastestFirst = memory
    .filter(({ capacityBytes }) => capacityBytes > 0)
    .sort((a, b) => tiers.indexOf(b.tier) - tiers.indexOf(a.tier));
  return (
    <section class="card" aria-label="Memory">
      <h2>Memory</h2>
      {fastestFirst.map((tier, index) => (
        <Tier key={index} memory={tier} residentBytes={residentBytes} />
      ))}
    </section>
  );
}
