#!/usr/bin/env python3
"""Writes a model's float32 logits, as transformers computes them, for a short text. Needs torch and transformers.

OUT.tokens holds comma-separated ids, for `tierwise eval --tokens`. OUT.f32 holds [positions, vocabulary] as
little-endian float32, like `--logits-out`. With --stride N it holds only logits 0, N, 2N... of each position.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = (
    "A river begins as rain on high ground. Small streams run together, cut valleys into the rock, and carry sand and "
    "clay towards the sea. Where the land is flat the water slows down, and in spring it may flood the fields on both "
    "banks. Farmers have lived beside rivers for more than 10,000 years, because"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder of safetensors")
    parser.add_argument("out", help="the path of the two files, without their endings")
    parser.add_argument("--stride", type=int, default=1)
    arguments = parser.parse_args()

    tokens = AutoTokenizer.from_pretrained(arguments.model).encode(TEXT, add_special_tokens=False)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32, attn_implementation="eager")
    with torch.inference_mode():
        logits = model(torch.tensor([tokens])).logits[0]

    Path(f"{arguments.out}.tokens").write_text(",".join(map(str, tokens)) + "\n")
    logits[:, :: arguments.stride].numpy().astype("<f4").tofile(f"{arguments.out}.f32")


if __name__ == "__main__":
    main()
