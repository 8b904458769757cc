"""Full-size PyTorch models with seeded weights. Nothing is downloaded."""

import functools
import hashlib
import os
from pathlib import Path

import timm
import torch
import transformers
from architectures import liven
from safetensors.torch import save_file


class Text(torch.nn.Module):
    """Takes and returns plain tensors, so that the export loads without transformers."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, input_ids, attention_mask):
        return self.inner(input_ids=input_ids, attention_mask=attention_mask)[0]


def vision(name):
    x = torch.randn(1, 3, 224, 224)
    return liven(timm.create_model(name), (x,))[0], {"x": x}


def text(kind, length, **options):
    kind = getattr(transformers, kind)
    inner = kind(kind.config_class(use_cache=False, **options))
    ids = torch.randint(inner.config.vocab_size, (1, length))
    mask = torch.ones_like(ids)
    mask[:, length - length // 8 :] = 0
    return liven(Text(inner), ())[0], {"input_ids": ids, "attention_mask": mask}


MODELS = {
    "resnet18": functools.partial(vision, "resnet18"),
    "vit_tiny": functools.partial(vision, "vit_tiny_patch16_224"),
    "bert": functools.partial(
        text, "BertModel", 128, hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
    "gpt2": functools.partial(text, "GPT2LMHeadModel", 64, n_layer=6),
    "llama": functools.partial(
        text,
        "LlamaForCausalLM",
        64,
        vocab_size=8000,
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
    ),
}


class Listener(torch.nn.Module):
    """The encoder of a Whisper of the tiny size."""

    def __init__(self):
        super().__init__()
        config = transformers.WhisperConfig(decoder_layers=0)
        self.encoder = transformers.WhisperModel(config).encoder

    def forward(self, features):
        return self.encoder(features)[0]


# Models that only the benchmark of running needs.
FURTHER_MODELS = {
    "mobilenet_v2": functools.partial(vision, "mobilenetv2_100"),
    "mobilenet_v3": functools.partial(vision, "mobilenetv3_large_100"),
    "convnext_tiny": functools.partial(vision, "convnext_tiny"),
    "whisper_encoder": lambda: (liven(Listener(), ())[0], {"features": torch.randn(1, 80, 3000)}),
}


def build(name):
    """Return a module in eval mode, and its inputs by name."""
    torch.manual_seed(0)
    return (MODELS | FURTHER_MODELS)[name]()


def folder_of(name):
    """Return a folder in the build cache with model.pt2, its inputs and eager's outputs."""
    version = hashlib.sha256(Path(__file__).read_bytes() + torch.__version__.encode()).hexdigest()
    folder = Path(os.environ["GCONV_BUILD_CACHE"]) / f"programs-{version[:12]}" / name
    if not (folder / "expected.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        module, inputs = build(name)
        torch.export.save(torch.export.export(module, (*inputs.values(),)), folder / "model.pt2")
        save_file(inputs, folder / "inputs.safetensors")
        with torch.no_grad():
            save_file({"output_0": module(**inputs).contiguous()}, folder / "expected.safetensors")
    return folder
