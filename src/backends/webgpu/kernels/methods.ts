import { isVq } from "../../../quant/vq.js";
import { GROUP, type Product } from "../../operands.js";
import type { Launcher } from "../launcher.js";
import { type Shader, variants } from "../shader.js";
import { bitsFor, THREADS } from "./common.js";
import type { Decoder } from "./decoder.js";
import { joinSlicesShader, lookUpShader } from "./lookups.js";
import { HELD_GROUPS, streamingShader, TILE_QUADS, tiledShader } from "./product-shaders.js";

/** A workgroup takes more panels in fewer slices, down to 2^this, while the card still gets enough workgroups. */
const MIN_SLICE_BITS = 3;
const WANTED_WORKGROUPS = 512;
const WANTED_LOOKUP_WORKGROUPS = 256;
/** Fewer would not repay loading the codebooks. */
const MIN_LOOKUP_COLS = 64;

/** Products that share a dispatch. */
export interface Jobs {
  readonly count: number;
  /** Multiply-adds. */
  readonly work: number;
  readonly quads: number;
  readonly mostQuads: number;
  readonly mostCols: number;
  /** Begins a launch with the operands that every product shader has. */
  begin(shader: Shader): Launcher;
}

/** A way to multiply, which takes so many `tokens` to a job. */
export interface Method {
  readonly tokens: number;
  run(jobs: Jobs, decoder: Decoder): void;
}

function streaming(tokens: number, threads: number): Method {
  const shader = variants((decoder: Decoder): Shader => streamingShader(decoder, tokens, threads));
  return {
    tokens,
    run(jobs: Jobs, decoder: Decoder): void {
      const most = Math.min(Math.ceil(jobs.mostCols / GROUP), HELD_GROUPS / tokens, threads / 4);
      let bits = Math.max(bitsFor(most), bitsFor(tokens), 1);
      while (bits > MIN_SLICE_BITS && jobs.quads / (threads >> (bits - 1)) >= WANTED_WORKGROUPS) bits--;
      const launch = jobs.begin(shader(decoder)).u32(bits);
      launch.run(Math.ceil(jobs.mostQuads / (threads >> bits)), jobs.count, 1, jobs.work);
    },
  };
}

function tiled(tokens: number): Method {
  const shader = variants((decoder: Decoder): Shader => tiledShader(decoder, tokens));
  return {
    tokens,
    run(jobs: Jobs, decoder: Decoder): void {
      jobs.begin(shader(decoder)).run(Math.ceil(jobs.mostQuads / TILE_QUADS), jobs.count, 1, jobs.work);
    },
  };
}

const [lookUp, joinSlices] = [variants(lookUpShader), variants(joinSlicesShader)];

const LOOKING_UP: Method = {
  tokens: 1,
  run(jobs: Jobs, decoder: Decoder): void {
    const across = Math.ceil(jobs.mostQuads / THREADS);
    const wanted = Math.min(WANTED_LOOKUP_WORKGROUPS / (across * jobs.count), jobs.mostCols / MIN_LOOKUP_COLS);
    const bits = bitsFor(Math.ceil(wanted));
    const begin = (shader: Shader): Launcher => {
      const launch = jobs.begin(shader);
      return launch.region(launch.workspace.scratch, 0, 4 * jobs.mostQuads).u32(bits);
    };
    begin(lookUp(decoder)).run(across, jobs.count, 1 << bits, jobs.work);
    if (bits > 0) begin(joinSlices(decoder)).run(across, jobs.count);
  },
};

const [ONE_TOKEN, FEW_TOKENS, SMALL_TILES, LARGE_TILES] = [streaming(1, 128), streaming(4, 128), tiled(32), tiled(64)];
/** A software adapter gains little from the other methods, and takes seconds to compile each. */
const EMULATED = streaming(1, 32);

export function methodOf({ workspace }: Launcher, { matrix, out: { rows: tokens } }: Product): Method {
  if (workspace.software) return EMULATED;
  if (isVq(matrix) && tokens <= 16) return LOOKING_UP;
  if (tokens <= 12) return tokens === 1 ? ONE_TOKEN : FEW_TOKENS;
  return tokens <= 96 ? SMALL_TILES : LARGE_TILES;
}
