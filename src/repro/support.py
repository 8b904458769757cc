"""What makes a readable model a reproducer. gconv copies everything from the late imports on.

The names must differ from those of the readable form's support code, which shares the script.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# These stand for what the script has by this point.
INPUTS: dict[str, dict[str, Any]] = {}
INPUT_VALUES: str | None = None
INPUTS_GO_BY_NAME = False
Model = load = torch.nn.Module
arrange = list

import argparse  # noqa: E402
import statistics  # noqa: E402
import time  # noqa: E402
from inspect import signature  # noqa: E402

import safetensors.torch  # noqa: E402


def make_inputs(device: str | None = None) -> tuple[list[Any], dict[str, Any]]:
    """Return fresh arguments and keywords for the model, on `device` if that is given."""
    _, *parameters = signature(Model.forward).parameters.values()
    args, kwargs = [], {}
    for parameter, value in zip(parameters, arrange(rebuild_inputs(device)), strict=True):
        if parameter.kind == parameter.KEYWORD_ONLY:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs


def with_fields(fields: dict[str, Any]) -> Any:
    """Stands for a named tuple or a dataclass."""
    return type("Record", (tuple,), fields)(fields.values())


def rebuild_inputs(device: str | None) -> dict[str, torch.Tensor]:
    folder = Path(__file__).parent
    stored = safetensors.torch.load_file(folder / INPUT_VALUES) if INPUT_VALUES else {}
    moved = {"device": device} if device else {}
    return {name: rebuild_input(stored.get(name), **row | moved) for name, row in INPUTS.items()}


def rebuild_input(
    values: torch.Tensor | None,
    *,
    dtype: torch.dtype,
    shape: list[int],
    strides: list[int] | None = None,
    device: str | torch.device = "cpu",
    requires_grad: bool = False,
    leaf: bool = True,
    low: Any = 0,
    high: Any = 0,
    seed: int = 0,
) -> torch.Tensor:
    strides = strides or list(torch.empty(shape, device="meta").stride())
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    storage = tensor.as_strided([tensor.untyped_storage().nbytes() // dtype.itemsize], [1])
    if values is not None:
        once = tuple(slice(None if stride else 1) for stride in strides)
        tensor[once].copy_(values[once])
    else:
        parts = torch.view_as_real(storage).flatten() if dtype.is_complex else storage
        parts.copy_(draw_elements(len(parts), parts.is_floating_point(), low, high, seed))
    if requires_grad and not leaf:
        return storage.requires_grad_().clone().as_strided(shape, strides)
    return tensor.requires_grad_(requires_grad)


def draw_elements(count: int, fractional: bool, low: Any, high: Any, seed: int) -> torch.Tensor:
    """Draw evenly from a range. The elements are the same in gconv and in any version of torch."""
    bits: torch.Tensor = (torch.arange(count) + (seed + 1) * 0x9E3779B9 % 2**32) % 2**32
    for _ in range(2):
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B % 2**32
    bits ^= bits >> 16
    if not fractional:
        return bits % int(min(high - low + 1, 2**32)) + int(low)
    if not low < high:
        return torch.full([count], low, dtype=torch.float64)
    share = bits.double() / 2**32
    return torch.clamp(low * (1 - share) + high * share, low, high)


def tensors_in(tree: Any, path: str) -> dict[str, torch.Tensor]:
    """Return each tensor and number in a tree, by its place."""
    if isinstance(tree, int | float) or hasattr(tree, "__dlpack__"):
        return {path: torch.as_tensor(tree)}
    if isinstance(tree, list | tuple):
        tree = dict(enumerate(tree))
    found: dict[str, torch.Tensor] = {}
    for key, item in (tree if isinstance(tree, dict) else getattr(tree, "__dict__", {})).items():
        found |= tensors_in(item, f"{path}[{key!r}]")
    return found


def model_under(backend: str, options: argparse.Namespace) -> Callable[..., Any]:
    if backend == "gconv":
        import gconv

        session = gconv.Session(__file__, device=options.device or "cpu")
        if INPUTS_GO_BY_NAME:
            inputs = rebuild_inputs(options.device)
            return lambda *_, **__: session(**inputs)
        return session
    model = load().to(options.device) if options.device else load()
    return model if backend == "eager" else torch.compile(model, backend=backend, mode=options.mode)


def outcome_under(
    backend: str, options: argparse.Namespace, gradients: bool
) -> dict[str, torch.Tensor]:
    """Call the model once. Return its results, what it leaves in its inputs, and the gradients."""
    model, arguments = model_under(backend, options), make_inputs(options.device)
    inputs = tensors_in(arguments[0], "args") | tensors_in(arguments[1], "kwargs")
    torch.manual_seed(0)
    results = tensors_in(model(*arguments[0], **arguments[1]), "result")
    outcome = {name: x.detach().clone() for name, x in (results | inputs).items()}
    ends = [x for x in results.values() if x.requires_grad]
    if gradients and ends and isinstance(model, torch.nn.Module):
        weights = {name.removeprefix("_orig_mod."): x for name, x in model.named_parameters()}
        sources = {name: x for name, x in (inputs | weights).items() if x.requires_grad}
        seeds = [draw_elements(x.numel(), True, -1, 1, 0).to(x).view(x.shape) for x in ends]
        found = torch.autograd.grad(ends, list(sources.values()), seeds, materialize_grads=True)
        outcome |= {f"the gradient of {name}": x for name, x in zip(sources, found, strict=True)}
    return outcome


def scale_of(tensor: torch.Tensor) -> float:
    """The largest magnitude that is no outlier, as a masked logit is."""
    sizes = tensor.detach().to("cpu", torch.complex128).abs().nan_to_num(0, 0, 0)
    if not sizes.numel():
        return 0
    typical = torch.unique(sizes.masked_fill(sizes == 0, 1).bfloat16()).median()
    return float(torch.where(sizes <= 100 * typical, sizes, sizes.clamp(max=1) / 10).max())


def difference_from(expected: torch.Tensor, actual: torch.Tensor | None) -> str:
    """A float may be off by a share of its size, and a smaller share of the tensor's scale."""
    if actual is None:
        return "it is absent"
    relative = absolute = 0.0
    if expected.is_floating_point() or expected.is_complex():
        rounding = 2 * torch.finfo(expected.dtype).eps
        relative = max(1e-3, rounding)
        absolute = max(1e-4, rounding) * scale_of(expected)
    try:
        torch.testing.assert_close(
            actual, expected, rtol=relative, atol=absolute, equal_nan=True, check_device=False
        )
    except AssertionError as error:
        return " ".join(str(error).split())
    return ""


def check_under(backend: str, options: argparse.Namespace) -> bool:
    if backend == "inductor":
        torch._inductor.config.fallback_random = True  # Draw the random numbers that eager does.
    gradients = backend != "gconv" and not options.no_backward
    expected = outcome_under("eager", options, gradients)
    actual = outcome_under(backend, options, gradients)
    differences = {name: difference_from(x, actual.get(name)) for name, x in expected.items()}
    for name, difference in differences.items():
        if difference:
            print(f"{name}: {difference}")
    agrees = not any(differences.values())
    print(f"{backend} {'agrees with' if agrees else 'differs from'} eager")
    return agrees


def time_under(backend: str, options: argparse.Namespace) -> None:
    model = model_under(backend, options)
    (args, kwargs), times = make_inputs(options.device), []
    for _ in range(max(options.repeat, 1) + 1):
        # The call may empty a list that is donated to it.
        fresh = [list(x) if isinstance(x, list) else x for x in args]
        named = {name: list(x) if isinstance(x, list) else x for name, x in kwargs.items()}
        start = time.perf_counter()
        model(*fresh, **named)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000)
    median = statistics.median(times[1:])
    print(f"{backend}: first call {times[0]:.1f} ms, median {median:.3f} ms")


def reproduce() -> int:
    parser = argparse.ArgumentParser(
        description="Run the graph in eager PyTorch, or check it or time it under a backend: "
        "eager, inductor, gconv, or any other that torch.compile knows."
    )
    parser.add_argument("--check", metavar="BACKEND", help="exit with 1 if it differs from eager")
    parser.add_argument("--time", metavar="BACKEND", help="print how long a call takes")
    parser.add_argument("--repeat", metavar="N", type=int, default=20, help="calls to time")
    parser.add_argument("--mode", help="as for torch.compile")
    parser.add_argument("--device", help="move the inputs and weights here")
    parser.add_argument("--no-backward", action="store_true", help="check no gradients")
    options = parser.parse_args()
    agrees = not options.check or check_under(options.check, options)
    if options.time:
        time_under(options.time, options)
    if not options.check and not options.time:
        for name, tensor in outcome_under("eager", options, gradients=False).items():
            if name.startswith("result"):
                print(f"{name}: {tensor.dtype} {list(tensor.shape)}")
    return 0 if agrees else 1


if __name__ == "__main__":
    raise SystemExit(reproduce())
