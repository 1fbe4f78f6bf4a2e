// tierwise's own downloads: `models/OWNER/REPO`, or `models/OWNER/REPO@REVISION`, each with its receipts.
import { unescape as decodePercents } from "node:querystring";
import { sideFileKind } from "../file-names.js";
import { homeFolder } from "../home.js";
import type { HubName } from "../hub/name.js";
import { holdsFiles, type Receipt, readReceipt, receiptPaths } from "../hub/receipt.js";
import { type Checkout, isRepo, type Notice, repoFolders, silently, skippingFaults } from "./store.js";

function downloadFolders(wanted: string | undefined, notice: Notice): Omit<Checkout, "models">[] {
  return repoFolders(homeFolder("models"), notice).flatMap((name: string) => {
    const [repo, revision = "main"] = name.split("@");
    if (!isRepo(repo, wanted)) return [];
    return { source: "tierwise", repo, folder: homeFolder("models", name), refs: [decodePercents(revision)] };
  });
}

/** Where a name's files are, or will go. An earlier download may have spelled it in another case. */
export function downloadFolder({ repo, revision }: HubName): string {
  const spelled = homeFolder("models", revision === undefined ? repo : `${repo}@${encodeURIComponent(revision)}`);
  const earlier = downloadFolders(repo, silently)
    .filter(({ refs }): boolean => refs[0] === (revision ?? "main"))
    .map(({ folder }): string => folder);
  return earlier.includes(spelled) ? spelled : (earlier[0] ?? spelled);
}

/** Release 0.1.0 could download a side file as the model. */
const isWholeModel = (folder: string, { model, sizes }: Receipt): boolean =>
  !sideFileKind(model) && holdsFiles(folder, sizes);

export function downloadCheckouts(wanted: string | undefined, notice: Notice): Checkout[] {
  return downloadFolders(wanted, notice).map((place): Checkout => {
    const receipts = skippingFaults(notice, () => receiptPaths(place.folder)).flatMap((path: string): Receipt[] =>
      skippingFaults(notice, () => {
        const receipt = readReceipt(path);
        return receipt && isWholeModel(place.folder, receipt) ? [receipt] : [];
      }),
    );
    return { ...place, models: new Map(receipts.map(({ model, sizes }: Receipt) => [model, sizes])) };
  });
}
