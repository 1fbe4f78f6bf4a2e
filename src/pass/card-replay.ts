// Turns the kernel calls that a recorded pass makes on cards into what can be replayed.
import type { Arguments } from "../backends/arguments.js";
import type { CardCall } from "../backends/gpu/device.js";
import { listArguments } from "../backends/kernels.js";
import { AliasRegion, type Span } from "../backends/memory.js";
import type { KvCache } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { Action, PassContext } from "./recording.js";

/** Hears a call's arguments, and notes whether any is part of a sequence's state. Weights and operands never are. */
class StateFinder implements Arguments {
  found = false;

  tensor({ region }: Span): this {
    this.found ||= region instanceof AliasRegion;
    return this;
  }

  optionalTensor = (x: Tensor | undefined): this => (x ? this.tensor(x) : this);
  cache = (cache: KvCache): this => this.tensor(cache);
  count = (): this => this;
  real = this.count;
  gate = this.count;
  shape = this.count;
  matrix = this.count;
  operand = this.count;
  tables = this.count;
  require = this.count;
}

function namesState(call: CardCall): boolean {
  if (call.kernel === "multiplyChosen" || call.kernel === "shortlist") return false;
  const finder = new StateFinder();
  listArguments(call, finder);
  return finder.found;
}

const withoutOrigin = (cache: KvCache): KvCache => ({ ...cache, origin: undefined });

/** A card takes positions as numbers, since they decide its grids. This gives the call as it stands for each token. */
function atCurrentPosition(call: CardCall): () => CardCall {
  const reader = ({ origin }: KvCache, position: number): (() => number) => {
    const start = (origin as Tensor).indices();
    return (): number => start[0] + position;
  };
  switch (call.kernel) {
    case "storeKeys": {
      const [x, cache, position, at] = call.args;
      const [plain, now] = [withoutOrigin(cache), reader(cache, position)];
      return (): CardCall => ({ kernel: "storeKeys", args: [x, plain, now(), at] });
    }
    case "poolKeys":
    case "selectKeys":
    case "attend":
    case "attendPooled": {
      const inputs = { ...call.args[0], cache: withoutOrigin(call.args[0].cache) };
      const now = reader(call.args[0].cache, inputs.position);
      const args: unknown[] = [inputs, ...call.args.slice(1)];
      if (call.kernel === "attendPooled") args[1] = { ...call.args[1], cache: withoutOrigin(call.args[1].cache) };
      return (): CardCall => {
        inputs.position = now();
        return { kernel: call.kernel, args } as CardCall;
      };
    }
    default:
      return (): CardCall => call;
  }
}

/** The card checks and encodes `calls` when they first run. */
function replaying(before: number, card: number, calls: CardCall[]): Action {
  let replay: (() => void) | undefined;
  return {
    before,
    run({ cards }: PassContext): void {
      replay ??= cards[card].record(calls.splice(0));
      replay();
    },
  };
}

/**
 * Joins each run of calls on one card into an action that replays them. A call that names a sequence's state differs
 * from pass to pass, so it stays an action of its own, and is checked each time.
 */
export function joinCardCalls(actions: readonly Action[]): Action[] {
  const joined: Action[] = [];
  let open: { readonly before: number; readonly card: number; readonly calls: CardCall[] } | undefined;
  for (const action of actions) {
    const { before, onCard } = action;
    if (!onCard) {
      open = undefined;
      joined.push(action);
      continue;
    }
    const { card, call } = onCard;
    if (namesState(call)) {
      const current = atCurrentPosition(call);
      open = undefined;
      joined.push({ before, run: ({ cards }: PassContext): void => cards[card].call(current()) });
    } else if (open?.before === before && open.card === card) open.calls.push(call);
    else {
      open = { before, card, calls: [call] };
      joined.push(replaying(before, card, open.calls));
    }
  }
  return joined;
}
