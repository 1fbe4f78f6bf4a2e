import { rankByScore } from "../../text/ranking.js";
import { fallbackByte, sentencePieceSpelling } from "../../text/spelling.js";
import { buildTokenTable } from "../../text/token-table.js";
import type { AddedToken, Vocabulary } from "../../text/tokenizer.js";

/** SentencePiece's kinds of token, which GGUF took over. Kind 5, unused, is padding and decodes to nothing. */
export const PIECE = { normal: 1, unknown: 2, control: 3, userDefined: 4, byte: 6 } as const;

/** Tokens by id. A token without a type is normal. */
export interface Pieces {
  readonly texts: readonly string[];
  readonly types: readonly number[];
}

export function* piecesOfType({ texts, types }: Pieces, type: number): Generator<[id: number, text: string]> {
  for (let id = 0; id < texts.length; id++) if ((types[id] ?? PIECE.normal) === type) yield [id, texts[id]];
}

export function addedPieces(pieces: Pieces): AddedToken[] {
  return [PIECE.unknown, PIECE.control, PIECE.userDefined].flatMap((type) =>
    Array.from(piecesOfType(pieces, type), ([id, text]) => ({ id, text, control: type !== PIECE.userDefined })),
  );
}

export function sentencePieceVocabulary(pieces: Pieces, scores: readonly number[], addsSpace: boolean): Vocabulary {
  if (scores.length !== pieces.texts.length) {
    throw new Error(`it has ${scores.length} scores for ${pieces.texts.length} tokens`);
  }
  return { ...spelledPieces(pieces, addsSpace), ranking: rankByScore(scores) };
}

/** Tokens that are spelled in SentencePiece's way, whatever ranks their merges. */
export function spelledPieces(pieces: Pieces, addsSpace: boolean): Omit<Vocabulary, "ranking"> {
  const byteTokens = new Map<number, number>();
  for (const [id, text] of piecesOfType(pieces, PIECE.byte)) {
    const byte = fallbackByte(text);
    if (byte === undefined) throw new Error(`its byte token ${id} does not name a byte`);
    byteTokens.set(byte, id);
  }
  const [unknown] = piecesOfType(pieces, PIECE.unknown);
  return {
    table: buildTokenTable(piecesOfType(pieces, PIECE.normal), sentencePieceSpelling),
    added: addedPieces(pieces),
    normalizers: addsSpace ? [{ type: "prepend", text: " " }] : [],
    patterns: [],
    wholeWords: false,
    sentencePiece: { byteTokens, unknownToken: unknown?.[0] },
  };
}
