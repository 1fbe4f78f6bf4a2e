import { Presets, SingleBar } from "cli-progress";
import { formatBytes } from "../errors.js";
import { printNote } from "./output.js";

const PHASES = {
  download: { label: "Downloading", format: formatBytes },
  load: { label: "Loading", format: formatBytes },
  prompt: { label: "Reading the prompt", format: String },
  evaluate: { label: "Evaluating", format: String },
  benchmark: { label: "Timing", format: String },
  trunk: { label: "Writing the trunk", format: formatBytes, timeLeft: true },
  experts: { label: "Writing the experts", format: formatBytes, timeLeft: true },
  check: { label: "Checking", format: formatBytes, timeLeft: true },
  compare: { label: "Comparing experts", format: String, timeLeft: true },
};

interface Step {
  phase: keyof typeof PHASES;
  done: number;
  total: number;
}

/** Quick steps show nothing. A log gets plain lines, and few of them. */
const FIRST_DRAW_MS = process.stderr.isTTY ? 300 : 5000;
const LOG_INTERVAL_MS = 10_000;

let current: { step: Step; timer: NodeJS.Timeout; bar?: SingleBar } | undefined;

function startBar({ phase, done, total }: Step): SingleBar {
  const { label, format } = PHASES[phase];
  const bar = new SingleBar(
    {
      format: `${label} {bar} {percentage}% {value} of {total}${"timeLeft" in PHASES[phase] ? ", {eta_formatted} left" : ""}`,
      // Steps to average over: more than a layer's experts, so that the pauses for training are counted in.
      etaBuffer: 2048,
      formatValue: (value, _, type) => (type === "value" || type === "total" ? format(value) : String(value)),
      barsize: 24,
      clearOnComplete: true,
      // Turning wrapping off would outlast a Ctrl-C.
      linewrap: true,
      noTTYOutput: true,
      notTTYSchedule: LOG_INTERVAL_MS,
    },
    process.stderr.isTTY ? Presets.shades_classic : Presets.legacy,
  );
  bar.start(total, done);
  return bar;
}

/** Draws the one progress bar, on standard error. */
export function showProgress(step: Step): void {
  if (current?.step.phase !== step.phase) clearProgress();
  if (step.done >= step.total) {
    clearProgress();
  } else if (current) {
    current.step = step;
    current.bar?.setTotal(step.total);
    current.bar?.update(step.done);
  } else {
    const draw = (): void => {
      if (current) current.bar = startBar(current.step);
    };
    current = { step, timer: setTimeout(draw, FIRST_DRAW_MS).unref() };
  }
}

export function clearProgress(): void {
  clearTimeout(current?.timer);
  current?.bar?.stop();
  current = undefined;
}

/** Prints a note on a line of its own. The bar returns with the next step. */
export function showNotice(message: string): void {
  clearProgress();
  printNote(message);
}
