// Kimi K3 as it is released, in files that are holes after their headers.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../support/folders.js";
import { k3Experts, k3Settings, k3Trunk, REAL_K3 } from "../support/k3.js";
import { writeEmptySafetensors } from "../support/releases.js";

const SHARDS = 96;

function releasedK3() {
  const tensors = [
    ...k3Trunk(REAL_K3).map((tensor) => ({ ...tensor, dtype: "BF16" })),
    ...k3Experts(REAL_K3).flatMap(({ name, shape: [rows, cols] }) => [
      { name: `${name}_packed`, shape: [rows, cols / 2], dtype: "U8" },
      { name: `${name}_scale`, shape: [rows, cols / 32], dtype: "U8" },
    ]),
  ];
  const quantization_config = { quant_method: "compressed-tensors", format: "mxfp4-pack-quantized" };
  const config = { model_type: "kimi_k3", text_config: { ...k3Settings(REAL_K3), quantization_config } };
  const folder = folderWith({ "config.json": JSON.stringify(config) });
  const listed = [];
  for (let shard = 0, each = Math.ceil(tensors.length / SHARDS); shard < SHARDS; shard++) {
    const file = `model-${String(shard + 1).padStart(5, "0")}-of-000${SHARDS}.safetensors`;
    const own = tensors.slice(shard * each, (shard + 1) * each);
    for (const { name } of own) listed.push(`    "${name}": "${file}"`);
    writeEmptySafetensors(join(folder, file), own);
  }
  writeFileSync(join(folder, "model.safetensors.index.json"), `{"weight_map": {\n${listed.sort().join(",\n")}\n}}`);
  return { folder, count: tensors.length };
}

/** Runs in a process of its own. A load opens the model in two threads, so this keeps two checkpoints. */
const PLAN = `
  const load = (path) => import(new URL(path, process.argv[1]));
  const { openCheckpoint } = await load("formats/open.js");
  const { planRuntime } = await load("engine/runtime/load.js");
  const { peakRssBytes } = await load("cli/peak-memory.js");
  const checkpoints = [0, 1].map(() => openCheckpoint(process.argv[2]));
  const machine = { totalBytes: 2 ** 38, availableBytes: 2 ** 38 };
  const { plan, facts } = await planRuntime(checkpoints[0], { machine, heat: "off", context: 4096 });
  console.log(JSON.stringify({ plan, facts, peak: peakRssBytes(), fingerprint: checkpoints[1].fingerprint }));`;

test("K3's half a million tensors open within what the plan allows for the runtime", () => {
  const { folder, count } = releasedK3();
  expect(count).toBeGreaterThan(497_000);
  const dist = new URL("../../dist/", import.meta.url).href;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", PLAN, dist, folder]);
  const { plan, facts, peak, fingerprint } = JSON.parse(output.toString());
  console.log(`Peak of ${Math.round(peak / 2 ** 20)} MiB, and ${Math.round(plan.runtimeBytes / 2 ** 20)} MiB planned.`);
  expect(facts.parameters / 1e12).toBeCloseTo(2.78, 2);
  expect(peak).toBeLessThan(plan.runtimeBytes);
  // Saved heat and sessions name their model by this, so it is what the first release gave.
  expect(fingerprint).toBe("8306eb10aca2133d66abbdfbaa2f44b0");
});
