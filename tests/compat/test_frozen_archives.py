"""What every later gconv must do with the files and the schema of format version 1."""

import hashlib
import json
import subprocess

import compilers
import pytest
import torch
from documented_reader import FLATC, SCHEMA, Archive
from harness import ROOT
from harness import gconv as command
from package import assert_near, gconv
from safetensors.torch import load_file

FOLDER = ROOT / "testdata" / "compat" / "v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def digests(path):
    """gconv.State is not used, since torch lacks some of the dtypes."""
    module = gconv._native.Module.load(path)
    return {
        name: hashlib.sha256(module.read_entry(position)[2]).hexdigest()
        for position, name in enumerate(module.entry_names())
    }


def assert_includes(actual, expected):
    """Later versions may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_includes(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_includes(*pair)
    else:
        assert actual == expected


def test_the_archives_are_those_that_were_frozen():
    found = {x.stem: hashlib.sha256(x.read_bytes()).hexdigest() for x in FOLDER.glob("*.gmod")}
    assert found == {name: expected["file_sha256"] for name, expected in EXPECTED.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_archive_reads_as_it_did(name, tmp_path):
    path, expected = FOLDER / f"{name}.gmod", EXPECTED[name]
    verified = gconv.verify(path)
    assert verified["content_id"] == expected["content_id"]
    assert all("gives its stored outputs" in sentence for sentence in verified["examples"])
    assert_includes(gconv.inspect(path), expected["inspect"])
    assert digests(path) == expected["tensors"]
    if call := expected["call"]:
        inputs, outputs = (FOLDER / f"{call}.{part}.safetensors" for part in ("inputs", "outputs"))
        command("run", path, "--inputs", inputs, "--expect", outputs)
    gconv.convert(path, tmp_path / "again.gmod", compress=True)
    assert gconv.verify(tmp_path / "again.gmod")["content_id"] == expected["content_id"]


def test_the_documentation_is_enough_to_read_them(tmp_path):
    seen = set()
    for name, expected in EXPECTED.items():
        archive = Archive(FOLDER / f"{name}.gmod", tmp_path)
        assert archive.content_id() == expected["content_id"], name
        seen |= archive.seen
    kinds = {"width": (1, 2, 4, 8), "transform": range(4), "method": range(3)}
    assert seen == {(kind, value) for kind, values in kinds.items() for value in values}


def test_pytorch_gets_its_ties_views_and_compiler_back():
    torch.compiler.reset()
    compilers.CALLS.clear()
    model = gconv.load(FOLDER / "pytorch_graph.gmod", allow=["compilers"])
    assert model.out.weight is model.fc.weight
    assert model.row.data_ptr() == model.table[1].data_ptr()
    assert model.sizes == {"depth": 2, "shape": (4, None), "dtype": torch.float16}
    with torch.no_grad():
        outputs = model(**load_file(FOLDER / "pytorch_graph.inputs.safetensors"))
    assert_near(
        dict(outputs), dict(sorted(load_file(FOLDER / "pytorch_graph.outputs.safetensors").items()))
    )
    assert ("frozen", {}) in compilers.CALLS


def test_the_schema_has_only_grown(tmp_path):
    current = ROOT / "schema" / "gmod.fbs"

    def conforms(schema):
        return subprocess.run([FLATC, "--conform", SCHEMA, schema], check=False).returncode == 0

    assert conforms(current)
    broken = tmp_path / "gmod.fbs"
    broken.write_text(current.read_text().replace("table Base {", "table Base {\n  first: int;"))
    assert not conforms(broken)
