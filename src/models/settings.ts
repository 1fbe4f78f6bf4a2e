import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { quotedValue } from "../formats/refusals.js";
import { isRecord } from "../platform/json.js";

/** A name in safetensors and `config.json`, and its name in a GGUF. An empty one is absent from that format. */
export type Name = readonly [safetensors: string, gguf: string];

/** Far above any real model's sizes, and low enough that products of two stay exact. */
const MAX_SIZE = 2 ** 24;

/** A model's configuration, checked as it is read. A `.` in a safetensors name reaches into an object. */
export class Settings {
  readonly isGguf: boolean;
  /** The names that were asked for, by which leftovers.ts finds the others. */
  readonly asked = { settings: new Set<string>(), tensors: new Set<string>() };
  /** What the user should know of the model's files. */
  readonly notices = new Set<string>();
  private readonly assumed = new Map<string, unknown>();

  constructor(private readonly checkpoint: Checkpoint) {
    this.isGguf = checkpoint.format === "gguf";
  }

  pick(name: Name): string {
    return name[this.isGguf ? 1 : 0];
  }

  /** The name of a setting that releases spell in several ways. */
  either(keys: readonly string[], gguf: string): Name {
    const names = keys.map((key: string): Name => [key, gguf]);
    this.ignore(...keys);
    return names.find((name: Name): boolean => this.has(name)) ?? names[0];
  }

  /** Declares settings, by their names in either format, that do not change what this architecture computes. */
  ignore(...keys: string[]): void {
    for (const key of keys) this.asked.settings.add(key);
  }

  /** Null counts as absent. */
  value(name: Name): unknown {
    this.asked.settings.add(this.pick(name));
    const keys = this.isGguf ? [name[1]] : name[0].split(".");
    const inside = (parent: unknown, key: string): unknown =>
      isRecord(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
    return keys.reduce(inside, this.checkpoint.config) ?? this.assumed.get(this.pick(name));
  }

  /** Gives a setting that the file leaves out. */
  assume(name: Name, value: unknown): void {
    this.assumed.set(this.pick(name), value);
  }

  has(name: Name): boolean {
    return this.value(name) !== undefined;
  }

  size(name: Name, fallback?: number): number {
    return this.read(name, fallback, `a whole number from 1 to ${MAX_SIZE}`, (value) => isCount(value) && value > 0);
  }

  /** A size that may be 0, as it is when absent. */
  count(name: Name): number {
    return this.read(name, 0, `a whole number from 0 to ${MAX_SIZE}`, isCount);
  }

  positive(name: Name, fallback?: number): number {
    return this.read(name, fallback, "a number above 0", (value) => Number.isFinite(value) && (value as number) > 0);
  }

  number(name: Name, fallback?: number): number {
    return this.read(name, fallback, "a number", Number.isFinite);
  }

  flag(name: Name, fallback: boolean): boolean {
    return this.read(name, fallback, "true or false", (value) => typeof value === "boolean");
  }

  choice<T extends string>(name: Name, supported: readonly T[], fallback?: T): T {
    return this.read(name, fallback, `${supported.join(" or ")} for tierwise to run it`, (value) =>
      supported.includes(value as T),
    );
  }

  list(name: Name): readonly unknown[] | undefined {
    return this.has(name) ? this.read<unknown[]>(name, undefined, "a list", Array.isArray) : undefined;
  }

  refuse(problem: string): never {
    throw new TierwiseError(`${this.checkpoint.name} cannot be run: ${problem}.`);
  }

  /** For a doubt that is no reason to refuse the model. */
  warn(problem: string): void {
    this.notices.add(`${this.checkpoint.name} may give wrong answers: ${problem}.`);
  }

  private read<T>(name: Name, fallback: T | undefined, expected: string, valid: (value: unknown) => boolean): T {
    const value = this.value(name) ?? fallback;
    if (value === undefined) this.refuse(`its settings lack ${this.pick(name)}. Download the model again`);
    if (!valid(value)) this.refuse(`its setting ${this.pick(name)} is ${quotedValue(value)}, and must be ${expected}`);
    return value as T;
  }
}

const isCount = (value: unknown): value is number =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_SIZE;
