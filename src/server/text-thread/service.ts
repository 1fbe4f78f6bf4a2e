import type { Prompt } from "../../chat/format.js";
import { ContextOverflow } from "../../errors.js";
import { checkChatOptions } from "../../library/answer-options.js";
import { plainData } from "../../library/plain-data.js";
import { encodeInputs } from "../../library/text-thread/embedding-inputs.js";
import type { Bounds, Preparer } from "../../library/text-thread/preparer.js";
import { tidyHeap } from "../../platform/garbage.js";
import { EMBEDDING_DIALECTS } from "../dialects/embeddings.js";
import { DIALECTS } from "../dialects/index.js";
import { parseCount } from "../dialects/messages-request.js";
import type { PreparedEmbeddings } from "../embed.js";
import { HttpError } from "../errors.js";
import { promptsBytes } from "../memory.js";
import type { ModelRequest, PreparedRequest } from "../request.js";
import { parseBody } from "./json-body.js";

/** A template takes time for each, however short. */
const MAX_MESSAGES = 8192;

export interface BodyJob {
  path: string;
  body: Uint8Array;
  modelName: string;
  /** For conversations that do not say. */
  think?: boolean;
  bounds: Bounds;
}

/** The methods of the server's text thread. They do all the work that grows with a request's size. */
export class RequestService {
  readonly #preparer: Pick<Preparer, "prompt" | "grammar">;

  constructor(preparer: Pick<Preparer, "prompt" | "grammar">) {
    this.#preparer = preparer;
  }

  prepare(job: BodyJob): PreparedRequest {
    setImmediate(tidyHeap);
    const {
      inputs,
      options: given,
      replySettings,
      ...rest
    } = DIALECTS[job.path].parse(parseBody(job.body), job.modelName);
    const { prompts, grammar, options } = this.#compile({ inputs, options: given }, job);
    // The grammar stands for the schema from here on, and the tools are needed only to read calls.
    const tools = options.toolChoice === "none" ? undefined : options.tools;
    const kept = plainData({
      options: { ...options, schema: undefined, templateVariables: undefined, tools },
      replySettings,
    });
    // A character may take two bytes.
    return { ...rest, ...kept.value, prompts, grammar, heldBytes: 2 * kept.bytes + promptsBytes(prompts, grammar) };
  }

  /** Counts a prompt's tokens, even beyond the context. */
  count(job: BodyJob): number {
    setImmediate(tidyHeap);
    try {
      return this.#compile(parseCount(parseBody(job.body)), job).prompts[0].tokens.length;
    } catch (error) {
      if (error instanceof ContextOverflow) return error.tokens;
      throw error;
    }
  }

  prepareEmbeddings(job: BodyJob & { finalToken?: number }): PreparedEmbeddings {
    setImmediate(tidyHeap);
    const parsed = EMBEDDING_DIALECTS[job.path].parse(parseBody(job.body), job.modelName);
    const { inputs, ...request } = parsed;
    try {
      const hasIds = inputs.some(Array.isArray);
      return { ...request, ...encodeInputs(this.#preparer, parsed, job.finalToken, job.bounds), hasIds };
    } catch (error) {
      // The usual wording is about conversations, and names the wrong flag.
      if (!(error instanceof ContextOverflow)) throw error;
      const advice = "A larger --embedding-context raises that, or --context for a model that also answers.";
      throw new HttpError(400, `${error.message} ${advice}`, { param: "input", code: "context_length_exceeded" });
    }
  }

  #compile(
    { inputs, options: given }: Omit<ModelRequest, "stream">,
    { think, bounds }: BodyJob,
  ): Pick<PreparedRequest, "prompts" | "grammar" | "options"> {
    const [first] = inputs;
    if ("messages" in first && first.messages.length > MAX_MESSAGES) {
      throw new HttpError(400, `The conversation has more than ${MAX_MESSAGES} messages. Shorten it.`);
    }
    const options = checkChatOptions("messages" in first ? { ...given, think: given.think ?? think } : given);
    const promptOf = new Map(
      [...new Set(inputs)].map((input) => [input, this.#preparer.prompt(input, options, bounds)]),
    );
    const prompts = inputs.map((input) => promptOf.get(input) as Prompt);
    // A grammar depends on the part of a reply that a prompt opens, which is the same for all of one request.
    return { prompts, grammar: this.#preparer.grammar(prompts[0], options, bounds), options };
  }
}
