import { storedBytes } from "../../backends/matrix.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import type { BuiltModel } from "../../models/registry.js";

/** What is known of a model without reading its weights. */
export interface ModelFacts {
  /** The name in `config.json`, whatever the format. */
  architecture: string;
  layers: number;
  hidden: number;
  vocabulary: number;
  maxContext: number;
  expertsPerLayer: number;
  expertsPerToken: number;
  parameters: number;
  /** Set where it has no output matrix, and so gives no logits. */
  embedsOnly?: true;
  /** Stored bytes by encoding. */
  encodings: Record<string, number>;
}

export function factsOf(checkpoint: Checkpoint, { architecture, network, parts }: BuiltModel): ModelFacts {
  const encodings: Record<string, number> = {};
  let parameters = 0;
  for (const { encoding, bytes, shape, scales } of checkpoint.tensors.values()) {
    encodings[encoding.name] = (encodings[encoding.name] ?? 0) + bytes + (scales?.bytes ?? 0);
    parameters += shape.reduce((a: number, b: number): number => a * b, 1);
  }
  for (const { experts, shapes } of checkpoint.expertRecords?.values() ?? []) {
    for (const shape of shapes) {
      encodings[shape.encoding.name] = (encodings[shape.encoding.name] ?? 0) + experts * storedBytes(shape);
      parameters += experts * shape.rows * shape.cols;
    }
  }
  const { layers, hidden, vocabulary, maxContext, expertsPerToken, banks } = parts;
  const expertsPerLayer = banks[0]?.experts ?? 0;
  return {
    architecture,
    layers,
    hidden,
    vocabulary,
    maxContext,
    expertsPerLayer,
    expertsPerToken,
    parameters,
    encodings,
    ...(network.parts.head.matrices.length === 0 && { embedsOnly: true }),
  };
}
