import { crc32 } from "node:zlib";

export const totalBytes = (buffers: readonly Uint8Array[]): number =>
  buffers.reduce((sum, buffer) => sum + buffer.length, 0);

// zlib takes an empty buffer as an order to start again.
export const checksumOf = (buffers: readonly Uint8Array[], start = 0): number =>
  buffers.reduce((sum, buffer) => (buffer.length > 0 ? crc32(buffer, sum) : sum), start);

/** What a state's buffers hold beyond those of an earlier position: its fixed part, and then each KV head's later rows. */
export const beyond = (buffers: readonly Uint8Array[], earlier: readonly Uint8Array[]): Uint8Array[] =>
  buffers.map((buffer, index) => (index === 0 ? buffer : buffer.subarray(earlier[index].length)));
