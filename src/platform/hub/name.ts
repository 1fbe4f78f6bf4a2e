import { existsSync } from "node:fs";
import { unescape as decodePercents } from "node:querystring";
import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../file-names.js";
import { hubEndpoint } from "./settings.js";

/** A model on a hub. */
export interface HubName {
  /** `owner/repo` */
  readonly repo: string;
  /** A branch, a tag or a commit. It is absent for `main`. */
  readonly revision?: string;
  /** Which of the repository's GGUFs: a label such as `Q8_0`, a file or a folder. */
  readonly quant?: string;
}

const REPO = String.raw`(?<repo>\w[\w.-]*/\w[\w.-]*)`;
/** Only these revisions can have a slash where a path follows. */
const REVISION_BEFORE_PATH = String.raw`(?<revision>refs/(?:pr|convert)/[\w.-]+|[^/]+)`;
const OWN_FORM = new RegExp(`^${REPO}(?:@(?<revision>[^:]+))?(?::(?<quant>.+))?$`);
const URI_FORM = new RegExp(`^(?:models/)?${REPO}(?:@${REVISION_BEFORE_PATH})?(?:/(?<path>.*))?$`);
/** A page or a download link, or Ollama's `hf.co/owner/repo:QUANT`. */
const WEB_FORM = new RegExp(
  `^(?!(?:datasets|spaces)/)${REPO}(?::(?<quant>[^/]+)|/(?:tree|blob|resolve|raw)/${REVISION_BEFORE_PATH}(?:/(?<path>.*))?|/)?$`,
);
const HUB_SITE = /^(?:https?:\/\/)?(?:www\.)?(?:huggingface|hf)\.co\//i;

type Fields = Partial<Record<"repo" | "revision" | "quant" | "path", string>>;

/** `address` follows the hub's host. */
function webFields(address: string): Fields {
  const { pathname, searchParams } = new URL(address, "https://hub.invalid/");
  const fields: Fields = WEB_FORM.exec(pathname.slice(1))?.groups ?? {};
  // The hub's panel of quantisations names its file in the query.
  return { ...fields, path: searchParams.get("show_file_info") ?? decodePercents(fields.path ?? "") };
}

function fieldsOf(text: string): Fields | undefined {
  if (text.startsWith("hf://")) return URI_FORM.exec(text.slice("hf://".length))?.groups ?? {};
  if (text.startsWith("hf:")) return OWN_FORM.exec(text.slice("hf:".length))?.groups ?? {};
  // `git clone` and download tools leave folders named after the site.
  if (HUB_SITE.test(text) && !existsSync(text)) return webFields(text.replace(HUB_SITE, ""));
  if (!/^https?:\/\//i.test(text)) return undefined;
  const mirror = `${hubEndpoint()}/`;
  if (text.startsWith(mirror)) return webFields(text.slice(mirror.length));
  throw new TierwiseError(
    `${text} is not on the hub at ${mirror}. Download the file and give its path, or set HF_ENDPOINT to that hub.`,
  );
}

/** Reads `hf:owner/repo[@REVISION][:QUANT]`, or an address on the hub. Anything else gives nothing. */
export function parseHubName(text: string): HubName | undefined {
  const fields = fieldsOf(text);
  if (!fields) return undefined;
  const { repo, path = "" } = fields;
  const revision = decodePercents(fields.revision ?? "main");
  if (!repo || !staysInFolder(repo) || !staysInFolder(revision)) {
    throw new TierwiseError(
      `${text} is not a model's name. Write hf:owner/repo, hf:owner/repo:QUANT or hf:owner/repo@REVISION:QUANT.`,
    );
  }
  // A link to the model's card, its settings or one of its safetensors means the repository.
  const isWhole = /^([^/]*\.(md|json|safetensors))?$/.test(path);
  const quant = fields.quant ?? (isWhole ? undefined : path.replace(/\/$/, ""));
  return { repo, revision: revision === "main" ? undefined : revision, quant };
}

export const formatHubName = ({ repo, revision, quant }: HubName, prefix = "hf"): string =>
  `${prefix}:${repo}${revision === undefined ? "" : `@${revision}`}${quant === undefined ? "" : `:${quant}`}`;
