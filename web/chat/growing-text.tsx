import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Text that keeps a selection while it grows. Preact would replace all of a text node's data, which ends one. */
export function GrowingText({ text }: { text: string }): VNode {
  const span = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    const parent = span.current as HTMLSpanElement;
    const node = (parent.firstChild as Text | null) ?? parent.appendChild(new Text());
    const shown = node.data;
    let same = 0;
    while (same < shown.length && shown[same] === text[same]) same++;
    node.replaceData(same, shown.length - same, text.slice(same));
  }, [text]);
  return <span ref={span} />;
}
