import { toNamespacedPath } from "node:path";
import type { FileRead, FileReader, ReadListener } from "../backend.js";
import type { Addon } from "./addon.js";
import { Call } from "./call.js";

/** They only wait for the disk, so their number is the depth of its queue and has nothing to do with cores. */
const READER_THREADS = 16;

export class NativeFileReader implements FileReader {
  private readonly call: Call;
  private readonly id: number;
  private readonly files: number[] = [];

  constructor(private readonly addon: Addon) {
    this.call = new Call(addon);
    this.id = this.call.with(READER_THREADS).run(addon.start_reader);
  }

  open(path: string, bypassCache: boolean): number {
    // Windows takes a path of over 260 characters only in this form.
    const full = toNamespacedPath(path);
    const file = this.call.with(Number(bypassCache)).run((count: number): number => this.addon.open_path(count, full));
    if (file >= 0) this.files.push(file);
    return file;
  }

  submit(ticket: number, { file, offset, bytes, needed, into }: FileRead): void {
    this.call.with(this.id).count(file).count(ticket).count(offset).count(bytes).count(needed).span(into);
    this.call.run(this.addon.submit_read);
  }

  poll(listener: ReadListener): void {
    this.collect(false, listener);
  }

  /** Blocks its thread, which wakes sooner than an event loop would. The engine has a thread of its own. */
  async wait(listener: ReadListener): Promise<void> {
    this.collect(true, listener);
  }

  async close(): Promise<void> {
    this.call.with(this.id).run(this.addon.stop_reader);
    for (const file of this.files.splice(0)) this.call.with(file).run(this.addon.close_file);
  }

  private collect(wait: boolean, listener: ReadListener): void {
    const count = this.call.with(this.id).count(Number(wait)).run(this.addon.collect_reads);
    // A listener may call the addon, which overwrites the list.
    const results = this.call.list.slice(0, 2 * count);
    for (let i = 0; i < results.length; i += 2) listener(results[i], results[i + 1]);
  }
}
