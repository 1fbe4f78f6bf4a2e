import type { Tensor } from "../backends/tensor.js";
import { HOST } from "../policy/placement/layout.js";
import { PlacedPass } from "./placed-pass.js";

/** The residual stream of a pass, which stays where the last step left it. */
export class ResidualStream {
  /** By place: the pass there, and its copy of the stream. */
  private readonly copies = new Map<number, { pass: PlacedPass; values: Tensor }>();

  /** `carriedCols` is the width of `Pass.carried`, which travels with it. */
  constructor(
    public values: Tensor /* [tokens, width] */,
    public pass: PlacedPass,
    private carriedCols = 0,
  ) {
    this.addCopy(pass, values);
  }

  /** Moves these rows to the front, and forgets the others and whatever was carried. */
  keepRows(rows: readonly number[]): void {
    const { values, pass } = this;
    rows.forEach((row: number, to: number): void => {
      if (row !== to) pass.ops.copy(values.sliceRows(row, 1), values.sliceRows(to, 1));
    });
    this.values = values.sliceRows(0, rows.length);
    this.carriedCols = 0;
  }

  /** Only between steps, because the room that it takes in a new place must last for the pass. */
  moveTo(place: number): void {
    const { shape, place: from } = this.pass;
    if (place === from) return;
    const onHost = this.tensorsAt(HOST);
    if (from !== HOST) shape.places.fetch(from, this.tensorsAt(from), onHost);
    const there = this.tensorsAt(place);
    if (place !== HOST) for (const [i, x] of onHost.entries()) shape.places.send(x, place, there[i]);
    [this.values] = there;
    this.pass = this.copyAt(place).pass;
  }

  private tensorsAt(place: number): Tensor[] {
    const { pass, values } = this.copyAt(place);
    const kept = values.sliceRows(0, this.values.rows);
    return this.carriedCols > 0 ? [kept, pass.carried as Tensor] : [kept];
  }

  private copyAt(place: number): { pass: PlacedPass; values: Tensor } {
    const known = this.copies.get(place);
    if (known) return known;
    const pass = new PlacedPass(this.pass.shape, place);
    return this.addCopy(pass, pass.ops.tensor(this.values.rows, this.values.cols));
  }

  private addCopy(pass: PlacedPass, values: Tensor): { pass: PlacedPass; values: Tensor } {
    if (this.carriedCols > 0) pass.carried = pass.ops.tensor(values.rows, this.carriedCols);
    this.copies.set(pass.place, { pass, values });
    return { pass, values };
  }
}
