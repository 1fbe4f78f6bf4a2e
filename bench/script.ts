import { TierwiseError } from "../src/errors.js";

/** Runs a script's body. A failure that the user can mend is shown without a stack trace. */
export async function runScript(main: () => void | Promise<void>): Promise<void> {
  try {
    await main();
  } catch (error) {
    if (!(error instanceof TierwiseError)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}
