import type { BenchmarkRequest, PhaseResult } from "../engine/measure/benchmark.js";
import type { RuntimeOptions } from "../engine/planning/options.js";
import { PHASES } from "../engine/runtime/types.js";
import { formatBytes, TierwiseError } from "../errors.js";
import { locateModel } from "../library/locate.js";
import type { ModelFlags } from "./flags.js";
import { loadOptions, withEngine } from "./load.js";
import { formatCount, formatPercent, formatRate, printJson, printRows, type Row } from "./output.js";
import { peakRssBytes } from "./peak-memory.js";
import { showNotice, showProgress } from "./progress.js";

const perToken = (bytes: number): string => `${formatBytes(Math.round(bytes))} a token`;

function gpuRows({ hitRates, ...result }: PhaseResult): Row[] {
  const { vram, ram, disk } = hitRates;
  return [
    ["  experts from", `VRAM ${formatPercent(vram)}, RAM ${formatPercent(ram)}, disk ${formatPercent(disk)}`],
    [
      "  GPU",
      `${result.gpuWaitsPerToken.toFixed(1)} waits and ${result.gpuDispatchesPerToken.toFixed(1)} dispatches a token`,
    ],
    ["  across the bus", `${perToken(result.busBytesPerToken)}, and of experts ${perToken(result.swapBytesPerToken)}`],
  ];
}

function phaseRows(label: string, result: PhaseResult | undefined): Row[] {
  if (!result) return [];
  const { tokens, seconds, tokensPerSecond, hitRate, weightBytesPerToken, diskBytesPerToken, profile } = result;
  const share = (ms: number): string => `${ms.toFixed(3)} ms a token, ${formatPercent((ms * tokensPerSecond) / 1000)}`;
  return [
    [label, `${formatRate(tokensPerSecond)} (${tokens} tokens in ${seconds.toFixed(2)} s)`],
    ["  weights used", perToken(weightBytesPerToken)],
    ["  read from disk", `${perToken(diskBytesPerToken)}, hit rate ${formatPercent(hitRate)}`],
    ...(result.gpuDispatchesPerToken > 0 ? gpuRows(result) : []),
    ...PHASES.map((phase): Row => [`  ${phase}`, profile && share(profile[phase])]),
  ];
}

export async function bench(model: string, flags: ModelFlags & BenchmarkRequest): Promise<void> {
  const { prompt, generate, depth, seed, profile, accept } = flags;
  if (prompt + generate === 0) throw new TierwiseError("There is nothing to time. Raise --prompt or --generate.");
  const checked = loadOptions(flags);
  const { draft } = checked.runtime;
  if (accept !== undefined && draft === "off") throw new TierwiseError("--accept needs drafts. Leave out --draft off.");
  if (accept === undefined && (draft ?? "off") !== "off") showNotice("--draft has no effect here without --accept.");
  const options: RuntimeOptions = { ...checked.runtime, heat: "off", draft: accept === undefined ? "off" : draft };
  if ((flags.heat ?? "off") !== "off") showNotice("--heat has no effect here: bench neither uses nor saves heat.");
  const leastContext = depth + Math.max(prompt, generate);
  if (options.context !== undefined && options.context < leastContext) {
    showNotice(`Raising --context from ${options.context} to the ${leastContext} tokens that this run needs.`);
    options.context = leastContext;
  }
  const { path, name } = await locateModel(model, checked);

  const startMs = performance.now();
  const result = await withEngine({ path, name, options, leastContext }, async (engine, { facts, ...loaded }) => {
    const loadSeconds = (performance.now() - startMs) / 1000;
    const phases = await engine.call(
      "benchmark",
      { prompt, generate, depth, seed, profile, accept },
      { onEvent: (step) => showProgress({ phase: "benchmark", ...step }) },
    );
    const { backend } = await engine.call("status", undefined);
    return { ...phases, depth, loadSeconds, peakRssBytes: peakRssBytes(), ...loaded, backend };
  });

  if (flags.json) return printJson(result);
  const drafter = result.plan.predictionHeadBytes ? "from the prediction head" : "which cost nothing to make";
  const drafts = `${result.decode?.acceptedTokens} of ${result.decode?.draftedTokens}`;
  printRows([
    ["Model", name],
    ["Backend", `${result.backend}, ${formatCount(result.threads, "thread")}, precision ${result.precision}`],
    ...result.gpu.cards.map(({ name, usedBytes }, i): Row => [`Card ${i}`, `${name}, ${formatBytes(usedBytes)} used`]),
    ["Direct I/O", result.directIo ? "on" : "off"],
    ["Load", `${result.loadSeconds.toFixed(2)} s`],
    ["Depth", depth > 0 && `${depth} tokens`],
    ...phaseRows("Prefill", result.prefill),
    ...phaseRows("Decode", result.decode),
    ["  drafts", result.decode && accept !== undefined && `${drafts} accepted by simulation, ${drafter}`],
    ...phaseRows(`Decode, ${result.together?.streams} streams`, result.together),
    ["Peak memory", `${formatBytes(result.peakRssBytes)}, of a budget of ${formatBytes(result.plan.budgetBytes)}`],
  ]);
}
