import { expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { MODELS } from "../support/runtime.js";
import { json } from "./support.js";

const GENERATED_TOKENS = 48;

test.each(MODELS.filter(({ path }) => !path.endsWith(".gguf")))(
  "$name stays within its smallest budget while its context fills and its experts stream",
  async ({ path }) => {
    const { facts, plan } = await planRuntime(openCheckpoint(path), { heat: "off", threads: 1 });
    const prompt = Math.min(facts.maxContext, 512) - GENERATED_TOKENS - 1;
    const flags = ["--prompt", prompt, "--generate", GENERATED_TOKENS, "--threads", 1, "--gpu", "off"];
    const { peakRssBytes } = await json(["bench", path, ...flags, "--ram", plan.minimumBytes]);
    expect(peakRssBytes).toBeLessThan(plan.minimumBytes);
  },
);
