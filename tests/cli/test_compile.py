"""gconv compile, and running what it stored on the stand-in."""

import json

import pytest
from harness import DIGITS, STAND_IN, gconv, on_device
from onnx import parser, save

MODEL = DIGITS / "model.onnx"
CHECKED = "--inputs", DIGITS / "inputs.safetensors", "--expect", DIGITS / "expected.safetensors"


def compile_for(source, target, *options, code=0):
    """The driver is a file that would not load, and the cache is out of bounds."""
    folder = target.parent / "no-driver"
    folder.mkdir(exist_ok=True)
    (folder / "libcuda.so.1").touch()
    env = {"LD_LIBRARY_PATH": f"{folder}:{on_device('cuda')['LD_LIBRARY_PATH']}"}
    env["XDG_CACHE_HOME"] = str(folder)
    result = gconv("compile", source, target, *options, code=code, env=env)
    assert not (folder / "gconv").exists()
    return result


def run(model, cache, *options, architecture=90):
    """Return whether NVRTC was loaded."""
    env = {"XDG_CACHE_HOME": str(cache), "CUDA_STANDIN_ARCHITECTURE": str(architecture)}
    env = {**on_device("cuda"), **env, "LD_DEBUG": "files"}
    log = gconv("run", model, "--device", "cuda", "--repeat", 2, *options, env=env).stderr
    assert f"{STAND_IN}/libcuda.so.1" in log
    return "libnvrtc" in log


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "model.gmod"
    compile_for(MODEL, path, "--arch", "sm_90", *CHECKED[:2])
    return path


def test_stored_kernels_are_used_only_if_trusted(compiled, tmp_path):
    assert not run(compiled, tmp_path, "--trust-kernels", *CHECKED)
    assert run(compiled, tmp_path, *CHECKED)
    assert not run(compiled, tmp_path, *CHECKED), "the user's cache should now have them"


def test_the_model_is_unchanged_and_the_result_repeatable(compiled, tmp_path):
    gconv("diff", MODEL, compiled)
    gconv("verify", compiled)
    compile_for(compiled, tmp_path / "AGAIN.GMOD", "--arch", "sm_90", *CHECKED[:2])
    assert (tmp_path / "AGAIN.GMOD").read_bytes() == compiled.read_bytes()


def test_a_pytorch_model_in_f16_needs_no_other_kernels(tmp_path):
    import torch

    layers = torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.LayerNorm(16)
    program = torch.export.export(torch.nn.Sequential(*layers).half(), (torch.ones(2, 8).half(),))
    torch.export.save(program, tmp_path / "model.pt2")
    compile_for(tmp_path / "model.pt2", tmp_path / "model.gmod", "--arch", "sm_90")
    assert not run(tmp_path / "model.gmod", tmp_path, "--trust-kernels")


def test_kernels_survive_compression(compiled, tmp_path):
    gconv("convert", compiled, tmp_path / "small.gmod", "--compress")
    assert not run(tmp_path / "small.gmod", tmp_path, "--trust-kernels", *CHECKED)


def test_architectures_add_up_and_segments_after_a_host_step_are_found(tmp_path):
    source, archive = tmp_path / "model.onnx", tmp_path / "model.gmod"
    text = """<ir_version: 10, opset_import: ["": 21]>
        main (float[8] x) => (int64[1, n] y) { e = Exp(x) i = NonZero(e) y = Neg(i) }"""
    save(parser.parse_model(text), source)
    compile_for(source, archive, "--arch", "sm_80")
    assert run(archive, tmp_path / "foreign", "--trust-kernels")
    compile_for(archive, archive, "--arch", "sm_90,sm_100")
    for architecture in (86, 90, 100):
        assert not run(archive, tmp_path, "--trust-kernels", architecture=architecture)


def test_the_trace_shows_the_start(compiled, tmp_path):
    run(compiled, tmp_path, "--trust-kernels", "--trace", tmp_path / "trace.json", *CHECKED)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"load", "upload", "plan", "compile", "kernel"} <= {event["cat"] for event in events}


@pytest.mark.parametrize(
    ("target", "architecture", "message"),
    [
        ("model.gmod", "hopper", "must be like sm_90"),
        ("model.gmod", "sm_12", "has no sm_12. Choose from: sm_75"),
        ("model.onnx", "sm_90", "only a .gmod archive"),
    ],
)
def test_wrong_usage(target, architecture, message, tmp_path):
    assert message in compile_for(MODEL, tmp_path / target, "--arch", architecture, code=2).stderr
    assert not (tmp_path / target).exists()
