import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../../platform/file-names.js";
import { damaged, quoted } from "../refusals.js";
import { JsonCursor } from "../tokenizer/scan.js";

/**
 * Each tensor that `model.safetensors.index.json` lists, with its file. The largest index is 60 MB, and would be five
 * times that if it were parsed whole.
 */
export function* indexEntries(path: string): Generator<[tensor: string, shard: string]> {
  const cursor = JsonCursor.inFile(path);
  let [hasMap, checked] = [false, undefined as string | undefined];
  try {
    for (const key of cursor.keys()) {
      if (key !== "weight_map" || !cursor.isAtObject) {
        cursor.skip();
        continue;
      }
      hasMap = true;
      for (const tensor of cursor.keys()) {
        if (!cursor.isAtString) throw damaged(path, "its weight_map holds something other than file names");
        const shard = cursor.string();
        if (shard !== checked && !staysInFolder(shard))
          throw damaged(path, `${quoted(shard)} is not a file inside the model's folder`);
        checked = shard;
        yield [tensor, shard];
      }
    }
  } catch (error) {
    if (error instanceof TierwiseError) throw error;
    const cause = (error as Error).message.replace(/\p{Cc}+/gu, " ");
    throw new TierwiseError(`${path} is not valid JSON (${cause}). Mend it, or download it again.`);
  }
  if (!hasMap) throw damaged(path, "it has no weight_map");
}
