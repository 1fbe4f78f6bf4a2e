import { refusePlaceholder } from "../../platform/file-errors.js";
import { asUtf8, readBytes } from "../../platform/files.js";
import { parseJson } from "../../platform/json.js";

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, SPACE] =
  Buffer.from('"\\,:[]{} ');
const BYTE_ORDER_MARK = "\uFEFF";

/**
 * Walks through JSON without building it. A large `tokenizer.json` has half a million entries that are each needed
 * once, and `JSON.parse` holds them all, in five times the size of the file.
 */
export class JsonCursor {
  constructor(
    private readonly bytes: Buffer,
    private at = 0,
  ) {}

  static inFile(path: string): JsonCursor {
    const bytes = asUtf8(readBytes(path));
    const head = bytes.toString("utf8", 0, 256);
    refusePlaceholder(head, path);
    return new JsonCursor(bytes, head.startsWith(BYTE_ORDER_MARK) ? Buffer.byteLength(BYTE_ORDER_MARK) : 0);
  }

  get isAtObject(): boolean {
    return this.peek() === OPEN_OBJECT;
  }

  get isAtString(): boolean {
    return this.peek() === QUOTE;
  }

  /** Visits an object's keys. The caller reads or skips each value. */
  *keys(): Generator<string> {
    for (let more = this.enter(OPEN_OBJECT, CLOSE_OBJECT); more; more = this.advance(CLOSE_OBJECT)) {
      const key = this.string();
      this.expect(COLON);
      yield key;
    }
  }

  /** Stops at each element of a list, which the caller reads or skips. */
  *elements(): Generator<void> {
    for (let more = this.enter(OPEN_LIST, CLOSE_LIST); more; more = this.advance(CLOSE_LIST)) yield;
  }

  string(): string {
    this.expect(QUOTE);
    const start = this.at;
    const escaped = this.skipRestOfString();
    const text = this.bytes.toString("utf8", start, this.at - 1);
    return escaped ? JSON.parse(`"${text}"`) : text;
  }

  stringPair(): [string, string] {
    this.expect(OPEN_LIST);
    const first = this.string();
    this.expect(COMMA);
    const second = this.string();
    this.expect(CLOSE_LIST);
    return [first, second];
  }

  wholeNumber(): number {
    const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;
    if (!isDigit(this.peek())) this.fail();
    let value = 0;
    while (isDigit(this.bytes[this.at])) value = 10 * value + this.bytes[this.at++] - 0x30;
    return value;
  }

  value(): unknown {
    return parseJson(this.bytes.toString("utf8", this.skip().at, this.at));
  }

  /** Passes over a value, and gives a cursor with which to read it later. */
  skip(): JsonCursor {
    const skipped = new JsonCursor(this.bytes, this.at);
    for (let depth = 0; ; ) {
      const byte = this.peek();
      const closes = byte === CLOSE_LIST || byte === CLOSE_OBJECT;
      if (depth === 0 && (closes || byte === COMMA)) return skipped;
      this.at++;
      if (byte === QUOTE) this.skipRestOfString();
      else if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
      else if (closes) depth--;
    }
  }

  /** Passes over a `null`, and says whether there was one. */
  skipNull(): boolean {
    this.peek();
    const found = this.bytes.toString("latin1", this.at, this.at + 4) === "null";
    if (found) this.at += 4;
    return found;
  }

  /** Says whether the string has an escape. */
  private skipRestOfString(): boolean {
    let escaped = false;
    for (; this.bytes[this.at] !== QUOTE; this.at++) {
      if (this.at >= this.bytes.length) this.fail();
      if (this.bytes[this.at] !== BACKSLASH) continue;
      escaped = true;
      this.at++;
    }
    this.at++;
    return escaped;
  }

  private enter(open: number, close: number): boolean {
    this.expect(open);
    return !this.accept(close);
  }

  private advance(close: number): boolean {
    if (this.accept(close)) return false;
    this.expect(COMMA);
    return true;
  }

  private peek(): number {
    while (this.bytes[this.at] <= SPACE) this.at++;
    return this.bytes[this.at] ?? this.fail();
  }

  private accept(byte: number): boolean {
    const found = this.peek() === byte;
    if (found) this.at++;
    return found;
  }

  private expect(byte: number): void {
    if (!this.accept(byte)) this.fail();
  }

  private fail(): never {
    throw new Error(this.at >= this.bytes.length ? "the file ends too early" : `unexpected JSON at byte ${this.at}`);
  }
}
