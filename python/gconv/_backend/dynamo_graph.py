"""A graph as torch.compile hands it to a backend, and its capture into the IR."""

import contextlib
import copy
import inspect
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn
from torch.export import Dim

from gconv import _ir as ir
from gconv._capture import module_graph, to_ir, tracing
from gconv._capture.arguments import Arguments, Call
from gconv._error import Code, Error
from gconv._storage import tensor_codec
from gconv._torch import backends, dispatcher, exporter, fx_nodes, symbolic

# What Dynamo puts around the user's names, as in l_self_modules_fc_parameters_weight_.
_DECORATION = re.compile(r"^[lg]_(self_)?|(?<![^_])(modules|parameters|buffers)_|_+$")
# A submodule's path, after the variable that Dynamo found it from, as in L['self'].fc.
_MODULE_PATH = re.compile(r"[LG]\['\w+'\]\.(.*)")
# The operations that export can trace on a float whose value it does not know.
_ARITHMETIC = {"add", "div", "iadd", "imul", "isub", "itruediv", "mul", "neg", "sub", "truediv"}


class DynamoGraph:
    """A copy of the graph, with the autocast and grad modes at its making. It keeps no input."""

    def __init__(
        self, module: fx.GraphModule, substitutes: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        """A capture calls `substitutes` in place of the functions that have their names."""
        self.substitutes = substitutes or {}
        # A backend may rewrite the graph that it is given.
        self.module, self.graph = module, copy.deepcopy(module.graph)
        self.inputs = [node for node in self.graph.nodes if node.op == "placeholder"]
        outputs: Any = self.graph.output_node().args[0]
        self.outputs = list(outputs)
        # Dynamo passes a float that may change as a tensor, of which the graph only takes the item.
        self.numbers = {i for i, node in enumerate(self.inputs) if _is_wrapped_number(node)}
        self.fixed_numbers = {
            i for i in self.numbers if not _is_only_arithmetic_operand(self.inputs[i])
        }
        self.autocasts = tracing.outer_autocasts()
        self.grad_enabled = torch.is_grad_enabled()

    def grad_enabled_afterwards(self) -> bool:
        settings = (n.args[0] for n in self.graph.nodes if n.target is fx_nodes.SET_GRAD_ENABLED)
        return bool([self.grad_enabled, *settings][-1])

    def capture(self, values: Sequence[Any], *, dynamic: bool) -> tuple[ir.Module, dict[str, int]]:
        """Return the module, and by the name of each of its inputs, its position among `values`.

        If `dynamic`, the sizes and numbers that Dynamo made dynamic stay so, except for
        `fixed_numbers`. The rest are fixed at what `values` has.
        """
        replay = _Replay(self, values, dynamic)
        positions = replay.passed
        leaves = [
            values[i].detach() if torch.is_tensor(values[i]) else values[i] for i in positions
        ]
        shapes = [_dynamic_shapes_of(self.inputs[i]) for i in positions] if dynamic else None
        signature = _signature([self.inputs[i].name for i in positions])
        arguments = Arguments(signature, Call(tuple(leaves), {}, shapes, ()))
        writer = tensor_codec.Writer()
        with (
            module_graph.reported_as_unsupported(),
            backends.outside_compilation(),
            tracing.autocasting(tracing.outer_autocasts(), enabled=False),
        ):
            tracer = tracing.Tracer(replay, arguments)
            trace = tracer.export(tracer.declared)
            function, inputs = to_ir.to_function(trace, arguments, writer)
        _refuse_random_numbers(function)
        for node in (node for graph in function.graphs for node in graph.nodes):
            path = _MODULE_PATH.fullmatch(node.module_path)
            node.module_path = path[1] if path else ""
            node.source = "" if node.source.startswith(Path(__file__).name) else node.source
        at = {each.name: i for each, i in zip(arguments.parameters, positions, strict=True)}
        return ir.Module([function], writer.state), {n: at[x.path[0]] for n, x in inputs.items()}


def _refuse_random_numbers(function: ir.Function) -> None:
    """A compiled model must obey torch.manual_seed, which gconv's generators know nothing of."""
    nodes = [node for graph in function.graphs for node in graph.nodes]
    used = {value for node in nodes for value in function.uses(node)}
    used |= {result.value for graph in function.graphs for result in graph.results}
    for node in nodes:
        matters = node.op.name.endswith("_") or not used.isdisjoint(node.outputs)
        if matters and dispatcher.always_draws_numbers(node.op):
            raise Error(Code.UNSUPPORTED, f"{node.op} needs PyTorch's random numbers")


def _is_wrapped_number(node: fx.Node) -> bool:
    return bool(node.users) and all(user.target == "item" for user in node.users)


def _is_only_arithmetic_operand(node: fx.Node) -> bool:
    """Whether a number is only an operand of arithmetic, and never a setting such as `eps`."""
    return all(
        getattr(user.target, "__name__", user.target) in {"item", *_ARITHMETIC}
        and (torch.is_tensor(fx_nodes.example_of(user)) or _is_only_arithmetic_operand(user))
        for user in node.users
    )


@dataclass
class _Number:
    """Takes the place of a wrapped number."""

    value: float

    def item(self) -> float:
        return self.value


def _dynamic_shapes_of(node: fx.Node) -> Any:
    """The input's part of export's dynamic_shapes."""
    example = fx_nodes.example_of(node)
    if torch.is_tensor(example):
        return {
            axis: Dim.AUTO for axis, size in enumerate(example.shape) if _is_dynamic(size)
        } or None
    return Dim.AUTO


def _is_dynamic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not symbolic.size_text(size).lstrip("-").isdigit()


def _signature(names: list[str]) -> inspect.Signature:
    """Return parameters with these names, without Dynamo's decorations."""
    taken = {"self", *keyword.kwlist}
    plain = (_DECORATION.sub("", name.lower()) for name in names)
    unique = (to_ir.unique_name(n if n.isidentifier() else f"input_{n}", taken) for n in plain)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in unique])


class _Replay(nn.Module):
    """Runs the graph on the inputs at the positions in `passed`, and supplies the others."""

    def __init__(self, graph: DynamoGraph, values: Sequence[Any], dynamic: bool) -> None:
        super().__init__()
        examples = [fx_nodes.example_of(node) for node in graph.inputs]
        axes = {
            symbolic.size_text(size): (position, axis)
            for position, example in reversed(list(enumerate(examples)))
            for axis, size in enumerate(getattr(example, "shape", ()))
        }
        self.passed: list[int] = []
        constants: dict[int, Any] = {}
        sizes: dict[int, tuple[int, int]] = {}  # By the position and axis of a tensor that has it.
        for position, (node, value) in enumerate(zip(graph.inputs, values, strict=True)):
            if torch.is_tensor(value):
                if position in (graph.fixed_numbers if dynamic else graph.numbers):
                    constants[position] = _Number(value.item())
                else:
                    self.passed.append(position)
            elif not (dynamic and node.users and _is_dynamic(examples[position])):
                constants[position] = value
            elif axis := axes.get(symbolic.size_text(examples[position])):
                sizes[position] = axis
            else:
                self.passed.append(position)
        no_grad = not graph.grad_enabled and any(getattr(v, "requires_grad", 0) for v in values)

        def forward(*passed: Any) -> tuple[Any, ...]:
            inputs = dict(zip(self.passed, passed, strict=True)) | constants
            inputs |= {at: inputs[tensor].shape[axis] for at, (tensor, axis) in sizes.items()}
            interpreter = _Interpreter(
                graph.module, graph.graph, graph.substitutes, graph.grad_enabled
            )
            with contextlib.ExitStack() as modes:
                for device, dtype in graph.autocasts:
                    modes.enter_context(exporter.autocast_as_written(device, dtype))
                if no_grad:
                    modes.enter_context(torch.no_grad())
                with fx.traceback.preserve_node_meta():
                    return tuple(interpreter.run(*(inputs[i] for i in sorted(inputs))))

        self.forward = forward


class _Interpreter(fx.Interpreter):
    """Enters and leaves modes as `with` blocks do, which is how export tells their regions."""

    def __init__(
        self,
        module: fx.GraphModule,
        graph: fx.Graph,
        substitutes: Mapping[str, Callable[..., Any]],
        grad_enabled: bool,
    ) -> None:
        super().__init__(module, graph=graph)
        self.extra_traceback = False
        self._substitutes, self._grad_enabled = substitutes, grad_enabled
        self._grad_mode, self._in_grad_mode = contextlib.ExitStack(), False
        self._autocasts: list[contextlib.ExitStack] = []

    def run(self, *args: Any, **options: Any) -> Any:
        try:
            return super().run(*args, **options)
        finally:
            for block in (self._grad_mode, *reversed(self._autocasts)):
                block.close()

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if target is fx_nodes.ENTER_AUTOCAST:
            self._autocasts.append(contextlib.ExitStack())
            self._autocasts[-1].enter_context(exporter.autocast_as_written(*args))
            return self._autocasts[-1]
        if target is fx_nodes.EXIT_AUTOCAST:
            return args[0].close()
        if target is fx_nodes.SET_GRAD_ENABLED:
            self._grad_mode.close()
            self._in_grad_mode = args[0] != self._grad_enabled
            if self._in_grad_mode:
                self._grad_mode.enter_context(torch.enable_grad() if args[0] else torch.no_grad())
            return None
        name = getattr(target, "__name__", "")
        if name == "tag_activation_checkpoint":
            return self._callable(args[0])(*args[1:])
        if target is torch.ops.higher_order.cond:
            predicate, *branches, operands = args
            closed = (_closed_over_numbers(self._callable(each), operands) for each in branches)
            return target(predicate, *closed, tuple(x for x in operands if type(x) is not int))
        return self._substitutes.get(name, target)(*args, **kwargs)

    def _callable(self, region: fx.GraphModule) -> Callable[..., Any]:
        grad_enabled = self._grad_enabled != self._in_grad_mode
        return _Interpreter(region, region.graph, self._substitutes, grad_enabled).run


def _closed_over_numbers(branch: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Export takes no plain integer as an operand of `cond`."""

    def closed(*others: Any) -> Any:
        rest = iter(others)
        return branch(*(x if type(x) is int else next(rest) for x in operands))

    return closed
