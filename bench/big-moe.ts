import { z } from "zod";
import { TierwiseError } from "../src/errors.js";
import { run, TIERWISE_CLI } from "./command.js";
import type { Contender, Speeds, Workload } from "./contender.js";

/** BigMoeOnEdge cannot be fed random tokens, so both programs sample them, at a temperature that makes them random. */
const [PROMPT, TEMPERATURE, TOP_K, CONTEXT] = ["hello there", 5, 40, 1024];

const runResult = z.object({ usage: z.object({ generatedTokens: z.number(), decodeSeconds: z.number() }) });

function noColdStart(): never {
  throw new TierwiseError("A cold start is not compared with BigMoeOnEdge. Drop --big-moe.");
}

/** BigMoeOnEdge's `bmoe-cli`, with experts streamed and reads overlapped. `flags` give its cache and readers. */
export function bigMoe(program: string, { model, generate, threads }: Workload, flags: string[]): Contender {
  const sampling = ["--temp", TEMPERATURE, "--top-k", TOP_K, "-p", PROMPT, "-n", generate];
  return {
    name: program,
    isPeer: true,
    measure(): Speeds {
      const output = run(
        program,
        "-m",
        model,
        "--moe-stream",
        "--overlap",
        "-t",
        threads,
        "-c",
        CONTEXT,
        ...sampling,
        ...flags,
      );
      const rate = /^generation: .*\(([\d.]+) tok\/s\)/m.exec(output)?.[1];
      if (rate === undefined) throw new TierwiseError(`${program} printed no result. Is it the right program?`);
      return { decode: { tokensPerSecond: Number(rate), settings: flags.join(" ") } };
    },
    firstToken: noColdStart,
  };
}

/** tierwise on the same terms: it samples its own text, from an empty cache. */
export function sampledTierwise(
  { model, generate, threads, ram }: Workload,
  precision: string,
  flags: string[],
): Contender {
  const sampling = ["--temperature", TEMPERATURE, "--top-k", TOP_K, "--max-tokens", generate, "--draft", "off"];
  const settings = [
    "--threads",
    threads,
    "--precision",
    precision,
    "--heat",
    "off",
    ...(ram ? ["--ram", ram] : []),
    ...flags,
  ];
  return {
    name: `tierwise ${precision}`,
    isPeer: false,
    measure(): Speeds {
      const output = run(
        process.execPath,
        TIERWISE_CLI,
        "run",
        model,
        PROMPT,
        "--raw",
        "--json",
        ...sampling,
        ...settings,
      );
      const { generatedTokens, decodeSeconds } = runResult.parse(JSON.parse(output)).usage;
      // The first token comes from the prompt's pass.
      return { decode: { tokensPerSecond: (generatedTokens - 1) / decodeSeconds, settings: "run --raw" } };
    },
    firstToken: noColdStart,
  };
}
