/** Seeded xorshift32, so that every machine makes the same model. */
export class Noise {
  private state = 0x9e3779b9;

  uint32(): number {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return this.state >>> 0;
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  private uniform(): number {
    return (this.uint32() + 0.5) / 2 ** 32;
  }
}
