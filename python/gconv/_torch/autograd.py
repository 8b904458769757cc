"""Runs the parts of an autograd.Function apart, while a model is traced."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import checkpoint

# What `checkpoint` calls if it is not reentrant. It yields once, while the function runs.
_GENERATOR = "_checkpoint_without_reentrant_generator"
CHECKPOINT_GENERATOR = _GENERATOR + "_impl" * hasattr(checkpoint, f"{_GENERATOR}_impl")
_SIGNATURE = inspect.signature(getattr(checkpoint, CHECKPOINT_GENERATOR))


def checkpoint_settings(*args: Any, **kwargs: Any) -> tuple[bool, bool] | None:
    """Of that generator's arguments, `preserve_rng_state` and `early_stop`, if they say it all."""
    (bound := _SIGNATURE.bind(*args, **kwargs)).apply_defaults()
    given, stops_early = bound.arguments, checkpoint._enable_checkpoint_early_stop
    if given["context_fn"] is not checkpoint.noop_context_fn:
        return None
    return given["preserve_rng_state"], given["early_stop"] if stops_early is None else stops_early


def has_setup_context(function: Any) -> bool:
    return bool(torch.autograd.function._is_setup_context_defined(function.setup_context))


def has_own_backward(function: type) -> bool:
    """Whether its `backward` alone gives its gradient. torch's own may have hooks too."""
    is_transformed = torch._C._are_functorch_transforms_active()
    return not (is_transformed or function.__module__.startswith("torch."))


class StandIn(torch.autograd.Function):
    """Gives results the place in the autograd graph that another Function's would have."""

    @staticmethod
    def forward(real: Any, context: Any, function: Any, *operands: Any) -> Any:
        # Export does not see that a Function turns gradients off.
        with torch.no_grad():
            if has_setup_context(function):
                result = function.forward(*operands)
                function.setup_context(context, operands, result)
            else:
                result = function.forward(context, *operands)
        real.mark_dirty(*context.dirty_tensors)
        real.mark_non_differentiable(*context.non_differentiable)
        return result


def apply_with(context: Any, function: type, operands: Sequence[Any]) -> Any:
    return StandIn.apply(context, function, *operands)


@contextlib.contextmanager
def _outside_the_trace() -> Iterator[None]:
    from torch.utils._python_dispatch import _disable_current_modes

    with contextlib.ExitStack() as stack:
        for _ in range(torch._C._len_torch_function_stack()):
            stack.enter_context(torch.overrides._pop_mode_temporarily())
        stack.enter_context(_disable_current_modes())
        yield


def trace_apart(
    function: Callable[..., Any], results: list[Any], saved: list[Any]
) -> fx.GraphModule:
    """Trace a function of a gradient for each of these fake results, and of the saved tensors."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with _outside_the_trace(), results[0].fake_mode, torch.no_grad():
        inputs = [*map(torch.empty_like, results), *(each.detach() for each in saved)]
        return make_fx(lambda tensors: function(*tensors), pre_dispatch=True)(inputs)
