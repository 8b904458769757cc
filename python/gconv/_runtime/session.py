"""Runs a model on gconv's own runtime."""

import copy
import functools
import io
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import check_ops, variants
from gconv._codegen.calling_convention import CallingConvention
from gconv._codegen.source import SourceBuilder, as_tuple, variable
from gconv._error import Code, Error
from gconv._runtime import carry as carried
from gconv._runtime import forks, gpu
from gconv._storage import files, plain_data


class Session:
    """A model, ready to run on one device. It needs no torch, and threads may share it.

    A model from PyTorch is called as it was there. An ONNX model takes its inputs in order or by
    name, and returns its output, or a tuple if it has several. Either takes a dict by name.
    Tensors are NumPy arrays, lists, numbers or anything with `__dlpack__`; results are torch
    tensors if any input is one, and arrays if not. They stay on the session's GPU if any input is
    there. A sequence is a list of tensors, an empty optional is None, and strings are arrays of
    objects.

    `carry` maps the name of an output to that of the input which it becomes in the next call, as a
    decoder's present becomes its past. Both leave the call, and start empty.

    A copy or a pickle has the same model, and all that calls have written or carried so far.

    `trust_kernels` runs the machine code that `gconv compile` stored in the archive. `tf32` lets
    a GPU's f32 matmuls and convolutions round their operands to 10 bits of mantissa, and
    `tf32_convolutions` decides that for convolutions alone. `capture` replays cuBLAS's and cuDNN's
    calls as a CUDA graph too; while one is captured, no other thread may synchronise the device.
    """

    __module__ = "gconv"

    def __init__(
        self,
        path: files.Readable,
        *,
        device: str = "cpu",
        threads: int | None = None,
        trust_kernels: bool = False,
        tf32: bool = False,
        carry: Mapping[str, str] | None = None,
        tf32_convolutions: bool | None = None,
        capture: bool = False,
    ) -> None:
        options = {
            "threads": threads or 0,
            "trust_kernels": trust_kernels,
            "tf32": tf32,
            "tf32_convolutions": tf32_convolutions,
            "capture": capture,
            "carry": carried.checked(carry),
        }
        self._runtime = _Runtime(_Model(path), str(device), options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._runtime.call(ir.FORWARD, *args, **kwargs)

    @property
    def methods(self) -> Mapping[str, Callable[..., Any]]:
        """Each entry point by name. They share the weights, and the buffers that calls write."""
        runtime = self._runtime
        bound = {name: functools.partial(runtime.call, name) for name in runtime.methods}
        return types.MappingProxyType(bound)

    def reset(self) -> None:
        """Empty what is carried, and give each buffer its stored value again."""
        self._runtime.__setstate__([])

    def __copy__(self) -> "Session":
        """Sharing buffers would let the copy's calls change the original's results."""
        return copy.deepcopy(self)


class _Model:
    """The model, which copies share. A pickle holds all of it, since its file may be replaced."""

    def __init__(self, source: files.Readable) -> None:
        self.module = files.open_model(source)

    def __deepcopy__(self, memo: object) -> "_Model":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        archive = io.BytesIO()
        with files.destination(archive, None) as local:
            self.module.save(local, False, False, 0, None)
        return _Model, (archive.getvalue(),)


class _Runtime:
    def __init__(self, model: _Model, device: str, options: dict[str, Any]) -> None:
        self._arguments, self._lock = (model, device, options), forks.Lock()
        self._carries = bool(carry := options["carry"])
        with self._lock.held():
            self._session = _native.Session(model.module, gpu.prepare(device), **options)
        self._functions = functions = [
            carried.without_carried(each, model.module.result_names(i), carry) if carry else each
            for i, each in enumerate(model.module.interfaces())
        ]
        by_name = variants.positions_by_method(functions)
        self.methods = {name: _make_method(name, functions, at) for name, at in by_name.items()}
        self._taking_dicts = {
            name for name, at in by_name.items() if any(_starts_with_dict(functions[i]) for i in at)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock.held():
            return _Runtime, self._arguments, self._session.export_state()

    def __setstate__(self, buffers: list[Any]) -> None:
        tensors: list[Any] = []
        for name, (dtype, shape, data) in buffers:
            tensors.append((name, (dtype, shape, _native.Storage(data))))
        with self._lock.held():
            self._session.import_state(tensors)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name not in self.methods:
            problem = f"{name} was not saved"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. Call session.methods of {list(self.methods)}."
            )
        if len(args) == 1 and isinstance(args[0], Mapping) and name not in self._taking_dicts:
            return self.methods[name](self, **_join_by_name(args[0], kwargs))
        return self.methods[name](self, *args, **kwargs)

    def _run(self, inputs: Sequence[tuple[str, Any]], position: int = 0) -> list[tuple[str, Any]]:
        from gconv._runtime import arrays

        tensors: list[Any] = [(name, arrays.to_native(name, value)) for name, value in inputs]
        with self._lock.held():
            outputs = self._session.run(tensors, function=position)
        for_torch = any(arrays.is_torch(value) for _, value in inputs)
        return [(name, arrays.from_native(output, for_torch)) for name, output in outputs]

    def _by_name(self, position: int, values: Sequence[Any]) -> dict[str, Any]:
        function = self._functions[position]
        names = (function.values[value].name for value in function.body.inputs)
        return dict(zip(names, values, strict=True))

    def _check_carried(self, position: int, *values: Any) -> None:
        """Raise unless a variant takes these inputs together with the carried ones."""
        from gconv._runtime import arrays

        if self._carries:
            inputs = self._by_name(position, values).items()
            tensors: list[Any] = [(name, arrays.to_native(name, value)) for name, value in inputs]
            with self._lock.held():
                self._session.check(tensors, position)

    def _run_flat(self, position: int, *values: Any) -> list[Any]:
        from gconv._runtime import arrays

        function, inputs = self._functions[position], self._by_name(position, values)
        results = function.body.results
        outputs = self._run(list(inputs.items()), position)
        for name, written in outputs[len(results) :]:
            arrays.overwrite(name, inputs[name], written)
        return [
            output.item() if function.values[result.value].type.kind in ir.NUMBERS else output
            for result, (_, output) in zip(results, outputs, strict=False)
        ]


def _starts_with_dict(function: ir.Function) -> bool:
    """Whether a dict that is passed alone is the first argument, rather than all of them."""
    parameters = function.signature.parameters if function.signature else []
    first = next((each.tree for each in parameters if not each.keyword_only), None)
    kinds = plain_data.Kind.DICT, plain_data.Kind.OBJECT
    return isinstance(first, ir.Collection) and first.kind in kinds


def _join_by_name(given: Mapping[Any, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        if not isinstance(name, str) or name in kwargs:
            problem = "is given twice" if name in kwargs else "is not a name. Key the dict by names"
            raise Error(Code.INVALID_INPUT, f"input {name!r} {problem}")
    return {**given, **kwargs}


class _OnnxCall:
    """Passes sequences and optionals as the several named tensors that the library takes."""

    def __init__(self, function: ir.Function) -> None:
        inputs = {value: function.values[value] for value in function.body.inputs}
        defaulted = {weight.value for weight in function.body.weights}
        self._required = [value.name for key, value in inputs.items() if key not in defaulted]
        self._types = {value.name: _unwrap_optional(value.type) for value in inputs.values()}
        self._outputs = [function.values[result.value].name for result in function.body.results]

    def __call__(self, runtime: _Runtime, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(self._required):
            raise Error(Code.INVALID_INPUT, f"{len(args)} inputs were given, for {self._required}")
        given = [*zip(self._required, args, strict=False), *kwargs.items()]
        parts = iter(runtime._run([part for pair in given for part in self._flatten(*pair)]))
        results = [_unflatten(name, parts) for name in self._outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def _flatten(self, name: str, value: Any) -> list[tuple[str, Any]]:
        from gconv._runtime import arrays

        if value is None:
            return []
        declared = self._types.get(name)
        if declared is None:
            return [(name, value)]  # The library knows a sequence's parts, and refuses the rest.
        if declared.kind != ir.TypeKind.LIST:
            return [(name, arrays.as_array(value, ir.Value(name, declared)))]
        if not isinstance(value, list | tuple):
            message = f"input {name!r} is a sequence. Pass a list, not {type(value).__name__}."
            raise Error(Code.INVALID_INPUT, message)
        each = ir.Value(name, declared.element[0])
        elements = [(f"{name}[{i}]", arrays.as_array(item, each)) for i, item in enumerate(value)]
        return elements or [(f"{name}[length]", 0)]


def _unwrap_optional(declared: ir.Type) -> ir.Type:
    return declared.element[0] if declared.kind == ir.TypeKind.OPTIONAL else declared


def _unflatten(name: str, parts: Iterator[tuple[str, Any]]) -> Any:
    part, value = next(parts)
    if part == name:
        return value
    if part == f"{name}[keys]":
        return [dict(zip(value.tolist(), row, strict=True)) for row in next(parts)[1].tolist()]
    if part == f"{name}[present]":
        return _unflatten(name, parts) if value else None
    return [next(parts)[1] for _ in range(int(value))]


class _Variant(NamedTuple):
    check: Callable[..., None]
    run: Callable[..., Any]


def _make_method(
    name: str, functions: list[ir.Function], positions: list[int]
) -> Callable[..., Any]:
    if functions[positions[0]].signature is None:
        return _OnnxCall(functions[positions[0]])
    positions = variants.in_saved_mode(functions, positions)
    if len(positions) == 1:
        return _generate(name, functions[positions[0]], positions[0])
    found = [
        _Variant(
            _generate(name, functions[i], i, only_checks=True), _generate(name, functions[i], i)
        )
        for i in positions
    ]
    remedy = variants.advice(name)
    return lambda *args, **kwargs: variants.run_first_fitting(found, name, remedy, args, kwargs)


def _generate(
    method: str, function: ir.Function, position: int, *, only_checks: bool = False
) -> Callable[..., Any]:
    from gconv._runtime import arrays

    source, inputs = SourceBuilder(), function.body.inputs
    assert function.signature is not None
    convention = CallingConvention(
        source,
        function,
        function.signature,
        is_tensor=lambda value: hasattr(value, "shape"),
        decode=lambda datum: plain_data.decode(datum, arrays.decode_constant),
        convert=arrays.as_array,
    )
    with source.function(convention.header()) as name:
        arguments = as_tuple([source.refer(position), *map(variable, inputs)])
        if only_checks:
            convention.check_arguments()
            for value in inputs:
                declared = source.refer(function.values[value])
                source.add(source.call(arrays.check_dtype, variable(value), declared))
            check_ops.add_to_session(source, function)
            source.add(f"_m0._check_carried{arguments}")
        else:
            convention.take_arguments()
            check_ops.add_to_session(source, function)
            results = as_tuple(variable(result.value) for result in function.body.results)
            source.add(f"{results} = _m0._run_flat{arguments}")
            convention.return_results()
    source.define()
    return convention.finish(source.globals[name], method)
