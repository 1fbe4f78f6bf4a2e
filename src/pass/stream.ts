import type { Tensor } from "../backends/tensor.js";
import type { Pass } from "../layers/layer.js";

/** The residual stream of a pass, which stays where the last step left it. */
export class ResidualStream {
  private readonly copies = new Map<Pass, Tensor>();

  /** `carriedCols` is the width of `Pass.carried`, which travels with it. */
  constructor(
    public values: Tensor /* [tokens, width] */,
    public pass: Pass,
    private carriedCols = 0,
  ) {
    this.copies.set(pass, values);
    this.reserveCarried(pass);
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
  async moveTo(to: Pass): Promise<void> {
    const { places } = to;
    const onHost = this.tensorsAt(places.host);
    if (this.pass !== places.host) {
      await Promise.all(this.tensorsAt(this.pass).map((x, i): Promise<void> => places.fetch(x, this.pass, onHost[i])));
    }
    const there = this.tensorsAt(to);
    if (to !== places.host) for (const [i, x] of onHost.entries()) places.send(x, to, there[i]);
    [this.values] = there;
    this.pass = to;
  }

  private tensorsAt(pass: Pass): Tensor[] {
    const { rows, cols } = this.values;
    if (!this.copies.has(pass)) {
      this.copies.set(pass, pass.ops.tensor(rows, cols));
      this.reserveCarried(pass);
    }
    const values = (this.copies.get(pass) as Tensor).sliceRows(0, rows);
    return this.carriedCols > 0 ? [values, pass.carried as Tensor] : [values];
  }

  private reserveCarried(pass: Pass): void {
    if (this.carriedCols > 0) pass.carried = pass.ops.tensor(this.values.rows, this.carriedCols);
  }
}
