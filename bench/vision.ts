// Times a vision tower of Qwen3.6's shape on a picture of 640 x 480. A projector that does not exist is written, as noise.
import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import sharp from "sharp";
import { chooseBackend } from "../src/backends/select.js";
import { ARITHMETIC } from "../src/engine/planning/host-plan.js";
import { sizeTower } from "../src/engine/planning/vision.js";
import { Vision } from "../src/engine/runtime/vision.js";
import { TierwiseError } from "../src/errors.js";
import { tokensOf, viewsOf } from "../src/formats/pictures/views.js";
import { openProjector } from "../src/formats/projector-files.js";
import { buildTower } from "../src/models/vision-tower.js";
import { cpuCores } from "../src/platform/cores.js";
import { Disk } from "../src/store/disk.js";
import { float, string, type TensorSource, uint, writeGguf } from "./gguf-writer.js";
import { Noise } from "./noise.js";
import { runScript } from "./script.js";

const [BLOCKS, WIDTH, MLP, JOINED, HIDDEN] = [27, 1152, 4304, 4608, 2048];
const PICTURE = { width: 640, height: 480 };

function writeProjector(path: string): void {
  const noise = new Noise();
  // Float16 numbers of either sign, from 1/128 to 1/32.
  const halves = Uint16Array.from({ length: JOINED * JOINED }, () => 0x2000 | (noise.uint32() & 0x87ff));
  const tensor = (name: string, shape: number[], constant?: number): TensorSource => {
    const count = shape.reduce((a, b) => a * b);
    const bytes = count * (constant === undefined ? 2 : 4);
    const data = () => [
      Buffer.from((constant === undefined ? halves : new Float32Array(count).fill(constant)).buffer, 0, bytes),
    ];
    return { name, shape, typeId: constant === undefined ? 1 : 0, bytes, data };
  };
  const linear = (name: string, cols: number, rows: number) => [
    tensor(`${name}.weight`, [cols, rows]),
    tensor(`${name}.bias`, [rows], 0),
  ];
  const norm = (name: string) => [tensor(`${name}.weight`, [WIDTH], 1), tensor(`${name}.bias`, [WIDTH], 0)];
  const block = (prefix: string): TensorSource[] => [
    ...[`${prefix}ln1`, `${prefix}ln2`].flatMap(norm),
    ...linear(`${prefix}attn_qkv`, WIDTH, 3 * WIDTH),
    ...linear(`${prefix}attn_out`, WIDTH, WIDTH),
    ...linear(`${prefix}ffn_up`, WIDTH, MLP),
    ...linear(`${prefix}ffn_down`, MLP, WIDTH),
  ];
  const sizes = {
    projection_dim: HIDDEN,
    image_size: 768,
    patch_size: 16,
    embedding_length: WIDTH,
    feed_forward_length: MLP,
    block_count: BLOCKS,
    "attention.head_count": 16,
    spatial_merge_size: 2,
  };
  const yes = Buffer.of(7, 0, 0, 0, 1);
  const halfEach = Buffer.concat(
    [Uint32Array.of(9, 6, 3, 0), Float32Array.of(0.5, 0.5, 0.5)].map(({ buffer }) => Buffer.from(buffer)),
  );
  const metadata = {
    "general.architecture": string("clip"),
    "clip.projector_type": string("qwen3vl_merger"),
    "clip.has_vision_encoder": yes,
    "clip.use_gelu": yes,
    "clip.vision.image_mean": halfEach,
    "clip.vision.image_std": halfEach,
    "clip.vision.attention.layer_norm_epsilon": float(1e-6),
    ...Object.fromEntries(Object.entries(sizes).map(([key, size]) => [`clip.vision.${key}`, uint(size)])),
  };
  writeGguf(path, metadata, [
    ...["weight", "weight.1"].map((name) => tensor(`v.patch_embd.${name}`, [16, 16, 3, WIDTH])),
    tensor("v.patch_embd.bias", [WIDTH], 0),
    tensor("v.position_embd.weight", [WIDTH, 48 * 48], 0.01),
    ...Array.from({ length: BLOCKS }, (_, index: number) => block(`v.blk.${index}.`)).flat(),
    ...norm("v.post_ln"),
    ...linear("mm.0", JOINED, JOINED),
    ...linear("mm.2", JOINED, HIDDEN),
  ]);
}

await runScript(async (): Promise<void> => {
  const {
    positionals: [path],
    values,
  } = parseArgs({ allowPositionals: true, options: { threads: { type: "string" } } });
  if (!path) throw new TierwiseError("Usage: npx tsx bench/vision.ts MMPROJ.gguf [--threads N]");
  if (!existsSync(path)) {
    writeProjector(path);
    console.log(`Wrote ${path}. Run this again to time it.`);
    return;
  }
  const threads = Number(values.threads ?? cpuCores().threads);
  const cpu = chooseBackend("auto").start(threads, threads);
  const [kind, arithmetic] = ["qwen3vl_merger", ARITHMETIC.high] as const;
  const tower = sizeTower({ ...buildTower(openProjector(path), kind, HIDDEN), kind }, HIDDEN, arithmetic, {});
  const openDisk = (): Disk => new Disk(cpu.openReader(), false, console.error);
  const vision = new Vision(tower, { cpu, arithmetic, hidden: HIDDEN, openDisk, lend(): void {} });
  const file = await sharp({ create: { ...PICTURE, channels: 3, background: "teal" } })
    .png()
    .toBuffer();
  const [view] = viewsOf(PICTURE, vision.sight);
  const span = { start: 0, tokens: tokensOf(view, vision.sight), hash: "", file, name: "The picture", view };
  const [startMs, beforeBytes] = [performance.now(), process.memoryUsage.rss()];
  await vision.encode([span], async (): Promise<void> => {});
  const seconds = (performance.now() - startMs) / 1000;
  const addedBytes = 1024 * process.resourceUsage().maxRSS - beforeBytes;
  console.log(JSON.stringify({ backend: cpu.name, threads, seconds, addedBytes, plannedBytes: tower.bytes }));
  vision.free();
  cpu.close();
});
