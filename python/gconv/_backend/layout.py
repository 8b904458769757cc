"""Gives a graph's results the strides, and the sharing of memory, that they have in eager PyTorch.

A session returns each result row-major in memory of its own. The caller may go on to take a view
of one, or to write to one that is a view of an input.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from gconv._backend.dynamo_graph import DynamoGraph
from gconv._error import Code, Error
from gconv._torch import fx_nodes, symbolic


@dataclass
class _Group:
    """The results that share a storage, which may be that of an input."""

    results: list[int]
    source: int | None


class Layout:
    def __init__(self, graph: DynamoGraph) -> None:
        self._inputs = [fx_nodes.example_of(node) for node in graph.inputs]
        self._results = [fx_nodes.example_of(node) for node in graph.outputs]
        self._symbols = {
            symbolic.size_text(example): position
            for position, example in enumerate(self._inputs)
            if isinstance(example, torch.SymInt)
        }
        sources = {
            example.untyped_storage(): position
            for position, example in enumerate(self._inputs)
            if torch.is_tensor(example)
        }
        sharing: dict[torch.UntypedStorage, list[int]] = defaultdict(list)
        for position, example in enumerate(self._results):
            if torch.is_tensor(example):
                sharing[example.untyped_storage()].append(position)
        groups = (_Group(results, sources.get(storage)) for storage, results in sharing.items())
        self._groups = [group for group in groups if self._needs_work(group)]

    def restore(self, results: list[Any], inputs: Sequence[Any]) -> None:
        sizes = {name: inputs[position] for name, position in self._symbols.items()}
        for group in self._groups:
            views = {i: _view(self._results[i], sizes) for i in group.results}
            first = group.results[0]
            if group.source is not None:
                base = inputs[group.source]
                shift = base.storage_offset() - _view(self._inputs[group.source], sizes)[2]
                for i, (shape, strides, offset) in views.items():
                    view = base.detach().as_strided(shape, strides, offset + shift)
                    results[i] = base if self._results[i] is self._inputs[group.source] else view
            elif len(views) > 1 or tuple(views[first][1]) != results[first].stride():
                storage = results[first].new_empty(max(extent(*view) for view in views.values()))
                for i, view in views.items():
                    results[i] = _fill(storage.as_strided(*view), results[i])

    def _needs_work(self, group: _Group) -> bool:
        examples = [self._results[i] for i in group.results]
        examples += [] if group.source is None else [self._inputs[group.source]]
        sizes = (size for e in examples for size in (*e.shape, *e.stride(), e.storage_offset()))
        known = all(symbolic.symbols_in(size) <= self._symbols.keys() for size in sizes)
        if len(examples) > 1 and not (known and len({e.dtype for e in examples}) == 1):
            problem = "a result shares memory with another tensor, by a view that gconv cannot make"
            raise Error(Code.UNSUPPORTED, f"{problem}. Return a clone.")
        return known


def _view(example: torch.Tensor, sizes: dict[str, int]) -> tuple[list[int], list[int], int]:
    shape, strides, (offset,) = (
        [symbolic.evaluate(size, sizes) for size in part]
        for part in (example.shape, example.stride(), [example.storage_offset()])
    )
    return shape, strides, offset


def extent(shape: Sequence[int], strides: Sequence[int], offset: int) -> int:
    """How many elements of its storage a view reaches."""
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return offset + (0 if 0 in shape else reach + 1)


def _fill(target: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """As `copy_`, but for a target that is expanded too."""
    once = tuple(slice(None if stride else 1) for stride in target.stride())
    target[once].copy_(values[once])
    return target
