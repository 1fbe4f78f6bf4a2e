import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const fixture = (...parts) => join(fileURLToPath(new URL("../fixtures", import.meta.url)), ...parts);

/** A new folder that is removed when the test file ends. */
export const scratchFolder = () => mkdtempSync(join(process.env.TIERWISE_HOME, "scratch-"));

export const readFloats = (path) => new Float32Array(new Uint8Array(readFileSync(path)).buffer);
