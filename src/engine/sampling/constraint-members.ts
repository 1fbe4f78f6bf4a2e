import { IMPOSSIBLE, Member, Members, type Rules } from "./constraint-grammar.js";

/** The index that stands for the member that may come many times. */
export const OTHER = -1;

export interface Outlook {
  /** The members that may come next. */
  next: number[];
  mayEnd: boolean;
}

/**
 * What may follow the members that are `written`, in the list at offset `at` of the code. Nothing does if the list can
 * no longer be completed. The other member may repeat a name, so it counts once toward the least, and each time toward
 * the most.
 */
export function membersAfter(
  { code, rules }: Pick<Rules, "code" | "rules">,
  at: number,
  written: readonly number[],
): Outlook {
  const [least, most] = [code[at + Members.least], code[at + Members.most]];
  const field = (member: number, offset: number): number => code[at + Members.list + member * Member.size + offset];
  const has = new Set(written);
  const needsOf = (member: number): number[] => {
    const needs: number[] = [];
    for (let i = field(member, Member.firstNeed); i < field(member, Member.endNeed); i++) {
      if (!has.has(code[i])) needs.push(code[i]);
    }
    return needs;
  };
  const hasRule = (member: number): boolean => rules[field(member, Member.rule)] !== IMPOSSIBLE;

  const required: number[] = [];
  const usable: number[] = [];
  for (let member = 0; member < code[at + Members.count]; member++) {
    if (has.has(member)) continue;
    if (field(member, Member.isRequired)) required.push(member);
    if (hasRule(member) && needsOf(member).every(hasRule)) usable.push(member);
  }
  const takesOther = rules[code[at + Members.other]] !== IMPOSSIBLE;
  const due = new Set(required.concat([...has, ...required].filter((member) => member !== OTHER).flatMap(needsOf)));
  const reachable = has.size + usable.length + Number(takesOther && !has.has(OTHER));
  if (reachable < least || ![...due].every(hasRule)) return { next: [], mayEnd: false };

  const leavesRoom = (member: number, needs: readonly number[]): boolean => {
    const dueAfter = due.size - Number(due.has(member)) + needs.filter((need) => !due.has(need)).length;
    return written.length + 1 + Math.max(dueAfter, least - has.size - Number(!has.has(member))) <= most;
  };
  const isInOrder = (member: number): boolean => !field(member, Member.isRequired) || member === required[0];
  const next = usable.filter((member) => isInOrder(member) && leavesRoom(member, needsOf(member)));
  if (takesOther && leavesRoom(OTHER, [])) next.push(OTHER);
  return { next, mayEnd: due.size === 0 && has.size >= least };
}
