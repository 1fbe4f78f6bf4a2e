// Some publishers cut a large GGUF into plain pieces, to fit the hub's limit on a file's size. Unlike the parts that
// llama.cpp writes, those have no headers of their own.
import { baseName } from "./file-names.js";

const PIECE = /^(.*\.gguf)(?:\.part\d+of(\d{1,3})|-split-[a-z])$/is;

/** What to do with `name`, if it is such a piece, or the whole that pieces among `names` make. */
export function adviceToJoin(name: string, names: readonly string[]): string | undefined {
  const wholeOf = (piece: string): string | undefined => PIECE.exec(piece)?.[1];
  const whole = wholeOf(name) ?? name;
  const present = names.filter((other: string): boolean => wholeOf(other) === whole).sort();
  if (present.length === 0) return undefined;
  const count = Number(PIECE.exec(present[0])?.[2] ?? 0);
  const digits = /\.part(\d+)of\d+$/i.exec(present[0])?.[1].length ?? 1;
  const numbered = Array.from(
    { length: count },
    (_: unknown, i: number): string => `${whole}.part${String(i + 1).padStart(digits, "0")}of${count}`,
  );
  const pieces = (count > 0 ? numbered : present).map((piece: string): string => `"${baseName(piece)}"`);
  const out = `"${baseName(whole)}"`;
  const command =
    process.platform === "win32" ? `cmd /c copy /b ${pieces.join(" + ")} ${out}` : `cat ${pieces.join(" ")} > ${out}`;
  return `${baseName(whole)} comes in ${pieces.length} pieces that must be joined. With all of them in one folder, run: ${command}`;
}

/** The same for the first model among `names` that comes in pieces. */
export function adviceToJoinAny(names: readonly string[]): string | undefined {
  const piece = names.find((name: string): boolean => PIECE.test(name));
  return piece && adviceToJoin(piece, names);
}
