import { createContext, Script } from "node:vm";

let runner: { script: Script; context: { work?: () => unknown } } | undefined;

/**
 * Runs synchronous work, and stops it wherever it is after `limitMs`, even inside a regular expression. Stopped work runs
 * no `catch` and no `finally`. Node can put such a limit only on a script, so a script calls the work.
 */
export function withTimeLimit<T>(limitMs: number, work: () => T, tooSlow: () => Error): T {
  runner ??= { script: new Script("work()"), context: createContext({}) };
  const { script, context } = runner;
  context.work = work;
  try {
    return script.runInContext(context, { timeout: Math.ceil(limitMs), displayErrors: false });
  } catch (error) {
    // This error is of the script's own context, so it is no `instanceof Error`.
    throw (error as { code?: string } | undefined)?.code === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? tooSlow() : error;
  } finally {
    context.work = undefined;
  }
}
