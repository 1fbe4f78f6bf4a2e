import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "./copy-button.js";
import { GrowingText } from "./growing-text.js";

// markdown-it only parses. Its tokens become elements here, so no text from a model is ever read as HTML.
const parser = new MarkdownIt({ html: false, linkify: true });
// Any other link stays text. A relative one would lead into this server.
parser.validateLink = (url: string): boolean => /^(https?:\/\/|mailto:)/i.test(url);

const link = (href: string, children: ComponentChild): VNode => (
  <a href={href} title={href} target="_blank" rel="noreferrer">
    {children}
  </a>
);

function CodeBlock({ language, code }: { language: string; code: string }): VNode {
  return (
    <div class="code">
      <div class="code-bar">
        <span>{language}</span>
        <CopyButton label="Copy code" text={code} />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls sideways, also by keyboard */}
      <pre tabIndex={0}>
        <code>
          <GrowingText text={code} />
        </code>
      </pre>
    </div>
  );
}

function leaf(token: Token): ComponentChild {
  const { type, content } = token;
  if (type === "inline") return build(token.children ?? []);
  if (type === "softbreak" || type === "hardbreak") return <br />;
  if (type === "hr") return <hr />;
  if (type === "code_inline") return <code>{content}</code>;
  if (type === "fence" || type === "code_block") {
    return <CodeBlock language={token.info.trim().split(/\s/)[0]} code={content.replace(/\n$/, "")} />;
  }
  // Loading a picture would tell another site what its address holds.
  if (type === "image") return link(String(token.attrGet("src")), `Picture: ${content || token.attrGet("src")}`);
  return <GrowingText text={content} />;
}

function element(opening: Token, children: ComponentChild[]): ComponentChild {
  const { tag } = opening;
  if (tag === "a") return link(String(opening.attrGet("href")), children);
  if (tag === "ol") return <ol start={Number(opening.attrGet("start") ?? 1)}>{children}</ol>;
  if (tag === "th" || tag === "td") {
    return h(tag, { style: { textAlign: String(opening.attrGet("style")).split(":")[1] } }, children);
  }
  if (tag === "table") {
    return (
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls sideways, also by keyboard
      <div class="table" tabIndex={0}>
        <table>{children}</table>
      </div>
    );
  }
  // The page's own headings take the first two levels. Models start at either.
  const level = /^h(\d)$/.exec(tag)?.[1];
  if (level) return h(`h${Math.min(Math.max(Number(level) + 1, 3), 6)}`, {}, children);
  return h(tag, { dir: opening.level === 0 && opening.block ? "auto" : undefined }, children);
}

/** Nests a flat list of opening, closing and single tokens. */
function build(tokens: Token[]): ComponentChild[] {
  const open: { opening?: Token; children: ComponentChild[] }[] = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ opening: token, children: [] });
    } else {
      const closed = token.nesting === -1 ? open.pop() : undefined;
      open[open.length - 1].children.push(closed?.opening ? element(closed.opening, closed.children) : leaf(token));
    }
  }
  return open[0].children;
}

export function Markdown({ text }: { text: string }): VNode {
  return useMemo(() => <div class="markdown">{build(parser.parse(text, {}))}</div>, [text]);
}
