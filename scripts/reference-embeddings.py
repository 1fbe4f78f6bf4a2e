#!/usr/bin/env python3
"""Writes the last token's normalised hidden state, as transformers computes it in float32. Needs torch and transformers.

TEXTS is a JSON list of strings. OUT holds [texts, hidden] as little-endian float32.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder of safetensors")
    parser.add_argument("texts")
    parser.add_argument("out")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModel.from_pretrained(arguments.model, dtype=torch.float32, attn_implementation="eager")
    texts = json.loads(Path(arguments.texts).read_text(encoding="utf-8"))
    with torch.inference_mode():
        states = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, -1] for text in texts]
    torch.nn.functional.normalize(torch.stack(states)).numpy().astype("<f4").tofile(arguments.out)


if __name__ == "__main__":
    main()
