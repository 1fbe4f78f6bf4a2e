import type { Normalizer } from "../../text/normalizers.js";
import { SPACE_SIGN } from "../../text/spelling.js";
import type { Vocabulary } from "../../text/tokenizer.js";
import { PIECE, sentencePieceVocabulary } from "./pieces.js";

// Field numbers of sentencepiece_model.proto.
const MODEL = { piece: 1, trainer: 2, normalizer: 3 };
const ENTRY = { text: 1, score: 2, type: 3 };
const TRAINER = { kind: 3, bosId: 41 };
const NORMALIZER = { name: 1, addsSpace: 3, collapsesSpaces: 4 };
const BPE_KIND = 2;

type Field = number | Buffer;

/** The fields of a protocol buffer: a number for a varint, and bytes for the rest. */
function* readFields(message: Buffer): Generator<[number, Field]> {
  let at = 0;
  const advance = (bytes: number): number => {
    if (!(at + bytes <= message.length)) throw new Error("the file ends too early");
    at += bytes;
    return at - bytes;
  };
  const take = (bytes: number): Buffer => message.subarray(advance(bytes), at);
  const varint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = message[advance(1)];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < message.length) {
    const tag = varint();
    const wireType = tag & 7;
    if (wireType === 0) yield [tag >>> 3, varint()];
    else if (wireType === 2) yield [tag >>> 3, take(varint())];
    else if (wireType === 1 || wireType === 5) yield [tag >>> 3, take(wireType === 1 ? 8 : 4)];
    else throw new Error("it is neither a SentencePiece model nor a tiktoken vocabulary");
  }
}

/** Reads SentencePiece's `tokenizer.model`. */
export function parseSentencePiece(file: Buffer): Vocabulary {
  const texts: string[] = [];
  const types: number[] = [];
  const scores: number[] = [];
  let trainer = new Map<number, Field>();
  let normalizer = new Map<number, Field>();
  for (const [number, message] of readFields(file)) {
    if (typeof message === "number") continue;
    if (number === MODEL.trainer) trainer = new Map(readFields(message));
    if (number === MODEL.normalizer) normalizer = new Map(readFields(message));
    if (number !== MODEL.piece) continue;
    const entry = new Map(readFields(message));
    const text = String(entry.get(ENTRY.text) ?? "");
    const type = Number(entry.get(ENTRY.type) ?? PIECE.normal);
    const score = entry.get(ENTRY.score);
    texts.push(type === PIECE.userDefined ? text.replaceAll(SPACE_SIGN, " ") : text);
    types.push(type);
    scores.push(typeof score === "object" ? score.readFloatLE() : 0);
  }
  if (texts.length === 0) throw new Error("it has no tokens");
  if (trainer.get(TRAINER.kind) !== BPE_KIND) throw new Error("only SentencePiece's BPE models are supported");

  const vocabulary = sentencePieceVocabulary({ texts, types }, scores, normalizer.get(NORMALIZER.addsSpace) !== 0);
  const cleaners: Normalizer[] = [];
  if (String(normalizer.get(NORMALIZER.name)).includes("nfkc")) cleaners.push({ type: "unicode", form: "NFKC" });
  if (normalizer.get(NORMALIZER.collapsesSpaces) !== 0) {
    cleaners.push({ type: "replace", pattern: / +/g, text: " " }, { type: "replace", pattern: /^ | $/g, text: "" });
  }
  const bos = Number(trainer.get(TRAINER.bosId) ?? 1);
  return {
    ...vocabulary,
    normalizers: [...cleaners, ...vocabulary.normalizers],
    startToken: types[bos] === PIECE.control ? bos : undefined,
  };
}
