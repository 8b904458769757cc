"""Full-size models for the tests and benchmarks, built once and kept in the build cache.

Usage: reference_models.py [NAME...]     prints each model's folder

A folder holds model.onnx, inputs.safetensors and expected.safetensors (onnxruntime's outputs).
"""

import functools
import hashlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from harness import assert_close, run_onnxruntime
from safetensors.numpy import save_file

MODELS = {}


def model(build):
    """Register a function that writes an ONNX file and returns inputs for it."""
    MODELS[build.__name__] = build
    return build


def text_inputs(batch, length):
    """Token ids for a BERT vocabulary, with the last eighth of each row masked out."""
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[:, length - length // 8 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def image_inputs():
    return {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def export(module, inputs, path, **options):
    """Export a module, and check the file against eager PyTorch."""
    import torch

    arguments = tuple(map(torch.from_numpy, inputs.values()))
    program = torch.onnx.export(
        module.eval(),
        arguments,
        input_names=list(inputs),
        output_names=["output_0"],
        verbose=False,
        **options,
    )
    program.save(path, external_data=False)
    with torch.no_grad():
        assert_close(run_onnxruntime(path, inputs)["output_0"], module(*arguments).numpy())
    return inputs


@model
def minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return text_inputs(1, 128)


@model
def resnet18_a1(path):
    import timm

    return export(timm.create_model("resnet18.a1_in1k", pretrained=True), image_inputs(), path)


def export_seeded(name, path, **options):
    import seeded_models

    module, inputs = seeded_models.build(name)
    return export(module, {key: tensor.numpy() for key, tensor in inputs.items()}, path, **options)


def seeded(*names):
    return {name: functools.partial(export_seeded, name) for name in names}


MODELS |= seeded("resnet18", "bert")
# Those that the benchmark's targets are set on.
BENCHMARKED = seeded("resnet18", "vit_tiny", "bert", "gpt2", "llama")
BENCHMARKED |= seeded("mobilenet_v2", "mobilenet_v3", "convnext_tiny", "whisper_encoder")
RECIPES = MODELS | BENCHMARKED
RECIPES["bert_any_length"] = functools.partial(
    export_seeded, "bert", dynamic_shapes=[{1: "length"}] * 2
)


def folder_of(name):
    """Return a model's folder, building it if this version of its recipe has not yet."""
    recipes = Path(__file__), Path(__file__).with_name("seeded_models.py")
    version = hashlib.sha256(b"".join(map(Path.read_bytes, recipes))).hexdigest()[:12]
    folder = Path(os.environ["GCONV_BUILD_CACHE"]) / f"models-{version}" / name
    if not (folder / "expected.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        inputs = RECIPES[name](folder / "model.onnx")
        save_file(inputs, folder / "inputs.safetensors")
        save_file(run_onnxruntime(folder / "model.onnx", inputs), folder / "expected.safetensors")
    return folder


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        print(folder_of(name))
