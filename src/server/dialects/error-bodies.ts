import type { HttpError } from "../errors.js";

interface OpenAiError {
  message: string;
  type: string;
  param: string | null;
  code: string | null;
}

type ByStatus = Partial<Record<HttpError["status"], string>>;

const OPENAI_TYPES: ByStatus = { 429: "rate_limit_error", 500: "server_error", 503: "server_error" };
const OPENAI_CODES: ByStatus = { 401: "invalid_api_key", 413: "request_too_large", 429: "rate_limit_exceeded" };
const ANTHROPIC_TYPES: ByStatus = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  500: "api_error",
  503: "overloaded_error",
};

// Agents know an overflow by each provider's wording, and then shorten the conversation by themselves.

export function openAiError({ status, message, details: { param, code, overflow, fault } }: HttpError): {
  error: OpenAiError;
} {
  const lengths =
    overflow &&
    `This model's maximum context length is ${overflow.context} tokens. However, your messages resulted in ${overflow.tokens} tokens. `;
  return {
    error: {
      message: (lengths ?? "") + message,
      type: OPENAI_TYPES[status] ?? "invalid_request_error",
      param: param ?? null,
      code: overflow ? "context_length_exceeded" : (code ?? fault ?? OPENAI_CODES[status] ?? null),
    },
  };
}

export function anthropicError({ status, message, details: { overflow } }: HttpError, requestId?: string): object {
  const lengths = overflow && `prompt is too long: ${overflow.tokens} tokens > ${overflow.context} maximum. `;
  const error = { type: ANTHROPIC_TYPES[status] ?? "invalid_request_error", message: (lengths ?? "") + message };
  return { type: "error", error, request_id: requestId ?? null };
}

export function ollamaError({ message, details: { overflow } }: HttpError): object {
  const lengths =
    overflow && `The input length exceeds the context length: ${overflow.tokens} tokens > ${overflow.context}. `;
  return { error: (lengths ?? "") + message };
}
