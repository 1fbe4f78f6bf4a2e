export const SAFETENSORS_INDEX = "model.safetensors.index.json";

const NUMBERED_PART = /^(.*)-\d{5}-of-(\d{5})(\.[a-z]+)$/is;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

/** Every part's name, given any one such as `m-00002-of-00003.gguf`. Any other name gives itself alone. */
export function partNames(name: string): string[] {
  const [, stem, count, extension] = NUMBERED_PART.exec(name) ?? [];
  if (!(Number(count) > 0)) return [name];
  return Array.from(
    { length: Number(count) },
    (_: unknown, index: number): string => `${stem}-${String(index + 1).padStart(5, "0")}-of-${count}${extension}`,
  );
}

/** Whether a `/`-separated name from someone else stays inside the folder that it is joined to, on every system. */
export const staysInFolder = (name: string): boolean =>
  name.split("/").every((step: string): boolean => !/^$|[\\:\p{Cc}]|[. ]$/u.test(step) && !WINDOWS_DEVICE.test(step));

/** A GGUF's name without its part number and extension. */
export const ggufStem = (name: string): string => name.replace(/(-\d{5}-of-\d{5})?\.gguf$/i, "");

export const baseName = (name: string): string => name.slice(name.lastIndexOf("/") + 1);

/** A GGUF that goes with a model, and is none itself. */
export interface SideFileKind {
  readonly title: string;
  readonly pattern: RegExp;
}

/** Some publishers put `mmproj` after the model's name. `MTP` there means a whole model that includes its head. */
export const VISION_PROJECTOR: SideFileKind = { title: "a vision projector", pattern: /mmproj.*\.gguf$/i };
export const PREDICTION_HEAD: SideFileKind = { title: "a prediction head", pattern: /^mtp-.*\.gguf$/i };
const SIDE_FILE_KINDS: readonly SideFileKind[] = [
  VISION_PROJECTOR,
  PREDICTION_HEAD,
  { title: "a draft model", pattern: /^(eagle3|dflash|dspark)-.*\.gguf$/i },
  { title: "an importance matrix", pattern: /^imatrix.*\.gguf$|imatrix\.gguf$/i },
];

export const sideFileKind = (name: string): SideFileKind | undefined =>
  SIDE_FILE_KINDS.find(({ pattern }: SideFileKind): boolean => pattern.test(baseName(name)));

/** One name for each GGUF among these files: its first part. */
export function ggufNames(names: readonly string[]): string[] {
  const firstPart = (name: string): string => name.replace(/-\d{5}(-of-\d{5}\.gguf)$/i, "-00001$1");
  return [...new Set(names.filter((name) => /^[^.].*\.gguf$/is.test(baseName(name))).map(firstPart))].sort();
}

/** The same, without the side files. */
export const ggufModelNames = (names: readonly string[]): string[] =>
  ggufNames(names).filter((name: string): boolean => !sideFileKind(name));

/** The weights among the files of a model that has no index. Releases often add adapters, or a second copy. */
export function safetensorsNames(names: readonly string[]): string[] {
  const all = names.filter((name: string): boolean => /^[^./][^/]*\.safetensors$/.test(name)).sort();
  if (all.includes("model.safetensors")) return ["model.safetensors"];
  const shards = all.filter((name: string): boolean => NUMBERED_PART.test(name));
  // Some releases count their shards from 0, so the names that are there are kept beside those that should be.
  return shards.length > 0 ? [...new Set([...shards, ...partNames(shards[0])])].sort() : all;
}

/** sentence-transformers lists a model's steps in the first, and usually saves its pooling in the second. */
export const MODULES_FILE = "modules.json";
export const POOLING_FILE = "1_Pooling/config.json";
