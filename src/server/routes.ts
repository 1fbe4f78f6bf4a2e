import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { type Access, checkHost, checkKey, checkOrigin } from "./access.js";
import { discardBody } from "./body.js";
import { EMBEDDING_DIALECTS } from "./dialects/embeddings.js";
import { anthropicError, ollamaError, openAiError } from "./dialects/error-bodies.js";
import { DIALECTS } from "./dialects/index.js";
import { describeModel, listModels } from "./dialects/models.js";
import { listLoaded, listTags, OLLAMA_VERSION, showModel } from "./dialects/ollama-models.js";
import { QUERIES } from "./dialects/queries.js";
import { HttpError } from "./errors.js";
import { checkUsable, type RequestHandler } from "./handler.js";
import { formatMetrics, METRICS_TYPE } from "./metrics.js";
import { PAGE_FILES, pageFile, pageStatus } from "./page.js";
import { requestIdOf, setRequestId } from "./request-id.js";

type Env = { Bindings: HttpBindings };

const SHOW_PATH = "/api/show";
const RETRY_AFTER_SECONDS = "2";

const isAnthropic = ({ req }: Context<Env>): boolean =>
  req.path.startsWith("/v1/messages") || req.header("anthropic-version") !== undefined;

async function refuse(c: Context<Env>, error: HttpError): Promise<Response> {
  await discardBody(c.env.incoming);
  if (error.status === 429 || error.status === 503) c.header("Retry-After", RETRY_AFTER_SECONDS);
  if (error.status === 401) c.header("WWW-Authenticate", "Bearer");
  if (c.req.path.startsWith("/api/")) return c.json(ollamaError(error), error.status);
  return c.json(isAnthropic(c) ? anthropicError(error, requestIdOf(c.env.outgoing)) : openAiError(error), error.status);
}

function noRoute(c: Context<Env>): HttpError {
  const { path } = c.req;
  if (/^\/api\/(pull|push|create|copy|delete|blobs)\b/.test(path)) {
    return new HttpError(
      404,
      "This server has the models that it was started with. Use `tierwise pull` and `tierwise rm`.",
    );
  }
  const posted = [...[DIALECTS, EMBEDDING_DIALECTS, QUERIES].flatMap(Object.keys), SHOW_PATH];
  if (!posted.includes(path)) return new HttpError(404, `There is no such route. The API has ${posted.join(", ")}.`);
  c.header("Allow", "POST");
  return new HttpError(405, `${path} takes only POST.`);
}

export function createRoutes(handler: RequestHandler, access: Access): Hono<Env> {
  const app = new Hono<Env>({ strict: false });
  app.onError((error, c) => refuse(c, handler.explain(error)));
  app.notFound((c) => refuse(c, noRoute(c)));

  // Headers go straight onto Node's response, which is what answers are written to.
  app.use(async (c, next) => {
    const { incoming, outgoing } = c.env;
    outgoing.setHeader("X-Content-Type-Options", "nosniff");
    setRequestId(incoming, outgoing);
    checkHost(incoming, access);
    checkOrigin(incoming, outgoing, access);
    return incoming.method === "OPTIONS" ? c.body(null, 204) : next();
  });
  app.get("/health", (c) => {
    const status = handler.health;
    return c.json({ status, lastFault: handler.monitor.lastFault }, status === "ok" ? 200 : 503);
  });
  for (const [path, file] of Object.entries(PAGE_FILES)) app.get(path, () => pageFile(file));

  // Everything from here on needs the key.
  app.use((c, next) => {
    checkKey(c.env.incoming, access);
    return next();
  });
  for (const path of Object.keys(DIALECTS)) {
    app.post(path, async (c) => {
      await handler.answer(path, c.env);
      return RESPONSE_ALREADY_SENT;
    });
  }
  for (const path of Object.keys(EMBEDDING_DIALECTS)) {
    app.post(path, async (c) => {
      await handler.embed(path, c.env);
      return RESPONSE_ALREADY_SENT;
    });
  }
  for (const path of Object.keys(QUERIES)) {
    app.post(path, async (c) =>
      c.body((await handler.query(path, c.env)) ?? "", 200, { "Content-Type": "application/json" }),
    );
  }
  app.get("/v1/models", (c) => c.json(listModels(handler.readyRouter.list(), isAnthropic(c))));
  app.get("/v1/models/:id{.+}", (c) => {
    const [router, id] = [handler.readyRouter, c.req.param("id")];
    return c.json(describeModel(router.describe(router.find(id, "describe")), isAnthropic(c), id));
  });
  app.get("/api/tags", (c) => c.json(listTags(handler.readyRouter.list())));
  app.get("/api/ps", (c) => c.json(listLoaded(handler.readyRouter.list())));
  app.get("/api/version", (c) => c.json(OLLAMA_VERSION));
  app.post(SHOW_PATH, async (c) => c.json(showModel(await handler.describe(c.env))));
  app.get("/metrics", async (c) => {
    const { monitor } = handler;
    const model = handler.router?.swapper.loaded?.model;
    const sample = model && (await monitor.read(() => model.status()));
    return c.body(formatMetrics(monitor, handler.health === "ok", sample?.status), 200, {
      "Content-Type": METRICS_TYPE,
    });
  });
  app.get("/status", async (c) => {
    const model = handler.readyRouter.swapper.loaded?.model;
    if (!model) throw new HttpError(503, "No model is loaded at the moment. Try again shortly.");
    checkUsable(model);
    const sample = await handler.monitor.read(() => model.status());
    if (!sample) throw new HttpError(503, "The engine is busy. Try again shortly.");
    return c.json(pageStatus(model.facts, sample, handler, c.req.query("request")));
  });
  return app;
}
