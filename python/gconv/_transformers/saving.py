"""Writes a model's graphs and weights, with the files that transformers needs to drive them."""

import copy
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.utils import has_file

from gconv._error import Code, Error
from gconv._model import snapshots
from gconv._model.example import InferenceExample
from gconv._storage import files
from gconv._torch import wrappers
from gconv._transformers import graphs, manifest

# A folder with none of these has no processor, though transformers would make an empty one.
_PROCESSOR_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "preprocessor_config.json",
    "processor_config.json",
)


def save(
    write: Any, source: Any, path: files.Writable, processor: Any, options: dict[str, Any]
) -> None:
    """`write` is gconv.save."""
    model = _open(source) if isinstance(source, str | os.PathLike) else _checked(source)
    processor = _find_processor(model.name_or_path) if processor is None else processor
    module = graphs.Generator(model) if model.can_generate() else graphs.Encoder(model)
    with snapshots.undone(module.modules()), torch.no_grad():
        module.eval()
        try:
            described, calls = module.describe()
        except Exception as error:
            raise _refusal(model, error) from error
        described.has_processor = processor is not None
        stored = _files_of(model, processor) | {manifest.FILE_NAME: described.to_json()}
        if taken := stored.keys() & options.get("files", {}):
            raise Error(
                Code.INVALID_INPUT, f"the model has files of its own called {sorted(taken)}"
            )
        options = options | {"files": stored | dict(options.get("files", {}))}
        methods = {name: InferenceExample(arguments) for name, arguments in calls.items()}
        try:
            with warnings.catch_warnings():
                # The graphs lack the model's Python objects, which `load` makes anew.
                warnings.filterwarnings("ignore", ".* does not keep: ")
                write(module, path, methods.pop(manifest.START), methods=methods, **options)
        except Error as error:
            raise _refusal(model, error) if error.code == Code.UNSUPPORTED else error from None


def _refusal(model: Any, error: Exception) -> Error:
    reason = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return Error(Code.UNSUPPORTED, f"{type(model).__name__} cannot be saved: {reason}")


def _open(source: str | os.PathLike[str]) -> Any:
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    name = (config.architectures or [None])[0]
    found = manifest.model_class(name) if name else transformers.AutoModel
    if found is None:
        problem = f"{name} is no model of transformers {transformers.__version__}"
        raise Error(Code.UNSUPPORTED, f"{problem}, and gconv runs no remote code")
    return found.from_pretrained(source, trust_remote_code=False)


def _checked(source: Any) -> Any:
    model = wrappers.unwrap(source) if isinstance(source, nn.Module) else source
    name = type(model).__name__
    if manifest.model_class(name) is not type(model):
        remedy = "Pass one, a folder or a hub name. For any other module, use gconv.save."
        raise Error(Code.UNSUPPORTED, f"{name} is not one of transformers' own models. {remedy}")
    return model


def _find_processor(source: str) -> Any:
    """A model that was built from a config has no source, and another's may be gone."""
    try:
        if not source or not any(has_file(source, name) for name in _PROCESSOR_FILES):
            return None
    except (OSError, ValueError):
        return None
    return transformers.AutoProcessor.from_pretrained(source, trust_remote_code=False)


def _files_of(model: Any, processor: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        copy.deepcopy(model.config).save_pretrained(folder)
        if model.can_generate():
            model.generation_config.to_json_file(Path(folder, "generation_config.json"))
        if processor is not None:
            processor.save_pretrained(folder)
        paths = sorted(each for each in Path(folder).rglob("*") if each.is_file())
        return {each.relative_to(folder).as_posix(): each.read_bytes() for each in paths}
