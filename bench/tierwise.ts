import { z } from "zod";
import { run, TIERWISE_CLI } from "./command.js";
import type { Contender, Speeds, Workload } from "./contender.js";
import { Noise } from "./noise.js";

/** Ids that every real vocabulary has. */
const COMMON_TOKEN_IDS = 32000;

const phaseResult = z.object({
  tokensPerSecond: z.number(),
  weightBytesPerToken: z.number().optional(),
  diskBytesPerToken: z.number().optional(),
  hitRate: z.number().optional(),
});
const benchResult = z.object({
  prefill: phaseResult.optional(),
  decode: phaseResult.optional(),
  backend: z.string(),
  directIo: z.boolean(),
  peakRssBytes: z.number(),
});

export function tierwise(workload: Workload, precision: string, flags: string[]): Contender {
  const { model, prompt, generate, depth, threads, ram } = workload;
  const shared = ["--json", "--threads", threads, "--precision", precision, ...(ram ? ["--ram", ram] : []), ...flags];
  const command = (name: string, ...args: (string | number)[]): string =>
    run(process.execPath, TIERWISE_CLI, name, model, ...args, ...shared);
  return {
    name: `tierwise ${precision}`,
    isPeer: false,
    measure(): Speeds {
      const output = command("bench", "--prompt", prompt, "--generate", generate, "--depth", depth);
      const { prefill, decode, backend, directIo, peakRssBytes } = benchResult.parse(JSON.parse(output));
      const facts = { settings: directIo ? `${backend}, direct I/O` : backend, peakRssBytes };
      return { prefill: prefill && { ...prefill, ...facts }, decode: decode && { ...decode, ...facts } };
    },
    firstToken(): void {
      const noise = new Noise();
      const tokens = Array.from({ length: prompt }, (): number => noise.uint32() % COMMON_TOKEN_IDS);
      // `bench` would run an untimed token first.
      command("eval", "--tokens", tokens.join(), "--greedy", 1, "--heat", "off");
    },
  };
}
