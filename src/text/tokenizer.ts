import { mergeSymbols } from "./merge.js";
import { type Normalizer, normalize } from "./normalizers.js";
import { anyOf, splitWords } from "./patterns.js";
import type { Ranking } from "./ranking.js";
import { SPACE_SIGN } from "./spelling.js";
import { checkTokenId, findToken, type TokenTable, tokenBytes } from "./token-table.js";

/** A token that is found in the text as a whole, before any splitting. */
export interface AddedToken {
  readonly id: number;
  readonly text: string;
  /** It structures a conversation, and is not shown. */
  readonly control: boolean;
  /** It swallows the white space on that side. */
  readonly stripsLeft?: boolean;
  readonly stripsRight?: boolean;
}

/** What every tokenizer format comes down to. It is plain data, so it can be sent to another thread. */
export interface Vocabulary {
  readonly table: TokenTable;
  readonly ranking: Ranking;
  readonly added: readonly AddedToken[];
  readonly normalizers: readonly Normalizer[];
  readonly patterns: readonly RegExp[];
  /** A word that is a token becomes that token, whatever merging would give. */
  readonly wholeWords: boolean;
  /** SentencePiece merges characters, not bytes. Those that it lacks become byte tokens, or else the unknown token. */
  readonly sentencePiece?: { readonly byteTokens: ReadonlyMap<number, number>; readonly unknownToken?: number };
  readonly startToken?: number;
  /** The token that the tokenizer's own file puts after a text. Only embeddings use it. */
  readonly finalToken?: number;
}

export interface Tokenizer {
  readonly vocabulary: Vocabulary;
  /** One more than the highest id. A model's vocabulary may be padded beyond it. */
  readonly size: number;
  readonly added: readonly AddedToken[];
  /** The token that the tokenizer's own file puts before a text, if any. */
  readonly startToken: number | undefined;
  /** Whether the first word of a text gets a space before it, as in most SentencePiece models. */
  readonly addsSpace: boolean;
  /** Encodes exactly this text: added tokens are recognised, and no BOS is added. */
  encode(text: string): number[];
  /** Like `encode`, but the text between added tokens goes through `unescapeText` first. */
  encodeEscaped(text: string, unescapeText: (text: string) => string): number[];
  /** Empty for an id beyond the tokenizer. Do not write to it. */
  bytesOf(id: number): Uint8Array;
  isControl(id: number): boolean;
  /** The token that is exactly this text, if there is one. */
  idOf(text: string): number | undefined;
}

/** DeepSeek and others leave turn markers such as `<｜User｜>` unflagged. */
const looksLikeControl = (text: string): boolean => /^<[|｜].+[|｜]>$/.test(text);

export class MergingTokenizer implements Tokenizer {
  readonly size: number;
  readonly added: readonly AddedToken[];
  readonly startToken: number | undefined;
  readonly addsSpace: boolean;
  private readonly addedById: Map<number, AddedToken>;
  private readonly addedByText: Map<string, AddedToken>;
  private readonly addedPattern: RegExp;
  private readonly byteOfToken: Map<number, number>;
  private readonly knownBytes: boolean[];

  constructor(readonly vocabulary: Vocabulary) {
    const { table, sentencePiece, normalizers } = vocabulary;
    this.added = vocabulary.added
      .filter(({ text }) => text !== "")
      .map((token) => ({ ...token, control: token.control || looksLikeControl(token.text) }));
    this.addedById = new Map(this.added.map((token) => [token.id, token]));
    this.addedByText = new Map(this.added.map((token) => [token.text, token]));
    this.addedPattern = new RegExp(anyOf([...this.addedByText.keys()]), "g");
    this.byteOfToken = new Map([...(sentencePiece?.byteTokens ?? [])].map(([byte, id]) => [id, byte]));
    this.knownBytes = Array.from({ length: 256 }, (_, byte) => findToken(table, Uint8Array.of(byte), 0, 1) >= 0);
    this.size = table.size;
    for (const id of [...this.addedById.keys(), ...this.byteOfToken.keys()]) {
      checkTokenId(id);
      this.size = Math.max(this.size, id + 1);
    }
    this.startToken = vocabulary.startToken;
    this.addsSpace = normalize(normalizers, "a", true).length > 1;
  }

  encode(text: string): number[] {
    return this.encodeEscaped(text, (plain) => plain);
  }

  encodeEscaped(text: string, unescapeText: (text: string) => string): number[] {
    const ids: number[] = [];
    let done = 0;
    let before: AddedToken | undefined;
    const encodeUpTo = (end: number, after?: AddedToken): void => {
      let plain = unescapeText(text.slice(done, end));
      if (before?.stripsRight) plain = plain.trimStart();
      if (after?.stripsLeft) plain = plain.trimEnd();
      if (plain === "") return;
      plain = normalize(this.vocabulary.normalizers, plain, done === 0);
      splitWords(plain, this.vocabulary.patterns, (word) => this.encodeWord(word, ids));
    };
    for (const match of text.matchAll(this.addedPattern)) {
      const token = this.addedByText.get(match[0]) as AddedToken;
      encodeUpTo(match.index, token);
      ids.push(token.id);
      done = match.index + token.text.length;
      before = token;
    }
    encodeUpTo(text.length);
    return ids;
  }

  bytesOf(id: number): Uint8Array {
    const added = this.addedById.get(id);
    if (added) return Buffer.from(added.text);
    const byte = this.byteOfToken.get(id);
    return byte === undefined ? tokenBytes(this.vocabulary.table, id) : Uint8Array.of(byte);
  }

  isControl(id: number): boolean {
    return this.addedById.get(id)?.control ?? false;
  }

  idOf(text: string): number | undefined {
    const bytes = Buffer.from(text);
    const id = this.addedByText.get(text)?.id ?? findToken(this.vocabulary.table, bytes, 0, bytes.length);
    return id < 0 ? undefined : id;
  }

  private encodeWord(text: string, ids: number[]): void {
    const { table, ranking, wholeWords, sentencePiece } = this.vocabulary;
    const word = this.bytesToMerge(text);
    const whole = wholeWords ? findToken(table, word, 0, word.length) : -1;
    if (whole >= 0) {
      ids.push(whole);
      return;
    }
    const ends = mergeSymbols(word, sentencePiece ? "character" : "byte", table, ranking);
    for (let start = 0; start < word.length; start = ends[start]) {
      const id = findToken(table, word, start, ends[start]);
      if (id >= 0) ids.push(id);
      else this.encodeUnknown(word.subarray(start, ends[start]), ids);
    }
  }

  private bytesToMerge(text: string): Uint8Array {
    if (this.vocabulary.sentencePiece) return Buffer.from(text.replaceAll(SPACE_SIGN, " "));
    const bytes = Buffer.from(text);
    // Some vocabularies lack bytes that their training text lacked. The reference drops those before it merges.
    const isKnown = (byte: number): boolean => this.knownBytes[byte];
    return bytes.every(isKnown) ? bytes : bytes.filter(isKnown);
  }

  private encodeUnknown(character: Uint8Array, ids: number[]): void {
    const { byteTokens, unknownToken } = this.vocabulary.sentencePiece ?? {};
    const spelled = Array.from(character, (byte) => byteTokens?.get(byte));
    if (spelled.every((id) => id !== undefined)) ids.push(...spelled);
    else if (unknownToken !== undefined && ids.at(-1) !== unknownToken) ids.push(unknownToken);
  }
}
