import { afterEach, expect, test, vi } from "vitest";
import { CudaDevice } from "../../src/backends/cuda/device.js";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { QWEN } from "../gpu/test-models.js";
import { standIn } from "./stand-in.js";

afterEach(() => vi.restoreAllMocks());

async function plan(options) {
  const notices = [];
  standIn.reset({ cards: 1 });
  const wishes = { heat: "off", context: 128, gpu: { api: "auto" }, place: "all", ...options };
  const planned = await planRuntime(openCheckpoint(QWEN.path), wishes, (text) => notices.push(text));
  expect(standIn.contexts()).toBe(0);
  return { ...planned, notices };
}

test("auto takes a card that passes the self-test", async () => {
  expect(await plan()).toMatchObject({ backend: expect.stringContaining("cuda"), notices: [] });
});

test("auto leaves a card whose numbers are wrong, and says so", async () => {
  const { upload } = CudaDevice.prototype;
  vi.spyOn(CudaDevice.prototype, "upload").mockImplementation(function (bytes, to) {
    upload.call(this, new Uint8Array(bytes.length), to);
  });
  const { backend, notices } = await plan();
  expect(backend).not.toContain("cuda");
  expect(notices[0]).toMatch(/is not used through CUDA: its results .* differ from the CPU's/);
});

test("auto loads no driver for a tiny model, nor where --ram has no room for one", async () => {
  const tiny = await plan({ place: "auto" });
  expect(tiny.gpu.declined).toEqual([expect.stringMatching(/too small/)]);
  const tight = await plan({ ramBytes: tiny.plan.minimumBytes });
  expect(tight.gpu.declined).toEqual([expect.stringMatching(/no room for its driver/)]);
  expect(standIn.calls()).toBe(0);
});
