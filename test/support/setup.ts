import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll } from "vitest";

fc.configureGlobal({ seed: 20261225 });

// No test may touch the user's own downloads or heat. The odd name keeps every path honest.
const home = mkdtempSync(join(tmpdir(), "tierwise Modèles 模型 "));
process.env.TIERWISE_HOME = home;
afterAll(() => rmSync(home, { recursive: true, force: true }));
