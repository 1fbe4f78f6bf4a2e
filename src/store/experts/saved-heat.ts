import { TierwiseError } from "../../errors.js";
import { homeFolder } from "../../platform/home.js";
import { equalBanks, Heat } from "../../policy/heat.js";
import { type HeatIdentity, readHeat, writeHeat } from "./heat-file.js";

/** A model's heat, and the file that carries it from one run to the next. */
export class SavedHeat {
  readonly heat: Heat;
  /** What the file held, if anything. */
  readonly saved?: Float32Array;
  private path?: string;

  /** `setting` is `auto`, `off` or a file. */
  constructor(
    setting: string,
    private readonly identity: HeatIdentity,
    private readonly notice: (message: string) => void,
  ) {
    this.heat = new Heat(equalBanks(identity.layers, identity.expertsPerLayer));
    if (setting === "off" || identity.layers === 0) return;
    this.path = setting === "auto" ? homeFolder("heat", `${identity.fingerprint}.heat`) : setting;
    try {
      this.saved = readHeat(this.path, identity);
      if (this.saved) this.heat.restore(this.saved);
    } catch (error) {
      // A file that the user named is theirs, and must not be overwritten. Our own is only a cache.
      if (setting !== "auto" || !(error instanceof TierwiseError)) throw error;
      notice(`Starting without saved heat. ${error.message}`);
    }
  }

  save(): void {
    try {
      if (this.path) writeHeat(this.path, this.identity, this.heat.save());
    } catch (error) {
      this.path = undefined;
      this.notice(`Heat is not saved, so the next start will be slower. ${(error as Error).message}`);
    }
  }
}
