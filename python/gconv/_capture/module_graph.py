"""Captures a module's graph: traces it with as many dynamic sizes as it allows, and probes it."""

import contextlib
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim

from gconv import _ir as ir
from gconv._capture import (
    call_table,
    check_nodes,
    guard_relaxation,
    markers,
    other_dtypes,
    probes,
    to_ir,
)
from gconv._capture.arguments import Arguments, Leaf
from gconv._capture.tracing import ModelTracer, Trace, TraceConfig
from gconv._error import Code, Error
from gconv._model import module_calls, module_state, snapshots
from gconv._storage import tensor_codec
from gconv._torch import exporter, fx_nodes, nn_internals, wrappers

_REMEDY = (
    "A model that is not one graph can be saved without examples, and loaded with "
    "gconv.load(path, into=YourModel())."
)

# Which axes to make dynamic, by their position and size. The first choice that works is taken.
_DYNAMIC_AXES = (
    lambda axis, size: True,
    lambda axis, size: size != 1 or axis == 0,  # A size of 1 may be there to broadcast.
    lambda axis, size: size != 1,
    lambda axis, size: axis < 2,  # A batch and a length.
    lambda axis, size: axis == 0,
)


@dataclass
class CapturedGraph:
    function: ir.Function
    writer: tensor_codec.Writer  # It has the module's state, and the graph's constants.
    reads: dict[str, set[str]]  # By a module's path, the names that the call looked up in it.
    example: dict[str, Leaf] | None  # The inputs that it was traced with, by name.
    omitted: list[str]  # A phrase for each thing that the graph does not keep.
    changed: list[str] = field(default_factory=list)  # The plain attributes that the call changes.
    needs_grad_mode: bool = False  # Whether it holds only in the one that it was traced in.
    sizes: dict[str, int] = field(default_factory=dict)  # What each symbol was in the trace.


def capture(
    module: nn.Module,
    arguments: Arguments,
    writer: tensor_codec.Writer,
    *,
    all_dynamic: bool,
    compiled: bool,
) -> list[CapturedGraph]:
    """Return the call's graph, and those for common sizes and the other grad mode if they differ.

    With `all_dynamic`, as many sizes are dynamic as the model and torch's exporter permit.
    """
    if nn_internals.global_hooks():
        problem = "a global module hook is registered, and the graph would keep what it does"
        raise Error(Code.UNSUPPORTED, f"{problem}. Remove it while the model is saved.")
    tracer = ModelTracer(module, arguments)

    def variants(trace: Trace, writer: tensor_codec.Writer) -> list[CapturedGraph]:
        first = probes.follow_eager(tracer, trace, compiled=compiled)
        _refuse_changed_tensor_attributes(module, first)
        is_relaxed = first.config.size_oblivious
        first, *others = guard_relaxation.relax_guards(tracer, first) if is_relaxed else [first]
        graphs = [_complete(tracer, first, arguments, writer.fork())]
        for other in others:
            with _left_out_on_failure():
                followed = probes.follow_eager(tracer, other, compiled=compiled)
                _refuse_changed_tensor_attributes(module, followed)
                graphs.append(_complete(tracer, followed, arguments, graphs[-1].writer.fork()))
        return graphs

    def complete(trace: Trace) -> list[CapturedGraph]:
        graphs = variants(trace, writer)
        if graphs[0].needs_grad_mode and not arguments.call.only_inference:
            with _left_out_on_failure():
                config = replace(trace.config, grad_enabled=not trace.config.grad_enabled)
                graphs += variants(tracer.export(config), graphs[-1].writer)
        return [graphs[0], *(replace(each, example=None) for each in graphs[1:])]

    declared = replace(
        tracer.declared,
        grad_enabled=torch.is_grad_enabled(),
        inference_mode=torch.is_inference_mode_enabled(),
    )
    for config in _dynamic_configs(declared) if all_dynamic else ():
        if trace := tracer.attempt(config):
            with contextlib.suppress(Error), reported_as_unsupported():
                return complete(trace)
    with reported_as_unsupported(_REMEDY):
        return complete(tracer.export(declared))


@contextlib.contextmanager
def _left_out_on_failure() -> Iterator[None]:
    """A call that needs the missing variant fails the checks of the others."""
    with contextlib.suppress(Error), reported_as_unsupported(), exporter.quiet():
        yield


def _dynamic_configs(declared: TraceConfig) -> Iterator[TraceConfig]:
    tried = []
    for is_dynamic in _DYNAMIC_AXES:
        shapes = [
            {axis: Dim.AUTO for axis, size in enumerate(leaf.shape) if is_dynamic(axis, size)}
            for leaf in declared.leaves
        ]
        if any(shapes) and shapes not in tried:
            tried.append(shapes)
            yield replace(declared, shapes=shapes, size_oblivious=True)


def _complete(
    tracer: ModelTracer, trace: Trace, arguments: Arguments, writer: tensor_codec.Writer
) -> CapturedGraph:
    module = tracer.module
    if only_inference := arguments.call.only_inference:
        trace, fixed_mode = probes.probe_for_inference(tracer, trace), True
    else:
        trace, fixed_mode = probes.probe(tracer, trace)
    # Code inside a branch or a loop runs unobserved, and may have read anything.
    unobserved = any(map(fx_nodes.calls_python_function, trace.program.graph.nodes))
    conversions = [] if unobserved or only_inference else other_dtypes.find(tracer, trace)
    check_nodes.add(trace.program.graph, trace.assumptions, tracer.declared.leaves)
    # No check could follow strides, or a hook on a gradient, into a child that is replaced.
    has_calls = not (unobserved or trace.assumptions.layouts or trace.assumptions.hooked)
    example = trace.symbols()
    recorder = trace.assumptions.recorder
    assert recorder is not None
    changes = call_table.mark_conversions(trace.program.graph, conversions) if has_calls else []
    spans = call_table.mark(trace.program.graph, recorder) if has_calls else []
    markers.surround(trace.program.graph, spans + recorder.checkpoints)
    function, inputs = to_ir.to_function(trace, arguments, writer)
    if has_calls:
        call_table.add_table(function, recorder, changes, writer.state, example)
    if fixed_mode:
        function.mode = ir.Mode.TRAIN if module.training else ir.Mode.EVAL
    reads = {
        path: tracer.names_read(each) | (module_state.member_names(each) if unobserved else set())
        for path, each in module_state.modules_by_path(module).items()
    }
    if arguments.method != ir.FORWARD and ir.FORWARD in reads[""]:
        reads[""].add(module_calls.INLINED)
    changed = list(map(wrappers.uncompiled_path, trace.effects.changed))
    omitted, needs_grad_mode = list(_omissions(trace)), trace.assumptions.grad_enabled is not None
    return CapturedGraph(
        function, writer, reads, inputs, omitted, changed, needs_grad_mode, example
    )


def _omissions(trace: Trace) -> Iterator[str]:
    yield from trace.effects.omitted
    for name in trace.effects.changed:
        yield f"{wrappers.uncompiled_path(name)} (a call's change to it)"
    for gradient in trace.assumptions.custom_gradients:
        if gradient.backward is None:
            yield f"{gradient.name} (a gradient in Python)"
    if trace.assumptions.hooked:
        yield "a hook on a tensor's gradient"


@contextlib.contextmanager
def reported_as_unsupported(remedy: str = "") -> Iterator[None]:
    """Turn whatever torch raises during a capture into an Error."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        message = f"cannot capture the graph{_place_of(error)} ({reason}). {remedy}"
        raise Error(Code.UNSUPPORTED, message.rstrip()) from error


def _place_of(error: Exception) -> str:
    """The function that was running, if it is the model's or one of torch's public ones."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if function == "export" and module.startswith("torch."):
            break
        is_library = module.partition(".")[0] in ("torch", "gconv", "sympy", "contextlib")
        if not is_library or module == "torch.nn.functional":
            return f" in {function}, line {line} of {Path(frame.f_code.co_filename).name}"
    return ""


def _refuse_changed_tensor_attributes(module: nn.Module, trace: Trace) -> None:
    """If the call replaces a tensor attribute, the graph would still read the first value."""
    program = trace.program
    constants = program.graph_signature.lifted_tensor_constants
    read = [program.constants[name].untyped_storage() for name in constants]
    for path in trace.effects.changed:
        owner, _, name = path.rpartition(".")
        held = snapshots.contained([vars(module.get_submodule(owner)).get(name)])
        if any(torch.is_tensor(value) and value.untyped_storage() in read for value in held):
            problem = f"the call reads the tensor attribute {path}, and changes it"
            raise Error(Code.UNSUPPORTED, f"{problem}. Register it as a buffer. {_REMEDY}")
