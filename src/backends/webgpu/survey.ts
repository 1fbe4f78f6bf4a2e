// The process that looks for adapters, so that a driver which crashes or hangs takes only this one with it.
import { totalmem } from "node:os";
import { type Adapter, describeAdapter, namesIn, type Survey } from "./adapters.js";
import { dawnFor, requestDevice } from "./dawn.js";
import { firstLine, loadingProblem } from "./loading-problem.js";
import { vulkanCards } from "./vulkan.js";

const NO_SUCH_NAME = "?";

async function survey(dawn: GPU): Promise<Survey> {
  const names = namesIn(await dawn.requestAdapter().then(String, String));
  const known = names.length > 0 ? await vulkanCards() : [];
  const adapters: Adapter[] = [];
  let problem = `no GPU with a ${{ darwin: "Metal", win32: "Direct3D 12" }[process.platform as string] ?? "Vulkan"} driver was found`;
  for (const name of names) {
    try {
      const adapter = await (await dawnFor(name)).requestAdapter();
      // A name that is part of an earlier one, such as RTX 4060 after RTX 4060 Ti, leads to that card instead.
      if (!adapter || names.find((other: string): boolean => other.includes(name)) !== name) continue;
      (await requestDevice(adapter)).destroy();
      adapters.push({ ...describeAdapter(name, adapter.info, known, totalmem()), driver: adapter.info.description });
    } catch (error) {
      problem = `${name} cannot be opened (${firstLine(error)})`;
    }
  }
  return adapters.length > 0 ? { adapters } : { problem };
}

const answer = await dawnFor(NO_SUCH_NAME).then(survey, (error: unknown) => ({ problem: loadingProblem(error) }));
process.send?.(answer, (): void => process.exit());
