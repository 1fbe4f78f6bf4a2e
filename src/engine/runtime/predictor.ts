import type { Backend } from "../../backends/backend.js";
import type { CardLink } from "../../backends/gpu/link.js";
import { storedBytes } from "../../backends/matrix.js";
import { Region } from "../../backends/memory.js";
import type { Tensor } from "../../backends/tensor.js";
import { sum } from "../../numbers.js";
import { PassCompiler } from "../../pass/compiler.js";
import { HEAD_ROWS, type HeadGroup, type LogitsReceiver } from "../../pass/head.js";
import type { HiddenWish } from "../../pass/placed-pass.js";
import { predictionNetwork } from "../../pass/prediction-head.js";
import type { PassContext } from "../../pass/recording.js";
import { takesShortlist } from "../../pass/shortlist.js";
import { SequenceState, type StateSize } from "../../pass/state.js";
import { Heat } from "../../policy/heat.js";
import { HOST } from "../../policy/placement/layout.js";
import type { Disk } from "../../store/disk.js";
import { ExpertDirectory } from "../../store/experts/directory.js";
import { RamTier } from "../../store/experts/ram.js";
import type { Blueprint } from "../planning/blueprint.js";
import { HEAD_CHUNK, type SizedHead } from "../planning/prediction-head.js";
import { HeadHistory, type HeadRows, splitOffLast } from "./head-history.js";
import { keptTokens, type PassLayout } from "./segments.js";
import type { LiveSequence } from "./sequence.js";
import type { Segment } from "./types.js";

/** Attention leans on a text's first tokens, so the head reads these even of a prompt whose middle it skips. */
const FIRST_TOKENS = 16;
/** With more rows to catch up on, a pass of their own is quicker, since it computes only their keys and values. */
const MOST_JOINT_ROWS = 3;

/** What the head's passes share with the model's. `deliver` hands a group of rows to those of `wanted` that it is for. */
export interface HeadContext extends Pick<PassContext, "kernels" | "cards" | "tables" | "phaseMs"> {
  deliver(group: HeadGroup, wanted: readonly LogitsReceiver[]): void;
  /** The same for a pass's last group, of which a card may have sent only a shortlist. */
  deliverLast(group: HeadGroup, wanted: readonly LogitsReceiver[]): Promise<void>;
}

const isRead = (position: number, { headReadsFrom = 0, skipsHead }: Segment): boolean =>
  !skipsHead && (position < FIRST_TOKENS || position >= headReadsFrom);

function likeliest(logits: Float32Array, candidates: Iterable<number> = logits.keys()): number {
  let best = -1;
  for (const token of candidates) if (best < 0 || logits[token] > logits[best]) best = token;
  return best;
}

/** A loaded prediction head. It runs on the CPU with all its experts in RAM, and borrows the model's output matrix. */
export class Predictor {
  /** What the model's passes must give it. */
  readonly wish: HiddenWish;
  private readonly head: SizedHead;
  private readonly size: StateSize;
  private readonly directory: ExpertDirectory;
  private readonly ram: RamTier;
  private readonly arena: Region;
  private readonly inputBlock: Region;
  private readonly compiler: PassCompiler;
  private readonly isAllOnHost: boolean;
  private readonly bytesPerDraft: number;
  private readonly histories = new Map<LiveSequence, HeadHistory>();
  private drafts = 0;

  constructor(
    { model, predictionHead, memory, arithmetic }: Blueprint,
    links: readonly CardLink[],
    private readonly cpu: Backend,
    private readonly disk: Disk,
  ) {
    const head = predictionHead as SizedHead;
    const { banks, state, trunk } = head.builder;
    const { site, matrices } = model.network.parts.head;
    this.head = head;
    this.wish = { form: head.parts.form, rows: "all" };
    this.size = { context: memory.context, valueBytes: arithmetic.valueBytes };
    this.directory = new ExpertDirectory(banks).allocate(cpu);
    this.ram = new RamTier(banks, head.cache, this.directory, cpu, disk, new Heat(banks));
    this.arena = new Region(head.arenaBytes);
    this.inputBlock = new Region(head.inputBytes);
    const { directory, inputBlock } = this;
    const arenas = [this.arena, ...links.map(({ arena }: CardLink): Region => arena)];
    const network = predictionNetwork(head.parts, model.network.parts);
    const passMemory = { planes: arithmetic.planes, arenas, inputBlock, directory };
    this.compiler = new PassCompiler(network, state, this.size, passMemory, cpu);
    this.isAllOnHost = site.place === HOST;
    this.bytesPerDraft = sum([...trunk.sources, ...matrices].map(storedBytes));
  }

  /** Stored bytes of the weights that its drafts have used. */
  get weightBytes(): number {
    return this.drafts * this.bytesPerDraft + this.ram.counts.expertBytes;
  }

  async load(onLoaded: () => void): Promise<void> {
    await this.head.builder.trunk.load(this.cpu, [], this.disk, onLoaded);
    await this.ram.loadAll(onLoaded);
    for (const region of [this.arena, this.inputBlock]) region.allocate(this.cpu);
  }

  readsAnyOf({ runs, segments }: PassLayout): boolean {
    return runs.some(
      ({ position, rows }, run: number): boolean =>
        isRead(position, segments[run]) || isRead(position + rows - 1, segments[run]),
    );
  }

  /** Takes in a pass of the model, whose `hidden` states it must have if it reads any of them. */
  async follow(layout: PassLayout, hidden: Tensor | undefined, context: HeadContext): Promise<void> {
    for (const [run, segment] of layout.segments.entries()) {
      const { firstRow, position } = layout.runs[run];
      const history = this.historyOf(segment.state as LiveSequence);
      const tokens = keptTokens(layout, run);
      const receiver = segment.onDraftLogits && { receive: segment.onDraftLogits };
      for (let i = 0; i < tokens.length; i++) {
        history.addToken(position + i, tokens[i]);
        if (history.waitingRows === HEAD_CHUNK || (receiver && i === tokens.length - 1 && history.waitingRows > 0)) {
          const rows = history.take();
          await this.feed(history, rows, receiver ? Array.from(rows.tokens, () => receiver) : [], context);
        }
        if (hidden && isRead(position + i, segment)) history.addHidden(position + i, hidden.floats(firstRow + i));
      }
    }
  }

  /** Each draft after the first is made from the head's own state. Those rows last only until the next are fed. */
  async predict(
    sequence: LiveSequence,
    next: number,
    count: number,
    context: HeadContext,
    onLogits?: (logits: Float32Array) => void,
  ): Promise<number[]> {
    const history = this.historyOf(sequence);
    const drafts: number[] = [];
    const receive = (logits: Float32Array, candidates?: Int32Array): void => {
      drafts.push(likeliest(logits, candidates));
      onLogits?.(logits);
    };
    const receivers = [{ topK: onLogits ? undefined : { k: 1 }, receive }];
    const most = Math.min(count, this.size.context - sequence.position - 1);
    history.addToken(sequence.position, next);
    if (most < 1 || history.waitingRows === 0) return drafts;

    const rows = history.take();
    const [earlier, latest] = rows.tokens.length > MOST_JOINT_ROWS ? splitOffLast(rows) : [undefined, rows];
    if (earlier) await this.feed(history, earlier, [], context);
    let hidden = await this.feed(history, latest, receivers, context);
    const fixed = history.state.fixedBytes().slice();
    for (let position = rows.position + rows.tokens.length; drafts.length < most; position++) {
      const row = { tokens: Int32Array.from(drafts.slice(-1)), hidden: (hidden as Tensor).floats(0), position };
      hidden = await this.feed(history, row, receivers, context);
    }
    history.state.fixedBytes().set(fixed);
    this.drafts += drafts.length;
    return drafts;
  }

  forget(sequence: LiveSequence): void {
    this.histories.get(sequence)?.state.free();
    this.histories.delete(sequence);
  }

  free(): void {
    for (const sequence of this.histories.keys()) this.forget(sequence);
    for (const owner of [this.ram, this.head.builder.trunk, this.arena, this.inputBlock, this.directory]) owner.free();
  }

  private historyOf(sequence: LiveSequence): HeadHistory {
    const known = this.histories.get(sequence);
    if (known?.loads === sequence.loads) return known;
    this.forget(sequence);
    const { head, size } = this;
    const state = new SequenceState(head.builder.state, size);
    const history = new HeadHistory(state, sequence.loads, head.parts.width, size.context, this.cpu);
    this.histories.set(sequence, history);
    return history;
  }

  /** One pass, with a receiver for each of its last rows. Gives the head's hidden states of those. */
  private async feed(
    { state }: HeadHistory,
    { tokens, hidden, position }: HeadRows,
    receivers: readonly LogitsReceiver[],
    shared: HeadContext,
  ): Promise<Tensor | undefined> {
    const rows = tokens.length;
    const runs = [{ firstRow: 0, rows, position, state }];
    const wanted = receivers.map((_, i: number): number => rows - receivers.length + i);
    const wish = { form: this.wish.form, rows: "wanted" } as const;
    const results = { hidden: wish, shortlists: !this.isAllOnHost && receivers.every(takesShortlist) };
    const pass = this.compiler[rows <= HEAD_ROWS ? "replayed" : "eager"](runs, wanted, results);
    const deliver = (group: HeadGroup): void => shared.deliver(group, receivers);
    const context = { ...shared, ram: this.ram, cancelled: (): boolean => false, deliver };
    await pass.run({ tokens, runs, hidden }, { decode: rows, prefill: 0, endsPrompt: false }, context);
    if (pass.lastGroup) await shared.deliverLast(pass.lastGroup, receivers);
    return pass.hidden;
  }
}
