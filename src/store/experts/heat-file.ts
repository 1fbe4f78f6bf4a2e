/**
 * The heat that one run leaves for the next. Numbers are little-endian.
 *
 * | Offset | Bytes | Version 1                                                          |
 * | ------ | ----- | ------------------------------------------------------------------ |
 * | 0      | 8     | "TWHEAT\r\n"                                                       |
 * | 8      | 4     | version, uint32                                                    |
 * | 12     | 4     | layers, uint32                                                     |
 * | 16     | 4     | experts a layer, uint32                                            |
 * | 20     | 32    | SHA-256 of the model's fingerprint, as UTF-8                       |
 * | 52     | 4 * n | for each expert by id, the share of tokens that choose it, float32 |
 * | end-32 | 32    | SHA-256 of all that comes before                                   |
 */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../../platform/file-errors.js";
import { writeAtomically } from "../../platform/files.js";
import { encodeHeader, type FileFormat, readVersioned, type VersionedReader } from "../../platform/versioned-file.js";

export interface HeatIdentity {
  fingerprint: string;
  layers: number;
  expertsPerLayer: number;
}

const FORMAT: FileFormat = {
  magic: "TWHEAT\r\n",
  version: 1,
  noun: "heat file",
  remedy: {
    foreign: 'Give --heat another path, or "off".',
    damaged: "Delete it, and the heat will be learned again.",
  },
};
const SHA256_BYTES = 32;

const sha256 = (...parts: (string | Uint8Array)[]): Buffer =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();

const headerOf = ({ fingerprint, layers, expertsPerLayer }: HeatIdentity): Buffer =>
  Buffer.concat([encodeHeader(FORMAT, [layers, expertsPerLayer]), sha256(fingerprint)]);

/** Judges the header before it reads on, since the path may name something huge. */
function readChecked(file: VersionedReader, path: string, identity: HeatIdentity): Float32Array {
  const header = headerOf(identity);
  const model = header.subarray(file.offset);
  if (!file.headerBytes(model.length).equals(model)) {
    throw new TierwiseError(`The heat file ${path} belongs to another model. Give --heat another path, or "auto".`);
  }
  const heat = new Float32Array(identity.layers * identity.expertsPerLayer);
  const [body, checksum] = [Buffer.alloc(heat.byteLength), Buffer.alloc(SHA256_BYTES)];
  file.expectRest(body.length + checksum.length);
  file.fill([body, checksum]);
  if (!sha256(header, body).equals(checksum)) throw file.damaged("its checksum is wrong");
  for (let id = 0; id < heat.length; id++) {
    heat[id] = body.readFloatLE(4 * id);
    if (!Number.isFinite(heat[id]) || heat[id] < 0) throw file.damaged(`expert ${id} has a heat of ${heat[id]}`);
  }
  return heat;
}

/** The heat saved at `path`, or undefined if there is no such file. */
export function readHeat(path: string, identity: HeatIdentity): Float32Array | undefined {
  return existsSync(path) ? readVersioned(FORMAT, path, (file) => readChecked(file, path, identity)) : undefined;
}

export function writeHeat(path: string, identity: HeatIdentity, heat: Float32Array): void {
  const { layers, expertsPerLayer } = identity;
  if (heat.length !== layers * expertsPerLayer) {
    throw new RangeError(`Heat of ${heat.length} experts does not fit ${layers} layers of ${expertsPerLayer}.`);
  }
  const [header, body] = [headerOf(identity), Buffer.alloc(heat.byteLength)];
  for (const [id, share] of heat.entries()) body.writeFloatLE(share, 4 * id);
  try {
    mkdirSync(dirname(path), { recursive: true });
  } catch (error) {
    throw explainFileError(error, "write", path);
  }
  writeAtomically(path, [header, body, sha256(header, body)]);
}
