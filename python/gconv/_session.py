"""Runs a model on gconv's own runtime."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from gconv import _files, _gpu, _native, _plain
from gconv import _ir as ir
from gconv._calling import Convention
from gconv._error import Code, Error
from gconv._source import Source, as_tuple, variable


class Session:
    """A model, ready to run on one device. It needs no torch, and threads may share it.

    A model from PyTorch is called as it was there. An ONNX model takes its inputs in order or by
    name, and returns its output, or a tuple if it has several. Tensors are NumPy arrays or
    anything with `__dlpack__`; results are torch tensors if any input is one, and arrays if not.
    They stay on the session's GPU if any input is there. A sequence is a list of tensors, an empty
    optional is None, and strings are arrays of objects.

    `trust_kernels` runs the machine code that `gconv compile` stored in the archive. `tf32` lets
    a GPU's f32 products and convolutions round their operands to 10 bits of mantissa.
    """

    __module__ = "gconv"

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str = "cpu",
        threads: int | None = None,
        trust_kernels: bool = False,
        tf32: bool = False,
    ) -> None:
        module = _files.open_model(path)
        if (device := str(device)) != "cpu":
            _gpu.find_libraries()
        self._session = _native.Session(module, device, threads or 0, trust_kernels, tf32)
        self._function = function = module.interface()
        signature = function.signature
        self._call = _generate(function, signature) if signature else _OnnxCall(function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self, *args, **kwargs)

    def _run(self, inputs: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
        from gconv import _arrays

        outputs = self._session.run([(name, _arrays.take(name, value)) for name, value in inputs])
        for_torch = any(_arrays.is_torch(value) for _, value in inputs)
        return [(name, _arrays.give(output, for_torch)) for name, output in outputs]

    def _run_flat(self, *values: Any) -> list[Any]:
        from gconv import _arrays

        function, results = self._function, self._function.body.results
        names = (function.values[value].name for value in function.body.inputs)
        inputs = dict(zip(names, values, strict=True))
        outputs = self._run(list(inputs.items()))
        for name, written in outputs[len(results) :]:
            _arrays.overwrite(name, inputs[name], written)
        return [
            output.item() if function.values[result.value].type.kind in ir.NUMBERS else output
            for result, (_, output) in zip(results, outputs, strict=False)
        ]


class _OnnxCall:
    """Passes sequences and optionals as the several named tensors that the library takes."""

    def __init__(self, function: ir.Function) -> None:
        inputs = {value: function.values[value] for value in function.body.inputs}
        defaulted = {weight.value for weight in function.body.weights}
        self._required = [value.name for key, value in inputs.items() if key not in defaulted]
        self._sequences = {value.name for value in inputs.values() if _is_sequence(value.type)}
        self._outputs = [function.values[result.value].name for result in function.body.results]

    def __call__(self, session: Session, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(self._required):
            raise Error(Code.INVALID_INPUT, f"{len(args)} inputs were given, for {self._required}")
        given = [*zip(self._required, args, strict=False), *kwargs.items()]
        parts = iter(session._run([part for pair in given for part in self._spread(*pair)]))
        results = [_regroup(name, parts) for name in self._outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def _spread(self, name: str, value: Any) -> list[tuple[str, Any]]:
        if value is None:
            return []
        if name not in self._sequences:
            return [(name, value)]
        if not isinstance(value, list | tuple):
            message = f"input {name!r} is a sequence. Pass a list, not {type(value).__name__}."
            raise Error(Code.INVALID_INPUT, message)
        elements = [(f"{name}[{i}]", element) for i, element in enumerate(value)]
        return elements or [(f"{name}[length]", 0)]


def _is_sequence(declared: ir.Type) -> bool:
    held = declared.element[0] if declared.kind == ir.TypeKind.OPTIONAL else declared
    return held.kind == ir.TypeKind.LIST


def _regroup(name: str, parts: Iterator[tuple[str, Any]]) -> Any:
    part, value = next(parts)
    if part == name:
        return value
    if part == f"{name}[present]":
        return _regroup(name, parts) if value else None
    return [next(parts)[1] for _ in range(int(value))]


def _generate(function: ir.Function, signature: ir.Signature) -> Any:
    from gconv import _arrays

    source = Source()
    convention = Convention(
        source,
        function,
        signature,
        is_tensor=lambda value: hasattr(value, "shape"),
        decode=lambda datum: _plain.decode(datum, _arrays.decode_constant),
        adopt=_arrays.adopt,
    )
    with source.function(convention.header()) as name:
        convention.take_arguments()
        results = as_tuple(variable(result.value) for result in function.body.results)
        source.add(f"{results} = _m0._run_flat{as_tuple(map(variable, function.body.inputs))}")
        convention.return_results()
    source.define()
    return convention.finish(source.globals[name], "forward")
