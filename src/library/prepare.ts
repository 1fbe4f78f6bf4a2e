import { stringifyExact } from "../chat/exact-json.js";
import { type Message, picturePart, toTurns } from "../chat/message.js";
import { pictureIn } from "../chat/pictures.js";
import { checkContext } from "../engine/runtime/limits.js";
import { formatBytes, TierwiseError } from "../errors.js";
import type { ChatOptions } from "./answer-options.js";
import type { Instance, ModelHost } from "./host.js";
import { plainData } from "./plain-data.js";
import { type Input, type Prepared, runTemplate } from "./text-thread/preparer.js";
import { estimateExcess, textsOf } from "./text-thread/prompt-size.js";
import type { TextService } from "./text-thread/service.js";

export type LibraryHost = ModelHost<TextService>;
export type LibraryInput = Exclude<Input, { infill: unknown }>;

/** Takes the pictures out of checked messages, so that their bytes neither count as text nor fill the text thread's heap. */
function withoutPictures(given: readonly Message[]): [Message[], Uint8Array[]] {
  const files: Uint8Array[] = [];
  const indexOf = (url: string): string => String(files.push(pictureIn(url, `Picture ${files.length + 1}`)) - 1);
  const messages = given.map((message: Message): Message => {
    if (!Array.isArray(message.content)) return message;
    const content = message.content.map((part) =>
      part.type === "text" ? part : picturePart(indexOf(part.image_url.url)),
    );
    return { ...message, content };
  });
  return [messages, files];
}

/** Has the text thread prepare an answer, on the load that will give it. */
export async function prepare(
  host: LibraryHost,
  input: LibraryInput,
  { signal, onProgress: _, schema, ...options }: ChatOptions,
): Promise<[Instance<TextService>, Prepared]> {
  // This checks them.
  if ("messages" in input) toTurns(input.messages);
  const [messages, pictureFiles] = "messages" in input ? withoutPictures(input.messages) : [];
  const { value: request, bytes: inputBytes } = plainData({
    input: messages ? { messages } : input,
    options,
    schemaJson: schema && stringifyExact(schema),
  });
  const instance = await host.ready();
  const { text, tokenizer, loaded } = instance;
  const limitBytes = host.options.limits.inputBytes;
  if (inputBytes <= limitBytes) {
    const bounds = { model: loaded, inputBytes };
    const job = { ...request, input: { ...request.input, pictureFiles }, bounds };
    return [instance, await text.call("prepare", job, { inputBytes, signal })];
  }
  // It cannot be sent. Most likely it is also beyond the context, which is the more useful thing to hear.
  const given = "messages" in input ? textsOf(input.messages, options.tools) : input.raw;
  const isIds = "raw" in input && typeof given !== "string";
  const tokens = isIds
    ? given.length
    : runTemplate(limitBytes, () => estimateExcess(tokenizer, [given].flat() as string[], loaded.plan.context));
  checkContext(loaded, tokens ?? 0, "The prompt");
  throw new TierwiseError(
    `The messages, tools and schema take more than ${formatBytes(limitBytes)} together. Send less, or raise --context.`,
    { code: "too_large" },
  );
}
