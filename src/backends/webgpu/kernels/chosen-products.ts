// Products with the experts that the card has chosen. One dispatch writes their jobs, which the usual shaders then run.
// A shader reaches only the buffers that it is bound to, so each slab gets its own jobs and its own dispatch.
import { type CardDirectory, type ChosenProduct, MAX_CHOICES } from "../../gpu/card-kernels.js";
import type { CardKernels } from "../../gpu/device.js";
import { placeMatrix } from "../../matrix.js";
import type { Region } from "../../memory.js";
import type { Product } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import { forElements, runElements } from "./common.js";
import type { Decoder } from "./decoder.js";
import { methodOf } from "./methods.js";
import { JOB_FIELDS } from "./product-shaders.js";
import { addRegions, booksOf, decoderOf, quadsOf, writeJob } from "./products.js";

const JOB_WORDS = JOB_FIELDS.length;
const SLABS_AT_ONCE = 32;
export const CHOSEN_JOBS_BYTES = 4 * SLABS_AT_ONCE * MAX_CHOICES * JOB_WORDS;

const field = (name: string): number => JOB_FIELDS.indexOf(name);

/** `pattern` is the job of choice 0 for an expert at offset 0, and then each slab's `base`. */
const WRITE_JOBS: Shader = {
  operands: { pattern: "read", experts: "read", entries: "read", jobs: "write" },
  numbers: { slabs: "u32", sharing: "u32" },
  body: forElements(
    "p.slabs",
    "p.experts.cols",
    `let expert = min(experts_index(0, column), p.entries.rows - 1);
    let is_here = entries_index(expert, 3) == 1 && entries_index(expert, 0) == pattern_index(0, ${JOB_WORDS} + row);
    for (var i = 0u; i < ${JOB_WORDS} + p.zero; i++) {
      var word = pattern_index(0, i);
      switch (i) {
        case ${field("matrix")}: { word += entries_index(expert, 2) / 16; }
        case ${field("rows")}: { word *= u32(is_here); }
        case ${field("x")}: { word += column / p.sharing * pattern_index(0, ${field("x_stride")}); }
        case ${field("out")}: { word += column * pattern_index(0, ${field("out_stride")}); }
        default: {}
      }
      set_jobs_word((row * p.experts.cols + column) * ${JOB_WORDS} + i, word);
    }`,
  ),
};

/** `jobs` has `CHOSEN_JOBS_BYTES`. */
export function chosenMultiplier(launch: Launcher, jobs: Region): CardKernels["multiplyChosen"] {
  function multiplyIn(slabs: readonly Region[], entries: Tensor, experts: Tensor, product: ChosenProduct): void {
    const { shape, offset, input, out } = product;
    const { commands } = launch;
    const count = experts.cols;
    const samples = slabs.map(
      (region: Region): Product => ({
        matrix: placeMatrix(shape, { region, offset }),
        input,
        out: out.sliceRows(0, 1),
      }),
    );
    const at = commands.reserve(JOB_WORDS + slabs.length);
    writeJob(commands.words, at, samples[0], 0, 1);
    for (const [i, { base }] of slabs.entries()) commands.words[at + JOB_WORDS + i] = base;
    launch.begin(WRITE_JOBS).region(commands.inbox, at).tensor(experts).tensor(entries).region(jobs);
    runElements(launch.u32(slabs.length).u32(count / input.values.rows), slabs.length * count);

    const mostQuads = quadsOf(shape);
    const work = (count * shape.rows * shape.cols) / slabs.length;
    for (const [i, sample] of samples.entries()) {
      const books = booksOf(launch, sample);
      const begin = (shader: Shader): Launcher =>
        addRegions(launch.begin(shader).region(jobs, i * count * JOB_WORDS, JOB_WORDS), sample, books);
      const own = { count, work, quads: count * mostQuads, mostQuads, mostCols: shape.cols, begin };
      methodOf(launch, sample).run(own, decoderOf(shape) as Decoder);
    }
  }

  return ({ entries, slabs }: CardDirectory, experts: Tensor, products: readonly ChosenProduct[]): void => {
    for (const product of products) {
      for (let first = 0; first < slabs.length; first += SLABS_AT_ONCE) {
        multiplyIn(slabs.slice(first, first + SLABS_AT_ONCE), entries, experts, product);
      }
    }
  };
}
