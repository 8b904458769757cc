"""The making of features, as classical models do it."""

import torch
from torch import Tensor

from .arguments import pick
from .core import helper


def ngram_matches(rows: Tensor, ngrams: Tensor, most_skipped: int) -> Tensor:
    """How often each n-gram occurs in each row, with its items evenly spaced."""
    length = ngrams.shape[1]
    counts = rows.new_zeros(len(rows), len(ngrams))
    for stride in range(1, most_skipped + 2 if length > 1 else 2):
        span = (length - 1) * stride + 1
        if span <= rows.shape[1]:
            found = rows.unfold(1, span, 1)[:, :, None, ::stride] == ngrams
            counts += found.all(3).sum(1)
    return counts


@helper
def TfIdfVectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: list[int],
    weights: list[float] | None = None,
) -> Tensor:
    """`ngram_counts` holds where the n-grams of each length start in the pool."""
    rows = x.long() if x.dim() == 2 else x.long()[None]
    pools = rows.new_tensor(pool_int64s).tensor_split(ngram_counts[1:])
    columns = [
        ngram_matches(rows, pool.reshape(-1, length), max_skip_count)
        * (min_gram_length <= length <= max_gram_length)
        for length, pool in enumerate(pools, 1)
    ]
    counts = torch.cat(columns, 1).float()
    gains = counts.new_tensor(weights or 1)
    values = pick({"TF": counts, "IDF": counts.clamp(max=1) * gains, "TFIDF": counts * gains}, mode)
    y = counts.new_zeros(len(rows), max(ngram_indexes) + 1)
    y = y.index_add(1, rows.new_tensor(ngram_indexes), values)
    return y if x.dim() == 2 else y[0]


@helper
def ai_onnx_ml_ArrayFeatureExtractor(x: Tensor, indices: Tensor) -> Tensor:
    rows = x if x.dim() > 1 else x[None]
    return rows.index_select(-1, indices.flatten())


@helper
def ai_onnx_ml_Binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x > threshold).to(x.dtype)
