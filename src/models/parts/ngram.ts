import { NgramEmbedding } from "../../layers/ngram-embedding.js";
import type { NgramHash } from "../../layers/ngram-hash.js";
import type { Norm } from "../../layers/norm.js";
import { readExactly, withFile } from "../../platform/files.js";
import { F8_E4M3 } from "../../quant/plain.js";
import { tensorRows } from "../../store/sources/source.js";
import { joinTables, type Table, tableOf } from "../../store/tables.js";
import type { Builder } from "../builder.js";
import type { Name, Settings } from "../settings.js";
import type { Weights } from "../weights.js";
import { convolution } from "./delta-net.js";

const WHOLE_TABLE: Name = ["ngram_embedding", "per_layer_token_embd"];
const TABLE_SCALE: Name = ["ngram_embedding.weight_scale", "per_layer_token_embd.scale"];

/** Exact 64-bit integers, which are a tensor in safetensors and a setting in a GGUF. */
function integers(weights: Weights, name: Name, count: number): bigint[] {
  const { settings } = weights;
  const wrong = (): never => settings.refuse(`its ${settings.pick(name)} must be ${count} 64-bit integers`);
  if (settings.isGguf) {
    const list = settings.list(name) ?? [];
    const whole = list.every((value: unknown): boolean => typeof value === "bigint" || Number.isInteger(value));
    return whole && list.length === count ? (list as (number | bigint)[]).map(BigInt) : wrong();
  }
  const { encoding, file, offset, bytes } = weights.require(name);
  if (encoding.name !== "I64" || bytes !== 8 * count) wrong();
  const stored = Buffer.alloc(bytes);
  withFile(file, (fd: number): void => readExactly(fd, stored, offset, file));
  return Array.from({ length: count }, (_: unknown, i: number): bigint => stored.readBigInt64LE(8 * i));
}

function endToken(settings: Settings): number {
  const name: Name = ["eos_token_id", "ple.eos_token_id"];
  const [first] = [settings.value(name)].flat();
  return Number.isInteger(first) ? Number(first) : settings.refuse(`its setting ${settings.pick(name)} names no token`);
}

function ngramHash(weights: Weights, tableRows: number): NgramHash {
  const { settings } = weights;
  const length = settings.size(["ngram_size", "ple.ngram_size"], 3);
  if (length < 2) settings.refuse("its n-grams need at least two tokens");
  const count = (length - 1) * settings.size(["heads_per_ngram", "ple.heads_per_ngram"], 8);
  const sizes = integers(weights, ["ngram_heads_vocab_sizes", "ple.head_vocab_sizes"], count);
  const heads = integers(weights, ["ngram_heads_offsets", "ple.head_offsets"], count).map((first, head) => {
    if (first < 0n || sizes[head] < 1n || first + sizes[head] > tableRows)
      settings.refuse(`n-gram head ${head} reaches outside its table of ${tableRows} rows. Download the model again`);
    return { firstRow: Number(first), rows: sizes[head] };
  });
  const multipliers = integers(weights, ["layer_multipliers", "ple.layer_multipliers"], length);
  return { multipliers, heads, endToken: endToken(settings) };
}

function shardNames(weights: Weights): Name[] {
  if (weights.settings.isGguf || weights.has(WHOLE_TABLE)) return [WHOLE_TABLE];
  const shard = (index: number): Name => [`ngram_embedding.shard_${index}`, ""];
  const names = [shard(0)];
  while (weights.has(shard(names.length))) names.push(shard(names.length));
  return names;
}

function shardedTable(weights: Weights): Table {
  const shards = shardNames(weights).map((name: Name): Table => {
    const tensor = weights.require(name);
    // The FP8 release has one scale for all shards, so they are whole without scales of their own.
    const sharesScale = tensor.encoding === F8_E4M3 && weights.has(TABLE_SCALE);
    return tableOf(tensorRows(sharesScale ? tensor : weights.locate(name, ...tensor.shape)));
  });
  const [{ encoding, cols }] = shards;
  if (shards.some((shard: Table): boolean => shard.encoding !== encoding || shard.cols !== cols))
    weights.settings.refuse("the shards of its n-gram table differ in width or encoding");
  return joinTables(shards);
}

/** The table's own shape and constants say most of these again, and a model without n-gram layers states them too. */
export const NGRAM_SETTINGS =
  `ple_embed_dim embedding_length_per_layer_input split_ngram_parts ngram_vocab_size_base seed
  make_ngram_vocab_size_divisible_by ngram_size heads_per_ngram ple_conv_kernel_size number_of_conv_states`.split(
    /\s+/,
  );

/** `config.json` counts layers from 1, and a GGUF from 0. */
export const hasNgrams = ({ settings }: Builder, index: number): boolean =>
  settings.list(["ple_layer_ids", "ple.layers"])?.includes(settings.isGguf ? index : index + 1) ?? false;

export function ngramEmbedding(model: Builder, layer: Weights, streams: number): NgramEmbedding {
  const { settings, hidden } = model;
  const weights = layer.within(["ple.", "ple_"]);
  // A GGUF has one table, which belongs to no layer.
  const lookup = settings.isGguf ? model.body : weights.within(["ple_embedding.", ""]);
  const table = shardedTable(lookup);
  const hash = ngramHash(lookup, table.rows);
  const [inputs, wide, length] = [hash.heads.length * table.cols, streams * hidden, hash.multipliers.length];
  const norm = (name: string): Norm => model.norm(weights, [name, name], wide, 1, hidden);
  const taps = settings.size(["ple_conv_kernel_size", "ple.conv_kernel"], 4);
  return new NgramEmbedding({
    hash,
    table,
    tableScale: lookup.has(TABLE_SCALE) ? lookup.scalar(TABLE_SCALE) : 1,
    recentTokens: model.sites.onHost(() => model.state.addTensor(1, length - 1)),
    key: weights.matrix(["key_proj", "key"], wide, inputs),
    value: weights.matrix(["value_proj", "value"], hidden, inputs),
    keyNorm: norm("norm_key"),
    streamNorm: norm("norm_query"),
    valueNorm: norm("norm_conv"),
    convolution: convolution(model, weights, ["conv1d", "conv1d"], wide, taps, length),
  });
}
