"""`gconv diff` finds each kind of change, says where it is, and finds nothing else."""

import json
import random

import onnx
import pytest
import torch
from harness import DIGITS, convert, gconv
from onnx_cases import parse, rand

GRAPH = """g (float[2, 3] x, bool flag) => (float[2, 3] y) {
    a = Mul(x, w)
    b = LeakyRelu<alpha = 0.1>(a)
    c = Sub(a, b)
    y = If(flag) <then_branch = t () => (float[2, 3] u) { u = Sin(c) },
                  else_branch = e () => (float[2, 3] v) { v = Cos(c) }>
}"""


def diff(a, b):
    result = gconv("diff", a, b, "--json", code=None)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["same"] else 1)
    assert report["same"] == (not report["differences"])
    return [(row["part"], row["where"], row["a"], row["b"]) for row in report["differences"]]


def save(path, text=GRAPH, weight=None, **options):
    onnx.save(parse(text, {"w": rand(3) if weight is None else weight}, **options), path)
    return path


def test_formats_make_no_difference(tmp_path):
    model = DIGITS / "model.onnx"
    for name in ["model.gmod", "model.py", "model.onnx"]:
        assert diff(model, convert(model, tmp_path / name)) == []
    assert gconv("diff", model, model).stdout == "No differences.\n"


def test_names_inside_a_graph_make_no_difference(tmp_path):
    renamed = GRAPH.replace("c =", "other =").replace("(c)", "(other)")
    assert diff(save(tmp_path / "a.onnx"), save(tmp_path / "b.onnx", renamed)) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Sub(a, b)", "Add(a, b)", ("main, node 2", "c = onnx.Sub(a, b)", "c = onnx.Add(a, b)")),
        ("Sub(a, b)", "Sub(b, a)", ("main, node 2", "c = onnx.Sub(a, b)", "c = onnx.Sub(b, a)")),
        (
            "Cos(c)",
            "Cos(b)",
            ("main, node 3, region 0, node 0", "v = onnx.Cos(c)", "v = onnx.Cos(b)"),
        ),
        ("c = Sub(a, b)", "n = Neg(b) c = Sub(a, n)", ("main, node 2", None, "n = onnx.Neg(b)")),
        ("[2, 3] x", "[n, 3] x", ("main, input 0", "x: f32[2, 3]", "x: f32[n, 3]")),
        (
            "<alpha = 0.1>",
            "<alpha = 0.5>",
            (
                "main, node 1",
                "b = onnx.LeakyRelu(a, alpha=0.10000000149011612)",
                "b = onnx.LeakyRelu(a, alpha=0.5)",
            ),
        ),
    ],
)
def test_one_change_to_a_graph_is_one_difference(old, new, expected, tmp_path):
    a, b = save(tmp_path / "a.onnx"), save(tmp_path / "b.onnx", GRAPH.replace(old, new))
    assert diff(a, b) == [("graph", *expected)]
    assert len(diff(b, a)) == 1


def test_opsets_weights_and_metadata_differ(tmp_path):
    weight = rand(3)
    before = str(float(weight[1]))
    weight[1] = -0.0
    model = parse(GRAPH, {"w": weight}, opset=19)
    onnx.helper.set_model_props(model, {"licence\n": "none"})
    onnx.save(model, tmp_path / "b.onnx")
    assert diff(save(tmp_path / "a.onnx"), tmp_path / "b.onnx") == [
        ("graph", "main, opset onnx", "18", "19"),
        ("state", "w, in 1 of 3 elements, the first at 1", before, "-0"),
        ("metadata", "licence\\n", None, '"none"'),
    ]
    text = gconv("diff", tmp_path / "a.onnx", tmp_path / "b.onnx", code=1).stdout
    assert text.startswith("graph: main, opset onnx\n  - 18\n  + 19\nstate: w, in 1 of 3")


@pytest.mark.parametrize("edits", [7, 60])
def test_removed_nodes_are_found_in_a_long_chain(edits, tmp_path):
    def chain(path, operators):
        nodes = " ".join(f"v{i + 1} = {name}(v{i})" for i, name in enumerate(operators))
        last = f"y = Identity(v{len(operators)})"
        return save(path, f"g (float[3] v0) => (float[3] y) {{ {nodes} {last} }}")

    generator = random.Random(edits)
    operators = generator.choices(["Sin", "Cos", "Neg", "Abs"], k=500)
    fewer = [operators[i] for i in sorted(generator.sample(range(500), 500 - edits))]
    found = diff(chain(tmp_path / "a.onnx", operators), chain(tmp_path / "b.onnx", fewer))
    assert [b for *_, b in found] == [None] * edits


def test_pytorch_state_and_compile_settings_differ(tmp_path):
    from package import gconv as package

    def build(name, tied, mode):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)).eval()
        model[1].weight = model[0].weight if tied else torch.nn.Parameter(model[0].weight.clone())
        model.step = int(tied)
        package.save(torch.compile(model, mode=mode), tmp_path / name)
        return tmp_path / name

    found = package.diff(build("a.gmod", True, None), build("b.gmod", False, "max-autotune"))
    by_place = {row["where"]: (row["part"], row["a"], row["b"]) for row in found}
    parameter = "parameter f32[3, 3], requires grad"
    assert by_place["1.weight"] == ("state", f'{parameter}, tied to "0.weight"', parameter)
    assert by_place['attribute "step" of the root'] == ("state", "1", "0")
    assert by_place["mode of the root"][::2] == ("compile", '"max-autotune"')
    assert package.diff(tmp_path / "a.gmod", tmp_path / "a.gmod") == []


def test_a_pytorch_model_is_compared_with_onnx_as_its_export(tmp_path):
    from package import gconv as package

    for name in ["a.gmod", "b.gmod"]:
        model = torch.compile(torch.nn.Linear(3, 3), backend="eager")
        package.save(model, tmp_path / name, (torch.ones(2, 3),))
    exported = convert(tmp_path / "a.gmod", tmp_path / "a.onnx")
    assert diff(tmp_path / "a.gmod", exported) == []
    assert {part for part, *_ in diff(exported, tmp_path / "b.gmod")} == {"state"}
