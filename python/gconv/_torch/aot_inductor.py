"""Builds a function into a shared library with AOTInductor, and runs such a library.

The library checks nothing about its inputs. Running it imports no part of torch's compiler.
"""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

# A library is files by their suffixes. Calls of custom operators are described beside the code.
Files = dict[str, bytes]
SUFFIXES = ".so", ".json"
BASELINE = "x86-64"


def public_version(version: str) -> str:
    """Builds of one version for other devices have the same interface for libraries."""
    return version.partition("+")[0]


def has_cpp_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


def _vector_sets() -> list[Any]:
    """The one that torch's own operators use, if any.

    Inductor would also take extensions that few processors have. And with conda's torch, its probe
    of the compiler fails to link, so that it would write scalar code.
    """
    from torch._inductor import cpu_vec_isa

    kinds = {"AVX2": cpu_vec_isa.VecAVX2, "AVX512": cpu_vec_isa.VecAVX512}
    kind = kinds.get(torch.backends.cpu.get_cpu_capability())
    return [type("Unprobed", (kind,), {"__bool__": lambda _: True})()] if kind else []


def processor_features() -> list[str]:
    """What the code that `build` makes on this machine needs of a processor."""
    flags = (flag for each in _vector_sets() for flag in each.build_arch_flags().split())
    return [BASELINE, *(flag.removeprefix("-m") for flag in flags)]


def options_of(mode: str | None, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """CUDA graphs are left out, since they are made in Python as the code runs."""
    from torch._inductor import list_mode_options

    given = {**list_mode_options(mode or "default"), **(options or {})}
    return {name: value for name, value in given.items() if "cudagraph" not in name}


@contextlib.contextmanager
def _portable() -> Iterator[None]:
    """Have the compiler use only `processor_features`, and record no local path."""
    from unittest.mock import patch

    from torch._inductor import cpp_builder, cpu_vec_isa

    usual = cpp_builder._get_optimization_cflags
    local = tempfile.gettempdir(), sys.prefix, sys.base_prefix, *torch.__path__
    added = [f"march={BASELINE}", *(f"ffile-prefix-map={shlex.quote(x)}=" for x in local)]

    def flags(*args: Any, **kwargs: Any) -> tuple[list[str], list[str]]:
        compiling, linking = usual(*args, **kwargs)
        return [*(x for x in compiling if not x.startswith("march=")), *added], [*linking, "s"]

    with (
        patch.object(cpp_builder, "_get_optimization_cflags", flags),
        patch.object(cpu_vec_isa, "valid_vec_isa_list", return_value=_vector_sets()),
    ):
        yield


def build(
    program: torch.export.ExportedProgram, inputs: tuple[Any, ...], options: Mapping[str, Any]
) -> Files:
    """This adds to the program's guards what the code assumes of its sizes."""
    from torch._inductor import aot_compile

    with (
        tempfile.TemporaryDirectory(prefix="gconv-") as folder,
        _portable(),
    ):
        fixed = {
            "aot_inductor.output_path": f"{folder}/library.so",
            "aot_inductor.embed_kernel_binary": True,
            "cpp.dynamic_threads": True,
        }
        graph = program.module(check_guards=False)
        library = Path(str(aot_compile(graph, inputs, options={**options, **fixed})))
        return {
            each.suffix: each.read_bytes()
            for each in (library, *Path(folder).glob("*.wrapper.json"))
        }


class Library:
    """Any thread may call one. Making it raises RuntimeError if the system cannot load it."""

    def __init__(self, files: Files, device: torch.device) -> None:
        self._runner: Any
        # No other user can open this folder, and loading reads all that is needed from it.
        with tempfile.TemporaryDirectory(prefix="gconv-") as folder:
            path = Path(folder, "library.so")
            for suffix in files.keys() & SUFFIXES:
                path.with_suffix(suffix).write_bytes(files[suffix])
            if device.type == "cuda":
                self._runner = torch._C._aoti.AOTIModelContainerRunnerCuda(
                    str(path), 1, str(device)
                )
            else:
                self._runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(path), 1)
        # The runner would wait for another thread's call without releasing the GIL.
        self._lock = threading.Lock()

    def __call__(self, inputs: list[torch.Tensor]) -> Any:
        with self._lock:
            if not torch.autograd.profiler._is_profiler_enabled:
                return self._runner.run(inputs)
            with torch.profiler.record_function("gconv::precompiled"):
                return self._runner.run(inputs)


def is_forced_eager() -> bool:
    frames = sys.modules.get("torch._dynamo.eval_frame")
    return frames is not None and frames._stance.stance == "force_eager"


def are_operators_observed() -> bool:
    """Whether something must see each operator, as vmap, a tracer or a mode of torch's does."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._is_tracing()
        or torch._C._len_torch_function_stack()
    )


def is_autocast_on() -> bool:
    return torch._C._is_any_autocast_enabled()


def version_of(tensor: torch.Tensor) -> int:
    return tensor._version


def are_aliases(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(first.untyped_storage()._cdata == second.untyped_storage()._cdata)
