"""Exports a module as a function from flat leaves to flat leaves."""

import contextlib
import copy
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram

from gconv import _ir as ir
from gconv._capture import other_device
from gconv._capture.arguments import Arguments, Flattener
from gconv._capture.assumptions import Answers, Assumptions, Observer
from gconv._capture.call_recorder import CallRecorder
from gconv._capture.fingerprint import fingerprint
from gconv._capture.side_effects import SideEffects
from gconv._codegen import check_ops, formulas
from gconv._error import Code, Error
from gconv._model import module_state, snapshots
from gconv._model.snapshots import Snapshot
from gconv._storage import plain_data, tensor_codec
from gconv._torch import exporter, nn_internals, symbolic

# What the module's own paths start with in an exported program.
ROOT = "root"

# An observer changes torch's classes, and two at once would not leave them as they were.
_observing = threading.RLock()
_COMPRESSED_LAYOUTS = torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc
_SQUEEZES = torch.ops.aten.squeeze, torch.ops.aten.squeeze_, torch.ops.aten.squeeze_copy


@dataclass(frozen=True)
class TraceConfig(Answers):
    """What a module is exported with."""

    leaves: list[Any]
    shapes: list[Any]  # Each leaf's part of dynamic_shapes.
    grad_enabled: bool = True


@dataclass
class CallEffects:
    """What the traced call did, besides calling operators."""

    result: ir.Datum
    omitted: list[str]
    # The attributes that it assigned or altered, by path, each with its new value if that is plain.
    changed: dict[str, Any]


@dataclass
class Trace:
    program: ExportedProgram
    config: TraceConfig
    effects: CallEffects
    assumptions: Assumptions
    guards: list[str]
    ranges: dict[str, tuple[float, float]]

    def inputs(self) -> list[Any]:
        nodes = self.program.graph.find_nodes(op="placeholder")
        return [node.meta["val"] for node in nodes[len(nodes) - len(self.config.leaves) :]]

    def symbols(self) -> dict[str, int]:
        """The inputs' symbolic sizes, each with what it was in the example."""
        sizes = (size for value in self.inputs() for size in getattr(value, "shape", [value]))
        named = ((symbolic.size_text(size), size) for size in sizes)
        return {name: symbolic.concrete(size) for name, size in named if name.isidentifier()}

    def fingerprint(self, ones: Collection[str] = (), *, casts: bool = True) -> list[object]:
        """Equal for traces that compute alike when the symbols in `ones` are 1."""
        sizes = (size for value in self.inputs() for size in getattr(value, "shape", ()))
        shapes = [symbolic.size_with_ones(size, ones) for size in sizes]
        backwards = self.assumptions.backwards()
        # A NaN among the results is unequal to itself, but not as text.
        return [
            repr(self.effects.result),
            shapes,
            *fingerprint(self.program, backwards, ones, casts),
        ]


def outer_autocasts() -> list[tuple[str, torch.dtype]]:
    enabled = filter(torch.is_autocast_enabled, check_ops.AUTOCAST_DEVICES)
    return [(device, torch.get_autocast_dtype(device)) for device in enabled]


@contextlib.contextmanager
def autocasting(autocasts: list[tuple[str, torch.dtype]], *, enabled: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device, dtype in autocasts:
            stack.enter_context(torch.autocast(device, dtype, enabled))
        yield


def _fresh(value: Any) -> Any:
    """Return a new alias, since export marks its inputs and merges those that are one object."""
    if not torch.is_tensor(value):
        return value
    with torch.inference_mode(False):
        usable = value.clone() if value.is_inference() else value
        return usable.detach().requires_grad_(value.requires_grad)


class Tracer:
    """Exports one call of a module, as often as it is asked to."""

    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        self.module, self._arguments = module, arguments
        leaves = arguments.leaves
        for leaf in leaves:
            if torch.is_tensor(leaf.value) and leaf.value.layout in _COMPRESSED_LAYOUTS:
                name = ".".join(map(str, leaf.path))
                problem = f"the argument {name} is {leaf.value.layout}, which no graph can take"
                raise Error(Code.UNSUPPORTED, problem)
        self.declared = TraceConfig([_fresh(x.value) for x in leaves], [x.dynamic for x in leaves])

    def attempt(self, config: TraceConfig) -> Trace | None:
        with contextlib.suppress(Exception), exporter.quiet():
            return self.export(config)
        return None

    def export(self, config: TraceConfig) -> Trace:
        autocasts = outer_autocasts()
        calls: list[tuple[CallEffects, Assumptions]] = []

        def forward(flat: nn.Module, *inputs: Any) -> tuple[Any, ...]:
            root = flat.get_submodule(ROOT)
            buffers, before = _buffers(root), Snapshot(self.module.modules())
            # Export would record only the dtypes that an autocast around it leads to.
            with autocasting(autocasts, enabled=True), self._observed(root, config) as assumptions:
                result = self._arguments.invoke(root, inputs)
            outputs = Flattener(objects_as_records=True)
            tree = outputs.describe(result, ())
            changed = _changed_attributes(self.module, before)
            changed |= {name: ir.ABSENT for name in _buffers(root) if name not in buffers}
            calls.append((CallEffects(tree, outputs.omitted, changed), assumptions))
            return _write_back(root, buffers, [leaf.value for leaf in outputs.leaves])

        flat = type("Flat", (nn.Module,), {"forward": forward})()
        flat.add_module(ROOT, self.module)
        shapes = config.shapes
        declared = (tuple(shape or None for shape in shapes),) if any(shapes) else None
        with (
            autocasting(autocasts, enabled=False),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.set_grad_enabled(config.grad_enabled),
            snapshots.uncompiled(list(self.module.modules())),
        ):
            program = exporter.export(
                flat, tuple(map(_fresh, config.leaves)), declared, config.size_oblivious
            )
        guards = symbolic.guards(program) + _squeeze_guards(program)
        trace = Trace(program, config, *calls[-1], guards, symbolic.ranges(program))
        if config.size_oblivious and not all(
            formulas.holds(guard, trace.symbols()) for guard in guards
        ):
            raise ValueError("the example fails the guards of its own graph")
        return trace

    @contextlib.contextmanager
    def _observed(self, root: nn.Module, config: TraceConfig) -> Iterator[Assumptions]:
        yield Assumptions()


class ModelTracer(Tracer):
    """Traces a user's code, which may read and change anything that Python can reach."""

    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        super().__init__(module, arguments)
        self._side_effects = SideEffects([module])
        self._reads: dict[int, set[str]] = defaultdict(set)

    def names_read(self, module: nn.Module) -> set[str]:
        """What any trace so far has looked up in one of the modules."""
        return self._reads[id(vars(module))]

    def export(self, config: TraceConfig) -> Trace:
        with _observing, self._side_effects.without_leaked_fake_tensors():
            return super().export(config)

    def run(self, leaves: list[Any]) -> tuple[Any, ...]:
        """Call the model eagerly, and return what its graph would. Writes to tensors remain."""
        with (
            _observing,
            self._side_effects.without_leaked_fake_tensors(always=True),
            snapshots.uncompiled(list(self.module.modules())),
        ):
            buffers, outputs = _buffers(self.module), Flattener(objects_as_records=True)
            outputs.describe(self._arguments.invoke(self.module, leaves), ())
            return _write_back(self.module, buffers, [leaf.value for leaf in outputs.leaves])

    @contextlib.contextmanager
    def _observed(self, root: nn.Module, config: TraceConfig) -> Iterator[Assumptions]:
        calls_root = self._arguments.method == ir.FORWARD
        calls = CallRecorder(self.module, calls_root=calls_root, split=not config.same_object)
        observer = Observer(root, self._reads, config, calls)
        moved = other_device.translated(config.device, [*config.leaves, *root.parameters()])
        with self._side_effects.without_random_numbers(), moved, observer.watching():
            yield observer.assumptions


def _buffers(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_buffers(remove_duplicate=False))


def _changed_attributes(root: nn.Module, before: Snapshot) -> dict[str, Any]:
    return {
        module_state.join(path, name): _if_plain(vars(module).get(name, ir.ABSENT))
        for path, module in root.named_modules()
        for name in before.changed(module)
        if name not in nn_internals.MODULE_INTERNALS
    }


def _if_plain(value: Any) -> Any:
    try:
        plain_data.encode(value, tensor_codec.encode_constant)
    except plain_data.NotPlainError:
        return ir.ABSENT
    return copy.deepcopy(value)


def _write_back(
    module: nn.Module, buffers: dict[str, torch.Tensor], results: list[Any]
) -> tuple[Any, ...]:
    """Turn assignments to buffers, which export drops, into writes. Returns the results."""
    now = _buffers(module)
    writes = []
    for name, old in buffers.items():
        new = now.get(name)
        if new is None or (new is not old and (new.dtype, new.shape) != (old.dtype, old.shape)):
            problem = f"the call changes the dtype or the shape of the buffer {name}"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. Allocate it whole, and write to it in place."
            )
        if new is not old:
            writes.append((old, new.detach().clone()))
    written = [old.untyped_storage() for old, _ in writes]
    results = [
        value.clone()
        if torch.is_tensor(value) and written and value.untyped_storage() in written
        else value
        for value in results
    ]
    for old, new in writes:
        old.copy_(new)
    return tuple(results)


def _squeeze_guards(program: ExportedProgram) -> list[str]:
    """torch assumes without a guard that `squeeze` keeps a dynamic size."""
    guards = []
    for node in program.graph.nodes:
        if getattr(node.target, "overloadpacket", None) in _SQUEEZES:
            shape = node.args[0].meta["val"].shape
            axes = node.args[1] if len(node.args) > 1 else range(len(shape))
            for axis in ([axes] if isinstance(axes, int) else axes) if shape else ():
                size = shape[axis]
                if symbolic.is_backed_size(size):
                    guards.append(f"{symbolic.size_text(size)} != 1")
    return [guard for guard in dict.fromkeys(guards) if formulas.symbols_of(guard)]
