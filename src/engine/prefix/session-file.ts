import { fstatSync } from "node:fs";
import { crc32 } from "node:zlib";
import { TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { readExactly, withFile, writeAtomically } from "../../platform/files.js";
import { parseJson } from "../../platform/json.js";
import { checksumOf, totalBytes } from "./buffers.js";

// The layout is in docs/sessions.md.
const MAGIC = Buffer.from("TIERSESS");
const VERSION = 1;
const PREAMBLE_BYTES = 20;
const MAX_HEADER_BYTES = 2 ** 28;
/** Messages hold the arguments of calls, which may nest more deeply than settings do. */
const MAX_HEADER_DEPTH = 500;

export type ModelIdentity = Pick<Checkpoint, "name" | "fingerprint">;

export interface Conversation {
  /** Empty for raw text. The engine only keeps them; the library knows their shape. */
  messages: readonly unknown[];
  /** The last prompt and its answer. */
  tokens: number[];
}

/** A run of the file that holds the model's memory of the first `position` tokens. */
interface Section {
  position: number;
  bytes: number;
  checksum: number;
}

interface SessionHeader extends Conversation {
  model: ModelIdentity;
  precision: string;
  /** Absent means `keep`. */
  trunk?: string;
  /** The state, and then for a recurrent model an earlier snapshot. */
  sections: Section[];
}

const damaged = (path: string, why: string): TierwiseError =>
  new TierwiseError(`The session ${path} is damaged: ${why}. Delete it to start again, or name another file.`);

export function writeSessionFile(
  path: string,
  facts: Omit<SessionHeader, "sections">,
  parts: readonly { position: number; buffers: Uint8Array[] }[],
): void {
  const sections = parts.map(({ position, buffers }) => ({
    position,
    bytes: totalBytes(buffers),
    checksum: checksumOf(buffers),
  }));
  const header = Buffer.from(JSON.stringify({ ...facts, sections } satisfies SessionHeader));
  const preamble = Buffer.alloc(PREAMBLE_BYTES);
  MAGIC.copy(preamble);
  preamble.writeUInt32LE(VERSION, 8);
  preamble.writeUInt32LE(header.length, 12);
  preamble.writeUInt32LE(crc32(header), 16);
  writeAtomically(path, [preamble, header, ...parts.flatMap((part) => part.buffers)]);
}

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

function isHeader(header: Partial<SessionHeader> | null): header is SessionHeader {
  const { model, precision, trunk = "keep", tokens, messages, sections } = header ?? {};
  if (!Array.isArray(tokens) || !Array.isArray(sections) || sections.length < 1 || sections.length > 2) return false;
  const inOrder = (section: Section | null, i: number): boolean =>
    isCount(section?.bytes) &&
    isCount(section.position) &&
    section.position <= (i === 0 ? tokens.length : sections[0].position);
  return (
    [model?.name, model?.fingerprint, precision, trunk].every((text: unknown): boolean => typeof text === "string") &&
    Array.isArray(messages) &&
    tokens.every(isCount) &&
    sections.every(inOrder)
  );
}

function parseHeader(bytes: Buffer): SessionHeader | undefined {
  try {
    const header = parseJson(bytes.toString(), MAX_HEADER_DEPTH) as Partial<SessionHeader> | null;
    return isHeader(header) ? header : undefined;
  } catch {
    return undefined;
  }
}

/** Returns the header, and the offset of the first section. */
function readHeader(fd: number, path: string): [SessionHeader, number] {
  const { size } = fstatSync(fd);
  const preamble = Buffer.alloc(PREAMBLE_BYTES);
  readExactly(fd, preamble.subarray(0, size), 0, path);
  if (!preamble.subarray(0, MAGIC.length).equals(MAGIC)) {
    throw new TierwiseError(`${path} is not a tierwise session, and was left as it is. Name another file.`);
  }
  const version = preamble.readUInt32LE(8);
  if (version > VERSION) {
    throw new TierwiseError(
      `The session ${path} has format version ${version}, and this tierwise reads up to ${VERSION}. Update tierwise.`,
    );
  }
  const headerBytes = preamble.readUInt32LE(12);
  const start = PREAMBLE_BYTES + headerBytes;
  if (start > size || headerBytes > MAX_HEADER_BYTES) throw damaged(path, "it ends inside its header");
  const bytes = Buffer.alloc(headerBytes);
  readExactly(fd, bytes, PREAMBLE_BYTES, path);
  const header = version === VERSION && crc32(bytes) === preamble.readUInt32LE(16) ? parseHeader(bytes) : undefined;
  if (!header) throw damaged(path, "its header is not what was written");
  const expected = header.sections.reduce((sum, section) => sum + section.bytes, start);
  if (size !== expected) throw damaged(path, `it has ${size} bytes where its header describes ${expected}`);
  return [header, start];
}

export interface SessionFile extends SessionHeader {
  /** Fills the buffers, which must be as long as the section, and checks them. */
  readSection(index: number, into: Uint8Array[]): void;
}

/** Refuses anything but a session of this model. */
export function readSessionFile(path: string, model: ModelIdentity): SessionFile {
  const [header, start] = withFile(path, (fd) => readHeader(fd, path));
  if (header.model.fingerprint !== model.fingerprint) {
    throw new TierwiseError(
      `The session ${path} belongs to another model, ${header.model.name}, whose files differ from those of ` +
        `${model.name}. Use that model, or name another file.`,
    );
  }
  const readSection = (index: number, into: Uint8Array[]): void => {
    let offset = header.sections.slice(0, index).reduce((sum, section) => sum + section.bytes, start);
    withFile(path, (fd): void => {
      for (const buffer of into) {
        readExactly(fd, buffer, offset, path);
        offset += buffer.length;
      }
    });
    if (checksumOf(into) !== header.sections[index].checksum) throw damaged(path, "its state fails its checksum");
  };
  return { ...header, readSection };
}
