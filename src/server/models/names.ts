import { TierwiseError } from "../../errors.js";
import { nameKey } from "./offer.js";

/** The names that a model comes with. */
export interface KnownNames {
  /** From its file or its repository. */
  own: string;
  /** The path or name on the command line. */
  given: string;
  alias?: string;
}

export interface ChosenNames {
  name: string;
  otherNames: string[];
}

const timesIn = (names: readonly string[], name: string): number =>
  names.filter((other: string): boolean => nameKey(other) === nameKey(name)).length;

/** Lists each model by its alias, or else its own name, or, where two share that, as it was given. */
export function nameModels(models: readonly KnownNames[]): ChosenNames[] {
  if (models.some(({ alias }) => alias?.trim() === "")) throw new TierwiseError("--alias needs a name.");
  const wished = models.map(({ own, alias }) => alias ?? own);
  const names = models.map(({ own, given, alias }) => alias ?? (timesIn(wished, own) > 1 ? given : own));
  const twice = names.find((name) => timesIn(names, name) > 1);
  if (twice !== undefined) {
    throw new TierwiseError(`Two models are called ${twice}. Give each an --alias of its own, or leave one out.`);
  }
  const all = models.map(({ own, given }) => [own, given]);
  return names.map((name, index): ChosenNames => {
    const others = all.filter((_, other) => other !== index).flat();
    return { name, otherNames: all[index].filter((spelling) => timesIn(others, spelling) === 0) };
  });
}
