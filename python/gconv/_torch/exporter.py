"""Calls torch.export, with patches that make it keep what it would otherwise lose."""

import contextlib
import importlib
import io
import warnings
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from gconv._torch import symbolic

_RECURRENT = ("gru", "lstm", "rnn_relu", "rnn_tanh")
CLOSES_GRAD_MODE = "gconv_closes"
# How many times each of these sets the grad mode on the way in.
_GRAD_CONTEXTS = {torch.no_grad: 1, torch.enable_grad: 1, torch.set_grad_enabled: 2}


def _annotated(leave: Any, count: int) -> Any:
    """Make an `__exit__` mark its node, which otherwise looks just like that of an `__enter__`."""
    from torch.fx.experimental.proxy_tensor import PreDispatchTorchFunctionMode

    def annotated(*arguments: Any) -> None:
        modes = torch.overrides._get_current_function_mode_stack()
        graphs = [m.tracer.graph for m in modes if isinstance(m, PreDispatchTorchFunctionMode)]
        lengths = [len(graph.nodes) for graph in graphs]
        leave(*arguments)
        for graph, length in zip(graphs, lengths, strict=True):
            if len(graph.nodes) > length:
                next(iter(reversed(graph.nodes))).meta[CLOSES_GRAD_MODE] = count

    return annotated


@contextlib.contextmanager
def _any_length(recurrent: Any) -> Iterator[None]:
    """Infer a recurrent layer's shapes from one step, since torch's loop would fix the length."""
    keys = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd
    unrolled = recurrent.py_kernels[keys[0]]

    def by_one_step(x: torch.Tensor, *arguments: Any) -> tuple[torch.Tensor, ...]:
        batch_first = arguments[-1]
        step = x.sum(1 if batch_first else 0, keepdim=True, dtype=x.dtype)
        output, *states = unrolled(step, *arguments)
        # It lies in memory step by step, which decides whether a later `contiguous()` is kept.
        order = (1, 0, 2) if batch_first else (0, 1, 2)
        whole = output.expand(*x.shape[:2], -1).permute(order)
        return whole.clone(memory_format=torch.contiguous_format).permute(order), *states

    kernels = recurrent.py_kernels | dict.fromkeys(keys, by_one_step)
    try:
        with patch.object(recurrent, "py_kernels", kernels):
            recurrent._dispatch_cache.clear()
            yield
    finally:
        recurrent._dispatch_cache.clear()


@contextlib.contextmanager
def _inner_compiles_skipped() -> Iterator[None]:
    """Skip nested torch.compile except for higher-order operators, as a newer torch does itself."""
    from torch._dynamo import config, eval_frame
    from torch._higher_order_ops import utils

    usual = eval_frame._callback_from_stance

    def callback(given: Any) -> Any:
        # Those operators turn this on around their own calls of torch.compile.
        wanted = hasattr(utils, "_in_hop_compile") or config.allow_empty_graphs
        return usual(given) if wanted else None

    with patch.object(eval_frame, "_callback_from_stance", callback):
        yield


def export(
    module: nn.Module, inputs: tuple[Any, ...], dynamic_shapes: Any, size_oblivious: bool
) -> torch.export.ExportedProgram:
    """Export, leaving the calls that enter and leave autocast and grad modes in the graph.

    torch's own passes for these drop a no_grad that is inside an autocast. With `size_oblivious`,
    sizes of 0 and 1 are not special.
    """
    with contextlib.ExitStack() as stack:
        for name in ("replace_autocast_with_hop_pass", "replace_set_grad_with_hop_pass"):
            owner = importlib.import_module(f"torch._export.passes.{name}")
            stack.enter_context(patch.object(owner, name, lambda *unchanged: unchanged))
        for context, count in _GRAD_CONTEXTS.items():
            stack.enter_context(
                patch.object(context, "__exit__", _annotated(context.__exit__, count))
            )
        for name in _RECURRENT:
            stack.enter_context(_any_length(getattr(torch.ops.aten, name).input))
        stack.enter_context(symbolic.size_oblivious(size_oblivious))
        stack.enter_context(_inner_compiles_skipped())
        stack.enter_context(warnings.catch_warnings())
        # Our caller reports the first itself, and the second is about a call that torch makes.
        warnings.filterwarnings("ignore", "The tensor attribute|You are calling torch.compile")
        return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes, strict=False)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """When an export fails, torch logs that, and prints the graph that it had so far."""
    from torch._subclasses import fake_tensor
    from torch.fx.experimental import symbolic_shapes

    with (
        contextlib.redirect_stderr(io.StringIO()),
        patch.object(fake_tensor.log, "disabled", new=True),
        patch.object(symbolic_shapes.log, "disabled", new=True),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        yield


def restores_grad_mode(node: torch.fx.Node) -> bool:
    """Whether the node ends a block such as `no_grad`, and so names the mode around that."""
    return CLOSES_GRAD_MODE in node.meta


def autocast_as_written(
    device: str, dtype: torch.dtype | None = None, enabled: bool = True, cache: bool | None = None
) -> torch.autocast:
    """As `torch.autocast`, which would disable itself for "cuda" where there is no GPU."""
    if device != "cuda":
        return torch.autocast(device, dtype, enabled, cache)
    context = torch.autocast(device, dtype, False, cache)
    context._enabled = enabled
    return context
