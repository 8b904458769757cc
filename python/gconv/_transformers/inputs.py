"""The inputs that a model's graphs take, and what stands for those that a caller leaves out."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import torch

from gconv._error import Code, Error

Tensors = dict[str, torch.Tensor]

KEPT = "logits_to_keep"
# The sizes of the examples differ, so that no trace takes two of them for one.
BATCH, PROMPT, STEP, SOURCE = 2, 7, 3, 5


def parameters_of(module: Any) -> Collection[str]:
    return inspect.signature(module.forward).parameters


def decoder_prefix(config: Any) -> str:
    return "decoder_" if config.is_encoder_decoder else ""


def tokens(config: Any, length: int) -> torch.Tensor:
    count = config.get_text_config(decoder=True).vocab_size
    return torch.randint(min(3, count - 1), count, (BATCH, length), generator=torch.Generator())


def for_encoder(encoder: Any) -> Tensors:
    """Return example inputs for a model without a KV cache, on the CPU."""
    config, name = encoder.config, encoder.main_input_name
    if name == "input_ids":
        example = {name: tokens(config, SOURCE)}
        if getattr(config, "type_vocab_size", 0):
            example["token_type_ids"] = torch.zeros_like(example[name])
    elif name == "pixel_values":
        size = getattr(config, "image_size", 224)
        sizes = (size, size) if isinstance(size, int) else size
        example = {name: _noise(encoder, getattr(config, "num_channels", 3), *sizes)}
    elif name == "input_values":
        example = {name: _noise(encoder, 8000)}
    elif config.model_type == "whisper":
        example = {name: _noise(encoder, config.num_mel_bins, 2 * config.max_source_positions)}
    else:
        raise Error(Code.UNSUPPORTED, f"gconv has no example for its input {name}")
    if name in ("input_ids", "input_values"):
        example["attention_mask"] = torch.ones_like(example[name], dtype=torch.long)
    return {key: value for key, value in example.items() if key in parameters_of(encoder)}


def _noise(model: Any, *sizes: int) -> torch.Tensor:
    return torch.randn(BATCH, *sizes, generator=torch.Generator()).to(model.dtype)


def positions(kind: str, mask: torch.Tensor) -> torch.Tensor:
    if kind == "mask":
        return (mask.cumsum(-1) - 1).clamp(min=0)
    if kind == "count":
        return torch.arange(mask.shape[1], device=mask.device).expand(mask.shape)
    raise Error(Code.INVALID_INPUT, "pass position_ids, which gconv cannot infer for this model")


def complete_for_encoder(names: Collection[str], given: Mapping[str, Any]) -> Tensors:
    main = next(iter(names))
    if main not in given:
        raise Error(Code.INVALID_INPUT, f"{main} is missing")
    inputs = {main: given[main] if given[main].is_floating_point() else given[main].long()}
    for name, default in ("attention_mask", 1), ("token_type_ids", 0):
        if name in names:
            value = given.get(name, torch.full_like(given[main], default))
            inputs[name] = _rows_of_integers(name, value)
    return inputs


def complete_for_decoder(
    names: Collection[str], given: Mapping[str, Any], prefix: str, past: int, kind: str
) -> Tensors:
    """`past` is the length of the KV cache, and `kind` the model's way to find positions."""
    if f"{prefix}input_ids" not in given:
        raise Error(Code.INVALID_INPUT, f"{prefix}input_ids is missing")
    ids = _rows_of_integers(f"{prefix}input_ids", given[f"{prefix}input_ids"])
    batch, length = ids.shape
    name = f"{prefix}attention_mask"
    mask = _rows_of_integers(name, given.get(name, ids.new_ones(batch, past + length)))
    if mask.shape != (batch, past + length):
        wanted = f"one for each of {past} cached and {length} new tokens, in {batch} rows"
        raise Error(Code.INVALID_INPUT, f"{name} has {list(mask.shape)} elements, not {wanted}")
    inputs = {f"{prefix}input_ids": ids, name: mask}
    if (name := f"{prefix}position_ids") in names:
        places = given[name] if name in given else positions(kind, mask)[:, past:]
        inputs[name] = _rows_of_integers(name, places).expand(batch, -1)
    if KEPT in names:
        kept = given.get(KEPT, 0)
        indices = torch.arange(length, device=ids.device)
        inputs[KEPT] = indices[-kept:] if isinstance(kept, int) else kept
    return inputs


def _rows_of_integers(name: str, value: torch.Tensor) -> torch.Tensor:
    if value.dim() != 2 or (value.is_floating_point() and not value.equal(value.round())):
        problem = f"{name} must be a matrix of integers, but is {value.dtype} {list(value.shape)}"
        raise Error(Code.INVALID_INPUT, problem)
    return value.long()
