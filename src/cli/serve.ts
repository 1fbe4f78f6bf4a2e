import { locateModel } from "../library/locate.js";
import { textLimits } from "../library/memory.js";
import { keepHeapsSmall } from "../platform/garbage.js";
import { serverBytes, serverMemory } from "../server/memory.js";
import { type ModelFacts, SupervisedModel } from "../server/model.js";
import { type Server, startServer } from "../server/server.js";
import { loadOptions } from "./load.js";
import { formatCount, formatHardware, printable, printJson, printNote } from "./output.js";
import { clearProgress } from "./progress.js";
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

function announce(model: ModelFacts, { url, port }: Server, { json }: ServeFlags): void {
  const { name, backend, context, parallel } = model;
  clearProgress();
  printNote(
    `${name} on ${formatHardware(model)}: ${formatCount(parallel, "answer")} at a time, with a context of ${context} tokens.`,
  );
  if (json) printJson({ url, port, model: name, backend, context, parallel });
  else process.stdout.write(printable(`Listening on ${url}\n`));
}

export async function serve(name: string, flags: ServeFlags): Promise<void> {
  const settings = serverSettings(flags);
  const checked = loadOptions({ parallel: "auto", prefixDisk: "auto", ...flags });
  const limits = textLimits(checked.runtime, settings.maxBodyBytes);
  const memory = serverMemory(settings.maxBodyBytes, limits);
  const options = { ...checked, limits, runtime: { ...checked.runtime, reservedBytes: serverBytes(memory) } };
  const server = await startServer({ ...settings, memory });
  let model: SupervisedModel | undefined;
  try {
    model = await SupervisedModel.load(await locateModel(name, options), options, settings.log);
    // Starting a worker lets the young space grow again.
    keepHeapsSmall();
    const stopped = untilSignal(server);
    await server.serve(model);
    announce(model.facts, server, flags);
    await stopped;
    printNote("Stopping when the answers under way have ended. Another Ctrl-C or SIGTERM cuts them short.");
  } finally {
    await server.drain();
    await model?.close();
  }
}
