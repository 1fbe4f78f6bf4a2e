// The largest releases have half a million tensors, nearly all of them one expert's. An object and a name for each
// would take hundreds of megabytes, so tensors that differ only in their expert's number are kept together.
import type { Scales, TensorLocation, Tensors } from "../checkpoint.js";
import { byName } from "../tensor-table.js";

const EXPERTS = ".experts.";
/** Tensors beyond these limits are kept singly, so that no file can make look-ups slow or the lists large. */
const [MAX_EXPERT, MAX_LAYER_LISTS, MAX_LISTS] = [9999, 64, 4096];

const sameGrid = (a: Scales | undefined, b: Scales | undefined): boolean =>
  a?.bytes === b?.bytes &&
  a?.valueBytes === b?.valueBytes &&
  a?.blockRows === b?.blockRows &&
  a?.blockCols === b?.blockCols;

/** One tensor of each of a layer's experts, all of one form. The lists go by the expert's number. */
class ExpertTensors {
  size = 0;
  private readonly files: (string | undefined)[] = [];
  private readonly offsets: number[] = [];
  private readonly scaleFiles: string[] = [];
  private readonly scaleOffsets: number[] = [];
  private readonly factors: (number | undefined)[] = [];

  constructor(
    /** A name is `before`, the expert's number, and `after`. */
    readonly before: string,
    readonly after: string,
    private readonly form: TensorLocation,
  ) {}

  suits({ encoding, bytes, shape, scales }: TensorLocation): boolean {
    const { form } = this;
    const sameShape = shape.length === form.shape.length && shape.every((size, axis) => size === form.shape[axis]);
    return encoding === form.encoding && bytes === form.bytes && sameShape && sameGrid(scales, form.scales);
  }

  has(expert: number): boolean {
    return this.files[expert] !== undefined;
  }

  get(expert: number, name: string = this.before + expert + this.after): TensorLocation {
    const { encoding, bytes, shape, scales: grid } = this.form;
    // Spelt out, because spreading an object takes several times as long.
    const scales = grid && {
      file: this.scaleFiles[expert],
      offset: this.scaleOffsets[expert],
      bytes: grid.bytes,
      valueBytes: grid.valueBytes,
      blockRows: grid.blockRows,
      blockCols: grid.blockCols,
      factor: this.factors[expert],
    };
    return { name, file: this.files[expert] as string, offset: this.offsets[expert], bytes, encoding, shape, scales };
  }

  add(expert: number, { file, offset, scales }: TensorLocation): void {
    this.size++;
    this.files[expert] = file;
    this.offsets[expert] = offset;
    if (!scales) return;
    this.scaleFiles[expert] = scales.file;
    this.scaleOffsets[expert] = scales.offset;
    if (scales.factor !== this.factors[expert]) this.factors[expert] = scales.factor;
  }

  remove(expert: number): void {
    this.size--;
    this.files[expert] = undefined;
  }

  *values(): Generator<TensorLocation> {
    for (let expert = 0; expert < this.files.length; expert++) if (this.has(expert)) yield this.get(expert);
  }
}

interface ExpertName {
  readonly before: string;
  readonly expert: number;
  readonly after: string;
}

/** The start of a name, up to any `.experts.`. Names with the same start follow one another when sorted. */
function startOf(name: string): string {
  const at = name.indexOf(EXPERTS);
  return at < 0 ? name : name.slice(0, at + EXPERTS.length);
}

function splitName(name: string): ExpertName | undefined {
  const before = startOf(name);
  const end = name.indexOf(".", before.length);
  if (end < 0) return undefined;
  const digits = name.slice(before.length, end);
  const expert = Number(digits) | 0;
  const isPlain = expert >= 0 && expert <= MAX_EXPERT && String(expert) === digits;
  return isPlain ? { before, expert, after: name.slice(end) } : undefined;
}

export class CompactTensors implements Tensors {
  size = 0;
  private readonly singles = new Map<string, TensorLocation>();
  /** By the start of their names. */
  private readonly layers = new Map<string, ExpertTensors[]>();
  private listCount = 0;
  /** Look-ups come a layer at a time, and comparing a long name is quicker than hashing it. */
  private latest?: { readonly before: string; readonly lists: ExpertTensors[] };

  has(name: string): boolean {
    return this.listWith(splitName(name)) !== undefined || this.singles.has(name);
  }

  get(name: string): TensorLocation | undefined {
    const parts = splitName(name);
    return (parts && this.listWith(parts)?.get(parts.expert, name)) ?? this.singles.get(name);
  }

  /** Replaces any tensor of the same name. */
  set(name: string, tensor: TensorLocation): void {
    const parts = splitName(name);
    this.remove(name, parts);
    this.size++;
    const list = parts && this.listFor(parts, tensor);
    if (list) list.add(parts.expert, tensor);
    else this.singles.set(name, tensor);
  }

  /** Removes a tensor, and gives it. */
  take(name: string): TensorLocation | undefined {
    return this.remove(name, splitName(name));
  }

  /** Frees the lists that `take` has emptied. */
  compact(): void {
    for (const lists of this.layers.values()) lists.splice(0, Infinity, ...lists.filter(({ size }) => size > 0));
  }

  /** The table may change meanwhile. */
  *values(): Generator<TensorLocation> {
    const lists = [...this.layers.values()].flat();
    yield* [...this.singles.values()];
    for (const list of lists) yield* list.values();
  }

  *keys(): Generator<string> {
    for (const { name } of this.values()) yield name;
  }

  *[Symbol.iterator](): Generator<[string, TensorLocation]> {
    for (const tensor of this.values()) yield [tensor.name, tensor];
  }

  /** Holds only one layer's experts at a time. */
  *inNameOrder(): Generator<TensorLocation> {
    const runs = new Map<string, { values(): Iterable<TensorLocation> }[]>();
    for (const [start, lists] of this.layers) runs.set(start, [...lists]);
    for (const tensor of this.singles.values()) {
      const start = startOf(tensor.name);
      if (!runs.get(start)?.push([tensor])) runs.set(start, [[tensor]]);
    }
    for (const start of [...runs.keys()].sort()) {
      yield* (runs.get(start) ?? []).flatMap((member): TensorLocation[] => [...member.values()]).sort(byName);
    }
  }

  private remove(name: string, parts: ExpertName | undefined): TensorLocation | undefined {
    const list = this.listWith(parts);
    const tensor = parts && list ? list.get(parts.expert, name) : this.singles.get(name);
    if (!tensor) return undefined;
    this.size--;
    if (parts && list) list.remove(parts.expert);
    else this.singles.delete(name);
    return tensor;
  }

  private listsOf(before: string): ExpertTensors[] | undefined {
    if (this.latest?.before === before) return this.latest.lists;
    const lists = this.layers.get(before);
    if (lists) this.latest = { before, lists };
    return lists;
  }

  private listWith(parts: ExpertName | undefined): ExpertTensors | undefined {
    return parts && this.listsOf(parts.before)?.find((list) => list.after === parts.after && list.has(parts.expert));
  }

  private listFor({ before, after }: ExpertName, tensor: TensorLocation): ExpertTensors | undefined {
    const lists = this.listsOf(before) ?? [];
    const suitable = lists.find((list: ExpertTensors): boolean => list.after === after && list.suits(tensor));
    if (suitable || lists.length === MAX_LAYER_LISTS || this.listCount === MAX_LISTS) return suitable;
    const list = new ExpertTensors(before, after, tensor);
    lists.push(list);
    this.layers.set(before, lists);
    this.listCount++;
    return list;
  }
}
