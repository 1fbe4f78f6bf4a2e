// The largest releases have half a million tensors, nearly all of them one expert's. An object and a name for each
// would take hundreds of megabytes, so tensors that differ only in their expert's number are kept together.
import type { Scales, TensorLocation, Tensors } from "../checkpoint.js";
import { byName } from "../tensor-table.js";

const EXPERTS = ".experts.";
/** Tensors beyond these limits are kept singly, so that no file can make look-ups slow or the lists large. */
const [MAX_FORMS, MAX_NAMES] = [4, 4096];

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
    private readonly after: string,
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
    const [file, offset] = [this.files[expert] as string, this.offsets[expert]];
    if (!grid) return { name, file, offset, bytes, encoding, shape };
    const scales = {
      ...grid,
      file: this.scaleFiles[expert],
      offset: this.scaleOffsets[expert],
      factor: this.factors[expert],
    };
    return { name, file, offset, bytes, encoding, shape, scales };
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

/** At most four digits, which bounds the lists, and no leading zero, which the number would lose. */
const EXPERT_NAME = /^(.*?\.experts\.)(0|[1-9]\d{0,3})(\..*)$/s;

const keyOf = (before: string, after: string): string => before.length + before + after;

/** Names that agree up to `.experts.` follow one another when sorted. */
const runOf = (name: string): string =>
  name.includes(EXPERTS) ? name.slice(0, name.indexOf(EXPERTS)) + EXPERTS : name;

export class CompactTensors implements Tensors {
  size = 0;
  private readonly singles = new Map<string, TensorLocation>();
  /** By name, less the expert's number. */
  private readonly experts = new Map<string, ExpertTensors[]>();

  has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  get(name: string): TensorLocation | undefined {
    const found = this.findExpert(name);
    return found ? found.among.get(found.expert, name) : this.singles.get(name);
  }

  /** Replaces any tensor of the same name. */
  set(name: string, tensor: TensorLocation): void {
    this.take(name);
    this.size++;
    const [, before, expert, after] = EXPERT_NAME.exec(name) ?? [];
    const among = expert === undefined ? undefined : this.roomFor(before, after, tensor);
    if (among) among.add(Number(expert), tensor);
    else this.singles.set(name, tensor);
  }

  /** Removes a tensor, and gives it. */
  take(name: string): TensorLocation | undefined {
    const found = this.findExpert(name);
    const tensor = found ? found.among.get(found.expert, name) : this.singles.get(name);
    if (!tensor) return undefined;
    this.size--;
    if (!found) this.singles.delete(name);
    else found.among.remove(found.expert);
    return tensor;
  }

  /** Frees the lists that `take` has emptied. */
  compact(): void {
    for (const [key, forms] of this.experts)
      this.experts.set(
        key,
        forms.filter(({ size }): boolean => size > 0),
      );
  }

  /** The table may change meanwhile. */
  *values(): Generator<TensorLocation> {
    const lists = [...this.experts.values()].flat();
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
    const add = (name: string, member: { values(): Iterable<TensorLocation> }): void => {
      const members = runs.get(runOf(name)) ?? [];
      runs.set(runOf(name), members);
      members.push(member);
    };
    for (const tensor of this.singles.values()) add(tensor.name, [tensor]);
    for (const list of [...this.experts.values()].flat()) add(list.before, list);
    for (const run of [...runs.keys()].sort()) {
      yield* (runs.get(run) ?? []).flatMap((member): TensorLocation[] => [...member.values()]).sort(byName);
    }
  }

  private findExpert(name: string): { among: ExpertTensors; expert: number } | undefined {
    const parts = EXPERT_NAME.exec(name);
    if (!parts) return undefined;
    const expert = Number(parts[2]);
    const among = this.experts.get(keyOf(parts[1], parts[3]))?.find((list: ExpertTensors): boolean => list.has(expert));
    return among && { among, expert };
  }

  private roomFor(before: string, after: string, tensor: TensorLocation): ExpertTensors | undefined {
    const forms = this.experts.get(keyOf(before, after)) ?? [];
    const suitable = forms.find((list: ExpertTensors): boolean => list.suits(tensor));
    if (suitable || forms.length === MAX_FORMS || this.experts.size === MAX_NAMES) return suitable;
    const list = new ExpertTensors(before, after, tensor);
    this.experts.set(keyOf(before, after), [...forms, list]);
    return list;
  }
}
