/** How a file writes a token's bytes as text. Writes them, at most three per UTF-16 unit, and gives their count. */
export type Spelling = (text: string, out: Buffer, offset: number) => number;

/** SentencePiece's sign for a space. */
export const SPACE_SIGN = "▁";

/** GPT-2's alphabet: a printable Latin-1 character stands for itself, and the other bytes follow from U+0100. */
const BYTE_OF_CHARACTER = new Int16Array(0x144).fill(-1);
for (let byte = 0, next = 0x100; byte < 256; byte++) {
  const printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
  BYTE_OF_CHARACTER[printable ? byte : next++] = byte;
}

export const byteLevelSpelling: Spelling = (text, out, offset) => {
  for (let i = 0; i < text.length; i++) {
    const byte = BYTE_OF_CHARACTER[text.charCodeAt(i)] ?? -1;
    if (byte < 0) return out.write(text, offset);
    out[offset + i] = byte;
  }
  return text.length;
};

export const sentencePieceSpelling: Spelling = (text, out, offset) =>
  out.write(text.replaceAll(SPACE_SIGN, " "), offset);

export const base64Spelling: Spelling = (text, out, offset) => out.write(text, offset, "base64");

/** The byte that a SentencePiece token such as `<0x0A>` stands for. */
export function fallbackByte(text: string): number | undefined {
  return /^<0x[0-9A-F]{2}>$/.test(text) ? Number(text.slice(1, -1)) : undefined;
}
