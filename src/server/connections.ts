import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";

/**
 * Keeps at most `most` connections. A further one takes the place of the oldest that is idle or still sending, so that
 * stalled clients lock nobody out. Only if all are being answered is the new one closed.
 */
export function limitConnections(http: Server, most: number): void {
  /** Each with its latest request, in the order of those. */
  const open = new Map<Socket, [IncomingMessage, ServerResponse] | undefined>();
  http.on("request", (request: IncomingMessage, response: ServerResponse) => {
    const { socket } = request;
    if (open.delete(socket)) open.set(socket, [request, response]);
  });
  http.on("connection", (socket: Socket) => {
    open.set(socket, undefined);
    socket.once("close", () => open.delete(socket));
    for (const [other, latest] of open) {
      if (open.size <= most) return;
      if (latest?.[0].complete && !latest[1].writableFinished) continue;
      open.delete(other);
      other.destroy();
    }
  });
}
