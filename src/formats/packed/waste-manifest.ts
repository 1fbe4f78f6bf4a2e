import { z } from "zod";
import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../../platform/file-names.js";
import { readJson } from "../../platform/files.js";
import { damaged, quoted } from "../refusals.js";
import { MAX_DIMENSIONS, MAX_TENSORS } from "../tensor-table.js";

const VERSION = 0;
/** A record's header has 16 bits for each of its layer, expert and first codebook. */
const HEADER_LIMIT = 2 ** 16;
const MAX_WIDTH = 2 ** 24;

const count = z.int().nonnegative();
const width = z.int().positive().max(MAX_WIDTH);

const trunkEntry = z.object({
  name: z.string(),
  fmt: count,
  off: count,
  shape: z.array(z.int().positive()).max(MAX_DIMENSIONS),
  bytes: count,
  group: count.optional(),
  scale_off: count.optional(),
});

const bankEntry = z.object({
  file: z.string().refine(staysInFolder, "not a file inside the model's folder"),
  experts: z.int().positive().max(HEADER_LIMIT),
  bytes: count,
  codebook_base: count.lt(HEADER_LIMIT),
});

const manifest = z.object({
  config: z.looseObject({
    hidden_size: width,
    moe_intermediate_size: width,
    routed_expert_hidden_size: count.max(MAX_WIDTH).nullish(),
  }),
  expert_quant: z.object({
    stages: count,
    entries: count,
    vec_dim: count,
    index_block: count,
    index_bits: count.default(8),
  }),
  layers: z.record(z.string().regex(/^(0|[1-9]\d{0,3})$/), bankEntry),
  trunk: z.array(trunkEntry).max(MAX_TENSORS),
});

export type Manifest = z.infer<typeof manifest>;
export type TrunkEntry = z.infer<typeof trunkEntry>;
export type BankEntry = z.infer<typeof bankEntry>;

/** Reads a container's `manifest.json`, and checks its version and the type of every field that is used. */
export function readManifest(path: string): Manifest {
  const json = readJson(path);
  const version = json.format_version;
  if (typeof version !== "number") throw damaged(path, "it has no format_version, which a .waste container must have");
  if (version !== VERSION) {
    throw new TierwiseError(
      `${path} describes a .waste container of version ${version}, and only version ${VERSION} is supported. ` +
        "Update tierwise, or convert the original release with tierwise convert.",
    );
  }
  const { data, error } = manifest.safeParse(json);
  if (data) return data;
  const [{ path: field, message }] = error.issues;
  throw damaged(path, `its ${quoted(field.join("."))} is wrong (${message})`);
}
