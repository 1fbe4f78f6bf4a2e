/** What kind of failure an error is. Programs rely on these, so each keeps its meaning. docs/library.md explains them. */
export type ErrorCode =
  | "invalid_input"
  | "context_overflow"
  | "too_large"
  | "template_failed"
  | "over_budget"
  | "load_failed"
  | "file_error"
  | "bad_file"
  | "model_changed"
  | "engine_stalled"
  | "engine_failed"
  | "closed";

/** A failure that the user can mend. Its message names the cause and the remedy, and is shown without a stack trace. */
export class TierwiseError extends Error {
  override name = "TierwiseError";
  readonly code: ErrorCode;

  constructor(message?: string, options?: ErrorOptions & { code?: ErrorCode }) {
    super(message, options);
    this.code = options?.code ?? "invalid_input";
  }
}

/** Gives `code` to a TierwiseError that was thrown without one. Code far from the user cannot know whose fault it is. */
export function withCode(error: unknown, code: ErrorCode): unknown {
  return error instanceof TierwiseError && error.code === "invalid_input" ? Object.assign(error, { code }) : error;
}

/** The refusal of a text that is longer than the context. */
export class ContextOverflow extends TierwiseError {
  constructor(
    message: string,
    readonly tokens: number,
    readonly context: number,
  ) {
    super(message, { code: "context_overflow" });
  }
}

/** A size for a message, in the binary units that `--ram` takes. */
export function formatBytes(bytes: number): string {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.max(Math.floor(Math.log2(Math.abs(bytes)) / 10), 0), units.length - 1);
  return power === 0 ? `${bytes} bytes` : `${(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}
