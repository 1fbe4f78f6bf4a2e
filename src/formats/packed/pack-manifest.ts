// The manifest of a packed model. docs/internals/file-formats.md describes the format.
import { crc32 } from "node:zlib";
import * as z from "zod/mini";
import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../../platform/file-names.js";
import { readJson } from "../../platform/files.js";
import { MAX_DIMENSIONS } from "../tensor-table.js";

export const PACK_VERSION = 1;
export const MANIFEST_FILE = "tierwise.json";
/** Stands in the manifest's place until a conversion has ended. */
export const UNFINISHED_FILE = "unfinished.json";
/** The header of a GGUF source, without its tensors. */
export const METADATA_FILE = "metadata.bin";

const count = z.int().check(z.nonnegative());
const size = z.int().check(z.positive());
const fileName = z.string().check(z.refine(staysInFolder));

const companionSchema = z.object({ file: fileName, bytes: count, checksum: count });

const tensorSchema = z.object({
  name: z.string(),
  encoding: z.string(),
  shape: z.array(size).check(z.maxLength(MAX_DIMENSIONS)),
  file: fileName,
  offset: count,
  checksum: count,
});

const layerSchema = z.object({
  layer: count.check(z.lt(2 ** 16)),
  file: fileName,
  experts: size.check(z.lte(2 ** 16)),
  matrices: z.array(z.object({ encoding: z.string(), rows: size, cols: size })).check(z.length(3)),
  codebooks: z.optional(z.object({ stages: size, entries: size, indexBits: size, checksum: count })),
});

const manifestSchema = z.object({
  version: z.literal(PACK_VERSION),
  origin: z.object({ fingerprint: z.string(), experts: z.string(), trunk: z.string() }),
  dialect: z.enum(["gguf", "safetensors", "waste"]),
  architecture: z.string(),
  config: z.record(z.string(), z.unknown()),
  companions: z.array(companionSchema),
  tensors: z.array(tensorSchema),
  layers: z.array(layerSchema),
});

export type Manifest = z.infer<typeof manifestSchema>;
export type CompanionEntry = z.infer<typeof companionSchema>;
export type TensorEntry = z.infer<typeof tensorSchema>;
export type LayerEntry = z.infer<typeof layerSchema>;

export const damagedPack = (path: string, cause: string): TierwiseError =>
  new TierwiseError(`${path} is damaged: ${cause}. Copy or convert the model again.`);

const checksumOf = (contents: object): number => crc32(JSON.stringify(contents));

export const manifestText = (manifest: Manifest): string =>
  `${JSON.stringify({ ...manifest, checksum: checksumOf(manifest) })}\n`;

export function readManifest(path: string): Manifest {
  const { checksum, ...contents } = readJson(path);
  if (typeof contents.version === "number" && contents.version > PACK_VERSION) {
    throw new TierwiseError(
      `${path} has version ${contents.version} of the packed format, and this tierwise reads up to version ${PACK_VERSION}. Update tierwise.`,
    );
  }
  if (checksum !== checksumOf(contents)) throw damagedPack(path, "its checksum is wrong");
  const { data, error } = manifestSchema.safeParse(contents);
  if (!data) throw damagedPack(path, `its entry ${error.issues[0].path.join(".")} is missing or impossible`);
  return data;
}
