import { parentPort } from "node:worker_threads";
import { serve } from "./rpc.js";
import { EngineService } from "./service.js";

if (parentPort) serve(parentPort, (notice) => new EngineService(notice));
