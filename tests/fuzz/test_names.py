"""Whatever a model calls its parts, every report about it is plain text or sound JSON."""

import json
import re

import onnx
import pytest
from harness import convert, gconv
from onnx_cases import parse, rand

# Clears the screen in two ways, rings, overwrites its line, reverses text and ends a string.
NAME = '\x1b[2J\x9b2J\a\r\u202e\x7f"}\\'
NOT_TEXT = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202e]")


def model(seed, name):
    built = parse(
        """g (float[n] x) => (float[n] y) { a = Add(x, w)  y = local.Op<mode = "m">(a) }""",
        {"w": rand(1, seed=seed)},
    )
    graph = built.graph
    add, foreign = graph.node
    graph.input[0].name = add.input[0] = name + "x"
    graph.initializer[0].name = add.input[1] = NAME + "w"
    graph.output[0].name = foreign.output[0] = name + "y"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    graph.name = add.name = foreign.name = foreign.op_type = foreign.overload = name
    foreign.domain = built.opset_import[1].domain = foreign.attribute[0].name = name
    built.producer_name = built.producer_version = built.doc_string = foreign.doc_string = name
    foreign.attribute[0].s = name.encode()
    onnx.helper.set_model_props(built, {NAME: name})
    return built


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    onnx.save(model(0, NAME), folder / "a.onnx")
    onnx.save(model(1, NAME + "2"), folder / "b.onnx")
    convert(folder / "a.onnx", folder / "a.gmod")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "inspect a.gmod",
        "inspect a.gmod --dot",
        "inspect a.gmod --json",
        "examine a.gmod",
        "examine a.gmod --json",
        "examine a.gmod --for python",
        "diff a.gmod b.onnx",
        "diff a.gmod b.onnx --json",
        "run a.gmod",
    ],
)
def test_names_stay_text(command, folder):
    result = gconv(*command.split(), code=None, cwd=folder)
    printed = result.stdout + result.stderr
    assert result.returncode in (0, 1, 4) and "[2J" in printed
    assert not NOT_TEXT.search(printed), ascii(printed)
    if command.endswith("--json"):
        assert json.loads(result.stdout)


def test_json_gives_a_name_back_whole(folder):
    report = json.loads(gconv("inspect", folder / "a.gmod", "--json").stdout)
    assert report["inputs"][0]["name"] == NAME + "x"
    assert report["metadata"] == {NAME: NAME}
