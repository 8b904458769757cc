"""The keys of every report, and the types of their values, are kept forever in json_keys.txt."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import onnx
import pytest
import torch
from harness import DIGITS, ROOT, gconv, on_device
from onnx_cases import parse
from package import gconv as package
from torch.export import Dim

PINNED = Path(__file__).with_name("json_keys.txt")
FROZEN = ROOT / "testdata/compat/v1"
# Objects whose keys come from the model, and values that are the user's own data.
MAPS = (
    "producers",
    "opsets",
    "metadata",
    "symbols",
    "bytes_by_dtype",
    "operators",
    "kernels",
    "files",
    "methods",
)
OPAQUE = "options", "state"
TYPES = {bool: "bool", int: "number", float: "number", str: "string", list: "list", dict: "object"}


def walk(value, path):
    """Yield each path in a report, with the JSON type of what is there, unless that is null."""
    key = path.rpartition(".")[2]
    if key in OPAQUE:
        yield path, "any"
        return
    if value is not None:
        yield path, TYPES[type(value)]
    if isinstance(value, list):
        for item in value:
            yield from walk(item, f"{path}[]")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from walk(item, f"{path}.{'*' if key in MAPS else name}")


def report(*arguments, env=None):
    return json.loads(gconv(*arguments, "--json", code=None, env=env).stdout)


def for_another_processor(path):
    record = package._native.Module.load(FROZEN.with_name("features") / "precompiled.gmod").record()
    record.kernels[0].features.append("avx1024")
    package._native.write_archive(record, path, False)
    return path


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """The words of calls that, between them, give every key."""
    odd = tmp_path_factory.mktemp("models") / "odd.onnx"
    text = "g (float[?] x) => (y, z) { y = local.Odd(x) z = NonZero(x) }"
    onnx.save(parse(text), odd)
    guarded, sizes = odd.with_name("guarded.gmod"), [{0: Dim("rows", max=8), 1: Dim.AUTO}]
    pairs = torch.compile(lambda x: x.unflatten(1, (-1, 2)), backend="eager", dynamic=True)
    package.save(pairs, guarded, (torch.ones(3, 6),), dynamic_shapes=sizes)
    package.save({}, carrying := odd.with_name("carrying.gmod"), files={"labels": b"cat"})
    digits, weights = DIGITS / "model.onnx", DIGITS / "inputs.safetensors"
    return [
        *(("inspect", model) for model in (*FROZEN.glob("*.gmod"), digits, weights, odd, guarded)),
        ("inspect", carrying),
        ("inspect", for_another_processor(odd.with_name("precompiled.gmod"))),
        *(("examine", model, "--for", "cuda") for model in (odd, weights)),
        *(("diff", a, b) for a, b in ((digits, odd), (odd, digits), (odd, odd))),
        ("run", digits, "--repeat", 1),
    ]


def test_the_keys_are_the_pinned_ones(calls, tmp_path):
    reports = [(words[0], report(*words)) for words in calls]
    reports.append(("gconv.verify", package.verify(FROZEN / "pytorch_graph.gmod")))
    shutil.copytree(FROZEN, tmp_path, dirs_exist_ok=True)
    noted = tmp_path / "noted.gmod"
    package.save({}, noted, metadata={"loss": "0.5"})
    for branch in "ab":
        package.save({}, tmp_path / f"{branch}.gmod", base=noted, metadata={"loss": branch})
    reports.append(("prune", report("prune", tmp_path, "--keep", 1, "--dry-run")))
    (tmp_path / "damaged.gmod").write_bytes(b"")
    reports.append(("log", report("log", tmp_path)))
    too_old = on_device("cuda") | {"CUDA_STANDIN_ARCHITECTURE": "61"}
    without_gpu = too_old | {"CUDA_STANDIN_DEVICES": "0"}
    reports += [("devices", report("devices", env=env)) for env in (too_old, without_gpu)]
    types = defaultdict(set)
    for name, value in reports:
        for path, kind in walk(value, name):
            types[path].add(kind)
    found = [f"{path}: {' or '.join(sorted(kinds))}" for path, kinds in sorted(types.items())]
    assert found == PINNED.read_text().splitlines()


def test_a_command_always_gives_all_its_keys(calls):
    keys = {(words[0], *report(*words)) for words in calls}
    assert sorted(command for command, *_ in keys) == ["diff", "examine", "inspect", "run"]


def test_python_returns_what_the_commands_print(calls):
    functions = {
        "inspect": lambda printed, model: (package.inspect(model), printed),
        "examine": lambda printed, model, _, goal: (package.examine(model, target=goal), printed),
        "diff": lambda printed, a, b: (package.diff(a, b), printed["differences"]),
    }
    for command, *words in calls:
        if command in functions:
            returned, printed = functions[command](report(command, *words), *words)
            assert returned == printed


def test_the_manual_names_every_key():
    for line in PINNED.read_text().splitlines():
        pages = {"gconv": "python.md", "log": "history.md", "prune": "history.md"}
        page = pages.get(re.match(r"\w+", line)[0], "cli.md")
        for key in re.findall(r"\.(\w+)", line.removeprefix("gconv.")):
            assert f"`{key}`" in (ROOT / "docs/reference" / page).read_text(), line
