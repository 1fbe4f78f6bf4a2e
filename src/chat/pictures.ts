// Pictures in a conversation. Each goes through the template as a mark in its message's text, so that it moves with
// that text. The mark then becomes the tokens that the model expects.
import { createHash, randomUUID } from "node:crypto";
import { TierwiseError } from "../errors.js";
import { checkPictureBytes, pictureSize } from "../formats/pictures/header.js";
import { type NoSight, type PictureSpan, type Sight, tokensOf, type View, viewsOf } from "../formats/pictures/views.js";
import type { Tokenizer } from "../text/tokenizer.js";

const MAX_PICTURES = 256;

/** No message can hold a mark, since no sender knows this. */
const SECRET = randomUUID();
const MARK = `${SECRET}:(\\d+);`;

/** The token whose embeddings the tower replaces. */
const PLACEHOLDERS = { whole: "<|image_pad|>", tiled: "<image>" };

/** A template that writes SmolVLM's placeholder does so just before the mark. */
const MARKS = new RegExp(`(?:${PLACEHOLDERS.tiled})?${MARK}`, "g");

/** A message's text as the list of parts that some templates insist on. */
export const asParts = (text: string): object[] =>
  text
    .split(new RegExp(`(?=${SECRET})`))
    .flatMap((piece: string) => [
      ...(piece.startsWith(SECRET) ? [{ type: "image" }] : []),
      { type: "text", text: piece },
    ]);

/** SmolVLM's template writes other punctuation before a picture, so it must see one as a part. */
export const needsParts = (template: string, text: string): boolean =>
  text.includes(SECRET) && template.includes(PLACEHOLDERS.tiled);

/** The file in a `data:` URL. Nothing is ever fetched. */
export function pictureIn(url: string, name: string): Uint8Array {
  const [head] = /^data:[^,]{0,200};base64,/i.exec(url) ?? [];
  if (!head) {
    throw new TierwiseError(
      `${name} is not inline, and no URL or path is fetched. Send it as data:image/png;base64,...`,
    );
  }
  const data = url.slice(head.length);
  checkPictureBytes(Buffer.byteLength(data, "base64"), name);
  // Node skips whatever is not base64.
  if (/[^\w+/=\s-]/.test(data)) throw new TierwiseError(`${name} is not valid base64. Encode it again.`);
  return Buffer.from(data, "base64");
}

export const picturesRefused = ({ reason }: NoSight): TierwiseError =>
  new TierwiseError(`Pictures cannot be read. ${reason}`);

interface Picture {
  readonly file: Uint8Array;
  readonly name: string;
  readonly views: readonly View[];
}

/** The pictures of one prompt. */
export class PromptPictures {
  readonly #pictures: Picture[] = [];

  /** With `files`, a picture's URL is an index into them. */
  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly given: Sight | NoSight,
    private readonly files?: readonly Uint8Array[],
  ) {}

  get #sight(): Sight {
    if (this.given.kind === "none") throw picturesRefused(this.given);
    return this.given;
  }

  /** Checks a picture, and gives the text that stands for it. */
  readonly mark = (url: string): string => {
    const [sight, index] = [this.#sight, this.#pictures.length];
    if (index === MAX_PICTURES)
      throw new TierwiseError(`A conversation may have ${MAX_PICTURES} pictures. Send fewer.`);
    const name = `Picture ${index + 1}`;
    const file = this.files?.[Number(url)] ?? pictureIn(url, name);
    this.#pictures.push({ file, name, views: viewsOf(pictureSize(file, name), sight) });
    return `${SECRET}:${index};`;
  };

  /** Replaces the marks in a rendered prompt. */
  spell(text: string): string {
    if (this.#pictures.length === 0) return text;
    return text.replace(MARKS, (_, index: string): string => this.#spelling(this.#pictures[Number(index)]));
  }

  /** Where the pictures are in `tokens`, which are those of `text` once it is spelled. */
  spansIn(text: string, tokens: readonly number[]): { pictures?: PictureSpan[] } {
    if (this.#pictures.length === 0) return {};
    const sight = this.#sight;
    const placeholder = this.tokenizer.idOf(PLACEHOLDERS[sight.kind]);
    const shown = Array.from(text.matchAll(MARKS), ([, index]): Picture => this.#pictures[Number(index)]);
    const dropped = this.#pictures.find((picture: Picture): boolean => !shown.includes(picture));
    if (dropped) throw new TierwiseError(`${dropped.name} is in a message that the model's chat template leaves out.`);
    let end = 0;
    const pictures = shown.flatMap(({ file, name, views }: Picture): PictureSpan[] => {
      const ofFile = createHash("sha256").update(JSON.stringify(sight)).update(file);
      return views.map((view: View): PictureSpan => {
        const [start, count] = [tokens.indexOf(placeholder ?? -1, end), tokensOf(view, sight)];
        end = start + count;
        if (start < 0 || tokens.slice(start, end).some((token: number): boolean => token !== placeholder)) {
          throw new TierwiseError(
            `This model's tokenizer has no control token ${PLACEHOLDERS[sight.kind]} for pictures.`,
          );
        }
        return {
          start,
          tokens: count,
          hash: ofFile.copy().update(JSON.stringify(view)).digest("hex"),
          file,
          name,
          view,
        };
      });
    });
    return { pictures };
  }

  #spelling({ views }: Picture): string {
    const sight = this.#sight;
    const run = PLACEHOLDERS[sight.kind].repeat(tokensOf(views[0], sight));
    if (sight.kind === "whole") return `<|vision_start|>${run}<|vision_end|>`;
    const edge = "<fake_token_around_image>";
    const tiles = views.slice(0, -1).map(({ crop: { left, top, width, height }, sizes }: View): string => {
      const endsRow = left + width === sizes[sizes.length - 1].width;
      return `${edge}<row_${top / height + 1}_col_${left / width + 1}>${run}${endsRow ? "\n" : ""}`;
    });
    return `${tiles.join("")}${tiles.length > 0 ? "\n" : ""}${edge}<global-img>${run}${edge}`;
  }
}
