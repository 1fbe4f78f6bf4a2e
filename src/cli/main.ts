#!/usr/bin/env node
import { CommanderError } from "commander";
import { TierwiseError } from "../errors.js";
import { printError } from "./output.js";
import { createProgram } from "./program.js";
import { clearProgress } from "./progress.js";

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no failure.
    if (error.code === "EPIPE") process.exit();
    if (stream === process.stdout) printError(`Cannot write to standard output: ${error.message}.`);
    process.exit(1);
  });
}

try {
  await createProgram().parseAsync(process.argv.length > 2 ? process.argv.slice(2) : ["run"], { from: "user" });
} catch (error) {
  clearProgress();
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else if (error instanceof TierwiseError) {
    printError(error.message);
    process.exitCode = 1;
  } else {
    throw error;
  }
}
