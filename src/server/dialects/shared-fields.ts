import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import type { ChatOptions } from "../../library/answer-options.js";
import type { SteeringRequest } from "../../library/text-thread/steering.js";
import { isRecord } from "../../platform/json.js";
import { invalid } from "../errors.js";
import type { ModelRequest } from "../request.js";
import { RULES } from "./field-table.js";
import { ANY_OBJECT } from "./field-values.js";
import { maybe, parse } from "./fields.js";

/** What the fields that all routes share come down to. */
export type SharedFields = Required<Pick<ModelRequest, "options" | "steering" | "skipped">>;

/** Every route's schema extends this. */
export const commonSchema = z.object({
  model: maybe(z.string().check(z.maxLength(1024))),
  stream: maybe(z.boolean()),
});

const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === null ||
  value === "" ||
  (typeof value === "object" && Object.keys(value).length === 0);

const valueAt = (body: unknown, path: readonly string[]): unknown =>
  path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), body);

/** Clients that know several servers send one schema under each name, or beside a plain request for JSON. */
function withOneSchema(name: string, earlier: ChatOptions, later: ChatOptions): ChatOptions {
  if (!earlier.schema || !later.schema || earlier.schema === ANY_OBJECT) return later;
  if (later.schema === ANY_OBJECT || isDeepStrictEqual(earlier.schema, later.schema)) {
    return { ...later, schema: earlier.schema, strict: earlier.strict || later.strict };
  }
  throw invalid(name, "another field has a different schema. Send one");
}

/** A later field wins, unless it only says that it sets no limit or has no wish. */
function merge(name: string, options: ChatOptions, asked: ChatOptions = {}): ChatOptions {
  const later = withOneSchema(name, options, asked);
  const said = Object.entries(later).filter(([key, value]) => value !== undefined || !(key in options));
  const variables = later.templateVariables && { ...options.templateVariables, ...later.templateVariables };
  return { ...options, ...Object.fromEntries(said), ...(variables && { templateVariables: variables }) };
}

/** Applies the table of fields to a body. `ownKeys` are those that the caller reads itself. */
export function readFields(body: Record<string, unknown>, ownKeys: readonly string[], route?: string): SharedFields {
  let options: ChatOptions = {};
  const steering: SteeringRequest = {};
  const isUnknown = (key: string): boolean => !RULES.has(key) && !ownKeys.includes(key) && !isEmpty(body[key]);
  const skipped = Object.keys(body).filter(isUnknown);
  for (const [name, rule] of RULES) {
    const path = name.split(".");
    const value = valueAt(body, path);
    if (value === undefined || value === null || value === "" || rule.kind === "quiet") continue;
    if (rule.kind === "obeyed") {
      const asked = parse(rule.schema, value, path);
      options = merge(name, options, asked.options);
      Object.assign(steering, asked.steering);
      continue;
    }
    if (ownKeys.includes(name) || isEmpty(value) || rule.neutral.some((one) => isDeepStrictEqual(one, value))) continue;
    if (rule.kind === "refused" && (rule.route === undefined || rule.route === route)) {
      throw invalid(name, `this server does not support it. ${rule.advice}`);
    }
    skipped.push(name);
  }
  return { options, steering, skipped };
}

/** Reads a body: the route's own fields by its schema, and the others by the table. */
export function parseFields<Schema extends z.ZodMiniObject>(
  schema: Schema,
  json: unknown,
  route?: string,
): [z.output<Schema>, SharedFields] {
  return [parse(schema, json), readFields(json as Record<string, unknown>, Object.keys(schema.shape), route)];
}
