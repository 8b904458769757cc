"""Has Inductor build the machine code of one graph, and notes which calls that is right for."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import check_ops, formulas
from gconv._error import Code, Error
from gconv._loading import nodes, operators
from gconv._loading.precompiled import parts
from gconv._loading.precompiled.parts import Part
from gconv._model import machine_code, module_calls
from gconv._model.compile_settings import Compiler
from gconv._model.machine_code import Build, Package
from gconv._model.sizes import Sizes
from gconv._saving.common_sizes import USUAL_SIZE, Sizing
from gconv._storage import tensor_codec
from gconv._torch import aot_inductor, exporter, symbolic

_LAYOUT_PROPERTIES = "_base", "_is_view", "is_conj", "is_neg", "storage_offset"
REMEDY = "Save without precompile=True."


class _Generality(NamedTuple):
    axes: int | None  # How many of each input's leading axes may be dynamic, if not all.
    size_oblivious: bool  # Whether those may be 1.


# Inductor fails on some formulas of sizes, so these are tried in turn.
_GENERALITIES = [
    _Generality(None, size_oblivious=True),
    _Generality(None, size_oblivious=False),
    _Generality(1, size_oblivious=False),
    _Generality(0, size_oblivious=False),
]


class PieceBuilder:
    """Builds each compiled part of one function, for the sizes that its calls commonly have."""

    def __init__(
        self, function: ir.Function, state: ir.State, compilers: Mapping[str, Compiler]
    ) -> None:
        self._function, self._parts = function, parts.Split(function, compilers).parts
        device = parts.device_of(function)
        architecture = machine_code.architecture_of(device)
        if architecture is None:
            raise Error(Code.UNSUPPORTED, f"gconv cannot precompile for {device}. {REMEDY}")
        features = aot_inductor.processor_features()
        self.needs = architecture, aot_inductor.public_version(torch.__version__), tuple(features)
        self._orders, self._definitions = _axis_orders(function, state), Sizes(function).definitions
        self._package = Package(machine_code.global_settings(), {}, {})
        # Each one's name, shapes and guards, by its source. A model's blocks often have the same.
        self._libraries: dict[str, tuple[str, list[list[int | str]], list[str]]] = {}

    def pack(self, cases: list[Sizing]) -> _native.Storage:
        for part in self._parts:
            builds = self._package.parts[part.key] = []
            for sizes in cases:
                inputs = [self._example(value, sizes) for value in part.body.inputs]
                if not any(each.admits([x.shape for x in inputs]) for each in builds):
                    with _failure_explained(part):
                        builds.append(self._build(part, inputs))
                        if not builds[-1].admits([x.shape for x in inputs]):
                            raise ValueError("the example fails the guards of its own code")
        return _native.Storage(self._package.pack())

    def _example(self, value: ir.ValueId, sizes: Sizing) -> torch.Tensor:
        declared = self._function.values[value].type
        if declared.kind in ir.NUMBERS:
            wrapped: torch.Tensor = parts.wrap_input(self._number(value, sizes), declared.kind)
            return wrapped
        shape = [formulas.evaluate(str(size), sizes) for size in declared.shape or ()]
        order = self._orders.get(value, range(len(shape)))
        return torch.empty_strided(
            shape,
            machine_code.dense_strides(shape, order),
            dtype=tensor_codec.decode_dtype(declared.dtype),
            device=tensor_codec.decode_device(declared.device),
        )

    def _number(self, datum: ir.Datum, sizes: Sizing) -> Any:
        if isinstance(datum, ir.Collection):
            return [self._number(each, sizes) for each in datum.items]
        if not isinstance(datum, ir.ValueId):
            return datum
        found = self._definitions.get(datum, self._function.values[datum].type.name or USUAL_SIZE)
        if isinstance(found, ir.Node):
            return operators.resolve(found.op)[0](*(self._number(x, sizes) for x in found.inputs))
        return formulas.evaluate(str(found), sizes)

    def _build(self, part: Part, inputs: list[torch.Tensor]) -> Build:
        for generality in _GENERALITIES[:-1]:
            with contextlib.suppress(Exception):
                return self._build_as(generality, part, inputs)
        return self._build_as(_GENERALITIES[-1], part, inputs)

    def _build_as(self, generality: _Generality, part: Part, inputs: list[torch.Tensor]) -> Build:
        effects, options, values = _Effects(), _options_of(part), part.body.inputs
        pairs = list(zip(values, inputs, strict=True))
        dynamic = tuple(self._dynamic_axes(value, x, generality) for value, x in pairs)
        module, is_oblivious = _as_module(part, effects), generality.size_oblivious
        with torch.inference_mode(False), torch.no_grad(), exporter.quiet():
            program = exporter.export(module, tuple(inputs), (dynamic,), is_oblivious)
            layouts = [(x.dtype, x.device, x.shape, x.stride()) for x in inputs]
            key = repr([_code_of(program), layouts, dynamic, options, generality])
            if key not in self._libraries:
                with symbolic.size_oblivious(is_oblivious):
                    files = aot_inductor.build(program, tuple(inputs), options)
                conditions = symbolic.input_conditions(program, least=1 if is_oblivious else 2)
                name = str(len(self._package.libraries))
                self._package.libraries[name], self._libraries[key] = files, (name, *conditions)
        assert self._function.signature is not None
        stored = [i for i, value in enumerate(values) if value in self._function.signature.written]
        written = sorted({*effects.written, *stored})
        bases = (each for each in effects.views if each is not None)
        exact = range(len(values)) if _reads_layouts(part) else sorted({*written, *bases})
        orders = [list(self._orders.get(value, range(x.dim()))) for value, x in pairs]
        return Build(*self._libraries[key], orders, written, list(exact), effects.views)

    def _dynamic_axes(
        self, value: ir.ValueId, example: torch.Tensor, generality: _Generality
    ) -> dict[int, Any] | None:
        """With a size of 1, the example's strides would not show which depend on it."""
        declared = self._function.values[value].type
        sizes = ["n"] if declared.kind == ir.TypeKind.INT else declared.shape or []
        free = (i for i, size in enumerate(sizes[: generality.axes]) if isinstance(size, str))
        return {axis: torch.export.Dim.AUTO for axis in free if example.size(axis) > 1} or None


@dataclass
class _Effects:
    """What a part does to its inputs, in the terms of a Build."""

    written: list[int] = field(default_factory=list)
    views: list[int | None] = field(default_factory=list)


def _as_module(part: Part, effects: _Effects) -> nn.Module:
    """A part as a function of tensors alone. A call fills in the effects."""
    function, body = part.as_python(), part.body

    def forward(_: nn.Module, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        before = list(map(aot_inductor.version_of, inputs))
        with contextlib.ExitStack() as stack:
            for mode in (each for each in part.modes if each.op == module_calls.AUTOCAST):
                stack.enter_context(torch.autocast(*map(nodes.decode, mode.inputs)))
            results = function(*map(parts.unwrap_input, inputs, part.kinds(body.inputs)))
        tensors = list(map(parts.wrap_result, results, part.kinds(body.results)))
        effects.written = [
            i for i, x in enumerate(inputs) if aot_inductor.version_of(x) > before[i]
        ]
        effects.views = [_base_of(each, inputs) for each in tensors]
        pairs = zip(tensors, effects.views, strict=True)
        return tuple(x if base is None else parts.wrap_view(x) for x, base in pairs)

    module: nn.Module = type("Part", (nn.Module,), {"forward": forward})()
    return module


def _base_of(result: torch.Tensor, inputs: Sequence[torch.Tensor]) -> int | None:
    base = next((i for i, x in enumerate(inputs) if aot_inductor.are_aliases(x, result)), None)
    if base is not None and (
        result.dtype != inputs[base].dtype or result.is_conj() or result.is_neg()
    ):
        raise ValueError("a result reads an input's memory as other numbers")
    return base


def _code_of(program: torch.export.ExportedProgram) -> list[str]:
    """That of its graph, and of each branch and loop."""
    modules = program.graph_module.modules()
    return [each.code for each in modules if isinstance(each, torch.fx.GraphModule)]


def _options_of(part: Part) -> dict[str, Any]:
    arguments = part.compiler.arguments
    return aot_inductor.options_of(arguments["mode"], arguments["options"])


def _reads_layouts(part: Part) -> bool:
    def reads(node: ir.Node) -> bool:
        if node.op.name == check_ops.check_property.__name__:
            return node.inputs[1] in _LAYOUT_PROPERTIES
        words = "strid", "storage", "dense", "contiguous_", "is_contiguous", "resize", "set_"
        return any(word in node.op.name for word in words)

    return any(map(reads, parts.nodes_within(part.function, part.body.nodes)))


def _axis_orders(function: ir.Function, state: ir.State) -> dict[ir.ValueId, list[int]]:
    """The layouts that are known, each as its axes from outermost to innermost."""
    orders = {}
    for weight in function.body.weights:
        strides = state.tensors[state.entries[weight.entry].tensor].strides
        orders[weight.value] = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    for node in module_calls.preorder(function):
        if node.op.name == check_ops.check_dense.__name__:
            orders[node.inputs[0]] = nodes.decode(node.inputs[1])
    return orders


@contextlib.contextmanager
def _failure_explained(part: Part) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        place = repr(part.body.call.path) if part.body.call.path else "the model"
        cause = ": ".join([type(error).__name__, *str(error).strip()[:300].splitlines()[:1]])
        problem = f"Inductor cannot build {place} for {part.function.name.name} ({cause})"
        raise Error(Code.UNSUPPORTED, f"{problem}. {REMEDY}") from error
