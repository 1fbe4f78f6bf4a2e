import type { VNode } from "preact";
import type { PageStatus } from "../api.js";
import { formatRate, formatShare } from "../format.js";
import { CHART_SECONDS, type Live, type Reading } from "../use-status.js";

/** A speed spans this many readings, since a model on disk may give less than a token a second. */
const SPAN = 3;

interface Speed {
  secondsAgo: number;
  tokensPerSecond: number;
}

function speedsOf(readings: Reading[]): Speed[] {
  return readings.slice(1).map(({ seconds, generated }, index): Speed => {
    const from = readings[Math.max(index + 1 - SPAN, 0)];
    const secondsAgo = readings[readings.length - 1].seconds - seconds;
    return { secondsAgo, tokensPerSecond: (generated - from.generated) / (seconds - from.seconds) };
  });
}

function Chart({ speeds }: { speeds: Speed[] }): VNode {
  const peak = Math.max(...speeds.map((speed) => speed.tokensPerSecond), 0);
  const line = speeds
    .map(({ secondsAgo, tokensPerSecond }) => `${-secondsAgo},${100 - (95 * tokensPerSecond) / (peak || 1)}`)
    .join(" ");
  return (
    <svg class="chart" viewBox={`${-CHART_SECONDS} 0 ${CHART_SECONDS} 102`} preserveAspectRatio="none" role="img">
      <title>{`The last minute, with a peak of ${formatRate(peak)} tokens/s`}</title>
      <polygon points={`${-(speeds[0]?.secondsAgo ?? 0)},100 ${line} 0,100`} />
      <polyline points={line} />
    </svg>
  );
}

function figuresOf({ tokens, experts, layers, promptTokensPerSecond }: PageStatus): string[][] {
  const figures = [
    [
      "Last prompt",
      "how fast it was read",
      promptTokensPerSecond ? `${formatRate(promptTokensPerSecond)} tokens/s` : "–",
    ],
    ["Cached", "prompt tokens not read again", formatShare(tokens.cached, tokens.prompt)],
  ];
  if (layers.length > 0) {
    figures.push([
      "Hit rate",
      "experts found in memory, not on disk",
      formatShare(experts.hits, experts.hits + experts.misses),
    ]);
  }
  if (tokens.drafted) {
    figures.push(["Drafts kept", "tokens guessed ahead rightly", formatShare(tokens.accepted ?? 0, tokens.drafted)]);
  }
  return figures;
}

export function SpeedPanel({ status, live }: { status: PageStatus; live: Live }): VNode {
  const { running, waiting, activity, model } = status;
  const speeds = speedsOf(live.readings);
  const now = activity.answering === 0 ? 0 : speeds.at(-1)?.tokensPerSecond;
  return (
    <section class="card" aria-label="Speed">
      <header>
        <h2>Speed</h2>
        {!live.problem && <span class="note">{`${running} of ${model.parallel} running · ${waiting} waiting`}</span>}
      </header>
      <div class="speed">
        <p>
          <strong>{now === undefined || live.staleSeconds !== undefined ? "–" : formatRate(now)}</strong> tokens/s
        </p>
        <Chart speeds={speeds} />
      </div>
      <dl>
        {figuresOf(status).map(([name, meaning, value]) => (
          <div key={name}>
            <dt>
              {name} <span class="note">{meaning}</span>
            </dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </section>
  );
}
