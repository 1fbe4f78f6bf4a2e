// Finds the model that an `hf:` name means among the copies of its repository on this machine.
import { join } from "node:path";
import { sum } from "../../numbers.js";
import { baseName } from "../file-names.js";
import { readText } from "../files.js";
import { modelsCalled, modelsMeant, onlyOne, quantFor, VOCABULARIES } from "../hub/choice.js";
import { formatHubName, type HubName } from "../hub/name.js";
import { readReceipt, receiptPath } from "../hub/receipt.js";
import type { RemoteModel } from "../hub/repository.js";
import { downloadCheckouts } from "./downloads.js";
import { cacheCheckouts } from "./hugging-face.js";
import { lmStudioCheckouts } from "./lm-studio.js";
import { type Checkout, type Notice, type StoredModel, silently, titleOf } from "./store.js";

const SHORT_COMMIT_LENGTH = 7;

/** Those of one repository or of all, in the order in which they are preferred. */
export const findCheckouts = (repo: string | undefined, notice: Notice): Checkout[] =>
  [downloadCheckouts, cacheCheckouts, lmStudioCheckouts].flatMap((find): Checkout[] => find(repo, notice));

const ggufsOf = ({ models }: Checkout): string[] => [...models.keys()].filter(Boolean).sort();

const isRevision = ({ refs, commit }: Checkout, revision = "main"): boolean =>
  refs.includes(revision) || (revision.length >= SHORT_COMMIT_LENGTH && Boolean(commit?.startsWith(revision)));

/** `isPinned` names it by its commit, which tells it from a download of the same name. */
export function storedModel(checkout: Checkout, entry: string, isPinned = false): StoredModel {
  const { source, repo, folder, refs, commit, models } = checkout;
  const shortCommit = commit?.slice(0, SHORT_COMMIT_LENGTH);
  const revision = (isPinned ? shortCommit : undefined) ?? refs.at(0) ?? shortCommit;
  const quant = entry === "" ? undefined : quantFor(entry, ggufsOf(checkout));
  const name = { repo, revision: revision === "main" ? undefined : revision, quant };
  return {
    name: formatHubName(name, source === "lmstudio" ? source : "hf"),
    path: join(folder, entry),
    bytes: sum(Object.values(models.get(entry) ?? {})),
    source,
    title: titleOf(repo, entry),
  };
}

/** Programs that only compute often fetch the weights alone, or leave out the template's file. */
function canChat({ folder, models }: Checkout): boolean {
  const has = (name: string): boolean => Object.hasOwn(models.get("") ?? {}, name);
  const settings = "tokenizer_config.json";
  return (
    VOCABULARIES.some(has) &&
    (has("chat_template.jinja") || (has(settings) && readText(join(folder, settings)).includes('"chat_template"')))
  );
}

/** Gives the entry of the model to use from a checkout, if it has one. */
type Picker = (checkout: Checkout) => string | undefined;

function firstPicked(checkouts: readonly Checkout[], pick: Picker): StoredModel | undefined {
  for (const checkout of checkouts) {
    const entry = pick(checkout);
    if (entry !== undefined && checkout.models.has(entry)) return storedModel(checkout, entry);
  }
  return undefined;
}

/** The copies of one repository. */
export class LocalCopies {
  readonly all: readonly Checkout[];
  /** Those of the revision that was named. */
  private readonly current: readonly Checkout[];

  constructor(
    private readonly name: HubName,
    notice: Notice = silently,
  ) {
    this.all = findCheckouts(name.repo, notice);
    this.current = this.all.filter((checkout: Checkout): boolean => isRevision(checkout, name.revision));
  }

  /** The model that the name means beyond doubt. */
  exact(): StoredModel | undefined {
    const { quant } = this.name;
    const byReceipt: Picker = ({ source, folder }) =>
      source === "tierwise" ? readReceipt(receiptPath(folder, quant))?.model : undefined;
    const byName: Picker = (checkout) =>
      quant !== undefined ? onlyOne(modelsCalled(ggufsOf(checkout), quant)) : canChat(checkout) ? "" : undefined;
    const [first, second] = quant === undefined ? [byReceipt, byName] : [byName, byReceipt];
    return firstPicked(this.current, first) ?? firstPicked(this.current, second);
  }

  /** The model that the name probably means. Only the hub can tell, since it may have a better match or a newer file. */
  likely(): StoredModel | undefined {
    const { revision, quant } = this.name;
    // When `main` moves on, the cache keeps what it had under a commit that nothing points to.
    const older = revision === undefined ? this.all.filter(({ refs }: Checkout): boolean => refs.length === 0) : [];
    return firstPicked([...this.current, ...older], (checkout) =>
      quant === undefined && checkout.models.has("") ? "" : onlyOne(modelsMeant(ggufsOf(checkout), quant)),
    );
  }

  hasSafetensors(): boolean {
    return this.current.some(({ models }: Checkout): boolean => models.has(""));
  }

  /** The model that has all the files which the hub lists, by name and size. LM Studio drops their folders. */
  copyOf({ entry, files }: RemoteModel): StoredModel | undefined {
    return firstPicked(this.current, ({ source, models }) => {
      const localName = source === "lmstudio" && !models.has(entry) ? baseName : String;
      const sizes = models.get(localName(entry));
      return files.every(({ path, bytes }) => sizes?.[localName(path)] === bytes) ? localName(entry) : undefined;
    });
  }
}
