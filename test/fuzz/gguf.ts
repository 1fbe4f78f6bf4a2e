import { statSync } from "node:fs";
import { join } from "node:path";
import { readGgufFile } from "../../src/formats/gguf/file.js";
import { readList } from "../../src/formats/gguf/metadata.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { ggmlEncoding } from "../../src/quant/encodings.js";
import { scratchFolder } from "../support/files.js";
import { ggufBytes, u32, u64 } from "../support/gguf.js";
import { MODELS } from "../support/runtime.js";
import { writeSparse } from "./files.js";
import { mutateBytes, mutateJson, mutateNumber, mutateText } from "./mutations.js";
import { isOfLaterLayer, mostlyShort, shortened } from "./short-models.js";
import { useModel, useVocabulary } from "./use.js";
import { PIECES } from "./vocabularies.js";

const PREAMBLE_BYTES = 24;
const ALIGNMENT = 32;
const TYPES = Array.from({ length: 64 }, (_, type) => ggmlEncoding(type));
const PATHS = MODELS.map(({ path }) => path).filter((path) => path.endsWith(".gguf"));

/** The nearest value that a GGUF can hold. */
function storable(value) {
  if (Array.isArray(value)) return value.map(storable);
  if (typeof value === "object") return 2n ** 63n;
  return Number.isInteger(value) && Math.abs(value) >= 2 ** 32 && value < 2 ** 64 ? BigInt(value) : value;
}
const whole = (value) => (Number.isFinite(value) ? BigInt(Math.floor(value)) : -1n);

// A header is kept as its entries, each with its bytes, so that only a changed one is encoded again.
const keyEntry = (key, value) => ({
  key,
  value,
  bytes: ggufBytes({ [key]: storable(value) }).subarray(PREAMBLE_BYTES),
});

function tensorEntry(tensor) {
  const stored = { ...tensor, shape: tensor.shape.map(whole), offset: whole(tensor.offset), data: Buffer.of() };
  return { tensor, bytes: ggufBytes({}, [stored], { alignment: 1 }).subarray(PREAMBLE_BYTES) };
}

function headerOf(path) {
  const { values, lists, tensors } = readGgufFile(path);
  const start = Math.min(...tensors.map(({ offset }) => offset));
  return {
    keys: [...values, ...Array.from(lists, ([key, list]) => [key, readList(path, list)])].map((entry) =>
      keyEntry(...entry),
    ),
    tensors: tensors.map(({ name, shape, encoding, offset }) =>
      tensorEntry({ name, shape, type: TYPES.indexOf(encoding), offset: offset - start }),
    ),
    dataBytes: statSync(path).size - start,
  };
}

function mutateKeys(dice, keys, grafts) {
  const { key, value } = dice.oneIn(4) ? dice.pick(grafts) : dice.pick(keys);
  const architecture = keys.find((entry) => entry.key === "general.architecture")?.value;
  const own = typeof architecture === "string" ? key.replace(/^(?!general|tokenizer|split)[^.]+/, architecture) : key;
  const others = keys.filter((entry) => entry.key !== own);
  if (dice.oneIn(10)) return others;
  return [...others, keyEntry(own, dice.oneIn(8) ? value : mutateJson(dice, value, [], 1))];
}

function mutateTensors(dice, tensors) {
  const index = dice.below(tensors.length);
  const { tensor } = tensors[index];
  const { shape } = tensor;
  const axis = dice.below(shape.length);
  const change = dice.either(
    () => ({ name: dice.oneIn(2) ? mutateText(dice, tensor.name) : dice.pick(tensors).tensor.name }),
    () => ({ type: dice.below(45) }),
    () => ({ offset: mutateNumber(dice, tensor.offset) }),
    () => ({ shape: shape.toSpliced(axis, 1, mutateNumber(dice, shape[axis])) }),
    () => ({ shape: dice.pick([[], shape.toReversed(), [1, ...shape], [...shape, 1], shape.slice(1)]) }),
  );
  return tensors.with(index, tensorEntry({ ...tensor, ...change }));
}

function writeMutated(dice, path, header, grafts) {
  const spoilsBytes = dice.oneIn(5);
  const mutate = (parts) =>
    parts.tensors.length > 0 && dice.oneIn(3)
      ? { ...parts, tensors: mutateTensors(dice, parts.tensors) }
      : { ...parts, keys: mutateKeys(dice, parts.keys, grafts) };
  const { keys, tensors } = spoilsBytes ? header : dice.repeat(header, mutate);
  const preamble = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(keys.length)];
  const bytes = Buffer.concat([...preamble, ...[...keys, ...tensors].map((entry) => entry.bytes)]);
  writeSparse(path, spoilsBytes ? mutateBytes(dice, bytes) : bytes, header.dataBytes + ALIGNMENT);
}

const entriesOf = (metadata) => Object.entries(metadata).map((entry) => keyEntry(...entry));
const isOfTokenizer = ({ key }) => key.startsWith("tokenizer.");

export function gguf() {
  const path = join(scratchFolder(), "model.gguf");
  const headers = PATHS.map(headerOf).flatMap(({ keys, tensors, dataBytes }) => {
    const settings = keys.filter((key) => !isOfTokenizer(key));
    const all = keys.find(({ key }) => key.endsWith("block_count")).value;
    return mostlyShort({ keys: settings, tensors, dataBytes }, (layers) => ({
      keys: settings.map(({ key, value }) => keyEntry(key, shortened(key, value, all, layers))),
      tensors: tensors.filter(({ tensor }) => !isOfLaterLayer(tensor.name, layers)),
      dataBytes,
    }));
  });
  const grafts = [
    ...headers.flatMap(({ keys }) => keys),
    ...entriesOf({ "general.alignment": 32, "split.count": 1, "split.no": 0, "split.tensors.count": 2 }),
  ];
  return (dice) => {
    writeMutated(dice, path, dice.pick(headers), grafts);
    return useModel(dice, path);
  };
}

export function ggufVocabulary() {
  const path = join(scratchFolder(), "vocabulary.gguf");
  const ofFixture = headerOf(PATHS[0]).keys.filter(isOfTokenizer);
  const ofPieces = entriesOf({
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": PIECES.texts,
    "tokenizer.ggml.token_type": PIECES.types,
    "tokenizer.ggml.scores": PIECES.scores,
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.add_bos_token": true,
    "tokenizer.chat_template": "{{ bos_token }}{% for m in messages %}{{ m.content + eos_token }}{% endfor %}",
    "general.sampling.temp": 0.6,
  });
  return (dice) => {
    const keys = [keyEntry("general.architecture", "llama"), ...dice.pick([ofFixture, ofPieces, ofPieces])];
    writeMutated(dice, path, { keys, tensors: [], dataBytes: 0 }, [...ofFixture, ...ofPieces]);
    useVocabulary(openCheckpoint(path));
  };
}
