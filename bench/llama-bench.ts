import { spawnSync } from "node:child_process";
import { z } from "zod";
import { TierwiseError } from "../src/errors.js";
import { jsonWithin, run } from "./command.js";
import { type Contender, PHASES, type Phase, type Speeds, type Workload } from "./contender.js";

const [DEFAULT_MICRO_BATCH, LARGE_MICRO_BATCH] = [512, 2048];

const results = z.array(z.object({ n_gen: z.number(), avg_ts: z.number() }));

/** Flags for each phase, with spaces between them. */
export type Settings = Record<Phase, string>;

/** The `llama-bench` of llama.cpp or of ik_llama.cpp. Its help text tells which flags it has. */
export class LlamaBench implements Contender {
  readonly isPeer = true;
  private readonly flags: Set<string>;
  private readonly phases: Phase[];

  constructor(
    readonly name: string,
    private readonly workload: Workload,
    private settings: Settings,
  ) {
    // ik_llama.cpp ends with a failing status after its help.
    const { stdout, error } = spawnSync(name, ["--help"], { encoding: "utf8" });
    if (error) throw new TierwiseError(`Cannot run ${name}: ${error.message}`);
    this.flags = new Set(stdout.split(/[\s,]+/));
    if (!this.flags.has("--n-gen")) throw new TierwiseError(`${name} is not a llama-bench. Check --peer.`);
    const { prompt, generate, depth } = workload;
    // ik_llama.cpp can time decoding after a context, but not a prompt.
    const timed = { prefill: prompt > 0 && (depth === 0 || this.flags.has("-d")), decode: generate > 0 };
    this.phases = PHASES.filter((phase: Phase): boolean => timed[phase]);
  }

  /** Tries each setting once, and keeps the fastest for each phase. Repacking needs the whole model in memory. */
  tune(modelFits: boolean): void {
    const best = { prefill: 0, decode: 0 };
    const attempt = (flags: string, phases: Phase[]): void => {
      const speeds = this.trial(flags, phases);
      for (const phase of phases) {
        const rate = speeds[phase]?.tokensPerSecond ?? 0;
        if (rate > best[phase]) [best[phase], this.settings] = [rate, { ...this.settings, [phase]: flags }];
      }
    };
    const repacking = this.flags.has("-rtr") && modelFits ? ["-rtr 0 ", "-rtr 1 "] : [""];
    for (const repack of repacking) {
      for (const attention of ["-fa 0", "-fa 1"]) attempt(repack + attention, this.phases);
    }
    if (this.phases.includes("prefill") && this.workload.prompt > DEFAULT_MICRO_BATCH) {
      attempt(`${this.settings.prefill} -ub ${LARGE_MICRO_BATCH}`, ["prefill"]);
    }
  }

  measure(): Speeds {
    const { prefill, decode } = this.settings;
    if (prefill === decode) return this.time(decode, this.phases);
    return Object.assign({}, ...this.phases.map((phase: Phase): Speeds => this.time(this.settings[phase], [phase])));
  }

  firstToken(): void {
    const noWarmUp = this.flags.has("--no-warmup") ? ["--no-warmup"] : this.flags.has("-w") ? ["-w", 0] : [];
    this.run(this.settings.prefill, "-p", this.workload.prompt, "-n", 0, ...noWarmUp);
  }

  /** A setting that the peer cannot run with this model is only one that loses. */
  private trial(flags: string, phases: Phase[]): Speeds {
    try {
      const speeds = this.time(flags, phases);
      const rates = phases.map((phase: Phase): string => `${phase} ${speeds[phase]?.tokensPerSecond.toFixed(2)}`);
      console.error(`trial    ${this.name} ${flags}: ${rates.join(", ")}`);
      return speeds;
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      console.error(`trial    ${error.message}`);
      return {};
    }
  }

  private time(settings: string, phases: Phase[]): Speeds {
    if (phases.length === 0) return {};
    const { depth } = this.workload;
    const prompt = phases.includes("prefill") ? this.workload.prompt : 0;
    const generate = phases.includes("decode") ? this.workload.generate : 0;
    const output =
      depth > 0 && !this.flags.has("-d")
        ? this.run(settings, "-p", 0, "-n", 0, "-gp", `${depth},${generate}`)
        : this.run(settings, "-p", prompt, "-n", generate, ...(depth > 0 ? ["-d", depth] : []));
    const speeds: Speeds = {};
    for (const result of results.parse(jsonWithin(output, /^\[$.*^\]$/ms, this.name))) {
      speeds[result.n_gen > 0 ? "decode" : "prefill"] = { tokensPerSecond: result.avg_ts, settings };
    }
    return speeds;
  }

  private run(settings: string, ...args: (string | number)[]): string {
    const { model, threads } = this.workload;
    return run(
      this.name,
      "-m",
      model,
      "-t",
      threads,
      "-r",
      1,
      "-o",
      "json",
      ...args,
      ...(settings.match(/\S+/g) ?? []),
    );
  }
}
