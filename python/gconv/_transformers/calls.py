"""Turns a call of a model's `forward`, or of its encoder's, into calls of the stored methods."""

import uuid
from collections.abc import Collection
from typing import Any

from transformers import modeling_outputs
from transformers.utils import ModelOutput

from gconv._error import Code, Error
from gconv._transformers import cache, inputs
from gconv._transformers.manifest import ENCODE, ENCODED, START, STEP, Manifest
from gconv._transformers.runners import Runner

Arguments = dict[str, Any]


class Calls:
    def __init__(self, manifest: Manifest, runner: Runner, config: Any) -> None:
        self.manifest, self.runner, self._config = manifest, runner, config
        self._identity = uuid.uuid4().hex
        found = getattr(modeling_outputs, manifest.output_class, None)
        is_output = isinstance(found, type) and issubclass(found, ModelOutput)
        self._output_class: Any = found if is_output else ModelOutput

    def forward(self, arguments: Arguments) -> Any:
        given = _given(arguments)
        if STEP in self.manifest.inputs:
            results = self._decode(given)
        else:
            names = self.manifest.inputs[START]
            self._refuse_others(given, names)
            results = self.runner.run(START, inputs.complete_for_encoder(names, given))
        return self._packed(self._output_class(**results), arguments)

    def encode(self, arguments: Arguments) -> Any:
        given = _given(arguments)
        self._refuse_others(given, [*self.manifest.inputs[ENCODE], *self._ignored()])
        return self._packed(modeling_outputs.BaseModelOutput(self._encoded(given)), arguments)

    def _ignored(self) -> list[str]:
        return ["attention_mask"] if self._config.model_type == "whisper" else []

    def _encoded(self, given: Arguments) -> Any:
        completed = inputs.complete_for_encoder(self.manifest.inputs[ENCODE], given)
        return self.runner.run(ENCODE, completed)[ENCODED]

    def _decode(self, given: Arguments) -> Arguments:
        manifest, names = self.manifest, self.manifest.inputs[STEP]
        taken = [*names, *manifest.inputs.get(ENCODE, ()), *self._ignored(), "past_key_values"]
        self._refuse_others(given, taken)
        kv_cache = (
            given["past_key_values"] if "past_key_values" in given else cache.new_cache(manifest)
        )
        contents = cache.adopt(kv_cache, self._identity, self.runner, manifest)
        prefix = inputs.decoder_prefix(self._config)
        completed = inputs.complete_for_decoder(
            names, given, prefix, contents.length, manifest.positions
        )
        results = {}
        if ENCODED in names:
            encoded = given[ENCODED][0] if ENCODED in given else self._encoded(given)
            results["encoder_last_hidden_state"] = completed[ENCODED] = encoded
            if "attention_mask" in names:
                everything = encoded.new_ones(encoded.shape[:2])
                completed["attention_mask"] = given.get("attention_mask", everything).long()
        results |= self.runner.run(STEP if contents.length else START, completed, contents.cache)
        contents.rows, count = completed[f"{prefix}input_ids"].shape
        contents.length += count
        return results | ({"past_key_values": kv_cache} if given.get("use_cache", True) else {})

    def _refuse_others(self, given: Arguments, names: Collection[str]) -> None:
        for name, value in given.items():
            is_off = value is False or (
                name == inputs.KEPT and isinstance(value, int) and not value
            )
            if name not in names and name not in ("return_dict", "use_cache") and not is_off:
                problem = f"the saved {self.manifest.architecture} does not take {name}"
                raise Error(
                    Code.UNSUPPORTED, f"{problem}. It takes {', '.join(dict.fromkeys(names))}."
                )

    def _packed(self, output: Any, arguments: Arguments) -> Any:
        as_dict = arguments.get("return_dict")
        return (
            output
            if (self._config.return_dict if as_dict is None else as_dict)
            else output.to_tuple()
        )


def _given(arguments: Arguments) -> Arguments:
    return {name: value for name, value in arguments.items() if value is not None}
