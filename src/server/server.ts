import { once } from "node:events";
import { createServer, type Server as HttpServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { TierwiseError } from "../errors.js";
import type { Access } from "./access.js";
import { limitConnections } from "./connections.js";
import { type HandlerSettings, RequestHandler } from "./handler.js";
import { MAX_CONNECTIONS } from "./memory.js";
import type { ServedModel } from "./model.js";
import type { ModelRouter } from "./models/router.js";
import { createRoutes } from "./routes.js";
import { settledOrLate } from "./waiting.js";

export interface ServerSettings extends Access, HandlerSettings {
  /** 0 takes any free one. */
  port: number;
}

export interface Server {
  readonly url: string;
  readonly port: number;
  /** Until this is called, the server says that it is loading. */
  serve(router: ModelRouter): Promise<void>;
  /** Takes no more requests, and ends when those under way have been answered. */
  drain(): Promise<void>;
  /** Cuts every connection, which stops its answer. */
  cut(): void;
}

/** These bound how long a request may take to arrive. Nothing bounds how long its answer takes. */
const TIMEOUTS = {
  headersTimeout: 30_000,
  requestTimeout: 120_000,
  // Beyond the minute for which proxies keep a connection, so that it is they who close it.
  keepAliveTimeout: 75_000,
};
/** How long the ends of the last answers may take to reach their clients. */
const FLUSH_MS = 2000;

const LISTEN_FAULTS: Record<string, string> = {
  EADDRINUSE: "another program has that port. Choose another with --port",
  EACCES: "this user may not take that port. Choose one above 1023 with --port",
  EADDRNOTAVAIL: "this machine does not have that address. Choose another with --host",
};

async function listen(http: HttpServer, { host, port }: ServerSettings): Promise<number> {
  try {
    await once(http.listen(port, host), "listening");
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    const cause = LISTEN_FAULTS[code] ?? `${message}. Check --host and --port`;
    throw new TierwiseError(`Cannot listen on ${host}, port ${port}: ${cause}.`);
  }
  return (http.address() as AddressInfo).port;
}

/** Listens at once, so that a port in use is known before a model has loaded for minutes. */
export async function startServer(settings: ServerSettings): Promise<Server> {
  const handler = new RequestHandler(settings);
  const { fetch } = createRoutes(handler, settings);
  const http = createServer(TIMEOUTS, getRequestListener(fetch, { overrideGlobalObjects: false }));
  limitConnections(http, MAX_CONNECTIONS);
  const port = await listen(http, settings);
  // Running out of file descriptors refuses one connection, and must not end the others.
  http.on("error", (error) => settings.log(`A connection failed: ${error.message}.`));
  return {
    url: `http://${isIPv6(settings.host) ? `[${settings.host}]` : settings.host}:${port}`,
    port,
    async serve(router: ModelRouter): Promise<void> {
      const { swapper } = router;
      // The first request may keep the engine busy for minutes, and the page needs something to show meanwhile.
      swapper.onLoad = (model: ServedModel): Promise<unknown> => handler.monitor.read(() => model.status());
      if (swapper.loaded) await swapper.onLoad(swapper.loaded.model);
      handler.router = router;
    },
    async drain(): Promise<void> {
      handler.isDraining = true;
      const closed = new Promise((resolve) => http.close(resolve));
      await handler.admission.drain();
      const closer = setInterval(() => http.closeIdleConnections(), 10);
      await settledOrLate(closed, FLUSH_MS);
      clearInterval(closer);
      http.closeAllConnections();
    },
    cut: (): void => http.closeAllConnections(),
  };
}
