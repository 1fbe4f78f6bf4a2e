import { parentPort, workerData } from "node:worker_threads";
import { serve } from "../../engine/worker/rpc.js";
import { TextService } from "./service.js";

if (parentPort) serve(parentPort, () => new TextService(workerData));
