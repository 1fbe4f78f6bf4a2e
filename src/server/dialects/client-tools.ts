// Tools that a provider defines and the client runs. A request names only their type, so their declarations are here.
// The parameters are those that the providers' SDKs read.
import type { Tool } from "../../chat/tool.js";

type Declaration = Pick<Tool["function"], "description" | "parameters">;

const text = (description: string): object => ({ type: "string", description });
const whole = (description: string): object => ({ type: "integer", description });
const texts = (description: string): object => ({ type: "array", items: { type: "string" }, minItems: 1, description });
const oneOf = (...values: string[]): object => ({ type: "string", enum: values });
const declare = (description: string, required: string[], properties: object): Declaration => ({
  description,
  parameters: { type: "object", properties, required, additionalProperties: false },
});

const FILE_EDITS = {
  view_range: { type: "array", items: { type: "integer" }, description: "For view: the first and last line, from 1" },
  file_text: text("For create: the whole file"),
  old_str: text("For str_replace: text that occurs exactly once in the file"),
  new_str: text("For str_replace: what takes its place"),
  insert_line: whole("For insert: the line to insert after, or 0 for the start"),
};
const FILE_COMMANDS = ["view", "create", "str_replace", "insert"];

const editor = (commands: string[], insertion: object): Declaration =>
  declare("Shows, creates and edits text files, and lists folders.", ["command", "path"], {
    command: oneOf(...commands),
    path: text("The file or folder"),
    ...FILE_EDITS,
    ...insertion,
  });
const INSERT_TEXT = { insert_text: text("For insert: the new lines") };
const INSERT_NEW_STR = { new_str: text("For str_replace: what takes its place. For insert: the new lines") };

/** By the start of the type, which ends in a date. The first that matches counts. */
const ANTHROPIC_TOOLS: [string, Declaration][] = [
  [
    "bash_",
    declare("Runs a command in a bash session that lasts between calls. Give either command or restart.", [], {
      command: text("The command line"),
      restart: { type: "boolean", description: "Starts a new session" },
    }),
  ],
  ["text_editor_2024", editor([...FILE_COMMANDS, "undo_edit"], INSERT_NEW_STR)],
  ["text_editor_20250124", editor([...FILE_COMMANDS, "undo_edit"], INSERT_NEW_STR)],
  ["text_editor_20250429", editor(FILE_COMMANDS, INSERT_NEW_STR)],
  ["text_editor_", editor(FILE_COMMANDS, INSERT_TEXT)],
  [
    "memory_",
    declare("Reads and writes your notes under /memories, which last between conversations.", ["command"], {
      command: oneOf(...FILE_COMMANDS, "delete", "rename"),
      path: text("For all but rename: a file or folder under /memories"),
      ...FILE_EDITS,
      ...INSERT_TEXT,
      old_path: text("For rename: the present path"),
      new_path: text("For rename: the new path"),
    }),
  ],
];

/** The API fixes their names. That also keeps a small request from growing into thousands of declarations. */
const ANTHROPIC_NAMES: unknown[] = ["bash", "str_replace_editor", "str_replace_based_edit_tool", "memory"];

export const anthropicTool = (type: string, name: unknown): Declaration | undefined =>
  ANTHROPIC_NAMES.includes(name) ? ANTHROPIC_TOOLS.find(([start]) => type.startsWith(start))?.[1] : undefined;

/** A tool of the Responses API whose calls are items of their own type: its name and `_call`. */
interface ResponsesTool extends Declaration {
  idPrefix: string;
  /** The item's fields for a call's arguments. */
  toItem(values: Record<string, unknown>): object;
}

export const RESPONSES_TOOLS = {
  local_shell: {
    ...declare("Runs a program, and gives its output.", ["command"], {
      command: texts('The program and its arguments, such as ["bash", "-lc", "ls"]'),
      working_directory: text("Where to run it"),
      timeout_ms: whole("How long it may take"),
    }),
    idPrefix: "lsh_",
    toItem: (values) => ({ action: { type: "exec", env: {}, ...values } }),
  },
  shell: {
    ...declare("Runs shell commands in order, and gives the output of each.", ["commands"], {
      commands: texts("The command lines"),
      timeout_ms: whole("How long they may take"),
      max_output_length: whole("The most characters of output to give"),
    }),
    idPrefix: "sh_",
    toItem: (values) => ({ action: { timeout_ms: null, max_output_length: null, ...values }, environment: null }),
  },
  apply_patch: {
    ...declare("Creates, changes or deletes one file.", ["type", "path"], {
      type: oneOf("create_file", "update_file", "delete_file"),
      path: text("The file"),
      diff: text(
        'For create_file: each line after a "+". For update_file: hunks that start with a line "@@", in which " " marks context, "-" a removed line and "+" an added one.',
      ),
    }),
    idPrefix: "apc_",
    toItem: (values) => ({ operation: values.type === "delete_file" ? values : { diff: "", ...values } }),
  },
  tool_search: {
    ...declare("Finds more tools.", ["query"], { query: text("What the tool should do") }),
    idPrefix: "tsc_",
    toItem: (values) => ({ arguments: values, execution: "client" }),
  },
} satisfies Record<string, ResponsesTool>;

export type ResponsesToolType = keyof typeof RESPONSES_TOOLS;
