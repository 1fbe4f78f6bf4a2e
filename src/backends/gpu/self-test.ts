import type { Encoding } from "../../quant/encoding.js";
import type { Backend } from "../backend.js";
import type { KernelCall } from "../kernels.js";
import { callKernel } from "../kernels.js";
import { bytesAt, Region } from "../memory.js";
import type { Planes } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type CardCall, callOnCard, type Device, lackOf } from "./device.js";
import { NoiseLayout } from "./noise-layout.js";
import { CHOICE_TRIALS } from "./self-test-choices.js";
import { LAYER_TRIALS, productTrial, type Trial } from "./self-test-trials.js";

/** More than any trial lays out. */
const TRIAL_BYTES = 256 << 10;

function relativeError(actual: Float32Array, expected: Float32Array): number {
  let [error, size] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    error += (actual[i] - expected[i]) ** 2;
    size += expected[i] ** 2;
  }
  return Math.sqrt(error / size);
}

/**
 * Runs each kernel once on noise, on the card and on the CPU, and describes the first disagreement. Products use these
 * encodings at this precision. What the card lacks is left out. A `DeviceFailure` is the caller's to catch.
 */
export async function selfTest(
  device: Device,
  cpu: Backend,
  encodings: Iterable<Encoding>,
  planes: Planes = 0,
): Promise<string | undefined> {
  const distinct = new Map(Array.from(encodings, (encoding: Encoding) => [encoding.name, encoding]));
  const trials = [
    ...Array.from(distinct.values(), (encoding): Trial => productTrial(encoding, planes)),
    ...LAYER_TRIALS,
    ...CHOICE_TRIALS,
  ];
  const [host, card] = [new Region(TRIAL_BYTES), new Region(TRIAL_BYTES)];

  async function errorOf(trial: Trial): Promise<number> {
    const [onHost, onCard] = [new NoiseLayout(host, cpu), new NoiseLayout(card)];
    const cardCalls = trial.calls(onCard, planes, card);
    if (cardCalls.some((each: CardCall): boolean => lackOf(device, each) !== undefined)) return 0;
    host.views.bytes.fill(0, 0, onCard.usedBytes);
    const hostCalls = trial.calls(onHost, 0, card) as KernelCall[];
    device.upload(bytesAt({ region: host, offset: 0 }, onHost.usedBytes), { region: card, offset: 0 });
    for (const each of cardCalls) callOnCard(device.kernels, each);
    const results = onCard.outputs.map((x: Tensor): Float32Array => {
      const values = new Float32Array(x.rows * x.cols);
      device.download(x, new Uint8Array(values.buffer));
      return values;
    });
    device.flush();
    for (const each of hostCalls) callKernel(cpu.kernels, each);
    await device.wait();
    return Math.max(
      ...onHost.outputs.map((x, i): number => relativeError(results[i], x.reshape(x.rows * x.cols).floats(0))),
    );
  }

  try {
    host.allocate(cpu, true);
    card.allocate(device);
    for (const trial of trials) {
      const error = await errorOf(trial);
      if (error <= trial.bound) continue;
      const how = Number.isFinite(error)
        ? `differ from the CPU's by ${(100 * error).toPrecision(2)} %`
        : "are not numbers";
      return `its results for ${trial.name} ${how}`;
    }
    return undefined;
  } finally {
    host.free();
    card.free();
  }
}
