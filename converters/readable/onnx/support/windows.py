"""Convolutions, and the sliding window that they share with pools."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import Ints, as_ints, bordered, pick, with_unsigned
from .core import helper, require


class Window:
    """How a kernel moves over the spatial axes of x, from the attributes that say so."""

    def __init__(
        self,
        x: Tensor,
        kernel_shape: list[int],
        *,
        auto_pad: str = "NOTSET",
        pads: list[int] | None = None,
        strides: list[int] | None = None,
        dilations: list[int] | None = None,
        **others: Any,
    ) -> None:
        require(not others, f"the attributes {list(others)}")
        require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), repr(auto_pad))
        self.rank = rank = len(kernel_shape)
        require(1 <= rank <= 3 and x.dim() == rank + 2, f"{rank} axes of a rank of {x.dim()}")
        self.auto_pad = auto_pad
        self.sizes = list(x.shape[2:])
        self.strides = strides or [1] * rank
        self.dilations = dilations or [1] * rank
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel_shape, self.dilations, strict=True)]
        pads = pads if pads and auto_pad == "NOTSET" else [0] * (2 * rank)
        self.before, self.after = pads[:rank], pads[rank:]
        self.unreached = 0
        if auto_pad.startswith("SAME"):
            for i, (size, stride) in enumerate(zip(self.sizes, self.strides, strict=True)):
                reach = (math.ceil(size / stride) - 1) * stride + self.spans[i]
                self.share(i, max(reach - size, 0))
                self.unreached = max(self.unreached, size - reach)

    def share(self, axis: int, total: int) -> None:
        """Split the padding of one axis between its ends."""
        self.before[axis] = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.after[axis] = total - self.before[axis]

    def overhang(self, ceil_mode: int) -> list[int]:
        """How far past the padding a pool's last window reaches, if it starts before that."""
        require(self.unreached < 2, "SAME with long strides, on which runtimes differ")
        require(not ceil_mode or self.auto_pad != "VALID", "ceil_mode with VALID")
        lengths = [0] * self.rank
        for i in range(self.rank if ceil_mode else 0):
            room = self.before[i] + self.sizes[i] + self.after[i] - self.spans[i]
            start = math.ceil(room / self.strides[i]) * self.strides[i]
            inside = start < self.before[i] + self.sizes[i]
            lengths[i] = start - room if inside else start - room - self.strides[i]
        return lengths

    def apply(self, name: str, *operands: Any, **options: Any) -> Tensor:
        function = getattr(functional, f"{name}{self.rank}d")
        y: Tensor = function(*operands, stride=self.strides, dilation=self.dilations, **options)
        return y


@helper
def Conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    window = Window(x, list(weight.shape[2:]), **attributes)
    if window.before == window.after:
        return window.apply("conv", x, weight, bias, padding=window.before, groups=group)
    x = bordered(x, window.before, window.after)
    return window.apply("conv", x, weight, bias, groups=group)


@helper
def ConvTranspose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    window = Window(x, list(weight.shape[2:]), **attributes)
    y = window.apply("conv_transpose", x, weight, groups=group)
    y = bordered(y, [0] * window.rank, output_padding or [0] * window.rank)
    if not output_shape and window.auto_pad.startswith("SAME"):
        output_shape = [n * stride for n, stride in zip(window.sizes, window.strides, strict=True)]
        fits = all(n <= full for n, full in zip(output_shape, y.shape[2:], strict=True))
        require(fits, "SAME with a stride longer than the kernel, on which runtimes differ")
    for i, size in enumerate((output_shape or [])[-window.rank :]):
        window.share(i, max(y.shape[2 + i] - size, 0))
        window.after[i] += min(y.shape[2 + i] - size, 0)
    y = bordered(y, [-n for n in window.before], [-n for n in window.after])
    return y if bias is None else y + bias.reshape([-1] + [1] * window.rank)


@helper
def CausalConvWithState(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
) -> tuple[Tensor, Tensor]:
    past = x.new_zeros(*x.shape[:2], weight.shape[2] - 1) if past is None else past
    history = torch.cat([past, x], 2)
    y = functional.conv1d(history, weight, bias, groups=x.shape[1])
    gated = pick({"none": False, "silu": True, "swish": True}, activation)
    return functional.silu(y) if gated else y, history[:, :, x.shape[2] :]


@helper
@with_unsigned
def Col2Im(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    """Slide the blocks over a padded image's positions, to find where each element is added."""
    block, rank = as_ints(block_shape), len(block_shape)
    pads, ones = pads or [0] * (2 * rank), [1] * rank
    sizes = [pads[i] + size + pads[rank + i] for i, size in enumerate(as_ints(image_shape))]
    where = torch.arange(math.prod(sizes), device=x.device).reshape(sizes)
    for i, (stride, dilation) in enumerate(zip(strides or ones, dilations or ones, strict=True)):
        where = where.unfold(i, (block[i] - 1) * dilation + 1, stride)[..., ::dilation]
    where = where.reshape(-1, math.prod(block)).T.flatten()
    columns = torch.unflatten(x, 1, (-1, math.prod(block))).flatten(2)
    y = x.new_zeros(*columns.shape[:2], math.prod(sizes)).index_add(2, where, columns)
    y = torch.unflatten(y, 2, sizes)
    return bordered(y, [-n for n in pads[:rank]], [-n for n in pads[rank:]])
