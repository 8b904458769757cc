"""Has one of transformers' Cache objects stand for a runner's KV cache."""

import dataclasses
from typing import Any

import torch
import transformers
from transformers.cache_utils import CacheLayerMixin

from gconv._error import Code, Error
from gconv._transformers.manifest import Manifest
from gconv._transformers.runners import KvCache, Runner


@dataclasses.dataclass
class Contents:
    """What all the layers of one Cache share."""

    owner: str  # Names the model that filled it, since no other may use it.
    cache: KvCache
    rows: int = 0
    length: int = 0


class Layer(CacheLayerMixin):  # type: ignore[misc]
    """A Cache passes each change to all its layers. The first makes it, for them all."""

    is_sliding = False
    is_croppable = True
    is_initialized = True

    def __init__(self, contents: Contents, number: int) -> None:
        self.contents, self._number = contents, number

    @property
    def keys(self) -> torch.Tensor:
        return self.contents.cache.tensors()[2 * self._number]

    @property
    def values(self) -> torch.Tensor:
        return self.contents.cache.tensors()[2 * self._number + 1]

    def update(self, *args: Any, **kwargs: Any) -> Any:
        raise Error(Code.UNSUPPORTED, "only the model that filled this cache can add to it")

    lazy_initialization = update

    def get_seq_length(self) -> int:
        return self.contents.length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.contents.length + query_length, 0

    def get_max_length(self) -> int:
        return -1

    def reset(self) -> None:
        self.contents.length = 0

    def crop(self, tokens: int) -> None:
        """A negative number is how many to remove, and a positive one how many to keep."""
        length = self.contents.length
        if self._number == 0 and tokens != 0 and length > 0:
            self.contents.length = max(length + tokens, 0) if tokens < 0 else min(tokens, length)
            self.contents.cache.truncate(self.contents.length)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        if self._number == 0 and self.contents.length > 0:
            rows = torch.arange(self.contents.rows)[torch.as_tensor(indices).cpu()]
            self.contents.cache.select_rows(rows)
            self.contents.rows = len(rows)

    reorder_cache = batch_select_indices

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.batch_select_indices(torch.arange(self.contents.rows).repeat_interleave(repeats))


def new_cache(manifest: Manifest) -> Any:
    own = transformers.DynamicCache()
    return (
        transformers.EncoderDecoderCache(own, transformers.DynamicCache())
        if manifest.cross
        else own
    )


def adopt(cache: Any, owner: str, runner: Runner, manifest: Manifest) -> Contents:
    """Return what the cache holds. An empty one gets new layers, so that its owner sees it fill."""
    own = getattr(cache, "self_attention_cache", cache)
    first = own.layers[0] if isinstance(own, transformers.Cache) and own.layers else None
    if isinstance(first, Layer) and first.contents.owner == owner:
        return first.contents
    if not isinstance(own, transformers.DynamicCache) or own.get_seq_length() > 0:
        remedy = "Pass none, an empty DynamicCache, or one that this model has filled."
        raise Error(Code.UNSUPPORTED, f"the model cannot use this {type(own).__name__}. {remedy}")
    contents = Contents(owner, runner.new_cache())
    layers = [Layer(contents, i) for i in range((manifest.present + manifest.cross) // 2)]
    own.layers = layers[: manifest.present // 2]
    if own is not cache:
        cache.cross_attention_cache.layers = layers[manifest.present // 2 :]
    return contents
