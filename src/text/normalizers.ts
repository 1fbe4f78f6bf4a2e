/** Rewrites the text between two added tokens. */
export type Normalizer =
  | { type: "unicode"; form: "NFC" | "NFD" | "NFKC" | "NFKD" }
  | { type: "lowercase" }
  | { type: "prepend"; text: string }
  | { type: "strip"; left: boolean; right: boolean }
  | { type: "replace"; pattern: RegExp; text: string }
  /** Makes the text start with a space: always, or only where nothing precedes it. */
  | { type: "space"; onlyAtStart: boolean };

function apply(normalizer: Normalizer, text: string, atStart: boolean): string {
  switch (normalizer.type) {
    case "unicode":
      return text.normalize(normalizer.form);
    case "lowercase":
      return text.toLowerCase();
    case "prepend":
      return normalizer.text + text;
    case "strip": {
      const rest = normalizer.left ? text.trimStart() : text;
      return normalizer.right ? rest.trimEnd() : rest;
    }
    case "replace":
      return text.replace(normalizer.pattern, () => normalizer.text);
    case "space":
      return text.startsWith(" ") || (normalizer.onlyAtStart && !atStart) ? text : ` ${text}`;
  }
}

/** `atStart` says that nothing precedes the text. */
export const normalize = (normalizers: readonly Normalizer[], text: string, atStart: boolean): string =>
  normalizers.reduce((result, normalizer) => apply(normalizer, result, atStart), text);
