import { TierwiseError } from "../../errors.js";
import { COMPONENTS, type ComponentName, HOST } from "./layout.js";

export const HOMES = ["auto", "expert", "layer"] as const;

/** A place for the next `layers` that have the component, or for all of them. */
interface Stretch {
  readonly place: number;
  readonly layers?: number;
}

/** `all` stands for every card. */
export type PlaceList = Partial<Record<ComponentName | "experts", readonly Stretch[] | "all">>;
export type Placing = "auto" | "all" | "off" | PlaceList;

const NAMES: readonly string[] = [...COMPONENTS, "experts"];

function parseStretches(text: string, refuse: (why: string) => never): readonly Stretch[] | "all" {
  if (text === "all") return text;
  return text.split("+").map((part: string): Stretch => {
    const [, card, layers] =
      /^(cpu|off|\d{1,3})(?::(\d{1,4}))?$/.exec(part) ?? refuse(`"${part}" is not all, cpu, a card or card:layers`);
    return { place: /\d/.test(card) ? Number(card) : HOST, layers: layers === undefined ? undefined : Number(layers) };
  });
}

/** Reads the value of `--place`. */
export function parsePlacing(text: string): Placing {
  if (text === "auto" || text === "all" || text === "off") return text;
  const refuse = (why: string): never => {
    throw new TierwiseError(
      `--place is not valid: ${why}. It takes auto, all, off, or a list such as lmhead=0,dnproj=0:20+1:20,experts=all.`,
    );
  };
  const list: PlaceList = {};
  for (const entry of text.split(",")) {
    const [, name, value] = /^\s*(\w+)=(\S+)\s*$/.exec(entry) ?? refuse(`"${entry}" is not name=place`);
    if (!NAMES.includes(name)) refuse(`"${name}" is none of ${NAMES.join(", ")}`);
    if (name in list) refuse(`it names ${name} twice`);
    const stretches = parseStretches(value, refuse);
    const open = stretches === "all" ? [] : stretches.map(({ layers }: Stretch): boolean => layers === undefined);
    // Cards without numbers of layers share the experts as `--home` says.
    if (open.slice(0, -1).includes(true) && (name !== "experts" || open.includes(false))) {
      refuse(`${name} has several places, so each but the last needs its number of layers`);
    }
    list[name as keyof PlaceList] = stretches;
  }
  return list;
}

/** The place of a component's `nth` layer. What the stretches do not reach stays on the host. */
export function placeAlong(stretches: readonly Stretch[], nth: number): number {
  let end = 0;
  for (const { place, layers = Infinity } of stretches) {
    end += layers;
    if (nth < end) return place;
  }
  return HOST;
}
