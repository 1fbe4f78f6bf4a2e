#!/usr/bin/env python3
"""Lists the tensors of a model at its real size, from its config.json alone, for test/fixtures/releases.

transformers gives the names and shapes that it would save, and llama.cpp's converter those of the GGUF. No weights are
made. Needs torch, transformers, and llama.cpp's folder and its gguf-py in PYTHONPATH.
"""

import argparse
import copy
import json
import math
import re
import tempfile
from pathlib import Path

import gguf
import torch
import transformers
from conversion import get_model_class
from transformers.core_model_loading import revert_weight_conversion

# Both programs see this many experts, which keeps them quick. The lists then get the real number.
FEW_EXPERTS = 2
EXPERT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts")
BY_EXPERT = re.compile(r"_exps|gate_inp|exp_probs|experts|router|\.gate\.|e_score")
VALUE_BYTES = {"I64": 8, "F32": 4, "BF16": 2}


def saved_shapes(config: dict) -> dict[str, list[int]]:
    config = copy.deepcopy(config)
    settings = transformers.AutoConfig.for_model(**{k: v for k, v in config.items() if k != "quantization_config"})
    text = settings.get_text_config()
    for key in EXPERT_KEYS:
        if getattr(text, key, None):
            setattr(text, key, FEW_EXPERTS)
    with torch.device("meta"):
        model = getattr(transformers, config["architectures"][0])(settings)
    tied = model.all_tied_weights_keys
    weights = {name: tensor for name, tensor in model.state_dict().items() if name not in tied}
    return {name: list(tensor.shape) for name, tensor in revert_weight_conversion(model, weights).items()}


def stored(name: str, shape: list[int], forms: argparse.Namespace):
    """The release's tensors for one of the model's, each as its name, type and shape."""
    for pattern, replacement in forms.rename:
        name = re.sub(pattern, replacement, name)
    stem = name.removesuffix(".weight")
    if forms.fp4 and re.search(forms.fp4, name):
        yield name, "I8", [shape[0], shape[1] // 2]
        yield f"{stem}.scale", "F8_E8M0", [shape[0], shape[1] // 32]
    elif forms.fp8 and re.search(forms.fp8, name):
        yield name, "F8_E4M3", shape
        grid = [math.ceil(size / 128) for size in shape]
        yield (f"{stem}.scale", "F8_E8M0", grid) if forms.fp4 else (f"{name}_scale_inv", "F32", grid)
    else:
        yield name, "I64" if "tid2eid" in name else "F32" if forms.f32 and re.search(forms.f32, name) else "BF16", shape


def write_holes(folder: Path, config: dict, tensors: list) -> None:
    header, end = {}, 0
    for name, dtype, shape in tensors:
        start, end = end, end + math.prod(shape) * VALUE_BYTES.get(dtype, 1)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    (folder / "config.json").write_text(json.dumps(config))
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)


def converted(folder: Path, config: dict) -> tuple[dict, list]:
    # Gemma's converter trims the embeddings to the tokenizer's size, and reads nothing else of it.
    vocabulary = {"model": {"vocab": {}}, "added_tokens": [0] * config.get("text_config", config)["vocab_size"]}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    converter = get_model_class(config["architectures"][0])
    converter.no_mtp = True
    model = converter(folder, gguf.LlamaFileType.MOSTLY_Q8_0, folder / "model.gguf")
    model.prepare_tensors()
    model.set_gguf_parameters()
    writer = model.gguf_writer
    settings = {key: field.value for key, field in writer.kv_data[0].items() if not key.startswith("tokenizer.")}
    return settings, [(name, info.dtype.name, list(info.shape)) for name, info in writer.tensors[0].items()]


def summary(tensors: list, experts: int) -> list[str]:
    """A line for each kind of tensor: its name with # for the layer and * for the expert, type, shape and layers."""
    kinds: dict[str, set[int]] = {}
    for name, dtype, shape in tensors:
        if BY_EXPERT.search(name):
            shape = [experts if size == FEW_EXPERTS else size for size in shape]
        name = re.sub(r"(?<=experts\.)\d+", "*", name)
        layer = re.search(r"(?<=layers\.)\d+|(?<=blk\.)\d+|(?<=blocks\.)\d+", name)
        kind = name[: layer.start()] + "#" + name[layer.end() :] if layer else name
        kinds.setdefault(f"{kind} {dtype} {'x'.join(map(str, shape))}", set()).update([int(layer[0])] if layer else [])
    return [f"{kind} {ranges(layers)}".rstrip() for kind, layers in kinds.items()]


def ranges(numbers: set[int]) -> str:
    firsts = sorted(n for n in numbers if n - 1 not in numbers)
    lasts = sorted(n for n in numbers if n + 1 not in numbers)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("out", type=Path)
    for form in ("fp8", "fp4", "f32"):
        parser.add_argument(f"--{form}", metavar="PATTERN", help=f"the tensors that the release stores in {form.upper()}")
    parser.add_argument("--rename", nargs=2, action="append", default=[], help="a pattern, and the release's name")
    parser.add_argument("--no-gguf", action="store_true", help="for a model that the converter does not know")
    arguments = parser.parse_args()

    config, small = (json.loads(arguments.config.read_text()) for _ in range(2))
    text = small.get("text_config", small)
    experts = max(text.get(key) or 0 for key in EXPERT_KEYS)
    text.update({key: FEW_EXPERTS for key in EXPERT_KEYS if text.get(key)})
    tensors = [tensor for item in saved_shapes(config).items() for tensor in stored(*item, arguments)]
    release = {"safetensors": {"settings": config, "tensors": summary(tensors, experts)}}
    if not arguments.no_gguf:
        with tempfile.TemporaryDirectory() as folder:
            write_holes(Path(folder), small, tensors)
            settings, listed = converted(Path(folder), config)
        settings.update({key: experts for key in settings if key.endswith(".expert_count") and experts})
        release["gguf"] = {"settings": settings, "tensors": summary(listed, experts)}
    arguments.out.write_text(json.dumps(release) + "\n")


if __name__ == "__main__":
    main()
