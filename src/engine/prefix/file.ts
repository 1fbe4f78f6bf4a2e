import { closeSync, openSync, writev } from "node:fs";
import { checksumOf, encodeHeader, type FileFormat, readVersioned, totalBytes } from "../../platform/versioned-file.js";

const REMEDY = "Its tokens are computed again.";
// The layout is in docs/internals/file-formats.md.
const FORMAT: FileFormat = {
  magic: "TIERPREF",
  version: 1,
  noun: "saved prefix",
  remedy: { foreign: REMEDY, damaged: REMEDY },
};
const HEADER_BYTES = 16;

export const prefixFileBytes = (buffers: readonly Uint8Array[]): number => HEADER_BYTES + totalBytes(buffers);

/** The name says what the bytes are, so the checksum covers it too. */
const checksumWith = (name: string, buffers: readonly Uint8Array[]): number =>
  checksumOf([Buffer.from(name), ...buffers]);

/** Writes a new file that is to be renamed `name`. There is no `fsync`: the checksum finds what a power cut tears. */
export async function writePrefixFile(path: string, name: string, buffers: readonly Uint8Array[]): Promise<void> {
  const header = encodeHeader(FORMAT, [checksumWith(name, buffers)]);
  // The event loop turns once a pass, and a pass can take minutes. So only the slow call is asynchronous.
  const fd = openSync(path, "wx", 0o600);
  try {
    const bytesWritten = await new Promise<number>((resolve, reject) =>
      writev(fd, [header, ...buffers], (error, bytes) => (error ? reject(error) : resolve(bytes))),
    );
    if (bytesWritten < prefixFileBytes(buffers))
      throw new Error(`The disk took only a part of ${path}. It may be full.`);
  } finally {
    closeSync(fd);
  }
}

/** Fills `into`, which holds rubbish if this throws. */
export function readPrefixFile(path: string, name: string, into: readonly Uint8Array[]): void {
  readVersioned(FORMAT, path, (file): void => {
    const checksum = file.field();
    file.expectRest(totalBytes(into));
    file.fill(into);
    if (checksumWith(name, into) !== checksum) throw file.damaged("its checksum is wrong");
  });
}
