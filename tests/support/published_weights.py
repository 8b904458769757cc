"""Published weights, and ZipNN's treatment of them, for the tests and benchmark of compression."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from zipnn import ZipNN

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilgpt2": "distilbert/distilgpt2",
    "distilbert": "distilbert/distilbert-base-uncased",
    "distilbert-sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def published(model):
    return Path(hf_hub_download(MODELS[model], "model.safetensors"))


def cast(model, dtype, path):
    """Write the model's tensors to `path` with its floats in this dtype, and return them."""
    tensors = {
        name: tensor.to(DTYPES[dtype]) if tensor.is_floating_point() else tensor
        for name, tensor in load_file(published(model)).items()
    }
    save_file(tensors, path)
    return tensors


def zipnn(dtype, threads=0):
    """It takes bytes, and rearranges them in place as it compresses."""
    return ZipNN(bytearray_dtype=str(DTYPES[dtype]).removeprefix("torch."), threads=threads)
