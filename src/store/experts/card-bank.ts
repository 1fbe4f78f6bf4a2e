// What a card keeps for one layer's experts, beside their slots.
import type { ExpertFormat } from "../../backends/expert-operands.js";
import type { CardDirectory } from "../../backends/gpu/card-kernels.js";
import { ENTRY_WORDS, MAX_CHOICES, writeEntry } from "../../backends/gpu/card-kernels.js";
import type { CardLink } from "../../backends/gpu/link.js";
import { bytesAt, Region, type Span } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import { commonTensors, type ExpertBank, slotBytes } from "./bank.js";

/** Few tokens seldom share an expert, so up to this many gain nothing from having the host group them by expert. */
export const FEW_TOKENS = 8;

/** Whether cards look up the experts of this many tokens themselves. */
export const routesOnCards = ({ perToken }: ExpertBank, tokens: number): boolean =>
  tokens <= FEW_TOKENS && tokens * perToken <= MAX_CHOICES;

/** It takes memory only once `region` is allocated. */
export class CardBank {
  readonly region = new Region();
  /** With the card's copies of the codebooks and biases. */
  readonly format: ExpertFormat;
  readonly directory: CardDirectory;
  /** Constants for `sumRows`, with a number for each choice of a few tokens: the indices 0, 1, 2 and so on, and ones. */
  readonly inOrder: Tensor;
  readonly ones: Tensor;
  private readonly copies: ReadonlyMap<Tensor, Tensor>;

  /** `slabs` are the regions in which the bank's experts may lie. */
  constructor(bank: ExpertBank, slabs: readonly Region[] = []) {
    const reserve = (rows: number, cols: number): Tensor => Tensor.at(this.region.reserve(rows * cols * 4), rows, cols);
    const copies = new Map(commonTensors(bank).map((x: Tensor) => [x, reserve(x.rows, x.cols)]));
    this.copies = copies;
    this.format = {
      shapes: bank.shapes,
      codebooks: bank.codebooks?.map(({ codec, entries }) => ({ codec, entries: copies.get(entries) as Tensor })),
      biases: bank.biases?.map((bias: Tensor): Tensor => copies.get(bias) as Tensor),
    };
    this.directory = { entries: reserve(bank.experts, ENTRY_WORDS), slabs, slotBytes: slotBytes(bank) };
    this.inOrder = reserve(1, FEW_TOKENS * bank.perToken);
    this.ones = reserve(FEW_TOKENS * bank.perToken, 1);
  }

  /** `addresses` has the slot of each expert that the card starts with. */
  async load(link: CardLink, addresses: readonly (Span | undefined)[]): Promise<void> {
    for (const [x, copy] of this.copies) await link.stage(bytesAt(x, x.rows * x.cols * 4), copy);
    const entries = new Uint32Array(addresses.length * ENTRY_WORDS);
    for (const [expert, address] of addresses.entries()) writeEntry(entries, expert, address);
    link.upload(new Uint8Array(entries.buffer), this.directory.entries);
    const indices = Int32Array.from({ length: this.inOrder.cols }, (_: unknown, i: number): number => i);
    link.kernels.write(indices, this.inOrder);
    link.kernels.write(new Float32Array(indices.length).fill(1), this.ones);
  }

  /** Takes effect for the kernels that are queued from now on. */
  setAddress(link: CardLink, expert: number, address: Span | undefined): void {
    const entry = new Uint32Array(ENTRY_WORDS);
    writeEntry(entry, 0, address);
    link.upload(new Uint8Array(entry.buffer), this.directory.entries.sliceRows(expert, 1));
  }
}
