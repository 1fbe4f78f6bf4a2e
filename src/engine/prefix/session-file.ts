import { TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import type { SpanKey } from "../../formats/pictures/views.js";
import { sum } from "../../numbers.js";
import { writeAtomically } from "../../platform/files.js";
import { parseJson } from "../../platform/json.js";
import {
  checksumOf,
  encodeHeader,
  type FileFormat,
  readVersioned,
  totalBytes,
  type VersionedReader,
} from "../../platform/versioned-file.js";

// The layout is in docs/internals/file-formats.md.
const FORMAT: FileFormat = {
  magic: "TIERSESS",
  version: 2,
  noun: "session",
  remedy: { foreign: "Name another file.", damaged: "Delete it to start again, or name another file." },
};
const MAX_HEADER_BYTES = 2 ** 28;
/** Messages hold the arguments of calls, which may nest more deeply than settings do. */
const MAX_HEADER_DEPTH = 500;

export interface ModelIdentity extends Pick<Checkpoint, "name" | "fingerprint"> {
  /** Of the very files that a state was computed from. Release 0.1.0 recorded none. */
  identity?: string;
}

export interface Conversation {
  /** Empty for raw text. The engine only keeps them; the library knows their shape. */
  messages: readonly unknown[];
  /** The last prompt and its answer. */
  tokens: number[];
  /** Those among the tokens. The pictures themselves are in the messages. */
  pictures?: SpanKey[];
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
  // Version 2 only adds pictures, so earlier releases can still open a session without any.
  const preamble = encodeHeader({ ...FORMAT, version: facts.pictures ? 2 : 1 }, [header.length, checksumOf([header])]);
  writeAtomically(path, [preamble, header, ...parts.flatMap((part) => part.buffers)]);
}

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

function isHeader(header: Partial<SessionHeader> | null): header is SessionHeader {
  const { model, precision, trunk = "keep", tokens, messages, sections, pictures = [] } = header ?? {};
  if (!Array.isArray(tokens) || !Array.isArray(sections) || sections.length < 1 || sections.length > 2) return false;
  const isSpan = (span: SpanKey | null): boolean =>
    isCount(span?.start) &&
    isCount(span.tokens) &&
    span.start + span.tokens <= tokens.length &&
    typeof span.hash === "string" &&
    /^[0-9a-f]{64}$/.test(span.hash);
  const inOrder = (section: Section | null, i: number): boolean =>
    isCount(section?.bytes) &&
    isCount(section.position) &&
    section.position <= (i === 0 ? tokens.length : sections[0].position);
  return (
    [model?.name, model?.fingerprint, precision, trunk].every((text: unknown): boolean => typeof text === "string") &&
    Array.isArray(messages) &&
    tokens.every(isCount) &&
    Array.isArray(pictures) &&
    pictures.every(isSpan) &&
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

const bytesOf = (sections: readonly Section[]): number => sum(sections.map(({ bytes }) => bytes));

function readHeaderLength(file: VersionedReader): number {
  const length = file.field();
  if (length > MAX_HEADER_BYTES) throw file.damaged("its header is too long");
  return length;
}

/** Returns the header, and the offset of the first section. */
function readHeader(file: VersionedReader): [SessionHeader, number] {
  const [length, checksum] = [readHeaderLength(file), file.field()];
  const bytes = file.headerBytes(length);
  const header = checksumOf([bytes]) === checksum ? parseHeader(bytes) : undefined;
  if (!header) throw file.damaged("its header is not what was written");
  file.expectRest(bytesOf(header.sections));
  return [header, file.offset];
}

/** The size of a session's messages and tokens, without reading them. */
export const conversationBytes = (path: string): number => readVersioned(FORMAT, path, readHeaderLength);

export interface SessionFile extends SessionHeader {
  /** Fills the buffers, which must be as long as the section, and checks them. */
  readSection(index: number, into: Uint8Array[]): void;
}

/** Refuses anything but a session of this model. */
export function readSessionFile(path: string, model: ModelIdentity): SessionFile {
  const [header, start] = readVersioned(FORMAT, path, readHeader);
  if (header.model.fingerprint !== model.fingerprint) {
    throw new TierwiseError(
      `The session ${path} belongs to another model, ${header.model.name}, whose files differ from those of ` +
        `${model.name}. Use that model, or name another file.`,
    );
  }
  const readSection = (index: number, into: Uint8Array[]): void =>
    readVersioned(FORMAT, path, (file): void => {
      file.offset = start + bytesOf(header.sections.slice(0, index));
      file.fill(into);
      if (checksumOf(into) !== header.sections[index].checksum) throw file.damaged("its state fails its checksum");
    });
  return { ...header, readSection };
}
