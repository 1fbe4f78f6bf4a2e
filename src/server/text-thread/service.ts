import type { Prompt } from "../../chat/format.js";
import { ContextOverflow } from "../../errors.js";
import { type ChatOptions, checkChatOptions } from "../../library/answer-options.js";
import { plainData } from "../../library/plain-data.js";
import { encodeInputs } from "../../library/text-thread/embedding-inputs.js";
import type { Bounds, Input, Preparer } from "../../library/text-thread/preparer.js";
import { steeringBytes } from "../../library/text-thread/steering.js";
import { tidyHeap } from "../../platform/garbage.js";
import { withNotesForPictures } from "../dialects/content-parts.js";
import { EMBEDDING_DIALECTS } from "../dialects/embeddings.js";
import { DIALECTS } from "../dialects/index.js";
import { QUERIES } from "../dialects/queries.js";
import type { PreparedEmbeddings } from "../embed.js";
import { HttpError, invalid } from "../errors.js";
import { promptsBytes } from "../memory.js";
import type { ModelRequest, PreparedRequest, TextWork } from "../request.js";
import { printableNames } from "../skipped-log.js";
import { parseBody } from "./json-body.js";
import { truncatedPrompt } from "./truncation.js";

/** A template takes time for each, however short. */
const MAX_MESSAGES = 8192;

/** A truncated conversation leaves room for its answer's length, up to this share of the context. */
const ANSWER_SHARE = 1 / 4;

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
  readonly #preparer: Preparer;

  constructor(preparer: Preparer) {
    this.#preparer = preparer;
  }

  prepare(job: BodyJob): PreparedRequest {
    setImmediate(tidyHeap);
    const request = DIALECTS[job.path].parse(parseBody(job.body), job.modelName, this.#workFor(job));
    const { inputs: _, replySettings, ...rest } = request;
    const { prompts, grammar, options } = this.#compile(request, job);
    const mostTokens = request.steering?.mostPromptTokens ?? Infinity;
    if (prompts.some(({ tokens }) => tokens.length > mostTokens)) {
      throw invalid(
        "truncate_prompt_tokens",
        'the prompt is longer, and is never cut. Shorten it, or use truncation: "auto" on /v1/responses',
      );
    }
    const steering = this.#preparer.steering(
      request.steering ?? {},
      { prompt: prompts[0], grammar },
      options,
      job.bounds,
    );
    // The grammar stands for the schema from here on, and the tools are needed only to read calls.
    const tools = options.toolChoice === "none" ? undefined : options.tools;
    const kept = plainData({
      options: { ...options, schema: undefined, templateVariables: undefined, tools },
      replySettings,
      skipped: printableNames(request.skipped),
    });
    // A character may take two bytes, and the engine's thread gets a copy of the steering.
    const heldBytes = 2 * (kept.bytes + steeringBytes(steering)) + promptsBytes(prompts, grammar);
    return { ...rest, ...kept.value, prompts, grammar, steering, heldBytes };
  }

  /** Gives the reply as JSON. */
  query(job: BodyJob): string {
    setImmediate(tidyHeap);
    return JSON.stringify(QUERIES[job.path](parseBody(job.body), this.#workFor(job)));
  }

  #workFor(job: BodyJob): TextWork {
    const preparer = this.#preparer;
    const tokensOf = (request: ModelRequest): number[] => this.#compile(request, job).prompts[0].tokens;
    return {
      encode: (text, encoding = {}) => preparer.encode(text, encoding, job.bounds),
      decode: (tokens) => preparer.decode(tokens, job.bounds),
      bytesOf: (token) => preparer.bytesOf(token),
      documentStart: () => preparer.documentStart(),
      context: () => job.bounds.model.plan.context,
      tokensOf,
      count(request): number {
        try {
          return tokensOf(request).length;
        } catch (error) {
          if (error instanceof ContextOverflow) return error.tokens;
          throw error;
        }
      },
    };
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
    { inputs, options: given, truncates, thinksUnasked }: ModelRequest,
    { think = thinksUnasked, bounds }: BodyJob,
  ): Pick<PreparedRequest, "prompts" | "grammar" | "options"> {
    const [first] = inputs;
    if ("messages" in first && first.messages.length > MAX_MESSAGES) {
      throw new HttpError(400, `The conversation has more than ${MAX_MESSAGES} messages. Shorten it.`);
    }
    const options = checkChatOptions("messages" in first ? { ...given, think: given.think ?? think } : given);
    const promptOf = new Map(
      [...new Set(inputs)].map((input) => [input, this.#prompt(input, options, bounds, truncates)]),
    );
    const prompts = inputs.map((input) => promptOf.get(input) as Prompt);
    // A grammar depends on the part of a reply that a prompt opens, which is the same for all of one request.
    return { prompts, grammar: this.#preparer.grammar(prompts[0], options, bounds), options };
  }

  #prompt(given: Input, options: ChatOptions, bounds: Bounds, truncates = false): Prompt {
    const input =
      "messages" in given
        ? { messages: withNotesForPictures(given.messages, bounds.model.sight.kind !== "none") }
        : given;
    if (!truncates || !("messages" in input)) return this.#preparer.prompt(input, options, bounds);
    const { context } = bounds.model.plan;
    const room = Math.min(options.maxTokens ?? Infinity, ANSWER_SHARE * context);
    return truncatedPrompt(input.messages, context - room, (messages) =>
      this.#preparer.prompt({ messages }, options, bounds),
    );
  }
}
