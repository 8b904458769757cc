"""Losses for classification."""

import torch
from torch import Tensor

from .arguments import pick, widened
from .core import helper


@helper
def NegativeLogLikelihoodLoss(
    x: Tensor,
    labels: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Unlike torch's, this passes gradients to the classes' weights, which are parameters too."""
    ignored = labels.new_zeros(()).bool() if ignore_index is None else labels == ignore_index
    labels = labels.long().masked_fill(ignored, 0)
    chosen = widened(x).gather(1, labels.unsqueeze(1)).squeeze(1)
    weights = torch.ones_like(chosen) if weight is None else widened(weight)[labels]
    weights = weights.masked_fill(ignored, 0)
    losses = -chosen.masked_fill(ignored, 0) * weights
    results = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / weights.sum()}
    loss: Tensor = pick(results, reduction)
    return loss.to(x.dtype)


@helper
def SoftmaxCrossEntropyLoss(
    scores: Tensor,
    labels: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    logs = scores.log_softmax(1)
    loss = NegativeLogLikelihoodLoss(
        logs, labels, weight, ignore_index=ignore_index, reduction=reduction
    )
    return loss, logs
