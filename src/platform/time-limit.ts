import { createContext, Script } from "node:vm";

let runner: { script: Script; context: { work?: () => unknown } } | undefined;

/** With less than this share of a core, the process was suspended or crowded out, and the time says nothing of the work. */
const FAIR_SHARE = 0.1;
const TRIES = 2;

/**
 * Runs synchronous work, and stops it wherever it is after `limitMs`, even inside a regular expression. Stopped work runs
 * no `catch` and no `finally`, and is begun once more if the process hardly ran. Node can put such a limit only on a
 * script, so a script calls the work.
 */
export function withTimeLimit<T>(limitMs: number, work: () => T, tooSlow: () => Error): T {
  runner ??= { script: new Script("work()"), context: createContext({}) };
  const { script, context } = runner;
  for (let tries = 1; ; tries++) {
    const before = process.cpuUsage();
    context.work = work;
    try {
      return script.runInContext(context, { timeout: Math.ceil(limitMs), displayErrors: false });
    } catch (error) {
      // This error is of the script's own context, so it is no `instanceof Error`.
      if ((error as { code?: string } | undefined)?.code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      const { user, system } = process.cpuUsage(before);
      if (tries === TRIES || (user + system) / 1000 >= FAIR_SHARE * limitMs) throw tooSlow();
    } finally {
      context.work = undefined;
    }
  }
}
