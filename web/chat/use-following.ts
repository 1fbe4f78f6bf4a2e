import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Scroll positions are fractions of a pixel, and heights are rounded. */
const END_PIXELS = 4;

export interface Following {
  /** For the element that scrolls. */
  ref: { current: HTMLDivElement | null };
  onScroll(): void;
  onWheel(event: WheelEvent): void;
  /** Whether there is more below what is shown. */
  isAway: boolean;
  follow(): void;
}

const isAtEnd = ({ scrollHeight, scrollTop, clientHeight }: Element): boolean =>
  scrollHeight - scrollTop - clientHeight < END_PIXELS;

function isSelectingIn(element: Element): boolean {
  const selection = getSelection();
  return element.matches(":active") || (selection?.type === "Range" && element.contains(selection.anchorNode));
}

/** Keeps the end of a growing log in view, until the reader scrolls up by any amount, and not while they select. */
export function useFollowing(): Following {
  const ref = useRef<HTMLDivElement>(null);
  const position = useRef({ isFollowing: true, top: 0 }).current;
  const [isAway, setAway] = useState(false);

  const notice = (log: HTMLDivElement): void => {
    if (log.scrollTop < position.top && !isAtEnd(log)) position.isFollowing = false;
    else if (log.scrollTop > position.top && isAtEnd(log)) position.isFollowing = true;
    position.top = log.scrollTop;
  };
  const toEnd = (log: HTMLDivElement): void => {
    log.scrollTop = log.scrollHeight;
    position.top = log.scrollTop;
  };
  useLayoutEffect(() => {
    const log = ref.current as HTMLDivElement;
    // The event of a scroll comes only with the next frame, which may be after this.
    notice(log);
    if (position.isFollowing && !isSelectingIn(log)) toEnd(log);
    setAway(!isAtEnd(log));
  });
  return {
    ref,
    isAway,
    onScroll(): void {
      const log = ref.current as HTMLDivElement;
      notice(log);
      setAway(!isAtEnd(log));
    },
    onWheel({ deltaY }: WheelEvent): void {
      if (deltaY < 0 && position.top > 0) position.isFollowing = false;
    },
    follow(): void {
      position.isFollowing = true;
      toEnd(ref.current as HTMLDivElement);
    },
  };
}
