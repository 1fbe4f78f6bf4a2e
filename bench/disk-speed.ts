// Prints the bytes per second at which a large file is read past the page cache: the limit for streaming (Linux).
import { TierwiseError } from "../src/errors.js";
import { diskBytesPerSecond, modelFiles } from "./machine.js";
import { runScript } from "./script.js";

await runScript(async (): Promise<void> => {
  const [largest] = process.argv[2] ? modelFiles(process.argv[2]) : [];
  if (!largest) throw new TierwiseError("Usage: tsx bench/disk-speed.ts FILE");
  console.log(Math.round(await diskBytesPerSecond(largest)));
});
