"""Whatever gconv cannot run is refused before anything runs, wherever in the model it is."""

import json

import onnx
import pytest
from harness import gconv
from onnx_cases import parse

# If anything ran, this would fail first: the made-up index is 0 or 1, and is added to 9.
FAULT = "far = Add(index, nine)  bad = Gather(x, far)  places = NonZero(bad)"


@pytest.fixture
def refusal(tmp_path):
    """Return what `run` says, and how many nodes of each operator `examine` lists."""

    def refuse(nodes, functions=""):
        model = parse(f"""
            g (float[3] x, int64[1] index, bool flag) => (y)
            <int64 nine = {{9}}> {{ {FAULT} {nodes} }}
            {functions}""", opset=20)  # fmt: skip
        model.opset_import.add(domain="vendor", version=1)
        onnx.save(model, path := tmp_path / "model.onnx")
        rows = json.loads(gconv("examine", path, "--json", code=4).stdout)["unsupported"]
        message = gconv("run", path, code=4).stderr
        assert all(row["operator"] in message for row in rows)
        return message, {row["operator"]: row["count"] for row in rows}

    return refuse


def everywhere(first, second, third):
    """Put three calls on `x` in a branch, in a loop within a branch, and in a function."""
    nodes = f"""
        a = local.F(x)
        b = local.F(a)
        y = If(flag) <
            then_branch = t () => (float[3] c) {{ c = {first}(x) }},
            else_branch = e () => (float[3] d) {{
                d = Loop(nine, "", x) <body = l (i, go, carried) => (again, next) {{
                    again = Identity(go)
                    next = {second}(carried)
                }}>
            }}>"""
    imports = '"" : 20, "vendor" : 1'
    return nodes, f'<domain: "local", opset_import: [{imports}]> F (x) => (y) {{ y = {third}(x) }}'


def test_unknown_operators(refusal):
    _, counts = refusal(*everywhere("vendor.A", "vendor.B", "vendor.C"))
    assert counts == {"vendor.A": 1, "vendor.B": 1, "vendor.C": 1}


def test_unknown_attributes(refusal):
    message, counts = refusal(*everywhere("Sin<a = 1>", "Unique<b = 1>", "Cos<c = 1>"))
    assert counts == {"onnx.Sin": 1, "onnx.Unique": 1, "onnx.Cos": 1}
    assert all(f'its attribute "{name}"' in message for name in "abc")


def test_a_dtype_that_is_only_declared(tmp_path):
    model = parse(f"""
        g (float[3] x, int64[1] index) => (y) <int64 nine = {{9}}, string[?] words> {{
            {FAULT}
            words = Gather(vocabulary, places)
            y = Neg(words)
        }}""")
    model.graph.initializer.append(onnx.helper.make_tensor("vocabulary", 8, [1], [b"a"]))
    onnx.save(model, tmp_path / "model.onnx")
    assert 'onnx.Neg "y"' in gconv("run", tmp_path / "model.onnx", code=4).stderr


def test_what_one_of_onnxs_definitions_needs(refusal):
    message, counts = refusal('w = Constant<value = string {"a"}>()  y = HannWindow(w)')
    assert counts == {"onnx.HannWindow": 1}
    assert "in its definition" in message


def test_a_function_that_calls_itself(tmp_path):
    model = parse("""
        g (float x) => (float y) { y = local.F(x) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        F (x) => (y) { a = local.F(x)  y = local.F(a) }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert "call each other" in gconv("run", tmp_path / "model.onnx", code=4).stderr
