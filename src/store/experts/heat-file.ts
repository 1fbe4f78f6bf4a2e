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
import { existsSync, fstatSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../../platform/file-errors.js";
import { readExactly, withFile, writeAtomically } from "../../platform/files.js";

export interface HeatIdentity {
  fingerprint: string;
  layers: number;
  expertsPerLayer: number;
}

const MAGIC = Buffer.from("TWHEAT\r\n");
const VERSION = 1;
const [VERSION_AT, MODEL_AT, HEADER_BYTES, CHECKSUM_BYTES] = [8, 12, 52, 32];

const sha256 = (data: string | Uint8Array): Buffer => createHash("sha256").update(data).digest();

function encodeHeader({ fingerprint, layers, expertsPerLayer }: HeatIdentity): Buffer {
  const numbers = Buffer.alloc(12);
  for (const [i, value] of [VERSION, layers, expertsPerLayer].entries()) numbers.writeUInt32LE(value, 4 * i);
  return Buffer.concat([MAGIC, numbers, sha256(fingerprint)]);
}

const damaged = (path: string, cause: string): TierwiseError =>
  new TierwiseError(`The heat file ${path} is damaged: ${cause}. Delete it, and the heat will be learned again.`);

/** Judges the header before it reads on, since the path may name something huge, such as the model itself. */
function readChecked(fd: number, path: string, identity: HeatIdentity): Buffer {
  const fileBytes = fstatSync(fd).size;
  const header = Buffer.alloc(Math.min(fileBytes, HEADER_BYTES));
  readExactly(fd, header, 0, path);
  if (!header.subarray(0, MAGIC.length).equals(MAGIC.subarray(0, header.length))) {
    throw new TierwiseError(`${path} is not a heat file. Give --heat another path, or "off".`);
  }
  if (header.length < HEADER_BYTES) throw damaged(path, "it ends inside its header");
  const version = header.readUInt32LE(VERSION_AT);
  if (version > VERSION) {
    throw new TierwiseError(
      `The heat file ${path} has version ${version}, and this tierwise reads up to ${VERSION}. ` +
        "Upgrade tierwise, or give --heat another path.",
    );
  }
  if (!header.subarray(MODEL_AT).equals(encodeHeader(identity).subarray(MODEL_AT))) {
    throw new TierwiseError(`The heat file ${path} belongs to another model. Give --heat another path, or "auto".`);
  }
  const expectedBytes = HEADER_BYTES + 4 * identity.layers * identity.expertsPerLayer + CHECKSUM_BYTES;
  if (fileBytes !== expectedBytes) throw damaged(path, `it has ${fileBytes} bytes, not ${expectedBytes}`);

  const bytes = Buffer.alloc(fileBytes);
  readExactly(fd, bytes, 0, path);
  const content = bytes.subarray(0, -CHECKSUM_BYTES);
  if (!sha256(content).equals(bytes.subarray(-CHECKSUM_BYTES))) throw damaged(path, "its checksum is wrong");
  return content.subarray(HEADER_BYTES);
}

/** The heat saved at `path`, or undefined if there is no such file. */
export function readHeat(path: string, identity: HeatIdentity): Float32Array | undefined {
  if (!existsSync(path)) return undefined;
  const body = withFile(path, (fd: number): Buffer => readChecked(fd, path, identity));
  const heat = new Float32Array(body.length / 4);
  for (let id = 0; id < heat.length; id++) {
    heat[id] = body.readFloatLE(4 * id);
    if (!Number.isFinite(heat[id]) || heat[id] < 0) throw damaged(path, `expert ${id} has a heat of ${heat[id]}`);
  }
  return heat;
}

export function writeHeat(path: string, identity: HeatIdentity, heat: Float32Array): void {
  const { layers, expertsPerLayer } = identity;
  if (heat.length !== layers * expertsPerLayer) {
    throw new RangeError(`Heat of ${heat.length} experts does not fit ${layers} layers of ${expertsPerLayer}.`);
  }
  const content = Buffer.concat([encodeHeader(identity)], HEADER_BYTES + heat.byteLength);
  for (const [id, share] of heat.entries()) content.writeFloatLE(share, HEADER_BYTES + 4 * id);
  try {
    mkdirSync(dirname(path), { recursive: true });
  } catch (error) {
    throw explainFileError(error, "write", path);
  }
  writeAtomically(path, [content, sha256(content)]);
}
