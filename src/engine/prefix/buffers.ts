/** What a state's buffers hold beyond those of an earlier position: its fixed part, and then each KV head's later rows. */
export const beyond = (buffers: readonly Uint8Array[], earlier: readonly Uint8Array[]): Uint8Array[] =>
  buffers.map((buffer, index) => (index === 0 ? buffer : buffer.subarray(earlier[index].length)));
