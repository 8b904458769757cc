"""A loaded model's graphs, and how a call of the root or of a child finds the one that fits."""

import functools
import inspect
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import torch
from torch import nn

from gconv import _ir as ir
from gconv._codegen import variants
from gconv._error import Code, Error
from gconv._loading import call_checks, forward, nodes
from gconv._loading.outlining import Outline
from gconv._model import module_calls, module_state, train_overrides
from gconv._model.compile_settings import Compiler
from gconv._model.machine_code import Piece
from gconv._model.module_calls import CallTable, Kind, ModuleCall
from gconv._storage import tensor_codec
from gconv._torch import backends

_generating = threading.RLock()


class _Key(NamedTuple):
    position: int  # Of a function.
    dtype: ir.DType | None  # What the model is converted to, if that changes the function.


class _DtypeChoice(NamedTuple):
    dtypes: list[torch.dtype]  # The one that a converted graph is for, or those that have one.
    is_converted: bool


def weight_paths(function: ir.Function, state: ir.State) -> dict[ir.ValueId, str]:
    weights = (weight for graph in function.graphs for weight in graph.weights)
    return {weight.value: state.entries[weight.entry].name for weight in weights}


@dataclass(eq=False)
class Program:
    """Copies of a module, and all its children, share this."""

    functions: list[ir.Function]  # Each variant of each method.
    weights: list[dict[ir.ValueId, str]]  # For each function, its weights' paths in the module.
    # By a module's path: its compiler, its training flag when saved, and what any trace read of it.
    compilers: dict[str, Compiler] = field(default_factory=dict)
    training: dict[str, bool] = field(default_factory=dict)
    reads: dict[str, set[str]] = field(default_factory=dict)
    overrides: dict[str, train_overrides.Overrides] = field(default_factory=dict)
    # Whether a graph has a check for each dtype that it depends on. If not, no dtype may change.
    checks_dtypes: bool = True
    compiles: bool = True  # If not, the compilers are only kept, to be saved again.

    def __post_init__(self) -> None:
        # The file's machine code, which a pickle leaves out, and whether the caller trusts it.
        self.pieces: list[Piece] = []
        self.trusts_pieces = False
        self.tables = [
            module_calls.decode(function) or CallTable([self.flat_call(position)], {})
            for position, function in enumerate(self.functions)
        ]
        self.devices = nodes.movable_devices(self.functions)
        self._generators: dict[_Key, forward.Generator] = {}
        self._children: dict[str, list[_Variant]] = defaultdict(list)
        for key in self._keys(range(len(self.functions))):
            for call in self.graph_calls(self.tables[key.position])[1:]:
                make = functools.partial(self._make_child, key, call)
                self._children[call.path].append(self._variant(key, call, make))
        self._children = dict(self._children)
        by_name = variants.positions_by_method(self.functions)
        self.methods = {name: self._method(name, positions) for name, positions in by_name.items()}

    def call(self, path: str, module: nn.Module, args: Any, kwargs: Any) -> Any:
        """Call a module that has no `forward` among its methods."""
        if not path:
            raise Error(Code.UNSUPPORTED, f"forward was not saved. Call {list(self.methods)}.")
        if path not in self._children:
            problem = f"{path!r} cannot be called, since the file has no graph of its call alone"
            remedy = "Save it as a model of its own, or load the model with into=."
            raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")
        remedy = "Only the calls that the whole model made of it are stored."
        return _run(self._children[path], path, remedy, (module, *args), kwargs)

    def signature(self, path: str) -> inspect.Signature | None:
        """The parameters that a child's first call has names for."""
        if path not in self._children:
            return None
        kind, listed = inspect.Parameter, []
        for each in self._children[path][0].call.parameters:
            passing = kind.KEYWORD_ONLY if each.keyword_only else kind.POSITIONAL_OR_KEYWORD
            default = kind.empty if each.default is ir.ABSENT else nodes.decode(each.default)
            listed.append(kind(each.name, passing, default=default))
        return inspect.Signature([*listed, kind("_others", kind.VAR_KEYWORD)])

    @staticmethod
    def graph_calls(table: CallTable) -> list[ModuleCall]:
        return [call for call in table.calls if call.kind == Kind.GRAPH]

    def flags(self, function: ir.Function, call: ModuleCall) -> call_checks.Flags:
        if function.mode == ir.Mode.ANY:
            return []
        training, flags = function.mode == ir.Mode.TRAIN, []
        for route in (route for route, names in call.reads.items() if "training" in names):
            path = module_state.join(call.path, route)
            is_saved_mode = training == self.training.get("", training)
            flag = (
                self.training.get(path, training) if is_saved_mode else self.flag_in(training, path)
            )
            flags.append((call_checks.route(route), flag))
        return flags

    def flag_in(self, mode: bool, path: str) -> bool:
        """What `train(mode)` gives a module. A variant for the other mode was traced with that."""
        return mode != (path in train_overrides.left_behind(self.overrides, mode))

    def flat_call(self, position: int) -> ModuleCall:
        """A flat graph is one call, which read all that any did."""
        function, weights = self.functions[position], self.weights[position]
        reads = {path: sorted(names) for path, names in self.reads.items()}
        used = {
            v for graph in function.graphs for x in graph.nodes for v in x.arguments(ir.ValueId)
        }
        used.update(result.value for graph in function.graphs for result in graph.results)
        routes = {value: [path] for value, path in weights.items() if value in used}
        return ModuleCall("", reads=reads, weights=routes)

    def _keys(self, positions: Iterable[int]) -> Iterator[_Key]:
        for position in positions:
            dtypes = dict.fromkeys([None, *(each.dtype for each in self.tables[position].changes)])
            yield from (_Key(position, dtype) for dtype in dtypes)

    def _generator(self, key: _Key) -> forward.Generator:
        if key not in self._generators:
            function = self.functions[key.position]
            # Compiling a module compiles its `forward`, and none of its other methods.
            is_forward = function.name.name in ("", ir.FORWARD)
            compilers = self.compilers if self.compiles else {}
            self._generators[key] = forward.Generator(
                Outline(function, self.tables[key.position], key.dtype),
                self,
                functools.partial(self.flags, function),
                {path: each for path, each in compilers.items() if path or is_forward},
                self.devices,
                checks_dtypes=self.checks_dtypes,
            )
        return self._generators[key]

    def _make_child(self, key: _Key, call: ModuleCall, *, only_check: bool) -> Any:
        return self._generator(key).make_child(call, only_check=only_check)

    def _variant(self, key: _Key, call: ModuleCall, make: Callable[..., Any]) -> "_Variant":
        function = self.functions[key.position]
        changed = {each.dtype for each in self.tables[key.position].changes}
        dtypes = [tensor_codec.decode_dtype(x) for x in ([key.dtype] if key.dtype else changed)]
        choice = _DtypeChoice(dtypes, is_converted=bool(key.dtype))
        return _Variant(call, function.mode, choice, self.flags(function, call), make)

    def _method(self, name: str, positions: list[int]) -> Any:
        def make(key: _Key, *, only_check: bool) -> Callable[..., Any]:
            return self._generator(key).make_method(name, only_check=only_check)

        found = [
            self._variant(key, self.tables[key.position].calls[0], functools.partial(make, key))
            for key in self._keys(positions)
        ]
        for position in positions[1:]:
            nodes.require_callable(self.functions[position])
        if len(found) == 1:
            return found[0].run
        remedy = variants.advice(name)

        def method(*args: Any, **kwargs: Any) -> Any:
            return _run(found, name, remedy, args, kwargs)

        # torch.compile keeps only a few graphs for each code object.
        method.__code__ = method.__code__.replace(co_name=name)
        return functools.wraps(found[0].run)(method)

    def __deepcopy__(self, memo: object) -> "Program":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, tuple(getattr(self, each.name) for each in fields(self))


class _Variant:
    """One graph of a method or of a child. Its code is generated when it is first called."""

    def __init__(
        self,
        call: ModuleCall,
        mode: ir.Mode,
        choice: _DtypeChoice,
        flags: call_checks.Flags,
        make: Callable[..., Any],
    ) -> None:
        self.call, self.choice, self.flags = call, choice, flags
        self.training = None if mode == ir.Mode.ANY else mode == ir.Mode.TRAIN
        self._check: Any = None
        self._run: Any = None

        @backends.run_while_compiling
        def generate(only_check: bool) -> None:
            if self._check if only_check else self._run:
                return
            with _generating:
                if only_check:
                    self._check = self._check or make(only_check=True)
                else:
                    self._run = self._run or make(only_check=False)

        self._generate = generate

    @property
    def check(self) -> Any:
        self._generate(True)
        return self._check

    @property
    def run(self) -> Any:
        self._generate(False)
        return self._run


def _float_dtype(module: nn.Module, arguments: list[Any]) -> torch.dtype | None:
    """What the module seems to have been converted to. The graph checks each dtype that matters."""
    for each in itertools.chain(module.parameters(), arguments):
        if torch.is_tensor(each) and each.is_floating_point():
            return each.dtype
    return None


def _run(found: list[_Variant], name: str, remedy: str, args: Any, kwargs: Any) -> Any:
    """A variant for the other mode serves too, unless its own code depends on the mode."""
    module = args[0]
    if any(each.choice.dtypes for each in found):
        dtype = _float_dtype(module, [*args, *kwargs.values()])
        found = [x for x in found if (dtype in x.choice.dtypes) == x.choice.is_converted]
    fitting = [each for each in found if call_checks.flags_hold(module, each.flags)]
    preferred = [each for each in fitting if each.training in (None, module.training)]
    closest = [each for each in found if each.training in (None, module.training)] or found
    return variants.run_first_fitting(
        preferred or fitting or closest[:1], name, remedy, args, kwargs
    )
