// What the browser stores. A change that older pages would misread raises the version in database.ts.

export interface Picture {
  name: string;
  /** A data URL. */
  url: string;
}

export interface Question {
  text: string;
  pictures: Picture[];
}

/** What is left out is the server's to choose. */
export interface Settings {
  model?: string;
  system?: string;
  temperature?: number;
  think?: boolean;
}

export interface Chat {
  id: string;
  /** The start of its first question, or "" before that. */
  title: string;
  /** When it was last asked something. */
  updatedMs: number;
  settings: Settings;
  draft: Question;
  /** A turn of the thread that is shown. */
  shownTurnId?: string;
}

export interface Failure {
  message: string;
  /** The request itself is at fault, so the question would fail every later one too. */
  isRefusal: boolean;
}

export interface Usage {
  promptTokens: number;
  cachedTokens: number;
  generatedTokens: number;
  decodeSeconds: number;
}

/**
 * A question and its answer. Turns form a tree: editing or regenerating adds a sibling, so no answer is overwritten,
 * not even by another tab.
 */
export interface Turn {
  id: string;
  chatId: string;
  /** The turn before it. */
  parentId?: string;
  startedMs: number;
  model?: string;
  question: Question;
  thinking: string;
  answer: string;
  /** Absent while it is answered, and if the page was closed meanwhile. */
  ending?: "done" | "cut" | "stopped" | "failed";
  failure?: Failure;
  usage?: Usage;
}

export const NO_QUESTION: Question = { text: "", pictures: [] };

export const isBlank = ({ text, pictures }: Question): boolean => text.trim() === "" && pictures.length === 0;

/** `crypto.randomUUID` is missing where the page comes over plain HTTP from another machine. */
export const newId = (): string => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
