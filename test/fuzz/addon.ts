import { REGION_SPACING } from "../../src/backends/native/addon.js";
import { fixture } from "../support/files.js";
import { addon, call, regionOf, soundCalls } from "./addon-calls.js";
import { mutateNumber, splice } from "./mutations.js";

const isAddress = (number) => number >= REGION_SPACING;

function mutateArguments(dice, numbers) {
  const at = dice.below(numbers.length);
  const old = numbers[at];
  if (dice.oneIn(30)) return splice(dice, numbers, [[0], [1]]);
  if (isAddress(old)) {
    const moved = dice.either(
      () => old + dice.pick([-64, -4, 1, 2, 4, 16, 64]),
      () => dice.pick(numbers.filter(isAddress)),
      () => dice.pick([0, 8191 * REGION_SPACING, 2 ** 53, -old]),
    );
    return numbers.with(at, moved);
  }
  // Shapes must agree, so a size that changes everywhere gets further than one that changes once.
  const [value, everywhere] = [mutateNumber(dice, old), at > 0 && dice.oneIn(2)];
  return numbers.map((number, i) => (i === at || (everywhere && i > 0 && number === old) ? value : number));
}

/** Takes memory, a reader and a file, reads, and gives them back, with the arguments of one step spoiled. */
function useResources(dice) {
  const spoiled = dice.below(7);
  const undo = [];
  let step = 0;
  const next = (name, numbers, ...more) =>
    call(name, step++ === spoiled ? mutateArguments(dice, numbers) : numbers, ...more);
  const take = (name, giveBack, ...rest) => {
    const id = next(name, ...rest);
    if (id >= 0 && (id > 0 || name !== "allocate")) undo.push(() => call(giveBack, [id]));
    return id;
  };
  try {
    // Only sizes that are small or refused: the system would grant a terabyte.
    const handle = call("allocate", [dice.pick([1, 4096, 8192, 8192, 8192, 0, -1, 0.5, 2 ** 40]), dice.below(2)]);
    undo.push(() => call("release", [handle]));
    take("start_processor", "stop_processor", [addon.instruction_sets(0).length - 1, 1, 1]);
    const reader = take("start_reader", "stop_reader", [2]);
    const path = dice.oneIn(8) ? dice.pick(["", "a\0b", "a".repeat(40_000), 7, undefined, fixture()]) : SOME_FILE;
    const file = take("open_path", "close_file", [dice.below(2)], path);
    next("submit_read", [reader, file, 1, 4096, 4096, 100, handle * REGION_SPACING]);
    next("collect_reads", [reader, dice.below(2)]);
    next("set_grid", [0, 0, 0]);
    const stray = dice.pick(["view", "release", "stop_processor", "stop_reader", "close_file"]);
    if (step === spoiled) call(stray, [dice.pick([-1, 0.5, 8191, 8192, 2 ** 32, Number.NaN])].slice(dice.below(2)));
  } finally {
    // In any order: memory and files must outlast the reads that are under way.
    while (undo.length > 0) undo.splice(dice.below(undo.length), 1)[0]();
  }
}

const SOME_FILE = fixture("models", "llama", "logits.f32");

/** Picks a sound call and gives it memory, some of which it may then spoil. The caller releases what is in `held`. */
function prepare(dice, jobs, held) {
  const { name, numbers: recorded, blocks } = dice.pick(dice.pick(jobs));
  const [numbers, regions] = [[...recorded], blocks.map(({ content }) => regionOf(content))];
  held.push(...regions);
  for (const [i, { index, offset }] of blocks.entries()) numbers[index] = regions[i].address + offset;
  if (dice.oneIn(4)) {
    const { bytes } = dice.pick(regions);
    const at = dice.below(bytes.length);
    bytes.fill(dice.pick([0, 0x7f, 0x80, 0xff]), at, at + dice.pick([1, 4, bytes.length]));
  }
  return { name, numbers };
}

/** A few sound calls as a program, with its steps' headers, their arguments, its bounds or its type spoiled. */
function runProgram(dice, jobs, held) {
  const passJobs = jobs.filter(([{ name }]) => name === "run_job");
  const calls = Array.from({ length: 1 + dice.below(4) }, () => prepare(dice, passJobs, held).numbers);
  const sound = calls.flatMap(([, job, ...rest]) => {
    const prefetch = dice.oneIn(2) ? [0] : [4, rest.find(isAddress)];
    return [2 + prefetch.length + rest.length, job, dice.below(4), ...prefetch, ...rest];
  });
  const spoil = (numbers, oneIn) =>
    dice.oneIn(oneIn) ? numbers : dice.repeat(numbers, (some) => mutateArguments(dice, some));
  const numbers = spoil(sound, 4);
  const bounds = [calls[0][0], 0, numbers.length, 50];
  const program = dice.oneIn(30)
    ? dice.pick([undefined, numbers, Float32Array.from(numbers), new Float64Array(0)])
    : Float64Array.from(numbers);
  call("run_program", dice.oneIn(5) ? spoil(bounds, 10) : bounds, program);
}

function runCall(dice, jobs, held) {
  const { name, numbers } = prepare(dice, jobs, held);
  call(name, dice.oneIn(10) ? numbers : dice.repeat(numbers, (changed) => mutateArguments(dice, changed)));
}

export function addonArguments() {
  const sets = addon.instruction_sets(0).filter(({ usable }) => usable);
  // Each variant has kernels of its own behind the same checks.
  const variants = sets.map((set) => Object.values(soundCalls(set, 1)));
  return (dice) => {
    if (dice.oneIn(20)) return useResources(dice);
    const jobs = dice.pick([variants[0], dice.pick(variants)]);
    const held = [];
    try {
      (dice.oneIn(4) ? runProgram : runCall)(dice, jobs, held);
    } finally {
      for (const { handle } of held) call("release", [handle]);
    }
  };
}
