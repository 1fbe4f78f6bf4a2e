import { textLimits } from "../library/memory.js";
import { serverBytes, serverMemory } from "../server/memory.js";
import type { ListedModel, ModelRouter } from "../server/models/router.js";
import { type ModelChoices, startModels } from "../server/models/start.js";
import { type Server, startServer } from "../server/server.js";
import { loadOptions } from "./load.js";
import { formatCount, formatHardware, printable, printJson, printNote } from "./output.js";
import { clearProgress } from "./progress.js";
import { pictureBodyBytes } from "./serve-pictures.js";
import { type ServeFlags, serverSettings } from "./serve-settings.js";
import { ECHO_MS, endBySignal } from "./signals.js";

const SIGNALS = ["SIGTERM", "SIGINT"] as const;

/** After a second signal, saving heat and prefixes may take this long. */
const LAST_CHANCE_MS = 2000;

/** Waits for a signal to stop. A second one cuts the answers that the first lets finish, and always ends the process. */
function untilSignal(server: Server): Promise<void> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (signal: NodeJS.Signals): void => {
      firstAt ??= performance.now();
      resolve();
      if (performance.now() - firstAt <= ECHO_MS) return;
      server.cut();
      setTimeout(() => endBySignal(signal), LAST_CHANCE_MS).unref();
    };
    for (const signal of SIGNALS) process.on(signal, onSignal);
  });
}

function announce(models: readonly ListedModel[], { url, port }: Server, { json }: ServeFlags): void {
  clearProgress();
  for (const { facts, embedsOnly } of models) {
    const work = embedsOnly ? "embeddings" : `${formatCount(facts.parallel, "answer")} at a time`;
    printNote(`${facts.name} on ${formatHardware(facts)}: ${work}, with a context of ${facts.context} tokens.`);
  }
  const { name, backend, context, parallel } = models[0].facts;
  const names = models.map(({ facts }) => facts.name);
  if (json) printJson({ url, port, model: name, backend, context, parallel, models: names });
  else process.stdout.write(printable(`Listening on ${url}\n`));
}

function modelChoices(models: string[], flags: ServeFlags, defaultModel: string): ModelChoices {
  const { alias: aliases = [], embeddingModel, embeddingContext } = flags;
  return {
    models: models.length > 0 || embeddingModel !== undefined ? models : [defaultModel],
    aliases,
    embeddingModel,
    embeddingContext,
  };
}

export async function serve(models: string[], flags: ServeFlags, defaultModel: string): Promise<void> {
  const settings = serverSettings(flags);
  const checked = loadOptions({ parallel: "auto", prefixDisk: "auto", ...flags });
  if (flags.maxBody === undefined)
    settings.maxBodyBytes = pictureBodyBytes(models, checked.runtime) ?? settings.maxBodyBytes;
  const limits = textLimits(checked.runtime, settings.maxBodyBytes);
  const memory = serverMemory(settings.maxBodyBytes, limits);
  const options = { ...checked, limits, runtime: { ...checked.runtime, reservedBytes: serverBytes(memory) } };
  const server = await startServer({ ...settings, memory });
  let router: ModelRouter | undefined;
  try {
    router = await startModels(modelChoices(models, flags, defaultModel), options, settings.log);
    const stopped = untilSignal(server);
    await server.serve(router);
    announce(router.list(), server, flags);
    await stopped;
    printNote("Stopping when the answers under way have ended. Another Ctrl-C or SIGTERM cuts them short.");
  } finally {
    await server.drain();
    await router?.close();
  }
}
