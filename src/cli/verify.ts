import { checkChecksums, type LayerError, layerErrors, MAX_EXPERT_ERROR, matchBanks } from "../convert/verify.js";
import { TierwiseError } from "../errors.js";
import { locateModel } from "../library/locate.js";
import type { OutputFlags } from "./flags.js";
import { formatCount, printJson, printRows, type Row } from "./output.js";
import { showNotice, showProgress } from "./progress.js";

const MOST_PROBLEMS_SHOWN = 10;

const errorProblems = (layers: readonly LayerError[]): string[] =>
  layers
    .filter(({ error }: LayerError): boolean => !(error <= MAX_EXPERT_ERROR))
    .map(
      ({ layer, error }: LayerError): string =>
        `The experts of layer ${layer} differ from the source by ${error.toFixed(3)}, and the limit is ${MAX_EXPERT_ERROR.toFixed(2)}. Check that --source is the model that was converted.`,
    );

function failure(problems: readonly string[]): TierwiseError {
  const hidden = problems.length - MOST_PROBLEMS_SHOWN;
  const rest = hidden > 0 ? [`And ${formatCount(hidden, "further problem")}, which --json lists.`] : [];
  return new TierwiseError([...problems.slice(0, MOST_PROBLEMS_SHOWN), ...rest].join("\n"));
}

export async function verify(name: string, flags: OutputFlags & { source?: string }): Promise<void> {
  const watcher = { onProgress: showProgress, onNotice: showNotice };
  const model = await locateModel(name, watcher);
  const pairs = flags.source === undefined ? undefined : matchBanks(model, await locateModel(flags.source, watcher));
  if (!model.expertRecords && !pairs) {
    throw new TierwiseError(
      `${model.name} has no checksums. Give a packed model or a .waste container, or a model to compare with in --source.`,
    );
  }
  const checked = await checkChecksums(model, (done, total) => showProgress({ phase: "check", done, total }));
  const comparable = pairs && checked.problems.length === 0;
  const layers = comparable
    ? await layerErrors(pairs, (done, total) => showProgress({ phase: "compare", done, total }))
    : undefined;
  const expertError = layers && layers.reduce((sum: number, { error }): number => sum + error, 0) / layers.length;
  const problems = [...checked.problems, ...errorProblems(layers ?? [])];

  if (flags.json) printJson({ ok: problems.length === 0, checksums: checked.checksums, expertError, layers, problems });
  else {
    printRows([
      ["Model", model.name],
      ["Checksums", `${checked.checksums - checked.problems.length} of ${checked.checksums} are right`],
      ["Trunk", !model.checksums && "not checked: this format has no checksums for it"],
      ["Expert error", expertError !== undefined && `${expertError.toFixed(4)} (mean relative L2)`],
      ...(layers ?? []).map(({ layer, error }: LayerError): Row => [`  layer ${layer}`, error.toFixed(4)]),
    ]);
  }
  if (problems.length > 0) throw failure(problems);
}
