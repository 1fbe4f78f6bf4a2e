// The screen has no baseline twin, so the kernel suite leaves it out, and NEON has code of its own for it.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { PREBUILD_ENVIRONMENT, PROCESSORS, ROOT } from "./qemu.js";

const VOCABULARY = 9001;
const TOKENS = noiseTokens(3);

const path = writeNoiseModel({ vocabulary: VOCABULARY, hidden: 256, layers: 1, experts: 4 });

test.each([PROCESSORS.plain, PROCESSORS.dotprod])(
  "on $backend, the screened head gives the full head's top rows, bit for bit",
  async ({ backend, node: [qemu, ...node] }) => {
    const args = [...node, `${ROOT}test/emulated/top-rows.mjs`, path, TOKENS.join()];
    const result = JSON.parse((await promisify(execFile)(qemu, args, { env: PREBUILD_ENVIRONMENT })).stdout);
    expect(result).toMatchObject({
      backend,
      full: { rows: { length: TOKENS.length }, screenedTokens: 0 },
      screened: { rows: result.full.rows, screenedTokens: TOKENS.length },
    });
    expect(result.screened.exactRows / TOKENS.length).toBeLessThan(VOCABULARY / 2);
  },
);
