"""Builds a model of the saved class, with no weights of its own, that calls the stored graphs."""

import functools
import inspect
import json
import tempfile
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from gconv._error import Code, Error
from gconv._loading import load as torch_loading
from gconv._storage import files, stored_files
from gconv._torch import threads
from gconv._transformers import manifest, runners
from gconv._transformers.calls import Calls

_RUNTIMES = "gconv", "torch"


class LoadedModel:
    """Goes before a model's own class, whose modules stay on the meta device and never run."""

    gconv_calls: Calls
    processor: Any

    @property
    def device(self) -> torch.device:
        return self.gconv_calls.runner.device

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.gconv_calls.manifest.dtype)
        return dtype

    def _apply(self, convert: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        probe = torch.empty(0, dtype=self.dtype, device=self.device)
        if convert(probe) is not probe:
            remedy = "Choose its device when you load it, and its dtype when you save it."
            raise Error(Code.UNSUPPORTED, f"a loaded model cannot be converted. {remedy}")
        return self

    def train(self, mode: bool = True) -> Any:
        return self._refuse() if mode else self

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        remedy = "gconv.load(path).model has them."
        raise Error(
            Code.UNSUPPORTED, f"this model only runs, and does not show its weights. {remedy}"
        )

    state_dict = load_state_dict = save_pretrained = resize_token_embeddings = _refuse
    get_input_embeddings = get_output_embeddings = __reduce_ex__ = _refuse


def load(path: files.Readable, runtime: str, device: str, trust_kernels: bool) -> Any:
    if runtime not in _RUNTIMES:
        raise Error(Code.INVALID_INPUT, f"runtime must be one of {_RUNTIMES}, not {runtime!r}")
    # An open file can be read only once.
    path = path.read() if hasattr(path, "read") else path
    stored = stored_files.StoredFiles(path)
    described = manifest.read(stored, files.name_of(path))
    model = _skeleton(described, stored)
    runner: runners.Runner
    if runtime == "gconv":
        runner = runners.SessionRunner(path, described, device, trust_kernels)
    else:
        module = torch_loading.load(path, None, device, None, True, (), False, trust_kernels)
        runner = runners.TorchRunner(module, device)
    calls = Calls(described, runner, model.config)
    if manifest.ENCODE in described.inputs:
        _redirect(model.get_encoder(), calls.encode)
    _redirect(model, calls.forward)
    model.__class__ = type(described.architecture, (LoadedModel, type(model)), {})
    model.gconv_calls = calls
    if runtime == "gconv" and manifest.STEP in described.inputs:
        model.generate = threads.single_threaded()(model.generate)
    model.processor = _processor(stored) if described.has_processor else None
    return model


def _skeleton(described: manifest.Manifest, stored: Mapping[str, bytes]) -> Any:
    model_class = manifest.model_class(described.architecture)
    if model_class is None:
        problem = f"transformers {transformers.__version__} has no model {described.architecture!r}"
        raise Error(Code.UNSUPPORTED, problem)
    config = model_class.config_class.from_dict(_settings(stored["config.json"]))
    with torch.device("meta"):
        model = model_class._from_config(config, attn_implementation="eager").eval()
    if manifest.STEP in described.inputs:
        settings = _settings(stored["generation_config.json"])
        model.generation_config = transformers.GenerationConfig.from_dict(settings)
    return model


def _settings(text: bytes) -> Any:
    """Leave out the choices of implementation, which may name code to download."""

    def kept(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in pairs if "_implementation" not in key}

    return json.loads(text, object_pairs_hook=kept)


def _redirect(module: torch.nn.Module, call: Callable[[dict[str, Any]], Any]) -> None:
    """Keep the signature of `forward`, from which `generate` learns what to pass."""
    original = type(module).forward
    names = list(inspect.signature(original).parameters)[1:]

    @functools.wraps(original)
    def forward(_: object, /, *args: Any, **kwargs: Any) -> Any:
        return call(dict(**dict(zip(names, args, strict=False)), **kwargs))

    module.forward = types.MethodType(forward, module)


def _processor(stored: Mapping[str, bytes]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in stored.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        return transformers.AutoProcessor.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
