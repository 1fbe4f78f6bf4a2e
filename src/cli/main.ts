#!/usr/bin/env node
import { TierwiseError } from "../errors.js";
import { errorCode, TOO_MANY_FILES } from "../platform/file-errors.js";
import { printError } from "./output.js";
import { endBySignal } from "./signals.js";

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no failure.
    if (error.code === "EPIPE") process.exit();
    if (stream === process.stdout) printError(`Cannot write to standard output: ${error.message}.`);
    process.exit(1);
  });
}

async function runProgram(): Promise<void> {
  const [{ CommanderError }, { createProgram }, { clearProgress }] = await Promise.all([
    import("commander"),
    import("./program.js"),
    import("./progress.js"),
  ]);
  try {
    await createProgram().parseAsync(process.argv.length > 2 ? process.argv.slice(2) : ["run"], { from: "user" });
  } catch (error) {
    clearProgress();
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  }
}

try {
  await runProgram();
} catch (error) {
  // Node opens many modules at once, so even loading the program can run out of files.
  const isOutOfFiles = errorCode(error) === "EMFILE";
  if (!(error instanceof TierwiseError || isOutOfFiles)) throw error;
  printError(isOutOfFiles ? `Cannot start: ${TOO_MANY_FILES}` : (error as Error).message);
  process.exitCode = 1;
  if (errorCode(error) === "engine_stalled") process.stderr.write("", () => endBySignal("SIGKILL"));
}
