"""Gives results the gradients that the original's had, or refuses where the file lacks one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.utils.checkpoint

from gconv._error import Code, Error

Tensors = Sequence[torch.Tensor]


def checkpoint(
    preserves_rng: bool, stops_early: bool, body: Callable[..., Any], *inputs: Any
) -> Any:
    return torch.utils.checkpoint.checkpoint(
        body, *inputs, use_reentrant=False, preserve_rng_state=preserves_rng, early_stop=stops_early
    )


def with_backward(
    results: Tensors, sources: Tensors, saved: Tensors, backward: Callable[..., Tensors]
) -> Any:
    """`backward` takes a gradient for each result and then `saved`, and gives the sources'."""
    rest = [each.detach() for each in (*results, *saved)]
    return _StoredBackward.apply(backward, len(sources), len(results), *sources, *rest)  # type: ignore[no-untyped-call]


class _StoredBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, backward: Any, sources: int, results: int, *tensors: Any) -> Any:
        context.stored = backward
        context.save_for_backward(*tensors[sources + results :])
        return tuple(each.detach() for each in tensors[sources : sources + results])

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        if torch.is_grad_enabled():
            problem = "a file keeps only the first derivative of an autograd.Function"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. For create_graph, load the model with into=."
            )
        operands = *gradients, *context.saved_tensors
        return None, None, None, *context.stored(*operands), *(None for _ in operands)


def refuse_backward(result: torch.Tensor, sources: Sequence[torch.Tensor], cause: str) -> Any:
    """Return `result`, but have it raise if a gradient flows from it, or should to a source."""
    if not torch.is_grad_enabled() or not any(x.requires_grad for x in (result, *sources)):
        return result
    # torch.compile takes no tensor twice.
    distinct = [x for i, x in enumerate(sources) if all(x is not y for y in (result, *sources[:i]))]
    return _RefusedBackward.apply(cause, result, *distinct)  # type: ignore[no-untyped-call]


def _fail(gradient: torch.Tensor, cause: str) -> torch.Tensor:
    problem = f"the gradient goes through {cause}, which is Python code that a file does not keep"
    raise Error(Code.UNSUPPORTED, f"{problem}. To train the model, load it with into=.")


# As an operator it raises when the backward pass runs, and not when torch.compile traces that.
_library = torch.library.Library("gconv", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("fail_backward(Tensor gradient, str cause) -> Tensor")  # type: ignore[no-untyped-call]
_library.impl("fail_backward", _fail, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
_library.impl("fail_backward", lambda gradient, cause: gradient.new_empty(()), "Meta")  # type: ignore[no-untyped-call]


class _RefusedBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, cause: str, *tensors: torch.Tensor) -> torch.Tensor:
        context.cause, context.types = cause, [(x.shape, x.dtype, x.device) for x in tensors]
        return tensors[0].detach()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        never = torch.ops.gconv.fail_backward(gradient, context.cause)
        return None, *(
            never.to(device, dtype).expand(shape) for shape, dtype, device in context.types
        )
