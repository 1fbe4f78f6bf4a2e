import { join } from "node:path";
import { systemText } from "./system-files.js";

type Controller = "memory" | "cpu";

interface Mount {
  /** The group that the mount shows at its top. In a container it is often the container's own. */
  readonly group: string;
  readonly folder: string;
}

const stepsOf = (path: string): string[] => path.split("/").filter(Boolean);

/** `controller` is "" for version 2, which has one hierarchy for all of them. */
function findMount(root: string, controller: Controller | ""): Mount {
  for (const line of systemText(root, "proc/self/mountinfo").split("\n")) {
    const [place, source = ""] = line.split(" - ");
    const [type, , options = ""] = source.split(" ");
    if (controller ? type === "cgroup" && options.split(",").includes(controller) : type === "cgroup2") {
      const [group, folder] = place.split(" ").slice(3);
      return { group, folder };
    }
  }
  return { group: "/", folder: `/sys/fs/cgroup/${controller}` };
}

function foldersDownTo(root: string, group: string, mount: Mount): string[] {
  const top = stepsOf(mount.group);
  const steps = stepsOf(group);
  const visible = !steps.includes("..") && top.every((step: string, i: number): boolean => step === steps[i]);
  const folders = [join(root, mount.folder)];
  for (const step of visible ? steps.slice(top.length) : []) folders.push(join(folders[folders.length - 1], step));
  return folders;
}

/** The folders of this process's control groups, of either version, and of their parents: a limit in any one binds. */
export function cgroupFolders(root: string, controller: Controller): string[] {
  const folders: string[] = [];
  for (const [, controllers, group] of systemText(root, "proc/self/cgroup").matchAll(/^\d+:([^:]*):(.*)$/gm)) {
    if (controllers !== "" && !controllers.split(",").includes(controller)) continue;
    folders.push(...foldersDownTo(root, group, findMount(root, controllers === "" ? "" : controller)));
  }
  return folders;
}
