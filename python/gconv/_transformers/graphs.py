"""Modules whose methods are a model's calls on plain tensors, and examples for those."""

from typing import Any

import torch
import transformers
from torch import nn
from transformers.modeling_outputs import BaseModelOutput

from gconv._error import Code, Error
from gconv._torch import symbolic
from gconv._transformers import inputs as examples
from gconv._transformers.inputs import KEPT, Tensors
from gconv._transformers.manifest import (
    CROSS,
    ENCODE,
    ENCODED,
    LENGTH_AXIS,
    PRESENT,
    START,
    STEP,
    Manifest,
)

Examples = dict[str, tuple[Any, ...]]  # The arguments of each method.


class Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensors) -> Tensors:
        outputs = self.model(**inputs, return_dict=True)
        return {name: value for name, value in outputs.items() if torch.is_tensor(value)}

    def describe(self) -> tuple[Manifest, Examples]:
        inputs = _on_device(self.model, examples.for_encoder(self.model))
        output_class = type(self.model(**inputs, return_dict=True))
        return _manifest(self.model, {START: (inputs,)}, output_class), {START: (inputs,)}


class Generator(nn.Module):
    """Every layer keeps all its keys, and a sliding window is left to the model's mask."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def encode(self, inputs: Tensors) -> Tensors:
        return {ENCODED: self.model.get_encoder()(**inputs, return_dict=True).last_hidden_state}

    def forward(self, inputs: Tensors) -> dict[str, Any]:
        logits, own, cross = self._decode(inputs, [], [])
        return {"logits": logits, PRESENT: own, CROSS: cross}

    def step(
        self, inputs: Tensors, past: list[torch.Tensor], cross: list[torch.Tensor]
    ) -> dict[str, Any]:
        logits, own, _ = self._decode(inputs, past, cross)
        return {"logits": logits, PRESENT: own}

    def describe(self) -> tuple[Manifest, Examples]:
        """Also check that a prompt and a step give what the model does for both at once."""
        model, calls = self.model, Examples()
        names, prefix = examples.parameters_of(model), examples.decoder_prefix(model.config)
        if not {"past_key_values", f"{prefix}attention_mask"} <= set(names):
            raise Error(Code.UNSUPPORTED, "it takes no KV cache, or no attention mask")
        source: Tensors = {}
        if model.config.is_encoder_decoder:
            calls[ENCODE] = (
                encoded := _on_device(model, examples.for_encoder(model.get_encoder())),
            )
            source = self.encode(encoded) | {
                k: v for k, v in encoded.items() if k == "attention_mask"
            }
        ids = examples.tokens(model.config, examples.PROMPT + examples.STEP).to(model.device)

        def inputs_for(begin: int, end: int) -> Tensors:
            # These positions exist at any length that a trace tries.
            given = {
                f"{prefix}input_ids": ids[:, begin:end].clone(),
                KEPT: ids.new_tensor([0, 0, 0, -1]),
            }
            completed = examples.complete_for_decoder(names, given, prefix, begin, "count")
            return {name: value.contiguous() for name, value in completed.items()} | source

        calls[START] = (inputs_for(0, examples.PROMPT),)
        first = self.forward(*calls[START])
        calls[STEP] = inputs_for(examples.PROMPT, ids.shape[1]), first[PRESENT], first[CROSS]
        whole = self._call(inputs_for(0, ids.shape[1]), use_cache=False)
        if not first[PRESENT] or not _agree(self.step(*calls[STEP])["logits"], whole.logits):
            raise Error(Code.UNSUPPORTED, "it keeps more from step to step than keys and values")
        manifest = _manifest(model, calls, type(whole))
        manifest.present, manifest.cross = len(first[PRESENT]), len(first[CROSS])
        manifest.positions = self._find_positions(calls[START][0], prefix)
        return manifest, calls

    def _find_positions(self, inputs: Tensors, prefix: str) -> str:
        """Models differ in whether they count the padding, if they are given no positions."""
        name, mask = f"{prefix}position_ids", inputs[f"{prefix}attention_mask"].clone()
        if name not in inputs:
            return ""
        mask[:, 1:3] = 0
        padded = {k: v for k, v in inputs.items() if k != name} | {f"{prefix}attention_mask": mask}

        def last_logits(**positions: torch.Tensor) -> torch.Tensor:
            logits: torch.Tensor = self._call(padded | positions, use_cache=False).logits
            return logits[:, -1]

        own = last_logits()
        kinds = "count", "mask"
        fits = (x for x in kinds if last_logits(**{name: examples.positions(x, mask)}).equal(own))
        return next(fits, "")

    def _call(self, inputs: Tensors, **options: Any) -> Any:
        arguments: dict[str, Any] = dict(inputs)
        if ENCODED in inputs:
            arguments[ENCODED] = BaseModelOutput(last_hidden_state=inputs[ENCODED])
        return self.model(**arguments, **options, return_dict=True)

    def _tie_sizes(
        self, inputs: Tensors, past: list[torch.Tensor], cross: list[torch.Tensor]
    ) -> None:
        """A trace that knows which sizes go together has few guards, and no needless variants."""
        prefix = examples.decoder_prefix(self.model.config)
        batch, count = inputs[f"{prefix}input_ids"].shape
        length = past[0].shape[LENGTH_AXIS] if past else 0
        source = inputs[ENCODED].shape[1] if ENCODED in inputs else None
        wanted = {
            "attention_mask": source,
            f"{prefix}attention_mask": length + count,
            f"{prefix}position_ids": count,
            ENCODED: source,
        }
        ties = [(inputs[name], 1, size) for name, size in wanted.items() if name in inputs]
        ties += [(x, LENGTH_AXIS, length) for x in past] + [(x, LENGTH_AXIS, source) for x in cross]
        for tensor, axis, size in ties:
            symbolic.require_equal(tensor.shape[0], batch)
            symbolic.require_equal(tensor.shape[axis], size)

    def _decode(
        self, inputs: Tensors, past: list[torch.Tensor], cross: list[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor], list[torch.Tensor]]:
        self._tie_sizes(inputs, past, cross)
        caches = _as_cache(past), _as_cache(cross)
        cache = transformers.EncoderDecoderCache(*caches) if ENCODED in inputs else caches[0]
        logits = self._call(inputs, past_key_values=cache, use_cache=True).logits
        own, other = ([x for layer in c.layers for x in (layer.keys, layer.values)] for c in caches)
        return logits, own, other


class _Layer(transformers.DynamicLayer):  # type: ignore[misc]
    """Its base class starts by appending to an empty vector, which would be a copy in the graph."""

    is_initialized: bool

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if self.is_initialized:
            return super().update(keys, values, *args, **kwargs)
        self.keys, self.values, self.is_initialized = keys, values, True
        return keys, values


def _as_cache(tensors: list[torch.Tensor]) -> Any:
    cache = transformers.Cache(layer_class_to_replicate=_Layer)
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def _on_device(model: Any, inputs: Tensors) -> Tensors:
    return {name: value.to(model.device) for name, value in inputs.items()}


def _agree(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    actual, expected, epsilon = actual[:, -1], expected[:, -1], torch.finfo(actual.dtype).eps
    return bool((actual - expected).float().norm() <= 2 * epsilon**0.5 * expected.float().norm())


def _manifest(model: Any, calls: Examples, output_class: type) -> Manifest:
    inputs = {method: list(arguments[0]) for method, arguments in calls.items()}
    dtype = str(model.dtype).removeprefix("torch.")
    return Manifest(type(model).__name__, dtype, inputs, output_class.__name__)
