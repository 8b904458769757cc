"""A file never runs code: loading refuses each thing that would have it do so."""

import pytest
import torch
from package import assert_same, gconv, raises
from torch import nn

ir = gconv._ir
X = torch.randn(2, 3)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("bad") / "sound.gmod"
    gconv.save(nn.Linear(3, 3), path, (X,))
    return path


@pytest.fixture
def record(sound):
    return gconv._native.Module.load(sound).record()


@pytest.fixture
def load(record, path):
    def load(**options):
        gconv._native.write_archive(record, path, False)
        return gconv.load(path, **options)

    return load


@pytest.mark.parametrize(
    "name", ["aten.save", "aten.from_file", "prim.Print", "python.attrgetter", "absent.operator"]
)
def test_operators(record, load, name):
    record.functions[0].body.nodes[0].op = ir.OpName(*name.split("."))
    with raises(4, name):
        load()


@pytest.mark.parametrize("guard", ["print(1)", "(1).real", "[1]", "'text'", "unknown > 1", "1 +"])
def test_guards(record, load, guard):
    record.functions[0].guards = [guard]
    with raises(4, "not a size expression"):
        load()


def test_names_of_parameters(record, load):
    record.functions[0].signature.parameters[0].name = "x=print(1)"
    with raises(3, "cannot name a parameter"):
        load()


@pytest.mark.parametrize("name", ["__class__", "forward", "_parameters", "train", "a..b"])
def test_names_of_members(record, load, name):
    record.state.entries[0].name = name
    with raises(3, r"cannot name a member|cannot be rebuilt"):
        load()


def test_other_names_stay_text(record, load, sound):
    record.state.entries[0].name = "')\nprint(1)#"
    record.functions[0].values[0].name = "print(1)"
    assert_same(load()(X), gconv.load(sound)(X))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("math:sin", r"allow=\['math'\]"),
        ("compilers:make_boxed_func", "does not define"),
        ("compilers:threading.Thread", "does not define"),
        ("absent", "no backend named 'absent'"),
    ],
)
def test_compilers(record, load, name, message):
    record.compile_settings = [ir.CompileSettings("", name, chain=[ir.Wrapper(name)])]
    with raises(4, message):
        load(allow=["compilers"])
    load(compile=False)
