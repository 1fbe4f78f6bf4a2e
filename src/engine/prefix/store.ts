import { createHash } from "node:crypto";
import { createRequire } from "node:module";
import type { WatchedFiles } from "../../formats/identity.js";
import { homeFolder } from "../../platform/home.js";
import { leastUseful } from "../../policy/snapshots.js";
import type { Runtime } from "../runtime/types.js";
import { beyond } from "./buffers.js";
import type { CachedSequence } from "./cached-sequence.js";
import { type Piece, PrefixFolder } from "./folder.js";

/** KV rows are saved in blocks of this many tokens, each once, whichever conversations share it. */
const BLOCK_TOKENS = 256;
/** The states of one conversation that count as in use. The others are the first to go when the disk is wanted. */
const KEPT_STATES = 12;
const LONG_AGO = new Date("2000-01-01");

const blockStart = (position: number): number => position - (position % BLOCK_TOKENS);

const hashOf = (before: string, tokens: readonly number[]): string =>
  createHash("sha256").update(`${before} ${tokens}`).digest("hex").slice(0, 32);

/** The names of the files for one run of tokens. Each is a hash of the key and of every token up to its position. */
class Chain {
  readonly #tokens: readonly number[];
  /** At the start of each block. */
  readonly #hashes: string[];

  constructor(key: string, tokens: readonly number[], length: number) {
    this.#tokens = tokens;
    this.#hashes = [hashOf(key, [])];
    for (let end = BLOCK_TOKENS; end <= length; end += BLOCK_TOKENS) {
      this.#hashes.push(hashOf(this.#hashBefore(end - 1), tokens.slice(end - BLOCK_TOKENS, end)));
    }
  }

  /** Of the whole blocks before `position`. */
  blockNames(position: number): string[] {
    const hashes = this.#hashes.slice(1, Math.floor(position / BLOCK_TOKENS) + 1);
    return hashes.map((hash: string, index: number): string => `${(index + 1) * BLOCK_TOKENS}-${hash}.rows`);
  }

  /** The start of `stateName`, which rules out other conversations' files without hashing. */
  stateStem(position: number): string {
    return `${position}-${this.#hashBefore(position).slice(0, 8)}-`;
  }

  stateName(position: number): string {
    const hash = hashOf(this.#hashBefore(position), this.#tokens.slice(blockStart(position), position));
    return `${this.stateStem(position)}${hash}.state`;
  }

  #hashBefore(position: number): string {
    return this.#hashes[Math.floor(position / BLOCK_TOKENS)];
  }
}

/** What the disk has of a run of tokens. */
export interface Saved {
  readonly chain: Chain;
  /** The tokens whose KV rows are there as whole blocks. */
  readonly rows: number;
  /** The positions that have a state file and all the blocks before it, rising. */
  readonly states: number[];
  /** The latest position that can be loaded. */
  readonly position: number;
}

/** A file of a state did not serve. The folder has forgotten it, so looking again finds what is left. */
export class LostPiece extends Error {}

/** One model's saved prefixes. A state is the blocks before it, and one file with its fixed part and its other rows. */
export class PrefixStore {
  readonly folder: PrefixFolder;
  readonly #key: string;
  readonly #isSound: () => boolean;

  /** `key` names everything but the tokens that decides a state's bits. `isSound` says whether it still does. */
  constructor(folder: PrefixFolder, key: string, isSound: () => boolean = () => true) {
    this.#isSound = isSound;
    this.folder = folder;
    this.#key = key;
  }

  /** Looks for starts of `tokens` that have at most `most` of them. */
  find({ state }: CachedSequence, tokens: readonly number[], most: number): Saved {
    const chain = new Chain(this.#key, tokens, most);
    const missing = chain.blockNames(most).findIndex((name: string): boolean => !this.folder.has(name));
    const rows = missing < 0 ? blockStart(most) : missing * BLOCK_TOKENS;
    const candidates = new Set<number>();
    for (const name of this.folder.names()) {
      const position = name.endsWith(".state") ? Number.parseInt(name, 10) : Infinity;
      const isWithin = position <= most && blockStart(position) <= rows;
      if (isWithin && name.startsWith(chain.stateStem(position))) candidates.add(position);
    }
    const states = [...candidates].filter((position: number): boolean => this.folder.has(chain.stateName(position)));
    states.sort((a: number, b: number): number => a - b);
    return { chain, rows, states, position: Math.max(states.at(-1) ?? 0, state.canTruncate ? rows : 0) };
  }

  /** Reads what `find` found into a sequence that has the first `shared` rows already. `pause` is awaited between files. */
  async load(
    sequence: CachedSequence,
    tokens: readonly number[],
    { chain, states, position }: Saved,
    shared: number,
    pause: () => Promise<void>,
  ): Promise<void> {
    const kept = blockStart(Math.min(shared, position - 1));
    await sequence.fill(tokens, position, kept, async (buffers: Uint8Array[]): Promise<void> => {
      const pieces = piecesOf(sequence, chain, position, buffers).slice(kept / BLOCK_TOKENS);
      // Without recurrence, a block's end needs no state file.
      if (states.at(-1) !== position) pieces.pop();
      for (const piece of pieces) {
        await pause();
        if (!this.folder.read(piece)) throw new LostPiece();
      }
    });
  }

  /** Starts to save a settled sequence's state at `position`, unless the disk has one under `leastGain` tokens before it. */
  save(sequence: CachedSequence, position: number, leastGain: number): void {
    if (!this.#isSound()) return;
    const { folder } = this;
    folder.refresh();
    const saved = this.find(sequence, sequence.tokens, position);
    const { chain, states } = saved;
    const isWorthIt = position - saved.position >= leastGain;
    const kept = isWorthIt ? [...states, position] : states;
    const nameOf = (at: number): string => chain.stateName(at);
    while (kept.length > KEPT_STATES)
      folder.touch(kept.splice(leastUseful(kept, sequence.landmarks), 1).map(nameOf), LONG_AGO);
    const blocks = chain.blockNames(position);
    const now = new Date();
    folder.touch(
      [...blocks, ...kept.map(nameOf)].filter((name: string): boolean => folder.has(name)),
      now,
    );
    if (isWorthIt)
      sequence.lend(folder.write(piecesOf(sequence, chain, position, sequence.buffers(position)), blocks, now));
  }
}

export function openPrefixStore(
  files: WatchedFiles,
  { precision, trunk, backend }: Runtime,
  limitBytes: number | "auto",
  notice: (message: string) => void,
): PrefixStore {
  // Backends round differently, and a release may mend a layer.
  const { version } = createRequire(import.meta.url)("../../../package.json");
  const key = [files.identity, precision, trunk, backend, version].join(" ");
  return new PrefixStore(new PrefixFolder(homeFolder("prefixes"), limitBytes, notice), key, () => !files.change());
}

/** Cuts the buffers of the state at `position` into its files. */
function piecesOf({ state }: CachedSequence, chain: Chain, position: number, buffers: Uint8Array[]): Piece[] {
  let earlier = state.buffers(0);
  const blocks = chain.blockNames(position).map((name: string, index: number): Piece => {
    const later = state.buffers((index + 1) * BLOCK_TOKENS);
    const rows = buffers.map((buffer, head): Uint8Array => buffer.subarray(earlier[head].length, later[head].length));
    earlier = later;
    return { name, buffers: rows.slice(1) };
  });
  return [...blocks, { name: chain.stateName(position), buffers: beyond(buffers, earlier) }];
}
