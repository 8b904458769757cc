"""Save a `transformers` model in one file, and load it ready to generate."""

from typing import Any

from gconv import _extras

_extras.require("transformers", __name__)

import gconv
from gconv._storage import files
from gconv._transformers import loading, saving

__all__ = ["load", "save"]


def save(model: Any, path: files.Writable, *, processor: Any = None, **options: Any) -> None:
    """Write a model's graphs, weights, config, generation config, and tokenizer or processor.

    `model` is one of transformers' own models, or the folder or hub name of one. By default the
    processor is the one that lies where the model came from. `options` are those of `gconv.save`.
    """
    saving.save(gconv.save, model, path, processor, options)


def load(
    path: files.Readable,
    *,
    runtime: str = "gconv",
    device: str = "cpu",
    trust_kernels: bool = False,
) -> Any:
    """Return a model of the saved class, with `generate`, `config` and `processor`.

    It runs on gconv's runtime, or with `runtime="torch"` as the module that `gconv.load` gives.
    """
    return loading.load(path, runtime, str(device), trust_kernels)
