"""Tensors between gconv and PyTorch. Each check prints "ok", "skipped" or "failed", and its name.

Usage: exchange.py DEVICE FOLDER     DEVICE is torch's: cuda, or cpu in a rehearsal
"""

import functools
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn

import gconv

DEVICE, FOLDER = sys.argv[1], Path(sys.argv[2])
ROWS, WIDTH = 16, 256
CHECKS = {}

close = functools.partial(torch.testing.assert_close, rtol=1e-3, atol=1e-4)


def check(needs_gpu=False):
    return lambda function: CHECKS.setdefault(function, needs_gpu)


def export(module, x, name):
    torch.export.save(torch.export.export(module, (x,)), FOLDER / f"{name}.pt2")
    gconv.convert(FOLDER / f"{name}.pt2", FOLDER / f"{name}.gmod")
    return FOLDER / f"{name}.gmod"


@functools.cache
def saved():
    module = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()).requires_grad_(False)
    path = export(module, torch.randn(ROWS, WIDTH), "exchange")
    return path, module.to(DEVICE)


def start():
    """A session past its first calls, whose waits would hide a missing one, and eager's module."""
    path, module = saved()
    session = gconv.Session(path, device="cuda")
    for _ in range(3):
        session(sample())
    return session, module


def sample():
    return torch.randn(ROWS, WIDTH, device=DEVICE)


def stall():
    """Keep the current stream busy for about 100 ms."""
    torch.cuda._sleep(200_000_000)


@check()
def results_stay_on_the_device_and_survive_later_calls():
    session, module = start()
    inputs = [sample() for _ in range(5)]
    results = list(map(session, inputs))
    del session
    for x, result in zip(inputs, results, strict=True):
        close(result, module(x))


@check()
def strided_misaligned_and_host_inputs():
    session, module = start()
    shifted = torch.randn(ROWS * WIDTH + 1, device=DEVICE)[1:].view(ROWS, WIDTH)
    for x in (sample().T.contiguous().T, shifted, sample().requires_grad_()):
        close(session(x), module(x).detach())
    close(session(shifted.cpu()), module(shifted).cpu())


@check(needs_gpu=True)
def an_input_is_awaited():
    session, module = start()
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        x, late = sample(), sample()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            stall()
            close(session(x.copy_(late)), module(late))


@check(needs_gpu=True)
def a_result_is_not_reused_while_torch_reads_it():
    session, module = start()
    x, other = sample(), sample()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        result = session(x)
        stall()
        kept = result.clone()
        del result
    session(other)
    torch.cuda.synchronize()
    close(kept, module(x))


@check()
def sessions_share_the_device_from_several_threads():
    shared, module = start()

    def work(_):
        own = gconv.Session(saved()[0], device="cuda")
        for session in [own, shared] * 4:
            x = sample()
            close(session(x), module(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@check(needs_gpu=True)
def another_thread_may_synchronise_and_torchs_capture_is_refused():
    saved()
    done = threading.Event()

    def synchronise():
        while not done.is_set():
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(synchronise)
        try:
            for _ in range(8):
                session = start()[0]
        finally:
            done.set()
        other.result()
    x = sample()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        doubled = x * 2
        try:
            session(x)
        except gconv.Error as error:
            assert "outside the capture" in str(error), error
        else:
            raise AssertionError("the call was not refused")
    graph.replay()
    close(doubled, x * 2)


@check()
def a_bad_index_or_device_leaves_cuda_usable():
    table, indices = nn.Embedding(10, 4).requires_grad_(False), torch.tensor([1, 9])
    path = export(table, indices, "table")
    session, indices = gconv.Session(path, device="cuda"), indices.to(DEVICE)
    mistakes = {2: lambda: session(indices + 5), 5: lambda: gconv.Session(path, device="cuda:99")}
    for code, mistake in mistakes.items():
        try:
            mistake()
        except gconv.Error as error:
            assert error.code == code, error
        else:
            raise AssertionError(f"error {code} was not raised")
        close(session(indices), table.to(DEVICE)(indices))


@check()
def a_module_on_the_device_is_saved_loaded_and_run():
    module = nn.Sequential(nn.Linear(WIDTH, 4096), nn.Tanh()).to(DEVICE).requires_grad_(False)
    x, path = sample(), FOLDER / "compressed.gmod"
    gconv.save(module, path, (x,), compress=True)
    loaded = gconv.load(path, device=DEVICE)
    close(loaded.state_dict(), module.state_dict(), rtol=0, atol=0)
    close(loaded(x), module(x))
    close(gconv.Session(path, device="cuda")(x), module(x))


@check()
def a_precompiled_module_runs_its_stored_code():
    layers = nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.LayerNorm(WIDTH)
    module, path = nn.Sequential(*layers).to(DEVICE).requires_grad_(False), FOLDER / "ready.gmod"
    gconv.save(torch.compile(module), path, (sample(),), precompile=True)
    loaded = gconv.load(path, trust_kernels=True)
    misaligned = torch.randn(3 * WIDTH + 1, device=DEVICE)[1:].view(3, WIDTH)
    inputs = sample(), sample()[:1], sample()[::2], misaligned
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for x in inputs:
            close(loaded(x), module(x))
    assert sum(event.name == "gconv::precompiled" for event in profile.events()) == len(inputs)


if __name__ == "__main__":
    for function, needs_gpu in CHECKS.items():
        name = function.__name__.replace("_", " ")
        try:
            if needs_gpu and DEVICE == "cpu":
                print("skipped", name)
            else:
                function()
                print("ok", name)
        except Exception:
            print("failed", f"{name}:", " ".join(traceback.format_exc().split())[-600:])
