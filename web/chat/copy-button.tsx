import copy from "copy-to-clipboard";
import { Check, Copy, X } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { IconButton } from "../icon-button.js";

const RESULT_MS = 1500;

export function CopyButton({ label, text }: { label: string; text: string }): VNode {
  const [isCopied, setCopied] = useState<boolean>();
  const onClick = async (): Promise<void> => {
    setCopied(await copy(text));
    setTimeout(() => setCopied(undefined), RESULT_MS);
  };
  if (isCopied === undefined) return <IconButton icon={Copy} label={label} onClick={onClick} />;
  return <IconButton icon={isCopied ? Check : X} label={isCopied ? "Copied" : "Not copied"} onClick={onClick} />;
}
