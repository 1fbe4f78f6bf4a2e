// Makes an archive that runs the check on a machine of the same kind, with no Node, no packages and no network.
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { run } from "../../../bench/command.js";
import { TierwiseError } from "../../../src/errors.js";
import { PACKAGE_FOLDER } from "../../../src/platform/addon.js";
import { explainFileError } from "../../../src/platform/file-errors.js";
import { FIXTURES } from "./tiny-models.js";

const NAME = "tierwise-gpu-check";
const MOST_BYTES = 60e6;
const PLATFORM = `${process.platform}-${process.arch}`;
const FILES = [
  ...[
    "package.json",
    "LICENSE",
    "NOTICE",
    "dist",
    "native/cuda/ptx",
    "build/Release/tierwise.node",
    `prebuilds/${PLATFORM}`,
  ],
  ...["test/fixtures/quant", "test/fixtures/waste", ...FIXTURES.map((name) => `test/fixtures/models/${name}`)],
];
/** The server's and the pictures', which neither the check nor `tierwise bench` loads. */
const UNUSED_PACKAGES = /^(hono|@hono\/|sharp$)/;
const UNUSED_FILES = /\.(d\.[cm]?ts|map)$/;

const own = (...parts) => join(PACKAGE_FOLDER, ...parts);

/** Folders of the installed packages that this one needs, and that those need. */
function packagesFor(folder, found = new Set()) {
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
    const place = [join(folder, "node_modules", name), own("node_modules", name)].find(existsSync);
    if (place && !found.has(place) && !UNUSED_PACKAGES.test(name)) packagesFor(place, found.add(place));
  }
  return found;
}

/** Dawn comes built for every platform. */
function isWanted(path) {
  const isDawnBuild = dirname(path) === own("node_modules", "webgpu", "dist");
  return isDawnBuild ? [PLATFORM, `${process.platform}-universal`].includes(basename(path)) : !UNUSED_FILES.test(path);
}

function gather(into) {
  const copy = (from, to) => cpSync(from, join(into, to), { recursive: true, dereference: true, filter: isWanted });
  for (const path of [...FILES.map((file) => own(file)).filter(existsSync), ...packagesFor(own())]) {
    copy(path, relative(own(), path));
  }
  // The tests' helpers list this folder as they load, though the check runs no prediction head.
  mkdirSync(join(into, "test/fixtures/mtp"));
  const options = ["--ignoreConfig", "--noCheck", "--module", "nodenext", "--target", "es2023", "--rootDir", own()];
  const entries = [own("test/gpu/check/main.ts"), own("bench/make-model.ts")];
  run(process.execPath, own("node_modules/typescript/bin/tsc"), ...options, "--outDir", into, ...entries);

  const node = basename(process.execPath);
  copy(process.execPath, join("bin", node));
  const licences = ["LICENSE", "../LICENSE", "../share/doc/nodejs/LICENSE"].map((file) =>
    join(dirname(process.execPath), file),
  );
  const licence = licences.find(existsSync);
  if (licence) copy(licence, "bin/LICENSE");
  const [launcher, text] =
    process.platform === "win32"
      ? ["gpu-check.cmd", `@"%~dp0bin\\${node}" "%~dp0test\\gpu\\check\\main.js" %*\r\n`]
      : [
          "gpu-check",
          `#!/bin/sh\nhere=$(dirname "$0")\nexec "$here/bin/${node}" "$here/test/gpu/check/main.js" "$@"\n`,
        ];
  writeFileSync(join(into, launcher), text, { mode: 0o755 });
  return launcher;
}

/** Writes a .tar.gz, which every system can unpack, and says how to use it. */
export function pack(file) {
  if (!existsSync(own("node_modules/typescript"))) throw new TierwiseError("--pack works only in a checkout.");
  if (process.config.variables.node_shared) {
    throw new TierwiseError(
      "This Node needs a shared library, so it cannot travel. Pack with a build from nodejs.org.",
    );
  }
  const partial = `${resolve(file)}.partial`;
  const folder = mkdtempSync(join(tmpdir(), "tierwise-pack-"));
  try {
    writeFileSync(partial, "");
    const launcher = gather(join(folder, NAME));
    run("tar", "-czf", partial, "-C", folder, NAME);
    const { size } = statSync(partial);
    const megabytes = `${(size / 1e6).toFixed(1)} MB`;
    if (size >= MOST_BYTES)
      throw new TierwiseError(`The archive would have ${megabytes}, and must stay under ${MOST_BYTES / 1e6}.`);
    renameSync(partial, file);
    return `${file}: ${megabytes}, for ${PLATFORM}. Unpack it with tar -xzf, and run ${NAME}/${launcher}.`;
  } catch (error) {
    throw error instanceof TierwiseError ? error : explainFileError(error, "write", file);
  } finally {
    for (const path of [folder, partial]) rmSync(path, { recursive: true, force: true });
  }
}
