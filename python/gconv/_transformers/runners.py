"""The two runtimes behind one interface: a way to call a method, and a KV cache."""

from typing import Any, Protocol

import torch

from gconv import _native
from gconv._runtime import arrays, forks, gpu
from gconv._storage import files
from gconv._transformers.inputs import Tensors
from gconv._transformers.manifest import CROSS, LENGTH_AXIS, PRESENT, STEP, Manifest


class KvCache(Protocol):
    """Every layer's keys and values: those of self-attention, and then any of cross-attention."""

    def tensors(self) -> list[torch.Tensor]: ...
    def select_rows(self, rows: torch.Tensor) -> None: ...
    def truncate(self, length: int) -> None: ...


class Runner(Protocol):
    device: torch.device  # Where its inputs and results are.

    def new_cache(self) -> KvCache: ...
    def run(self, method: str, inputs: Tensors, cache: Any = None) -> Tensors: ...


class TorchCache:
    def __init__(self) -> None:
        self.own: list[torch.Tensor] = []
        self.cross: list[torch.Tensor] = []

    def tensors(self) -> list[torch.Tensor]:
        return self.own + self.cross

    def select_rows(self, rows: torch.Tensor) -> None:
        self.own, self.cross = ([x[rows.to(x.device)] for x in xs] for xs in (self.own, self.cross))

    def truncate(self, length: int) -> None:
        self.own = [x[:, :, :length] for x in self.own]


class TorchRunner:
    def __init__(self, module: torch.nn.Module, device: str) -> None:
        self._module, self.device = module, torch.device(device)

    def new_cache(self) -> TorchCache:
        return TorchCache()

    def run(self, method: str, inputs: Tensors, cache: TorchCache | None = None) -> Tensors:
        kept = (cache.own, cache.cross) if cache and method == STEP else ()
        with torch.no_grad():
            results: dict[str, Any] = getattr(self._module, method)(inputs, *kept)
        if cache:
            cache.own, cache.cross = results.pop(PRESENT), results.pop(CROSS, cache.cross)
        return results


class SessionRunner:
    """Its results are on the host even from a GPU, so that it needs no torch with CUDA."""

    device = torch.device("cpu")

    def __init__(
        self, path: files.Readable, manifest: Manifest, device: str, trust_kernels: bool
    ) -> None:
        self.past = [f"past_{i}" for i in range(manifest.present)]
        self.cross = [f"{CROSS}_{i}" for i in range(manifest.cross)]
        carry = {f"{PRESENT}_{i}": name for i, name in enumerate(self.past)}
        carry |= {name: name for name in self.cross}
        self.lock, options = forks.Lock(), (gpu.prepare(device), torch.get_num_threads())
        with self.lock.held():
            module = files.open_model(path)
            self.session = _native.Session(module, *options, trust_kernels, carry=carry)

    def new_cache(self) -> "SessionCache":
        return SessionCache(self)

    def run(self, method: str, inputs: Tensors, cache: "SessionCache | None" = None) -> Tensors:
        tensors: list[Any] = [(f"inputs_{k}", arrays.to_native(k, v)) for k, v in inputs.items()]
        with self.lock.held():
            results = self.session.run(tensors, method, cache.changed() if cache else None)
        return {name: arrays.from_native(result, for_torch=True) for name, result in results}


class SessionCache:
    """It stays on the session's device, and is written in place."""

    def __init__(self, runner: SessionRunner) -> None:
        self._runner, self._state = runner, _native.SessionState()
        self._copies: list[torch.Tensor] | None = None

    def changed(self) -> _native.SessionState:
        self._copies = None
        return self._state

    def tensors(self) -> list[torch.Tensor]:
        if self._copies is None:
            found = {k.partition("[")[0]: v for k, v in self._export()}
            names = self._runner.past + self._runner.cross
            self._copies = [arrays.from_native(found[name], for_torch=True) for name in names]
        return self._copies

    def select_rows(self, rows: torch.Tensor) -> None:
        with self._runner.lock.held():
            self._runner.session.select_rows(rows.tolist(), self.changed())

    def truncate(self, length: int) -> None:
        with self._runner.lock.held():
            for name in self._runner.past:
                self._runner.session.truncate(name, LENGTH_AXIS, length, self.changed())

    def __deepcopy__(self, memo: object) -> "SessionCache":
        other = SessionCache(self._runner)
        stored: list[Any] = [
            (k, (t, shape, _native.Storage(x))) for k, (t, shape, x) in self._export()
        ]
        with self._runner.lock.held():
            self._runner.session.import_state(stored, other.changed())
        return other

    def _export(self) -> list[Any]:
        with self._runner.lock.held():
            return self._runner.session.export_state(self._state)
