// Installs and builds whatever is missing or stale. This is JavaScript because it runs before anything is installed.
// With --strict, a failed addon is an error; without, the TypeScript kernels stand in for it.
// With --werror, so is a compiler's warning.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

/** @param {string} path @returns {number} When the file, or anything in the folder, last changed. */
function lastChange(path) {
  const stats = statSync(path);
  const children = stats.isDirectory() ? readdirSync(path).map((name) => lastChange(join(path, name))) : [];
  return Math.max(stats.mtimeMs, ...children);
}

/**
 * Runs a command unless its stamp is newer than all its inputs. Output goes to standard error, which keeps the
 * standard output of `npm start` for the program.
 * @param {string} title @param {string} stamp @param {string[]} inputs @param {string} command @returns {boolean}
 */
function step(title, stamp, inputs, command) {
  const path = join(root, stamp);
  if (existsSync(path) && inputs.every((input) => lastChange(join(root, input)) <= lastChange(path))) return true;
  console.error(`${title}...`);
  if (spawnSync(command, { cwd: root, shell: true, stdio: ["ignore", 2, 2] }).status !== 0) return false;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "");
  return true;
}

const node = JSON.stringify(process.execPath);
const ready =
  step(
    "Installing packages",
    "node_modules/.stamp",
    ["package-lock.json"],
    "npm ci --include=dev --ignore-scripts --no-audit --no-fund",
  ) && step("Compiling TypeScript", "dist/.stamp", ["src", "tsconfig.json"], "npx tsc");
if (!ready) process.exit(1);

const buildAddon = `${node} scripts/build-addon.mjs${process.argv.includes("--werror") ? " --werror" : ""}`;
if (!step("Compiling the native kernels", "build/.stamp", ["native", "binding.gyp"], buildAddon)) {
  console.error("The native kernels did not build. They need a C compiler, make and Python 3.");
  if (process.argv.includes("--strict")) process.exit(1);
}
