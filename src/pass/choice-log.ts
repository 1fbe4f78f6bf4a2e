import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { sum } from "../numbers.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertBank } from "../store/experts/bank.js";
import { FEW_TOKENS } from "../store/experts/card-bank.js";
import type { ExpertDirectory } from "../store/experts/directory.js";
import type { BankUse } from "../store/experts/ram.js";
import type { PassContext, Recording } from "./recording.js";

/** The scratch memory that a log takes in each place, with room for its alignment. */
export const choiceLogBytes = (banks: readonly ExpertBank[]): number =>
  banks.length > 0 ? 4 * FEW_TOKENS * sum(banks.map(({ perToken }: ExpertBank): number => perToken)) + 128 : 0;

/** Choices that are to be copied from a card. Once they have been, `recordReading` notes them in the directory. */
export interface LoggedChoices {
  readonly onCard: Tensor;
  readonly onHost: Tensor;
  recordReading(): void;
}

/**
 * The choices of layers whose experts are all on their card. The host needs them only for the heat, so they gather
 * there, and come down together with whatever it next waits for.
 */
export class ChoiceLog {
  /** By place: a row for each bank. */
  private readonly logs = new Map<number, Tensor>();
  /** By card. */
  private readonly unread = new Map<number, BankUse[]>();

  constructor(
    private readonly recording: Recording,
    private readonly directory: ExpertDirectory,
    private readonly opsAt: (place: number) => Ops,
  ) {}

  /** Those that have choices of which the host has not heard. */
  get cards(): number[] {
    return [...this.unread.keys()];
  }

  /** Gives the room for a layer's choices, [tokens, top-k]. */
  add(card: number, use: BankUse): Tensor {
    this.recording.banks.push(use);
    this.unread.set(card, [...(this.unread.get(card) ?? []), use]);
    return this.choicesOf(card, use);
  }

  take(card: number): LoggedChoices | undefined {
    const uses = this.unread.get(card);
    if (!uses) return undefined;
    this.unread.delete(card);
    const [first, last] = [uses[0].bank, uses[uses.length - 1].bank];
    const rowsAt = (place: number): Tensor =>
      this.logAt(place, first).sliceRows(first.index, last.index + 1 - first.index);
    return { onCard: rowsAt(card), onHost: rowsAt(HOST), recordReading: (): void => this.recordReading(uses) };
  }

  private recordReading(uses: readonly BankUse[]): void {
    const { directory } = this;
    const views = uses.map((use: BankUse): Tensor => this.choicesOf(HOST, use).reshape(use.tokens * use.bank.perToken));
    this.recording.act(({ ram }: PassContext): void => {
      for (let i = 0; i < uses.length; i++)
        ram.counts.vramHits += directory.noteChoices(uses[i].bank.index, views[i].indices());
    });
  }

  private choicesOf(place: number, { bank, tokens }: BankUse): Tensor {
    const row = this.logAt(place, bank).sliceRows(bank.index, 1);
    return row.sliceColumns(0, tokens * bank.perToken).reshape(bank.perToken);
  }

  private logAt(place: number, { perToken }: ExpertBank): Tensor {
    const log =
      this.logs.get(place) ?? this.opsAt(place).lastingTensor(this.directory.tables.length, FEW_TOKENS * perToken);
    this.logs.set(place, log);
    return log;
  }
}
