"""convert --base, verify and inspect on archives, from the command line."""

import json
import os
import pty
import re
import resource
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from harness import DIGITS, GCONV, convert, gconv, run_onnxruntime
from onnx import numpy_helper
from onnx_cases import parse
from safetensors.numpy import load_file, save_file

MODEL, INPUTS = DIGITS / "model.onnx", DIGITS / "inputs.safetensors"


def content_id(archive, **options):
    return re.search(r"content id ([0-9a-f]{64})\n", gconv("verify", archive, **options).stdout)[1]


def report(archive):
    return json.loads(gconv("inspect", archive, "--json").stdout)


@pytest.fixture
def folder(tmp_path):
    """Holds old.gmod, and new.gmod against it, with new.onnx and its expected outputs."""
    model = onnx.load(MODEL)
    weight = next(x for x in model.graph.initializer if x.name == "conv2.weight")
    weight.raw_data = (numpy_helper.to_array(weight) * np.float32(1.001)).tobytes()
    onnx.save(model, tmp_path / "new.onnx")
    outputs = run_onnxruntime(tmp_path / "new.onnx", load_file(INPUTS))
    save_file(outputs, tmp_path / "expected.safetensors")
    convert(MODEL, tmp_path / "old.gmod")
    gconv("convert", "new.onnx", "new.gmod", "--base", "old.gmod", cwd=tmp_path)
    return tmp_path


def test_a_delta_is_the_same_model(folder):
    delta = folder / "new.gmod"
    gconv("run", delta, "--inputs", INPUTS, "--expect", folder / "expected.safetensors")
    gconv("diff", delta, folder / "new.onnx")
    gconv("convert", folder / "new.onnx", folder / "small.gmod", "--compress")
    alone = convert(delta, folder / "alone.gmod")
    assert alone.read_bytes() == convert(folder / "new.onnx", folder / "direct.gmod").read_bytes()
    assert content_id(delta) == content_id(alone) == content_id(folder / "small.gmod")
    assert content_id(delta) != content_id(folder / "old.gmod")
    assert report(delta)["ratio"] < report(folder / "small.gmod")["ratio"] < report(alone)["ratio"]


def test_only_inspect_does_without_the_base(folder):
    base = {"file_name": "old.gmod", "content_id": content_id(folder / "old.gmod")}
    (folder / "store").mkdir()
    shutil.move(folder / "old.gmod", folder / "store")
    shutil.rmtree(folder / ".gconv-bases")
    delta = folder / "new.gmod"
    assert report(delta)["base"] == base and "base" in report(delta)["features"]
    assert f"old.gmod, with content id {base['content_id']}" in gconv("inspect", delta).stdout
    for command, *rest in (["run"], ["verify"], ["diff", MODEL], ["convert", folder / "out.onnx"]):
        message = gconv(command, delta, *rest, code=3).stderr
        assert '"old.gmod"' in message and "GMOD_BASE_PATH" in message
        gconv(command, delta, *rest, code=int(command == "diff"), env=on_path(folder / "store"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def on_path(folder):
    return {"GMOD_BASE_PATH": str(folder)}


@pytest.mark.parametrize(
    ("arguments", "code", "fragment"),
    [
        ("new.onnx old.gmod --base old.gmod", 2, "it is a base"),
        ("new.gmod out.onnx --base old.gmod", 2, "only a .gmod archive can have a base"),
        ("new.gmod out.gmod --base new.onnx", 3, "cannot be a base"),
        ("new.gmod out.gmod --base absent.gmod", 3, "No such file"),
    ],
)
def test_refusals_change_nothing(folder, arguments, code, fragment):
    before = contents(folder)
    assert fragment in gconv("convert", *arguments.split(), code=code, cwd=folder).stderr
    assert contents(folder) == before


def test_a_delta_may_replace_itself(folder):
    expected = content_id(folder / "new.gmod")
    gconv("convert", "new.gmod", "new.gmod", "--base", "old.gmod", "--compress", cwd=folder)
    gconv("convert", "new.gmod", "new.gmod", cwd=folder)
    (folder / "old.gmod").unlink()
    assert content_id(folder / "new.gmod") == expected


@pytest.mark.parametrize("options", [["--compress"], ["--base", "old.gmod"]])
def test_damage_never_reaches_an_output(folder, options):
    gconv("convert", "new.onnx", "new.gmod", *options, cwd=folder)
    sound = (folder / "new.gmod").read_bytes()
    flipped = [
        sound[:i] + bytes([sound[i] ^ 1]) + sound[i + 1 :] for i in (0, 3, 8, 70, len(sound) - 9)
    ]
    for content in (*flipped, sound[:5], sound[:-1]):
        (folder / "new.gmod").write_bytes(content)
        for command, *rest in (["verify"], ["run", "--outputs", "out"], ["convert", "out.onnx"]):
            gconv(command, "new.gmod", *rest, code=3, cwd=folder)
    assert not list(folder.glob("out*"))


def test_the_drawing_has_an_edge_for_each_operand():
    graph, drawing = onnx.load(MODEL).graph, gconv("inspect", MODEL, "--dot").stdout
    assert drawing.count("shape=box") == len(graph.node)
    assert drawing.count(" -> ") == sum(len(node.input) for node in graph.node) + len(graph.output)
    gconv("inspect", MODEL, "--dot", "--json", code=2)


def test_names_stay_text_in_a_drawing(tmp_path):
    branch = "b () => (float[2] z) { z = Neg(x) }"
    model = parse(
        f"g (bool c, float[2] x) => (float[2] y) {{ y = If<then_branch={branch}, "
        f"else_branch={branch}>(c) }}"
    )
    node = model.graph.node[0]
    node.name = node.attribute[0].g.name = '\\"]; evil [image="x"]; &lt; \\N\n\x1b' + "é" * 999
    onnx.save(model, tmp_path / "model.onnx")
    drawing = gconv("inspect", tmp_path / "model.onnx", "--dot").stdout
    structure = re.sub(r'"(?:[^"\\\n]|\\["\\n])*"', "", drawing)
    assert re.fullmatch(r"[\w\s\[\]{}=,;>-]*", structure, re.ASCII) and "evil" not in structure
    assert "evil" in drawing and "&amp;lt;" in drawing and drawing.count("subgraph") == 2


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """640 MiB of weights, in two tensors."""
    path = tmp_path_factory.mktemp("large") / "large.safetensors"
    values = np.resize(np.random.default_rng(0).normal(0, 0.02, 3_000_001).astype("f"), 160 << 20)
    save_file({"a": values[: 140 << 20], "b": values[140 << 20 :]}, path)
    yield path
    shutil.rmtree(path.parent)


@pytest.mark.full
def test_compression_streams_in_bounded_memory(large):
    def limited(*arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

        subprocess.run([GCONV, *arguments], check=True, cwd=large.parent, preexec_fn=limit)

    limited("convert", large, "small.gmod", "--compress")
    limited("convert", large, "delta.gmod", "--base", "small.gmod")
    limited("verify", "delta.gmod")
    limited("convert", "delta.gmod", "plain.gmod")
    gconv("diff", large, large.with_name("plain.gmod"))


@pytest.mark.full
def test_long_work_shows_progress_only_on_a_terminal(large):
    archive = large.with_name("shown.gmod")
    for arguments in (["convert", large, archive, "--compress"], ["verify", archive]):
        screen, terminal = pty.openpty()
        one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
        subprocess.run([GCONV, *arguments], check=True, stderr=terminal, env=one_thread)
        os.close(terminal)
        assert re.match(rb"(\r\w+ing \[=* *\] +\d+%)+\r +\r$", os.read(screen, 1 << 16))
        os.close(screen)
    assert gconv("verify", archive).stderr == ""
