// Models at their real sizes, in files that are holes after their headers. scripts/list-release.py made the lists.
import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { encodedBytes } from "../../src/quant/encoding.js";
import { ENCODINGS, ggmlEncoding } from "../../src/quant/encodings.js";
import { fixture, scratchFolder } from "./files.js";
import { ggufBytes, u64 } from "./gguf.js";

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

function expand(line, experts) {
  const [pattern, dtype, sizes, layers = "0"] = line.split(" ");
  const shape = sizes ? sizes.split("x").map(Number) : [];
  return layers
    .split(",")
    .map((run) => run.split("-").map(Number))
    .flatMap(([first, last = first]) => range(first, last))
    .map((layer) => pattern.replace("#", layer))
    .flatMap((name) => (name.includes("*") ? range(0, experts - 1).map((e) => name.replace("*", e)) : name))
    .map((name) => ({ name, dtype, shape }));
}

/** Gives each tensor its `start` and `end`. */
function placed(tensors, alignment) {
  let end = 0;
  return tensors.map((tensor) => {
    const start = Math.ceil(end / alignment) * alignment;
    end =
      start +
      encodedBytes(
        ENCODINGS[tensor.dtype],
        tensor.shape.reduce((a, b) => a * b, 1),
      );
    return { ...tensor, start, end };
  });
}

/** With `isSparse` off, the file ends after its header. Either way this gives its whole size. */
function writeHeader(path, header, tensors, isSparse) {
  const bytes = header.length + tensors.at(-1).end;
  writeFileSync(path, header);
  if (isSparse) truncateSync(path, bytes);
  return bytes;
}

export function writeEmptySafetensors(path, listed, isSparse = true) {
  const tensors = placed(listed, 1);
  const entries = tensors.map(
    ({ name, dtype, shape, start, end }) => `"${name}":${JSON.stringify({ dtype, shape, data_offsets: [start, end] })}`,
  );
  const header = Buffer.from(`{${entries.join()}}`);
  return writeHeader(path, Buffer.concat([u64(header.length), header]), tensors, isSparse);
}

function writeEmptyGguf(path, settings, listed, isSparse) {
  const tensors = placed(listed, 32);
  const typeOf = (name) => range(0, 64).find((type) => ggmlEncoding(type)?.name === name);
  const entries = tensors.map(({ name, dtype, shape, start }) => ({
    name,
    shape,
    type: typeOf(dtype),
    offset: start,
    data: new Uint8Array(),
  }));
  return writeHeader(path, ggufBytes(settings, entries), tensors, isSparse);
}

function write(format, { settings, tensors: lines }, isSparse) {
  const text = settings.text_config ?? settings;
  const tensors = lines.flatMap((line) =>
    expand(line, text.n_routed_experts ?? text.num_local_experts ?? text.num_experts),
  );
  const folder = scratchFolder();
  const path = join(folder, `model.${format}`);
  if (format === "gguf") return { path, bytes: writeEmptyGguf(path, settings, tensors, isSparse) };
  writeFileSync(join(folder, "config.json"), JSON.stringify(settings));
  return { path, bytes: writeEmptySafetensors(path, tensors, isSparse) };
}

export const RELEASES = readdirSync(fixture("releases")).flatMap((file) =>
  Object.entries(JSON.parse(readFileSync(fixture("releases", file), "utf8"))).map(([format, release]) => ({
    name: file.replace(".json", ""),
    format,
    write: (isSparse = true) => write(format, release, isSparse),
  })),
);
