import { describe } from "vitest";
import { BACKEND_NAMES } from "../support/runtime.js";
import { testInvariance } from "./invariance.js";

describe.each(BACKEND_NAMES.slice(1))("on the %s backend", testInvariance);
