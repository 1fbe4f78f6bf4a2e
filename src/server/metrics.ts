import type { Status } from "../engine/worker/status.js";
import { FIRST_TOKEN_BUCKETS_SECONDS, type Monitor } from "./monitor.js";

export const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Sample = [value: number, labels?: Record<string, string | number>, suffix?: string];

function family(name: string, type: "counter" | "gauge" | "histogram", help: string, samples: Sample[]): string {
  const lines = samples.map(([value, labels = {}, suffix = ""]) => {
    const pairs = Object.entries(labels).map(([key, text]) => `${key}="${String(text).replace(/["\\\n]/g, " ")}"`);
    return `${name}${suffix}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join("")}`;
}

const counter = (name: string, help: string, samples: number | Sample[]): string =>
  family(`tierwise_${name}_total`, "counter", help, Array.isArray(samples) ? samples : [[samples]]);

const gauge = (name: string, help: string, samples: number | Sample[]): string =>
  family(`tierwise_${name}`, "gauge", help, Array.isArray(samples) ? samples : [[samples]]);

function serverMetrics({ requests, firstToken }: Monitor, isUp: boolean): string[] {
  const byStatus = [...requests].flatMap(([path, counts]) =>
    Array.from(counts, ([status, count]): Sample => [count, { path, status }]),
  );
  return [
    gauge("up", "Whether the model is ready to answer.", Number(isUp)),
    counter("requests", "Requests to the model that have ended. Status 499 is a client that left.", byStatus),
    family("tierwise_first_token_seconds", "histogram", "Time to the first token of finished answers.", [
      ...FIRST_TOKEN_BUCKETS_SECONDS.map((le, index): Sample => [firstToken.buckets[index], { le }, "_bucket"]),
      [firstToken.count, { le: "+Inf" }, "_bucket"],
      [firstToken.seconds, {}, "_sum"],
      [firstToken.count, {}, "_count"],
    ]),
    family("process_resident_memory_bytes", "gauge", "The process's RSS.", [[process.memoryUsage.rss()]]),
  ];
}

function engineMetrics({ running, waiting, tokens, prefixes, counters, tiers }: Status): string[] {
  const byTier = (field: "usedBytes" | "capacityBytes"): Sample[] =>
    tiers.memory.map((memory, index) => [Math.round(memory[field]), { tier: memory.tier, index, name: memory.name }]);
  return [
    gauge("answers_running", "Answers that are being computed.", running),
    gauge("answers_waiting", "Answers in the queue.", waiting),
    counter("prompt_tokens", "Tokens of prompts, cached ones included.", tokens.prompt),
    counter("cached_tokens", "Tokens of prompts that were not computed again.", tokens.cached),
    counter("generated_tokens", "Tokens of answers.", tokens.generated),
    counter("drafted_tokens", "Guesses at the next tokens that were verified.", tokens.drafted),
    counter("accepted_tokens", "Drafted tokens that were right.", tokens.accepted),
    counter("prefix_lookups", "Prompts, by where their cached start was found.", [
      [prefixes.hits - prefixes.diskHits, { found: "ram" }],
      [prefixes.diskHits, { found: "disk" }],
      [prefixes.misses, { found: "nowhere" }],
    ]),
    gauge("prefix_bytes", "State that is kept for later prompts.", [
      [prefixes.ramBytes, { tier: "ram" }],
      [prefixes.diskBytes, { tier: "disk" }],
    ]),
    counter("expert_hits", "Uses of an expert that was in memory.", counters.expertHits),
    counter("expert_misses", "Uses of an expert that had to be read.", counters.expertMisses),
    counter("disk_read_bytes", "Weights read from disk.", counters.diskBytes),
    gauge("tier_used_bytes", "What each tier holds.", byTier("usedBytes")),
    gauge("tier_capacity_bytes", "What each tier may hold.", byTier("capacityBytes")),
  ];
}

/** In Prometheus's text format. */
export const formatMetrics = (monitor: Monitor, isUp: boolean, status?: Status): string =>
  [...serverMetrics(monitor, isUp), ...(status ? engineMetrics(status) : [])].join("");
