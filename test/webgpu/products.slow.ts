import { findCards } from "../../src/backends/webgpu/index.js";
import { testDevice } from "../gpu/test-device.js";

// Every precision runs the same shaders, so the lower ones only need to show that they are accepted.
testDevice(async () => (await findCards(true))[0].open(), { only: "^multiply(Chosen)? (?!(high|fast) (?!Q4_K|VQ3R))" });
