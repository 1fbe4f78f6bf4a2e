// Builds and loads the stand-in for NVIDIA's driver. Once it is loaded, the system hands it to whoever in this process,
// on any thread, asks for libcuda.so.1. For another process, put STAND_IN_FOLDER in LD_LIBRARY_PATH.
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import koffi from "koffi";
import { CudaDevice } from "../../src/backends/cuda/device.js";
import { loadDriver } from "../../src/backends/cuda/driver.js";
import { findCards } from "../../src/backends/cuda/index.js";
import { PACKAGE_FOLDER } from "../../src/platform/addon.js";

export const STAND_IN_FOLDER = join(PACKAGE_FOLDER, "build/cuda-stand-in");

// Test files may run side by side. cuda.h comes from .ci/steps/35-cuda.sh.
mkdirSync(STAND_IN_FOLDER, { recursive: true });
execFileSync("flock", [STAND_IN_FOLDER, "make", "-s", "-j2", "-C", join(PACKAGE_FOLDER, "test/cuda/stand-in")]);

const library = koffi.load(join(STAND_IN_FOLDER, "libcuda.so.1"));
const reset = library.func("void stand_in_reset(int *)");
const fail = library.func("void stand_in_fail(int, const char *, int)");
const calls = library.func("int stand_in_calls(const char *)");

const STREAMS = ["compute", "copy"];

export const standIn = {
  /** Sets what the driver shows, and forgets counts, misuses and any coming failure. A `deaf` stream ignores events. */
  reset({ cards = 1, version = 12090, capability = 86, integrated = false, mebibytes = 1024, deaf = "" } = {}) {
    const deafStreams = deaf ? 1 << STREAMS.indexOf(deaf) : 0;
    reset(Int32Array.of(cards, version, capability, Number(integrated), mebibytes, deafStreams));
  },
  /** Makes the `nth` call from now fail, counting only those to `symbol` if given. It `ruins` its context, or not. */
  failCall: (nth, { symbol = "", ruins = true } = {}) => fail(nth, symbol, Number(ruins)),
  /** The calls since the reset: all, or those to one symbol. */
  calls: (symbol = "") => calls(symbol),
  /** The contexts that are not destroyed. */
  contexts: library.func("int stand_in_contexts()"),
  /** A line for each breach of the API's rules since the reset. */
  misuses: library.func("const char *stand_in_misuses()"),
};

export function standInCards(settings) {
  standIn.reset(settings);
  return findCards();
}

const USUAL = {
  handle: 0,
  multiprocessors: 4,
  coherent: false,
  tensorCores: true,
  defersWork: false,
  launchWork: 2 ** 34,
};

/** Opens a device whose `Hardware` differs in these fields. `kernels` collects the names of those that it loads. */
export async function openWith(hardware) {
  const [[card], driver, kernels] = [await standInCards(), await loadDriver(), []];
  const attempt = (symbol, ...args) => {
    if (symbol === "cuModuleGetFunction") kernels.push(args[2]);
    return driver.attempt(symbol, ...args);
  };
  return { device: CudaDevice.open({ ...driver, attempt }, card, { ...USUAL, ...hardware }), kernels };
}
