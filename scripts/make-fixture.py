#!/usr/bin/env python3
"""Makes a tiny model with random weights from a config.json, and records what transformers computes for it.

The folder that it writes joins the model tests when it is put in test/fixtures/models. Needs torch and transformers.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig, AutoModelForCausalLM

PROMPT_TOKENS, GREEDY_TOKENS = 48, 16
# Closer choices than these could go either way in another float32 implementation.
MIN_TOPK_MARGIN, MIN_GREEDY_MARGIN = 1e-4, 0.01
TOKENIZER = Path(__file__).parent.parent / "test/fixtures/models/llama"


class ClosestChoice(TorchFunctionMode):
    """Finds the smallest gap between the last score that any top-k took and the first that it left."""

    margin = float("inf")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function in (torch.topk, torch.Tensor.topk) and result.values.shape[-1] < args[0].shape[-1]:
            taken = result.values.shape[-1]
            ranked = args[0].sort(descending=True).values
            gaps = (ranked[..., taken - 1] - ranked[..., taken]).nan_to_num(nan=float("inf"))
            self.margin = min(self.margin, gaps.min().item())
        return result


def randomize(model) -> None:
    """The usual initial weights are zeros, ones or very small, and would hide a tensor that is misread."""
    for name, weight in model.named_parameters():
        noise = torch.randn_like(weight)
        if weight.squeeze().ndim <= 1:
            weight.add_(0.3 * noise)
        else:
            weight.copy_(noise if "embed" in name else 1.5 * noise / weight.shape[-1] ** 0.5)
    for name, buffer in model.named_buffers():
        if name.endswith("correction_bias"):
            buffer.normal_(std=0.05)


def record(model) -> tuple[dict, torch.Tensor]:
    vocab = model.config.get_text_config().vocab_size
    tokens = torch.randint(vocab, (PROMPT_TOKENS,)).tolist()
    for _ in range(GREEDY_TOKENS):
        with ClosestChoice() as choices:
            logits = model(torch.tensor([tokens]), use_cache=False).logits[0]
        tokens.append(logits[-1].argmax().item())
    best = logits[PROMPT_TOKENS - 1 :].topk(2).values
    expected = {
        "tokens": tokens[:PROMPT_TOKENS],
        "greedy": tokens[PROMPT_TOKENS:],
        "vocab": vocab,
        "min_topk_margin": min(choices.margin, 1.0),
        "min_greedy_margin": (best[:, 0] - best[:, 1]).min().item(),
    }
    return expected, logits[:PROMPT_TOKENS]


def try_seed(config, seed: int, folder: Path) -> bool:
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    randomize(model)
    model.to(torch.bfloat16).save_pretrained(folder)
    # Loading it again makes the reference use exactly what the files hold.
    stored = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )
    expected, logits = record(stored)
    (folder / "expected.json").write_text(json.dumps({**expected, "seed": seed}) + "\n")
    logits.numpy().astype("<f4").tofile(folder / "logits.f32")
    return expected["min_topk_margin"] > MIN_TOPK_MARGIN and expected["min_greedy_margin"] > MIN_GREEDY_MARGIN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="a config.json with tiny sizes, and a vocab_size of 384")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--seeds", type=int, default=50, help="how many to try, until no choice is close to a tie")
    arguments = parser.parse_args()
    if arguments.out.exists():
        sys.exit(f"{arguments.out} already exists. Remove it, or name a new folder.")

    config = AutoConfig.for_model(**json.loads(arguments.config.read_text())).get_text_config()
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        if not any(try_seed(config, seed, Path(work)) for seed in range(arguments.seeds)):
            sys.exit("Every seed had a choice close to a tie. Raise --seeds, or use fewer experts or layers.")
        for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
            shutil.copy(TOKENIZER / name, work)
        shutil.copytree(work, arguments.out)


if __name__ == "__main__":
    main()
