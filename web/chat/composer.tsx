import { ArrowUp, ImagePlus, Square, X } from "lucide-preact";
import type { Ref, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { IconButton } from "../icon-button.js";
import { readPicture } from "./pictures.js";
import { isBlank, type Picture, type Question } from "./records.js";

/** A screen's keyboard has no Shift+Enter, so there Enter starts a new line. */
const IS_TOUCH = matchMedia("(pointer: coarse)").matches;

interface Props {
  box: Ref<HTMLTextAreaElement>;
  draft: Question;
  canSee: boolean;
  isBusy: boolean;
  onDraft(change: (draft: Question) => Question): void;
  onSend(): void;
  onStop(): void;
}

export function Composer({ box, draft, canSee, isBusy, onDraft, onSend, onStop }: Props): VNode {
  const chooser = useRef<HTMLInputElement>(null);
  const [problem, setProblem] = useState<string>();
  const canSend = !isBusy && !isBlank(draft);
  const setPictures = (change: (pictures: Picture[]) => Picture[]): void =>
    onDraft(({ text, pictures }) => ({ text, pictures: change(pictures) }));

  const send = (event: Event): void => {
    event.preventDefault();
    setProblem(undefined);
    if (canSend) onSend();
  };
  const attach = async (files: File[]): Promise<void> => {
    setProblem(canSee ? undefined : "This model cannot see pictures, and takes only text.");
    for (const file of canSee ? files : []) {
      await readPicture(file).then(
        (picture) => setPictures((pictures) => [...pictures, picture]),
        () => setProblem(`${file.name} is not a picture that this browser can read. Try a JPEG or a PNG.`),
      );
    }
  };
  const takeFiles = (event: Event, data: DataTransfer | null): void => {
    // Text that is copied from an office program comes with a picture of itself.
    if (!data?.files.length || data.types.includes("text/plain")) return;
    event.preventDefault();
    attach([...data.files]);
  };
  const choose = (): void => {
    const input = chooser.current as HTMLInputElement;
    attach([...(input.files ?? [])]);
    input.value = "";
  };

  return (
    <form class="composer" onSubmit={send} onDrop={(event) => takeFiles(event, event.dataTransfer)}>
      {draft.pictures.length > 0 && (
        <ul class="pictures">
          {draft.pictures.map(({ name, url }, index) => (
            <li key={index}>
              <img src={url} alt={name} />
              <IconButton
                icon={X}
                label={`Remove ${name}`}
                onClick={() => setPictures((all) => all.toSpliced(index, 1))}
              />
            </li>
          ))}
        </ul>
      )}
      <textarea
        ref={box}
        aria-label="Message"
        placeholder="Ask something"
        dir="auto"
        rows={1}
        value={draft.text}
        onInput={({ currentTarget: { value } }) => onDraft(({ pictures }) => ({ text: value, pictures }))}
        onPaste={(event) => takeFiles(event, event.clipboardData)}
        onKeyDown={(event) =>
          event.key === "Enter" && !(event.shiftKey || event.isComposing || IS_TOUCH) && send(event)
        }
      />
      {/* Send is always the next stop for Tab, and Stop never shares its place. */}
      <div class="tools">
        <IconButton type="submit" class="primary" icon={ArrowUp} label="Send" aria-disabled={!canSend} />
        {isBusy && (
          <button type="button" onClick={onStop}>
            <Square aria-hidden="true" /> Stop
          </button>
        )}
        <span class="note hint">{IS_TOUCH ? "" : "Enter sends, Shift+Enter starts a new line"}</span>
        {canSee && <IconButton icon={ImagePlus} label="Attach a picture" onClick={() => chooser.current?.click()} />}
        {canSee && <input ref={chooser} type="file" accept="image/*" multiple hidden onChange={choose} />}
      </div>
      {problem && (
        <p class="error" role="alert">
          {problem}
        </p>
      )}
    </form>
  );
}
