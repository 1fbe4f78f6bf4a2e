// Compiles the addon. This is JavaScript because it runs before anything is built, and in installed packages.
// Usage: build-addon.mjs [--werror]
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

/** @returns {string} The project's own node-gyp, or else the one that comes with npm. */
function findNodeGyp() {
  try {
    return createRequire(import.meta.url).resolve("node-gyp/bin/node-gyp.js");
  } catch {
    const fromNpm = process.env.npm_config_node_gyp;
    if (fromNpm) return fromNpm;
    console.error("node-gyp was not found. Run this as `npm run build:addon`.");
    process.exit(1);
  }
}

// The running Node's own headers spare a download.
const prefix = dirname(dirname(process.execPath));
const headers = existsSync(join(prefix, "include", "node", "node_api.h")) ? [`--nodedir=${prefix}`] : [];
const strict = process.argv.includes("--werror") ? ["--strict=1"] : [];
const args = [findNodeGyp(), "configure", "build", "--jobs=max", "--loglevel=error", ...headers, ...strict];
process.exit(spawnSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] }).status ?? 1);
