"""Runs a model and its graph on the example, for a branch that no trace can take."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from gconv._capture.tracing import ModelTracer, Trace
from gconv._model import snapshots
from gconv._torch import fx_nodes


def agrees(tracer: ModelTracer, trace: Trace) -> bool:
    """Whether both give the same results, and leave the same state, but for rounding."""
    program, module, leaves = trace.program, tracer.module, trace.config.leaves
    weights = {**program.state_dict, **program.constants}
    specs = program.graph_signature.input_specs
    operands = [*(weights[spec.target] for spec in specs if spec.target is not None), *leaves]
    # A copy of every parameter would double the model's memory.
    written = set(map(fx_nodes.base_of, filter(fx_nodes.writes_operand, program.graph.nodes)))
    pairs = zip(program.graph.find_nodes(op="placeholder"), operands, strict=True)
    held = snapshots.contained([leaves, *map(vars, module.modules())])
    state = [x for x in held if torch.is_tensor(x) and not isinstance(x, nn.Parameter)]
    state += (operand for node, operand in pairs if node in written)
    # Attention kernels differ in the random numbers that they draw for dropout.
    with sdpa_kernel(SDPBackend.MATH) if module.training else contextlib.nullcontext():
        actual = _outcome(lambda: program.graph_module(*operands), state)
        expected = _outcome(lambda: tracer.run(leaves), state)
    values = filter(torch.is_tensor, (node.meta.get("val") for node in program.graph.nodes))
    epsilons = (torch.finfo(x.dtype).eps for x in values if x.is_floating_point())
    tolerance = min(max(epsilons, default=0) ** 0.5, 0.1)
    pairs = zip(actual, expected, strict=False)
    return len(actual) == len(expected) and all(_is_near(*pair, tolerance) for pair in pairs)


def _outcome(call: Callable[[], Any], state: list[torch.Tensor]) -> list[torch.Tensor]:
    """Return copies of the call's tensors and of the state after it, and then undo the call."""
    before = [tensor.detach().clone() for tensor in state]
    try:
        with (
            torch.random.fork_rng({x.device for x in state if x.is_cuda}),
            # A graph leaves a no_grad block by setting the mode that its trace had there.
            torch.set_grad_enabled(torch.is_grad_enabled()),
        ):
            return [x.detach().clone() for x in (*call(), *state) if torch.is_tensor(x)]
    finally:
        for tensor, saved in zip(state, before, strict=True):
            if not _is_near(tensor, saved, 0):
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data.copy_(saved)


def _is_near(actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if actual.equal(expected) or not (expected.is_floating_point() or expected.is_complex()):
        return actual.equal(expected)
    # The median, so that one huge element does not widen the tolerance for the rest.
    scale = expected[expected != 0].abs().nanmedian().nan_to_num(0, 0).item()
    return bool(actual.isclose(expected, tolerance, tolerance * scale, equal_nan=True).all())
