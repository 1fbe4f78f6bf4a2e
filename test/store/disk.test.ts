import { describe, expect, onTestFinished, test } from "vitest";
import { bytesAt, Region } from "../../src/backends/memory.js";
import { chooseBackend } from "../../src/backends/select.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { TierwiseError } from "../../src/errors.js";
import { errorNumberOf } from "../../src/platform/file-errors.js";
import { Disk, IO_ALIGNMENT, roomToRead } from "../../src/store/disk.js";
import { fileWith } from "../support/folders.js";

const random = seededRandom(1);
const below = (limit) => Math.floor(random() * limit);
const CONTENT = [0, 1].map(() => Buffer.from(Uint8Array.from({ length: 10 * IO_ALIGNMENT + 123 }, () => below(256))));
const FILES = CONTENT.map((content, i) => fileWith(`part-${i}.bin`, content));
const [file] = FILES;
const fileBytes = CONTENT[0].length;

/** A disk whose reader can be changed, to act as another file system would. */
function openDisk(backendName, bypassCache, change = () => ({})) {
  const backend = chooseBackend(backendName).start(1, 1);
  const real = backend.openReader();
  const bound = Object.fromEntries(
    ["open", "submit", "poll", "wait", "close"].map((key) => [key, real[key].bind(real)]),
  );
  const reads = [];
  const reader = { ...bound, ...change(bound) };
  const notices = [];
  const submit = (ticket, read) => {
    reads.push(read);
    reader.submit(ticket, read);
  };
  const disk = new Disk({ ...reader, submit }, bypassCache, (message) => notices.push(message));
  onTestFinished(async () => {
    await disk.close();
    backend.close();
  });

  async function expectRead(...extents) {
    const region = new Region(roomToRead(extents)).allocate(backend);
    try {
      const transfer = disk.fetch(extents, { region, offset: 0 });
      while (transfer.pending > 0) await disk.wait();
      if (transfer.error) throw transfer.error;
      extents.forEach(({ file, offset, bytes }, i) => {
        const expected = CONTENT[FILES.indexOf(file)].subarray(offset, offset + bytes);
        expect(expected.equals(bytesAt(transfer.addresses[i], bytes))).toBe(true);
      });
    } finally {
      region.free();
    }
  }
  return { disk, reads, notices, expectRead };
}

describe.each([
  { backend: "auto", bypassCache: true },
  { backend: "auto", bypassCache: false },
  { backend: "baseline", bypassCache: false },
])("the $backend reader, bypassing the page cache: $bypassCache", ({ backend, bypassCache }) => {
  test("reads from an unaligned offset, and up to the end of the file, in aligned pieces", async () => {
    const { reads, expectRead } = openDisk(backend, bypassCache);
    await expectRead({ file, offset: 4128, bytes: 5000 });
    await expectRead({ file, offset: fileBytes - 5000, bytes: 5000 });
    await expectRead({ file, offset: fileBytes - 1, bytes: 1 });
    for (const { offset, bytes, into } of reads) {
      expect([offset, bytes, into.offset].map((value) => value % IO_ALIGNMENT)).toEqual([0, 0, 0]);
    }
  });

  test("reads any extents of several files within the room that it asks for", async () => {
    const { expectRead } = openDisk(backend, bypassCache);
    const extent = () => {
      const offset = below(fileBytes);
      return { file: FILES[below(2)], offset, bytes: 1 + below(Math.min(fileBytes - offset, 9000)) };
    };
    for (let i = 0; i < 60; i++) await expectRead(...Array.from({ length: 1 + below(5) }, extent));
  });

  test("names the file, the offset and the counts when a file ends too soon", async () => {
    const reading = openDisk(backend, bypassCache).expectRead({ file, offset: 9 * IO_ALIGNMENT, bytes: 9000 });
    await expect(reading).rejects.toThrow(TierwiseError);
    await expect(reading).rejects.toThrow(/9000 bytes at offset 36864 of .*part-0\.bin: the file ended after 4219/);
  });

  test("names a missing file, and does not blame the page cache", () => {
    const { disk, notices } = openDisk(backend, bypassCache);
    expect(() => disk.open([`${file}.absent`])).toThrow(/Cannot open .*absent: no such file/);
    expect(notices).toEqual([]);
  });
});

test("extents that touch become one read, in whatever order they are listed", async () => {
  const { reads, expectRead } = openDisk("auto", false);
  await expectRead(...[10100, 100, 5100].map((offset) => ({ file, offset, bytes: 5000 })));
  expect(reads).toHaveLength(1);
});

const failingReads = (reader, fails, result) => {
  const failed = new Set();
  return {
    submit(ticket, read) {
      if (fails(read)) failed.add(ticket);
      reader.submit(ticket, read);
    },
    wait: (listener) => reader.wait((ticket, count) => listener(ticket, failed.has(ticket) ? result : count)),
  };
};

const REFUSALS = {
  "at open": (reader) => ({ open: (path, bypass) => (bypass ? errorNumberOf("EINVAL") : reader.open(path, false)) }),
  "at the first read": (reader) => {
    const direct = new Set();
    const open = (path, bypass) => {
      const number = reader.open(path, false);
      if (bypass) direct.add(number);
      return number;
    };
    return { open, ...failingReads(reader, (read) => direct.has(read.file), errorNumberOf("EINVAL")) };
  },
};

test.each(Object.keys(REFUSALS))("direct I/O refused %s falls back, and says so once", async (when) => {
  const { disk, notices, expectRead } = openDisk("auto", true, REFUSALS[when]);
  disk.open(FILES);
  await expectRead(...FILES.flatMap((file) => [33, 30000].map((offset) => ({ file, offset, bytes: 700 }))));
  await expectRead({ file, offset: 4128, bytes: 5000 });
  expect(disk.bypassCache).toBe(false);
  expect(notices).toEqual([expect.stringMatching(/part-\d\.bin cannot be read past the page cache/)]);
});

test("a failing disk is reported with the system's reason, and the next read is unharmed", async () => {
  const change = (reader) => failingReads(reader, ({ offset }) => offset === 0, errorNumberOf("EIO"));
  const { expectRead } = openDisk("auto", false, change);
  await expect(expectRead({ file, offset: 0, bytes: 10 })).rejects.toThrow(/part-0\.bin: .*\(EIO\)/);
  await expectRead({ file, offset: 5000, bytes: 10 });
});
