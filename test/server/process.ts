import { once } from "node:events";
import { createInterface } from "node:readline";
import { start } from "../cli/support.js";
import { clientsOf } from "./support.js";

/** Runs `tierwise serve` on a free port, until `stop`. */
export async function serveProcess(model, flags = [], env = {}) {
  const child = start(["serve", model, "--port", 0, "--json", ...flags], env);
  let log = "";
  child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-100_000)));
  const exited = once(child, "exit");
  const [line] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    exited.then(() => Promise.reject(new Error(log))),
  ]);
  const facts = JSON.parse(line);
  const stop = async (signal = "SIGTERM") => {
    child.kill(signal);
    return (await exited)[0];
  };
  return { ...facts, ...clientsOf(facts.url), child, stop, log: () => log };
}
