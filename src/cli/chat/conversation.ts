import { type Message, type PicturePart, piecesOf } from "../../chat/message.js";
import type { Usage } from "../../library/answer.js";
import type { Model } from "../../library/model.js";
import type { Session } from "../../library/session.js";
import { question } from "../pictures.js";
import { type AnswerFlags, takeTurn } from "../turn.js";

/** A text file or a picture that goes with the next message. */
export type Attachment = { name: string } & ({ text: string } | { picture: PicturePart });

const isSystem = ({ role }: Message): boolean => role === "system" || role === "developer";

export const textOf = ({ content }: Message): string =>
  piecesOf(content)
    .map((piece) => (typeof piece === "string" ? piece : "[picture] "))
    .join("");

/** The state of a terminal chat: its session, its settings, and what waits to be sent. */
export class Conversation {
  attachments: Attachment[] = [];
  /** The file that it was last saved to or loaded from, unless that has turns which have been dropped since. */
  file?: string;
  #session: Session;
  #isSaved = true;

  /** `/set` changes the `flags`. Their `session` is the file that each answer is saved to. */
  constructor(
    readonly model: Model,
    session: Session,
    readonly flags: AnswerFlags,
  ) {
    this.#session = session;
    this.file = flags.session;
  }

  get system(): Message[] {
    const { messages } = this.#session;
    const end = messages.findIndex((message) => !isSystem(message));
    return end < 0 ? messages : messages.slice(0, end);
  }

  /** Each starts with a message of the user's. */
  get turns(): Message[][] {
    const turns: Message[][] = [];
    for (const message of this.#session.messages.slice(this.system.length)) {
      if (message.role === "user" || turns.length === 0) turns.push([]);
      turns[turns.length - 1].push(message);
    }
    return turns;
  }

  /** Whether it has answers that no file has. */
  get hasUnsavedTurns(): boolean {
    return !this.#isSaved;
  }

  /** The message as the model will get it. */
  withAttachments(text: string): string {
    const files = this.attachments.filter((attachment) => "text" in attachment);
    return [...files.map(({ name, text }) => `File ${name}:\n\n${text.trimEnd()}`), text].join("\n\n");
  }

  get #pictures(): PicturePart[] {
    return this.attachments.flatMap((attachment) => ("picture" in attachment ? attachment.picture : []));
  }

  /** The tokens of the prompt that would ask `text`, without the oldest `dropped` turns. */
  countTokens(text: string, dropped = 0): number {
    const messages: Message[] = [...this.system, ...this.turns.slice(dropped).flat(), question(text, this.#pictures)];
    return this.model.countTokens(messages, { think: this.flags.think });
  }

  /** Prints the answer. Gives its usage, unless it was stopped. */
  async answer(text: string, signal: AbortSignal): Promise<Usage | undefined> {
    const lengthBefore = this.#session.messages.length;
    const isKept = (): boolean => this.flags.raw === true || this.#session.messages.length > lengthBefore;
    let isWritten = false;
    try {
      const usage = await takeTurn(this.model, this.#session, text, this.flags, signal, this.#pictures);
      isWritten = this.flags.session !== undefined;
      return usage;
    } finally {
      if (isKept()) [this.attachments, this.#isSaved] = [[], isWritten];
    }
  }

  setSystem(content: string | undefined): void {
    this.#restart(content === undefined ? [] : [{ role: "system", content }], this.turns);
  }

  dropOldest(turns: number): void {
    this.#restart(this.system, this.turns.slice(turns));
    this.file = undefined;
  }

  clear(): void {
    this.dropOldest(Infinity);
    [this.attachments, this.#isSaved] = [[], true];
  }

  async save(path: string): Promise<void> {
    await this.#session.save(path);
    [this.file, this.#isSaved] = [path, true];
  }

  async load(path: string): Promise<void> {
    this.#session = await this.model.loadSession(path);
    [this.file, this.#isSaved] = [path, true];
    // Otherwise the next answer would replace the first file's conversation with this one.
    if (this.flags.session !== undefined) this.flags.session = path;
  }

  #restart(system: Message[], turns: Message[][]): void {
    this.#session = this.model.createSession([...system, ...turns.flat()]);
  }
}
