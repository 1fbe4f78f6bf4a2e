import { parentPort, workerData } from "node:worker_threads";
import { serve } from "../../engine/worker/rpc.js";
import { Preparer } from "../../library/text-thread/preparer.js";
import { RequestService } from "./service.js";

if (parentPort) serve(parentPort, () => new RequestService(new Preparer(workerData)));
