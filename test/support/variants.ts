// Other forms of a fixture model, made by rewriting its settings and tensors.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { readGgufFile } from "../../src/formats/gguf/file.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { readSafetensorsFile } from "../../src/formats/safetensors/file.js";
import { decode } from "../../src/quant/encoding.js";
import { fixture, scratchFolder } from "./files.js";
import { folderWith } from "./folders.js";
import { writeGguf } from "./gguf.js";
import { safetensorsBytes } from "./safetensors.js";

function floatsOf(file, { shape, encoding, offset }) {
  const data = new Float32Array(shape.reduce((a, b) => a * b, 1));
  decode(encoding, new DataView(file.buffer, file.byteOffset), offset, data);
  return data;
}

/** Calls `change(tensor, read)` on each tensor. It gives the replacements, and `read` gives another tensor by name. */
function changeEach(tensors, load, change = (tensor) => tensor) {
  const read = (name) => load(tensors.find((tensor) => tensor.name === name));
  return tensors.flatMap((tensor) => change(load(tensor), read));
}

/**
 * A fixture's GGUF with these settings, less those that are undefined. Tensors are `{ name, shape, data }`, as
 * float32. The tokenizer's lists are left out.
 */
export function ggufVariant(name, settings = {}, change = undefined) {
  const path = fixture("models", name, "model.gguf");
  const file = readFileSync(path);
  const config = { ...openCheckpoint(path).config, ...settings };
  const metadata = Object.entries(config)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => [
      /^(general|tokenizer)\./.test(key) ? key : `${config["general.architecture"]}.${key}`,
      value,
    ]);
  const load = (tensor) => ({ name: tensor.name, shape: tensor.shape, data: floatsOf(file, tensor) });
  const tensors = changeEach(readGgufFile(path).tensors, load, change);
  return writeGguf(join(scratchFolder(), "variant.gguf"), Object.fromEntries(metadata), tensors);
}

/**
 * The same for its safetensors. Tensors are `{ name, shape, dtype, data }`, as they are stored, and `floats()` decodes
 * one. `settings` go into the text model's, or are a function from the whole `config.json` to another.
 */
export function safetensorsVariant(name, settings = {}, change = undefined, metadata = undefined) {
  let config = JSON.parse(readFileSync(fixture("models", name, "config.json"), "utf8"));
  if (typeof settings === "function") config = settings(config);
  else Object.assign(config.text_config ?? config, settings);
  const path = fixture("models", name, "model.safetensors");
  const file = readFileSync(path);
  const load = (tensor) => ({
    name: tensor.name,
    shape: tensor.shape,
    dtype: tensor.encoding.name,
    data: file.subarray(tensor.offset, tensor.offset + tensor.bytes),
    floats: () => floatsOf(file, tensor),
  });
  const tensors = changeEach(readSafetensorsFile(path), load, change);
  return folderWith({
    "config.json": JSON.stringify(config),
    "model.safetensors": safetensorsBytes(tensors, metadata),
  });
}
