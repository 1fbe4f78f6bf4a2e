import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { TierwiseError } from "../src/errors.js";

export const TIERWISE_CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));

/** Runs a program to its end and returns what it printed. A failure is thrown with the program's last words. */
export function run(program: string, ...args: (string | number)[]): string {
  const { error, status, signal, stdout, stderr } = spawnSync(program, args.map(String), {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  });
  if (error) throw new TierwiseError(`Cannot run ${program}: ${error.message}`);
  if (status === 0) return stdout;
  const lastWords = stderr.trim().split("\n").slice(-5).join("\n");
  throw new TierwiseError(`${[program, ...args].join(" ")} ended with ${signal ?? `status ${status}`}.\n${lastWords}`);
}

/** The JSON that `pattern` finds in a program's output, for peers that print other text around it. */
export function jsonWithin(output: string, pattern: RegExp, program: string): unknown {
  const json = pattern.exec(output)?.[0];
  if (json === undefined) throw new TierwiseError(`${program} printed no result. Is it the right program?`);
  return JSON.parse(json);
}
