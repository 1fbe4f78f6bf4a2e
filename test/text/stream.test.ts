import fc from "fast-check";
import { expect, it } from "vitest";
import { StopScanner } from "../../src/text/stops.js";
import { decodeTokens, StreamDecoder } from "../../src/text/stream.js";

function decodeBytes(bytes) {
  const decoder = new StreamDecoder({ bytesOf: (id) => Uint8Array.of(id) });
  return [...Array.from(bytes, (byte: number) => decoder.push(byte)), decoder.finish()].filter(Boolean);
}

function scan(stops, pieces) {
  const scanner = new StopScanner(stops);
  return { shown: [...pieces.map((piece) => scanner.push(piece)), scanner.finish()], matched: scanner.matched };
}

it("sends a character that spans tokens whole", () => {
  expect(decodeBytes(Buffer.from("\ufeff🌿語"))).toEqual(["\ufeff", "🌿", "語"]);
});

it("replaces a stray byte, and a character that the limit cuts", () => {
  expect(decodeBytes([0x85, 0x61, 0xe8, 0xaa])).toEqual(["\ufffd", "a", "\ufffd"]);
});

it("decodes a whole text without the space that SentencePiece puts before it", () => {
  const bytesOf = (id) => Uint8Array.of(id);
  const tokens = [...Buffer.from("  a b")];
  expect([true, false].map((addsSpace) => decodeTokens({ bytesOf, addsSpace }, tokens))).toEqual([" a b", "  a b"]);
});

it("sends no part of a stop string", () => {
  expect(scan(["END"], ["aE", "ND", "b"])).toEqual({ shown: ["a", "", "", ""], matched: "END" });
  expect(scan([";"], ["ok;x"])).toEqual({ shown: ["ok", ""], matched: ";" });
});

it("lets go of what did not become a stop string", () => {
  expect(scan(["END", ""], ["E", "x", "EN"])).toEqual({ shown: ["", "Ex", "", "EN"], matched: undefined });
});

it("stops at the same place however the text is cut", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "c"), maxLength: 4 });
  fc.assert(
    fc.property(fc.array(text, { maxLength: 3 }), fc.array(text), (stops, pieces) => {
      const [cut, whole] = [scan(stops, pieces), scan(stops, [pieces.join("")])];
      expect([cut.shown.join(""), cut.matched]).toEqual([whole.shown.join(""), whole.matched]);
    }),
    { seed: 1, numRuns: 500 },
  );
});
