import { ChevronLeft, ChevronRight, Pencil, RefreshCw } from "lucide-preact";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount, formatRate } from "../format.js";
import { IconButton } from "../icon-button.js";
import type { Live } from "../use-status.js";
import { CopyButton } from "./copy-button.js";
import { GrowingText } from "./growing-text.js";
import { Markdown } from "./markdown.js";
import { Progress } from "./progress.js";
import { isBlank, type Question, type Turn } from "./records.js";

/** A shorter answer may arrive in one piece, which says nothing of its speed. */
const LEAST_TIMED_SECONDS = 0.2;

interface Props {
  turn: Turn;
  /** The turn and its siblings, the oldest first. */
  versions: Turn[];
  live: Live;
  /** The turn that the chat is receiving. */
  answeringId?: string;
  /** Asks this in the turn's place. */
  onAsk(question: Question): void;
  onShow(turn: Turn): void;
}

/** How a turn went, once it is no longer answered here. */
function noteOn({ ending, failure, usage, answer, model }: Turn, namesModel: boolean): string {
  const { generatedTokens = 0, decodeSeconds = 0, cachedTokens = 0, promptTokens = 0 } = usage ?? {};
  const facts = [
    ending === undefined && "Unfinished: the page was closed, or another tab is receiving it",
    ending === "stopped" && "Stopped",
    ending === "cut" && "Cut off: the context is full, or the server limits answers",
    answer === "" &&
      (failure?.isRefusal ? "Left out of later requests" : "No answer, so it goes with the next message"),
    namesModel && model,
    usage && `${formatCount(generatedTokens)} tokens`,
    generatedTokens > 2 &&
      decodeSeconds > LEAST_TIMED_SECONDS &&
      `${formatRate((generatedTokens - 1) / decodeSeconds)} tokens/s`,
    usage && `${formatCount(cachedTokens)} of ${formatCount(promptTokens)} prompt tokens cached`,
  ];
  return facts.filter(Boolean).join(" · ");
}

interface EditorProps {
  question: Question;
  isBusy: boolean;
  /** Gets nothing if the edit was cancelled. */
  onEnd(edited?: Question): void;
}

function Editor({ question, isBusy, onEnd }: EditorProps): VNode {
  const [edited, setEdited] = useState(question);
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  return (
    <div class="editor">
      <textarea
        ref={box}
        aria-label="Edited text"
        dir="auto"
        value={edited.text}
        onInput={(event) => setEdited({ ...question, text: event.currentTarget.value })}
      />
      <div class="buttons">
        <button type="button" class="primary" disabled={isBusy || isBlank(edited)} onClick={() => onEnd(edited)}>
          Ask again
        </button>
        <button type="button" onClick={() => onEnd()}>
          Cancel
        </button>
      </div>
    </div>
  );
}

/** The buttons stay enabled at either end, since a disabled one would lose the keyboard's focus. */
function Versions({ turn, versions, onShow }: Pick<Props, "turn" | "versions" | "onShow">): VNode {
  const index = versions.findIndex(({ id }) => id === turn.id);
  const step = (other?: Turn): { "aria-disabled": boolean; onClick(): void } => ({
    "aria-disabled": other === undefined,
    onClick: (): void => other && onShow(other),
  });
  return (
    <span class="versions">
      <IconButton icon={ChevronLeft} label="Earlier version" {...step(versions[index - 1])} />
      {`${index + 1} / ${versions.length}`}
      <IconButton icon={ChevronRight} label="Later version" {...step(versions[index + 1])} />
    </span>
  );
}

export function TurnView({ turn, versions, live, answeringId, onAsk, onShow }: Props): VNode {
  const { id, question, thinking, answer, failure, ending } = turn;
  const [editedId, setEditedId] = useState<string>();
  const article = useRef<HTMLElement>(null);
  const [isAnswering, isBusy] = [id === answeringId, answeringId !== undefined];
  const isComplete = ending === "done" || ending === "cut";
  const again = (): void => onAsk(question);
  const endEdit = (edited?: Question): void => {
    setEditedId(undefined);
    if (edited) onAsk(edited);
    else article.current?.focus();
  };
  return (
    <article ref={article} tabIndex={-1} aria-busy={isAnswering}>
      {editedId === id ? (
        <Editor question={question} isBusy={isBusy} onEnd={endEdit} />
      ) : (
        <div class="asked">
          <IconButton icon={Pencil} label="Edit" onClick={() => setEditedId(id)} />
          <div class="question" dir="auto">
            {question.pictures.map(({ name, url }, index) => (
              <img key={index} src={url} alt={name} />
            ))}
            {question.text}
          </div>
        </div>
      )}
      {thinking && (
        <details class="thinking" open={answer === ""}>
          <summary>Thinking</summary>
          <p dir="auto">
            <GrowingText text={thinking} />
          </p>
        </details>
      )}
      {answer && <Markdown text={answer} />}
      {isAnswering && (!(answer || thinking) || live.problem?.kind === "frozen") && (
        <Progress live={live} startedMs={turn.startedMs} />
      )}
      {failure && (
        <p class="error" role="alert">
          {failure.message}
        </p>
      )}
      <footer>
        {versions.length > 1 && <Versions turn={turn} versions={versions} onShow={onShow} />}
        {!isAnswering && (
          <>
            {answer && <CopyButton label="Copy answer" text={answer} />}
            {isComplete ? (
              <IconButton icon={RefreshCw} label="Regenerate" disabled={isBusy} onClick={again} />
            ) : (
              <button type="button" disabled={isBusy} onClick={again}>
                <RefreshCw aria-hidden="true" /> Retry
              </button>
            )}
            <span class="note">{noteOn(turn, live.models.length > 1)}</span>
          </>
        )}
      </footer>
    </article>
  );
}
