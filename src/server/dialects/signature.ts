// The signature of a thinking block. Clients drop a block that has none, and send it back unread.

const MARK = "tierwise";

/** With `hidden`, it carries thinking that the client asked not to see, so that the next turn still has it. */
export const signatureOf = (hidden: string = ""): string => Buffer.from(MARK + hidden).toString("base64");

/** Empty for Anthropic's own signatures. */
export function thinkingIn(signature: string): string {
  const text = Buffer.from(signature, "base64").toString();
  return text.startsWith(MARK) ? text.slice(MARK.length) : "";
}
