import { type Card, type Device, NoCards } from "../gpu/device.js";
import type { Hardware } from "./context.js";
import { CudaDevice } from "./device.js";
import { type Argument, CONSTANTS, type Driver, type FunctionName, loadDriver } from "./driver.js";
import { defersWork, hasTensorCores, LAUNCH_WORK_PER_MULTIPROCESSOR } from "./hardware.js";

/** The PTX is that of CUDA 12.2, for Turing. */
const OLDEST_VERSION = 12020;
const OLDEST_DRIVER = 535;
const OLDEST_CAPABILITY = 7.5;

function demand(driver: Driver, name: FunctionName, ...args: Argument[]): void {
  const status = driver.attempt(name, ...args);
  if (status === CONSTANTS.CUDA_SUCCESS) return;
  throw new NoCards(status === CONSTANTS.CUDA_ERROR_NO_DEVICE ? noCard() : `${driver.explain(name, status)}.`);
}

/** The driver itself obeys the variable, and numbers only the cards that it names. */
function noCard(): string {
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  return `the NVIDIA driver finds no card${visible === undefined ? "" : ` with CUDA_VISIBLE_DEVICES=${visible}`}.`;
}

function numberFrom(driver: Driver, name: FunctionName, ...args: Argument[]): number {
  const out = [0];
  demand(driver, name, out, ...args);
  return Number(out[0]);
}

const versionName = (version: number): string => `CUDA ${Math.floor(version / 1000)}.${(version % 1000) / 10}`;

function describe(driver: Driver, version: number, index: number): { card: Card; capability: number } {
  const handle = numberFrom(driver, "cuDeviceGet", index);
  const attribute = (which: number): number => numberFrom(driver, "cuDeviceGetAttribute", which, handle);
  const text = Buffer.alloc(256);
  const readText = (): string => text.toString("utf8", 0, text.indexOf(0));
  demand(driver, "cuDeviceGetName", text, text.length - 1, handle);
  const model = readText();
  // Some integrated and virtual cards are on no bus.
  const onBus = driver.attempt("cuDeviceGetPCIBusId", text, text.length - 1, handle) === CONSTANTS.CUDA_SUCCESS;
  const unified = attribute(CONSTANTS.CU_DEVICE_ATTRIBUTE_INTEGRATED) !== 0;
  const major = attribute(CONSTANTS.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const capability = major + attribute(CONSTANTS.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) / 10;
  const multiprocessors = attribute(CONSTANTS.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  const hardware: Hardware = {
    handle,
    multiprocessors,
    coherent: unified && attribute(CONSTANTS.CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) !== 0,
    tensorCores: hasTensorCores(model, capability),
    defersWork: defersWork(),
    launchWork: multiprocessors * LAUNCH_WORK_PER_MULTIPROCESSOR,
  };
  const card: Card = {
    api: "cuda",
    index,
    model,
    busId: onBus ? readText().toLowerCase() : undefined,
    driver: `for ${versionName(version)}`,
    totalBytes: numberFrom(driver, "cuDeviceTotalMem_v2", handle),
    unified,
    software: false,
    open: async (): Promise<Device> => CudaDevice.open(driver, card, hardware),
  };
  return { card, capability };
}

/** The cards that are new enough, with CUDA's own numbers. */
export async function findCards(): Promise<Card[]> {
  const driver = await loadDriver();
  const version = numberFrom(driver, "cuDriverGetVersion");
  if (version < OLDEST_VERSION) {
    throw new NoCards(
      `the NVIDIA driver is too old (${versionName(version)}). Install version ${OLDEST_DRIVER} or later.`,
    );
  }
  demand(driver, "cuInit", 0);
  const length = numberFrom(driver, "cuDeviceGetCount");
  const found = Array.from({ length }, (_: unknown, index: number) => describe(driver, version, index));
  if (found.length === 0) throw new NoCards(noCard());
  const usable = found.filter(({ capability }): boolean => capability >= OLDEST_CAPABILITY);
  if (usable.length > 0) return usable.map(({ card }): Card => card);
  const [{ card, capability }] = found;
  throw new NoCards(
    `the ${card.model} has compute capability ${capability.toFixed(1)}, and the kernels need ${OLDEST_CAPABILITY} ` +
      "(GeForce 16 and 20) or later. Try --gpu webgpu.",
  );
}
