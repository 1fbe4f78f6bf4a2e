import type { ExpertChoice } from "../convert/choices.js";
import { convertModel } from "../convert/convert.js";
import { formatBytes, TierwiseError } from "../errors.js";
import { locateModel } from "../library/locate.js";
import type { TrunkForm } from "../quant/encoders.js";
import type { ModelFlags } from "./flags.js";
import { loadOptions } from "./load.js";
import { printJson, printRows } from "./output.js";
import { clearProgress, showNotice, showProgress } from "./progress.js";

interface ConvertFlags extends Pick<ModelFlags, "json" | "ram" | "threads" | "backend"> {
  experts: ExpertChoice;
  trunk: TrunkForm;
}

export async function convert(model: string, out: string, flags: ConvertFlags): Promise<void> {
  if (out === "") throw new TierwiseError("The output's name is empty. Name a new folder.");
  const options = loadOptions(flags);
  const { experts, trunk } = flags;
  const source = await locateModel(model, options);
  const watcher = { onProgress: showProgress, onNotice: showNotice };
  const packed = await convertModel(source, out, { ...options.runtime, ...watcher, experts, trunk });
  clearProgress();

  if (flags.json) return printJson({ ...packed, experts, trunk });
  printRows([
    ["Packed model", packed.path],
    ["Experts", `${formatBytes(packed.expertBytes)} (${experts})`],
    ["Trunk", `${formatBytes(packed.trunkBytes)} (${trunk})`],
  ]);
}
