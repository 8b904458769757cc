"""The benchmark's work in PyTorch, a process a task.

Usage: tasks.py DEVICE TASK ARGUMENT...     DEVICE is torch's: cuda, or cpu in a rehearsal
"""

import copy
import importlib.util
import json
import time
import warnings
from pathlib import Path

import models
import torch
from measuring import DEVICE, REHEARSAL, median_ms, run_task, synchronize, tuned
from torch import nn

import gconv

LARGE_LAYERS, LARGE_WIDTH = (2, 1024) if REHEARSAL else (120, 4096)


def build(name, batch, dtype):
    return models.build(name, int(batch), getattr(torch, dtype), small=REHEARSAL)


def compiled(module):
    options = {"backend": "eager"} if REHEARSAL else {"mode": "reduce-overhead"}
    return torch.compile(module, dynamic=False, **options)


def write_input(x, path):
    """As safetensors, whose package may be missing."""
    data = x.view(torch.uint8).numpy().tobytes()
    dtype = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int64": "I64"}
    entry = {"dtype": dtype[str(x.dtype)[6:]], "shape": x.shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"x": entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def prepare(folder, *setting):
    """Save a model, and require gconv to be about as near to the exact result as eager is."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    module, x = build(*setting)
    write_input(x, folder / "inputs.safetensors")
    torch.save(module.state_dict(), folder / "state.pt")
    torch.export.save(torch.export.export(module, (x,)), folder / "model.pt2")
    gconv.convert(folder / "model.pt2", folder / "model.gmod")

    module, x = module.to(DEVICE), x.to(DEVICE)
    exact = copy.deepcopy(module).double()(x.double() if x.is_floating_point() else x)
    eager = module(x)
    allowed = 4 * (eager - exact).abs().max() + 1e-4 * exact.abs().max()
    session = gconv.Session(folder / "model.gmod", device="cuda", capture=True)
    for call, result in enumerate([session(x) for _ in range(3)]):
        assert (result.dtype, result.shape) == (eager.dtype, eager.shape)
        error = (result - exact).abs().max()
        assert error <= allowed, f"call {call} is off by {error:.3g}, and {allowed:.3g} is allowed"


def warm(*setting):
    module, x = build(*setting)
    compiled(module.to(DEVICE))(x.to(DEVICE))


def measure(folder, name, batch, dtype):
    make_module, make_input = (models.SMALL if REHEARSAL else models.MODELS)[name]
    with torch.device(DEVICE):
        module, x = make_module().to(getattr(torch, dtype)), make_input(int(batch))
    x = x.to(getattr(torch, dtype)) if x.is_floating_point() else x
    module.eval().requires_grad_(False).load_state_dict(torch.load(f"{folder}/state.pt", mmap=True))
    fast, start = compiled(module), time.time()
    fast(x)
    synchronize()
    times = {"first_result_at": time.time(), "first_call": 1000 * (time.time() - start)}
    functions = {"reduce-overhead": fast, "eager": module, "gconv": session_of(folder)}
    functions["gconv, no capture"] = session_of(folder, capture=False)
    return times | {key: median_ms(function, x) for key, function in functions.items()}


def session_of(folder, capture=True, **options):
    return gconv.Session(f"{folder}/model.gmod", device="cuda", capture=capture, **options)


def tune(folder, name, batch, dtype, *candidates):
    x, times = build(name, batch, dtype)[1].to(DEVICE), {}
    expected = session_of(folder)(x).float()
    for candidate in "usual", *candidates:
        with tuned(candidate):
            times[candidate] = median_ms(session := session_of(folder), x)
            assert (session(x) - expected).norm() <= 0.05 * expected.norm(), candidate
    return times


def measure_tf32(folder, *setting):
    module, x = (each.to(DEVICE) for each in build(*setting))
    torch.backends.cudnn.allow_tf32 = True
    functions = {"Eager": module, "gconv": session_of(folder)}
    functions["gconv, tf32_convolutions"] = session_of(folder, tf32_convolutions=True)
    return {key: median_ms(function, x) for key, function in functions.items()}


def measure_onnxruntime(folder, *setting):
    import onnxruntime

    gconv.convert(f"{folder}/model.gmod", path := f"{folder}/model.onnx")
    provider = "CPUExecutionProvider" if REHEARSAL else ("CUDAExecutionProvider", {"use_tf32": 0})
    peer, x = onnxruntime.InferenceSession(path, providers=[provider]), build(*setting)[1].numpy()
    assert REHEARSAL or provider[0] in peer.get_providers(), "it has no CUDA provider"
    return {
        "gconv": median_ms(session_of(folder), x),
        "onnxruntime": median_ms(peer.run, None, {"x": x}),
    }


def precompile(folder, *setting):
    Path(folder).mkdir(exist_ok=True)
    module, x = (each.to(DEVICE) for each in build(*setting))
    path, fixed = f"{folder}/precompiled.gmod", (None,)
    gconv.save(torch.compile(module), path, (x,), dynamic_shapes=fixed, precompile=True)


def measure_precompiled(folder, *setting):
    module, x = (each.to(DEVICE) for each in build(*setting))
    synchronize()
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the stored code")
        loaded = gconv.load(f"{folder}/precompiled.gmod", trust_kernels=True)
        result = loaded(x).float()
    synchronize()
    first = 1000 * (time.perf_counter() - start)
    assert (result - module(x)).norm() <= 0.05 * result.norm()
    return {"First result": first, "Steady": median_ms(loaded, x), "Eager": median_ms(module, x)}


def main_job(folder):
    """Save a compiled module, and run it in each way."""
    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(576, 64), nn.LayerNorm(64)
    module, x = nn.Sequential(*layers).eval().to(DEVICE), torch.randn(16, 3, 8, 8, device=DEVICE)
    gconv.save(torch.compile(module, backend="eager"), f"{folder}/model.gmod", (x,))
    loaded = gconv.load(f"{folder}/model.gmod")
    backend = torch.compile(module, backend="gconv", mode="reduce-overhead")
    for run in [session_of(folder, capture=False), session_of(folder), loaded, backend] * 3:
        torch.testing.assert_close(run(x), module(x), atol=1e-3, rtol=1e-3)


class Wide(nn.Module):
    def forward(self, x, vector):
        return x + 1, x.T.contiguous()[-1], x.amax(1), x.softmax(1)[-1], vector @ x.T, x[[0, -1]]


def large_indices(folder):
    """Its last rows lie past 2³¹ elements, and past 2³² bytes."""
    rows, columns = (70, 64) if REHEARSAL else (2**18 + 64, 2**13)
    inputs = [torch.randn(n, columns, dtype=torch.bfloat16, device=DEVICE) for n in (rows, 1)]
    examples = tuple(x[:5].cpu() for x in inputs)
    gconv.save(Wide(), f"{folder}/wide.gmod", examples)
    results = gconv.Session(f"{folder}/wide.gmod", device="cuda")(*inputs)
    for actual, expected in zip(results, Wide()(*inputs), strict=True):
        for part in slice(128), slice(-128, None):
            torch.testing.assert_close(actual[part], expected[part], atol=0.05, rtol=0.02)


def large_module(device):
    shape = LARGE_WIDTH, LARGE_WIDTH
    torch.manual_seed(0)
    weights = (torch.randn(shape, dtype=torch.bfloat16, device=device) for _ in range(LARGE_LAYERS))
    module = nn.Module()
    for number, weight in enumerate(weights):
        module.register_buffer(f"weight{number}", weight)
    return module


def write_large(folder):
    module = large_module(DEVICE).cpu()
    gconv.save(module, f"{folder}/large.gmod")
    if importlib.util.find_spec("safetensors"):
        from safetensors.torch import save_file

        save_file(module.state_dict(), f"{folder}/large.safetensors")


def load_large(folder, loader):
    if not importlib.util.find_spec(loader):
        return {}
    if loader == "safetensors":
        from safetensors.torch import load_file
    expected = large_module(DEVICE).state_dict()
    empty = large_module("meta")
    synchronize()
    start = time.perf_counter()
    if loader == "gconv":
        state = gconv.load(f"{folder}/large.gmod", into=empty, device=DEVICE).state_dict()
    else:
        state = load_file(f"{folder}/large.safetensors", device=DEVICE)
    synchronize()
    milliseconds = 1000 * (time.perf_counter() - start)
    assert all(torch.equal(state[name], tensor) for name, tensor in expected.items())
    return {loader: milliseconds}


if __name__ == "__main__":
    # gconv uses no TF32 unless it is asked to, so neither does its peer.
    torch.backends.cudnn.allow_tf32 = False
    run_task(
        *(main_job, large_indices, prepare, warm, precompile, write_large, load_large, tune),
        *(measure, measure_tf32, measure_onnxruntime, measure_precompiled),
    )
