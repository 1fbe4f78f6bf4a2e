import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { loadTokenizer, tokenizerBytes } from "../../src/formats/tokenizer/vocabulary.js";
import { familyRules } from "../../src/text/families.js";
import { compilePattern, splitWords } from "../../src/text/patterns.js";
import { fixture } from "../support/files.js";
import { ALPHABET, byteTokenizerJson, decode, folderWith, ggufWith, spell, tiktokenFile } from "./vocabularies.js";

const fromJson = (json) => loadTokenizer(folderWith({ "tokenizer.json": json }));

describe.each(["", "model.gguf"])("the fixture's tokenizer, from llama/%s", (file) => {
  const checkpoint = openCheckpoint(fixture("models", "llama", file));
  const tokenizer = loadTokenizer(checkpoint);

  it("gives the reference ids", () => {
    for (const { text, ids } of JSON.parse(readFileSync(fixture("tokenizer-cases.json"), "utf8"))) {
      expect(tokenizer.encode(text)).toEqual(ids);
    }
  });

  it("decodes what it encodes", () => {
    // GGUF names only the family, whose normaliser composes characters.
    const texts = fc.string({ unit: "binary" }).map((text) => text.normalize("NFC"));
    fc.assert(
      fc.property(texts, (text) => decode(tokenizer, tokenizer.encode(text)) === text),
      { seed: 1 },
    );
  });

  it("knows its control tokens, and decodes padding to nothing", () => {
    expect(tokenizer.size).toBe(384);
    expect([376, 379, 384].map((id) => tokenizer.isControl(id))).toEqual([false, true, false]);
    expect(decode(tokenizer, [384, 400, 1e6])).toBe("");
  });

  it("estimates its memory", () => {
    expect(tokenizerBytes(checkpoint)).toBeGreaterThan(0);
  });
});

describe("byte-level BPE", () => {
  it("joins only the listed pairs, in their order", () => {
    const tokenizer = fromJson(byteTokenizerJson({ merges: ["b c", "a b", "ab c"] }));
    expect(spell(tokenizer, "abc ab")).toEqual(["a", "bc", " ", "ab"]);
  });

  it("takes a whole word when merges are to be ignored", () => {
    const json = byteTokenizerJson({ merges: ["b c", "a b", "ab c"] });
    expect(spell(fromJson({ ...json, model: { ...json.model, ignore_merges: true } }), "abc")).toEqual(["abc"]);
  });

  it("agrees with merging one pair at a time", () => {
    const merges = ["a a", "a b", "b a", "aa a", "ab ab", "b b", "aa b", "ba bb"];
    const tokenizer = fromJson(byteTokenizerJson({ merges }));
    const slowly = (symbols) => {
      const pairs = symbols.slice(1).map((right, at) => `${symbols[at]} ${right}`);
      const best = merges.find((merge) => pairs.includes(merge));
      return best ? slowly(symbols.toSpliced(pairs.indexOf(best), 2, best.replace(" ", ""))) : symbols;
    };
    fc.assert(
      fc.property(fc.array(fc.constantFrom("a", "b"), { maxLength: 60, size: "max" }), (letters) => {
        expect(spell(tokenizer, letters.join(""))).toEqual(slowly(letters));
      }),
      { seed: 1 },
    );
  });

  it("encodes one very long word", () => {
    const tokenizer = fromJson(byteTokenizerJson({ merges: ["a a", "aa aa"] }));
    expect(tokenizer.encode("a".repeat(400_000))).toHaveLength(100_000);
  });

  it("applies the file's normaliser, or the family's", () => {
    const text = "e\u0301½\u00a0";
    const gguf = (pre) => loadTokenizer(ggufWith({ model: "gpt2", pre, tokens: ALPHABET }));
    const nfkc = fromJson({ ...byteTokenizerJson(), normalizer: { type: "NFKC" } });
    const seen = [gguf("gpt-2"), gguf("qwen35"), nfkc].map((tokenizer) => decode(tokenizer, tokenizer.encode(text)));
    expect(seen).toEqual([text, "é½\u00a0", "é1⁄2 "]);
  });

  it.each([undefined, "default"])("knows Llama 3 by its markers where the family is %s", (pre) => {
    const words = (marker) => {
      const keys = { tokens: [...ALPHABET, "!Ċ", marker], merges: ["! Ċ"] };
      return spell(loadTokenizer(ggufWith({ model: "gpt2", pre, ...keys })), "a!\n");
    };
    expect(words("<|start_header_id|>")).toEqual(["a", "!\n"]);
    expect(words("<|other|>")).toEqual(["a", "!", "\n"]);
  });

  it("prefers the longest added token, and strips the space that it asks for", () => {
    const json = byteTokenizerJson({ control: ["<a>", "<a>>"] });
    Object.assign(json.added_tokens[0], { rstrip: true });
    expect(spell(fromJson(json), "<a>> <a> \nb")).toEqual(["<a>>", " ", "<a>", "b"]);
  });

  it("reads a file with a byte order mark, CRLF and escapes", () => {
    const text = JSON.stringify(byteTokenizerJson({ merges: ["Ġ a"] }), null, 2);
    const tokenizer = fromJson(`\uFEFF${text.replaceAll("\n", "\r\n").replaceAll("Ġ", "\\u0120")}`);
    expect(spell(tokenizer, ' a"\\')).toEqual([" a", '"', "\\"]);
  });
});

describe("split patterns", () => {
  const words = (patterns, text) => {
    const found = [];
    splitWords(text, patterns, (word) => found.push(word));
    return found;
  };

  it.each([
    ["gpt-2", "I'LL pay 12345", ["I", "'", "LL", " pay", " 12345"]],
    ["smollm", "pay 12", ["pay", " ", "1", "2"]],
    ["qwen2", "I'LLx 12 कि", ["I", "'LL", "x", " ", "1", "2", " क", "ि"]],
    ["qwen35", "12 कि", ["1", "2", " कि"]],
    ["llama-bpe", "12345\n\n  a", ["123", "45", "\n\n", " ", " a"]],
    ["gpt-4o", "camelCase's;\n/", ["camel", "Case's", ";\n/"]],
    ["kimi-k2", "ab中文Cd's", ["ab", "中文", "Cd's"]],
    ["flint", "getX's中文1234+=\n", ["get", "X's", "中文", "123", "4", "+=\n"]],
    ["deepseek-v3", "a中文.get1234", ["a", "中文", ".get", "123", "4"]],
  ])("%s splits %j", (name, text, expected) => {
    expect(words(familyRules(name).patterns, text)).toEqual(expected);
  });

  it("reads Oniguruma's syntax, with its idea of white space", () => {
    const pattern = compilePattern(String.raw`\'(?i:[sd]|ll)|[*+]++|\s+`);
    expect(words([pattern], "a'Db+*\u0085\ufeff")).toEqual(["a", "'D", "b", "+*", "\u0085", "\ufeff"]);
  });
});

describe("SentencePiece", () => {
  const normal = ["▁", "a", "b", "ab", "▁a", "▁ab", "bb"];
  const tokens = ["<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", ...normal];
  const types = [2, 3, 3, 6, 6, ...normal.map(() => 1)];
  const scores = [0, 0, 0, 0, 0, -9, -9, -9, -2, -3, -4, -1];

  const field = (number, ...parts) => {
    const bytes = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.of((number << 3) | 2, bytes.length), bytes]);
  };
  const pieces = tokens.map((text, id) =>
    field(1, field(1, text), [0x15], Float32Array.of(scores[id]).buffer, [0x18, types[id]]),
  );
  const modelFile = (kind) => Buffer.concat([...pieces, field(2, [0x18, kind]), field(3, [0x20, 0])]);
  const json = {
    added_tokens: tokens.slice(0, 3).map((content, id) => ({ id, content, special: true })),
    normalizer: {
      type: "Sequence",
      normalizers: [
        { type: "Prepend", prepend: "▁" },
        { type: "Replace", pattern: { String: " " }, content: "▁" },
      ],
    },
    model: {
      unk_token: "<unk>",
      byte_fallback: true,
      vocab: Object.fromEntries(tokens.map((text, id) => [text, id])),
      merges: ["b b", "a b", "▁ a", "▁ ab"].map((merge) => merge.split(" ")),
    },
  };

  it.each([
    ["GGUF", () => ggufWith({ model: "llama", tokens, scores, token_type: types })],
    ["tokenizer.model", () => folderWith({ "tokenizer.model": modelFile(2) })],
    ["tokenizer.json", () => folderWith({ "tokenizer.json": json })],
  ])("merges by score and falls back to bytes, from %s", (_, checkpoint) => {
    const tokenizer = loadTokenizer(checkpoint());
    expect(spell(tokenizer, "ab abb</s>a語語")).toEqual([" ab", " a", "bb", "</s>", " a", "<unk>"]);
    expect(tokenizer.encode("é")).toEqual([5, 3, 4]);
    expect(decode(tokenizer, [3, 4])).toBe("é");
    expect(tokenizer.encode("")).toEqual([]);
  });

  const gemmaJson = {
    ...json,
    normalizer: json.normalizer.normalizers[1],
    pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithPrevious" },
  };
  const gemmaLists = { tokens, token_type: types, merges: ["b b", "a b", "▁ a", "▁ ab"] };

  it.each([
    ["llama.cpp's GGUF", () => ggufWith({ model: "gemma4", ...gemmaLists })],
    ["Ollama's GGUF", () => ggufWith({ model: "llama", pre: "gemma4", ...gemmaLists })],
    ["tokenizer.json", () => folderWith({ "tokenizer.json": gemmaJson })],
  ])("merges by Gemma 4's list and adds no space, from %s", (_, checkpoint) => {
    const tokenizer = loadTokenizer(checkpoint());
    expect(spell(tokenizer, "ab abb ab</s>a")).toEqual(["ab", " a", "bb", " ab", "</s>", "a"]);
    expect(tokenizer.encode("é")).toEqual([3, 4]);
  });

  it("adds a space only at the very start under Metaspace's first scheme", () => {
    const pre_tokenizer = { type: "Metaspace", prepend_scheme: "first", split: false };
    expect(spell(fromJson({ ...json, normalizer: null, pre_tokenizer }), "a</s>a")).toEqual([" a", "</s>", "a"]);
  });

  it("refuses a unigram model and a cut file", () => {
    const load = (file) => () => loadTokenizer(folderWith({ "tokenizer.model": file }));
    expect(load(modelFile(1))).toThrow(/only SentencePiece's BPE/);
    expect(load(modelFile(2).subarray(0, 20))).toThrow(/ends too early/);
  });
});

describe("tiktoken", () => {
  const ranks = tiktokenFile(["bc", "ab", "xyz"]);

  it.each([
    { "tokenizer.model": ranks, "specials.json": [{ id: 259, text: "[EOS]" }] },
    {
      "tiktoken.model": ranks.replaceAll("\n", "\r\n"),
      "tokenizer_config.json": { added_tokens_decoder: { 259: { content: "[EOS]", special: true } } },
    },
  ])("merges by rank, and takes a word that has one whole (%#)", (files) => {
    const tokenizer = loadTokenizer(folderWith(files));
    expect(spell(tokenizer, "abc[EOS]xyz")).toEqual(["a", "bc", "[EOS]", "xyz"]);
    expect(tokenizer.isControl(259)).toBe(true);
  });

  it("splits Han from Latin as Kimi does, unless a container says otherwise", () => {
    const count = (config) =>
      loadTokenizer(folderWith({ "tokenizer.model": tiktokenFile(["A股"]) }, config)).encode("A股").length;
    expect([count({}), count({ tokenizer_han_split: false })]).toEqual([4, 1]);
  });
});

describe("bad files", () => {
  const json = byteTokenizerJson();
  const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";

  it.each([
    [/has no tokenizer/, {}],
    [/LFS/, { "tokenizer.json": pointer }],
    [/LFS/, { "tokenizer.model": pointer }],
    [/web page/, { "tokenizer.json": "<!DOCTYPE html><html></html>" }],
    [/"WordPiece"/, { "tokenizer.json": { ...json, model: { ...json.model, type: "WordPiece" } } }],
    [/"Precompiled"/, { "tokenizer.json": { ...json, normalizer: { type: "Precompiled" } } }],
    [/content of its Replace/, { "tokenizer.json": { ...json, normalizer: { type: "Replace", content: {} } } }],
    [/not a valid token id/, { "tokenizer.json": { ...json, model: { ...json.model, vocab: { a: 2 ** 40 } } } }],
    [/base64/, { "tiktoken.model": "YQ== one" }],
  ])("says %s", (message, files) => {
    expect(() => loadTokenizer(folderWith(files))).toThrow(message);
  });

  it("names an unknown kind or family in a GGUF", () => {
    expect(() => loadTokenizer(ggufWith({ model: "gpt2", pre: "novel", tokens: ALPHABET }))).toThrow(/"novel"/);
    expect(() => loadTokenizer(ggufWith({ model: "bert", tokens: ALPHABET }))).toThrow(/"bert"/);
  });

  it("refuses a tokenizer.json that is cut anywhere", () => {
    const text = JSON.stringify(json);
    fc.assert(
      fc.property(fc.nat(text.length - 1), (length) => {
        expect(() => fromJson(text.slice(0, length))).toThrow(TierwiseError);
      }),
      { seed: 1, numRuns: 40 },
    );
  });
});
