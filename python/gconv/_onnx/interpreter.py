"""Runs a plan. torch.compile traces through it, and is left with the helpers' operators."""

import types
from typing import Any

import torch

from gconv._error import Code, Error
from gconv._onnx import precision, sizes
from gconv._onnx.plan import Block, Call
from gconv._onnx.sizes import Sizes
from gconv._onnx.support.core import on_one_device, require

Values = dict[int, Any]


class Interpreter:
    """One call of a model. `dtype` is the float dtype that replaces the file's, if any does."""

    def __init__(self, tensors: Values, device: torch.device, dtype: torch.dtype | None) -> None:
        self._tensors, self._device, self._dtype = tensors, device, dtype

    def results(self, block: Block, given: Values) -> Any:
        """Return the block's result, or a tuple if it has several."""
        results = tuple(self._tensor(x) for x in self._run(block, given))
        return results[0] if len(results) == 1 else results

    def _run(self, block: Block, given: Values) -> list[Any]:
        # An input that is not given has its weight as a default, or else is an absent optional.
        values: Values = dict.fromkeys(block.inputs)
        values.update({value: self._tensors[tensor] for value, tensor in block.weights})
        values.update(given)
        for step in block.steps:
            inputs = [None if value is None else values[value] for value in step.inputs]
            if isinstance(step.callee, Block):
                outputs = self._run(step.callee, _by_position(step.callee, inputs))
            else:
                outputs = self._call(step.callee, inputs, values)
            for value, output in zip(step.outputs, outputs, strict=False):
                if value is not None:
                    values[value] = output
            for value in step.last_uses:
                values.pop(value, None)
        return [values[value] for value in block.results]

    def _call(self, call: Call, inputs: list[Any], values: Values) -> list[Any]:
        if call.op in sizes.MEASURES:
            return [sizes.MEASURES[call.op](*inputs, **call.attributes)]
        inputs = [_as_taken(call, position, x) for position, x in enumerate(inputs)]
        stored = {name: self._tensors[tensor] for name, tensor in call.tensors.items()}
        if call.op in sizes.FACTORIES and all(isinstance(x, Sizes) for x in inputs):
            return [sizes.FACTORIES[call.op](*inputs, self._device)]
        if call.op in sizes.RULES and _are_sizes(call, inputs, stored):
            result = sizes.RULES[call.op](*inputs, **call.attributes, **stored)
            if result is not None:
                return [result]

        inputs = [self._tensor(x) for x in inputs]
        keywords = {name: self._tensor(x) for name, x in stored.items()}
        keywords.update({name: _Region(self, x, values) for name, x in call.regions.items()})
        keywords.update(call.attributes)
        if self._dtype is None or not precision.reaches(call.op, inputs, self._dtype):
            return _call_helper(call, inputs, keywords)
        outputs = _call_helper(call, *precision.adapted(call.op, inputs, keywords, self._dtype))
        return [precision.converted(y, self._dtype) for y in outputs]

    def _tensor(self, x: Any) -> Any:
        return x.tensor(self._device) if isinstance(x, Sizes) else x


def _call_helper(call: Call, inputs: list[Any], keywords: dict[str, Any]) -> list[Any]:
    helper = call.helper
    try:
        result = helper.function(*on_one_device(tuple(inputs)), **keywords, **helper.context)
        outputs = list(result) if isinstance(result, tuple) else [result]
        require(call.outputs <= len(outputs), f"{call.outputs} outputs")
    except NotImplementedError as error:
        raise Error(Code.UNSUPPORTED, f"{call.title} cannot run in PyTorch: {error}") from error
    return outputs


def _by_position(block: Block, inputs: list[Any] | tuple[Any, ...]) -> Values:
    return dict(zip(block.inputs, inputs, strict=False))


def _as_taken(call: Call, position: int, x: Any) -> Any:
    """Give a helper Python's integers wherever it takes them."""
    if isinstance(x, Sizes) and position in call.helper.lists:
        return x.items
    if isinstance(x, Sizes) and position in call.helper.numbers and len(x.items) == 1:
        return x.items[0]
    return x


def _are_sizes(call: Call, inputs: list[Any], stored: dict[str, Any]) -> bool:
    return all(isinstance(x, Sizes) for x in stored.values()) and all(
        x is None or isinstance(x, list if position in call.helper.lists else Sizes)
        for position, x in enumerate(inputs)
    )


class _Region:
    """A branch or the body of a loop, as the function that a helper takes."""

    def __init__(self, interpreter: Interpreter, block: Block, outer: Values) -> None:
        self._interpreter, self._block, self._outer = interpreter, block, outer

    def __call__(self, *inputs: Any) -> Any:
        given = {**self._outer, **_by_position(self._block, inputs)}
        return self._interpreter.results(self._block, given)

    @property
    def __annotations__(self) -> dict[str, Any]:  # type: ignore[override]
        """A loop with no iterations takes its results' types from here."""
        return {"return": types.GenericAlias(tuple, self._block.result_types)}
