import { z } from "zod";
import { TierwiseError } from "../src/errors.js";
import { jsonWithin, run } from "./command.js";
import type { Contender, Speeds, Workload } from "./contender.js";

const benchResult = z.object({ tokens: z.number(), tok_per_s: z.number() });

/** WARP's `waste bench`, which decodes after a prompt of its own and reports nothing else. */
export function waste(program: string, { model, generate, depth, threads, ram }: Workload): Contender {
  if (generate < 2 || depth > 0) {
    throw new TierwiseError("waste bench times decoding alone. Use a --generate of at least 2, and no --depth.");
  }
  const budget = ram ? ["--budget", ram] : [];
  function decode(count: number): { tokens: number; seconds: number } {
    const output = run(program, "bench", model, "-n", count, "--threads", threads, "--json", ...budget);
    const { tokens, tok_per_s } = benchResult.parse(jsonWithin(output, /^\{.*\}$/m, program));
    return { tokens, seconds: tokens / tok_per_s };
  }
  return {
    name: program,
    isPeer: true,
    measure(): Speeds {
      // Its rate counts the prompt's time too, so a run of one token is subtracted.
      const [short, long] = [decode(1), decode(generate)];
      const tokensPerSecond = (long.tokens - short.tokens) / (long.seconds - short.seconds);
      if (!(tokensPerSecond > 0)) throw new TierwiseError(`${program} decoded too little to time. Raise --generate.`);
      return { decode: { tokensPerSecond, settings: budget.join(" ") } };
    },
    firstToken(): never {
      throw new TierwiseError("waste bench chooses its own prompt, so its cold start is not comparable. Drop --waste.");
    },
  };
}
