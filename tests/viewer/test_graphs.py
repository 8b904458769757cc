"""What Model Explorer is given: nodes in groups, with shapes, sources, settings and colours."""

import json

import numpy as np
import onnx
import pytest
import torch
from harness import DIGITS, convert
from harness import gconv as command_line
from onnx_cases import parse
from package import gconv, raises

# isort: split
from gconv._viewer import command, explorer_format

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep. block.activation")

BRANCH = """g (float[2] x, bool c) => (float[2] y) {
  y = If(c) <then_branch = t () => (float[2] a) { a = Relu(x) },
             else_branch = e () => (float[2] b) { b = %s(x) }>
}"""


class Block(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.fc, self.activation = torch.nn.Linear(4, 8), activation

    def forward(self, x):
        return self.activation(self.fc(x))


class Net(torch.nn.Module):
    def __init__(self, activation=torch.relu):
        super().__init__()
        torch.manual_seed(0)
        self.block, self.left = Block(activation), torch.nn.Parameter(torch.randn(8, 8))
        self.right = torch.nn.Parameter(torch.randn(8, 3))

    def forward(self, x):
        return self.block(x) @ self.left @ self.right


def save(module, path):
    gconv.save(module, path, (torch.ones(2, 4),), dynamic_shapes=[{}])
    return path


def save_onnx(text, path, weights=None):
    onnx.save(parse(text, weights), path)
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    net = Net()
    net.block = torch.compile(net.block, backend="eager", fullgraph=True)
    return save(net, tmp_path_factory.mktemp("viewed") / "net.gmod")


def graph_of(pane):
    return explorer_format.graphs(pane)["graphs"][0]


def labelled(graph, label):
    (node,) = (node for node in graph["nodes"] if node["label"] == label)
    return node


def facts(item):
    return {pair["key"]: pair["value"] for pair in item["attrs"]}


def sources(graph, node):
    labels = {each["id"]: each["label"] for each in graph["nodes"]}
    return [labels[edge["sourceNodeId"]] for edge in node["incomingEdges"]]


def values(pane):
    """The label and the value of each node that the only overlay has, in the graph's order."""
    (overlay,) = pane.overlays
    results = explorer_format.node_data(pane, overlay)[pane.main_graph_id]["results"]
    nodes = [node for node in graph_of(pane)["nodes"] if node["id"] in results]
    assert len(nodes) == len(results)
    return [(node["label"], results[node["id"]]["value"]) for node in nodes]


def write_trace(path, *calls):
    """Each call is a mapping from its steps' labels to their durations."""
    events = []
    for i, steps in enumerate(calls):
        events += [
            {"cat": "step", "name": k, "ts": 100 * i + 1, "dur": v} for k, v in steps.items()
        ]
        events.append({"cat": "run", "name": "call", "ts": 100 * i, "dur": 99})
    path.write_text(json.dumps({"traceEvents": events}))
    return path


@pytest.mark.parametrize("suffix", [".gmod", ".py"])
def test_a_pytorch_model_has_modules_shapes_sources_and_settings(archive, suffix, tmp_path):
    graph = graph_of(*command.open_model(convert(archive, tmp_path / f"net{suffix}")))
    linear = labelled(graph, "aten.linear")
    assert linear["namespace"] == labelled(graph, "block.fc.bias")["namespace"] == "block/fc"
    assert labelled(graph, "aten.relu")["namespace"] == "block"
    assert sources(graph, linear) == ["x", "block.fc.weight", "block.fc.bias"]
    assert sources(graph, labelled(graph, "output_0")) == ["aten.matmul"]
    assert facts(linear["outputsMetadata"][0])["shape"] == "f32[2, 8]"
    line = Block.forward.__code__.co_firstlineno + 1
    assert facts(labelled(graph, "aten.relu"))["source"] == f"test_graphs.py:{line}"
    groups = graph["groupNodeAttributes"]
    assert groups["block/fc"]["class"].endswith("Linear")
    assert groups["block"]["compile backend"] == groups[""]["compile backend of block"] == '"eager"'
    assert groups["block"]["compile fullgraph"] == "True"


def test_onnx_is_grouped_by_its_names(archive, tmp_path):
    graph = graph_of(*command.open_model(convert(archive, tmp_path / "net.onnx")))
    assert labelled(graph, "onnx.Gemm")["namespace"] == "block/fc"


def test_onnx_gets_the_shapes_that_it_does_not_record(tmp_path):
    text = "g (float[n,3] x) => (y) { t = Transpose<perm=[1,0]>(x) y = Relu(t) }"
    graph = graph_of(*command.open_model(save_onnx(text, tmp_path / "m.onnx")))
    transpose = labelled(graph, "onnx.Transpose")
    assert facts(transpose["outputsMetadata"][0])["shape"] == "f32[3, n]"
    assert facts(transpose)["argument perm"] == "[1, 0]"


def test_a_region_is_a_group_that_reads_outer_values(tmp_path):
    graph = graph_of(*command.open_model(save_onnx(BRANCH % "Neg", tmp_path / "m.onnx")))
    assert labelled(graph, "onnx.Neg")["namespace"] == "If 0: else_branch"
    assert sources(graph, labelled(graph, "onnx.Relu")) == ["x"]
    assert sorted(sources(graph, labelled(graph, "onnx.If"))) == ["c", "onnx.Neg", "onnx.Relu"]


def test_each_method_is_a_graph(tmp_path):
    class TwoMethods(Net):
        def embed(self, x):
            return self.block(x)

    x = (torch.ones(2, 4),)
    gconv.save(TwoMethods(), tmp_path / "m.gmod", x, methods={"embed": x})
    graphs = explorer_format.graphs(*command.open_model(tmp_path / "m.gmod", "cpu"))["graphs"]
    assert [graph["id"] for graph in graphs] == ["m.gmod: main", "m.gmod: method embed"]
    assert "left" not in [node["label"] for node in graphs[1]["nodes"]]


def test_a_name_cannot_open_groups_or_hold_control_characters(tmp_path):
    model = parse("g (float[2] x) => (y) { y = Relu(x) }")
    model.graph.node[0].metadata_props.add(
        key="pkg.torch.onnx.name_scopes", value="['', 'a/b;\x1b\\.inner', 'relu']"
    )
    onnx.save(model, tmp_path / "m.onnx")
    graph = graph_of(*command.open_model(tmp_path / "m.onnx"))
    assert labelled(graph, "onnx.Relu")["namespace"] == r"a\x2fb\x3b\x1b\x5c/inner"


def test_a_crowded_group_is_divided_and_its_modules_keep_their_facts(tmp_path):
    net = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(400)), torch.nn.Tanh())
    graph = graph_of(*command.open_model(save(net, tmp_path / "m.gmod")))
    assert labelled(graph, "input")["namespace"] == "part 1 of 2"
    assert labelled(graph, "aten.tanh")["namespace"] == "part 2 of 2/400"
    assert graph["groupNodeAttributes"]["part 2 of 2/400"]["class"].endswith("Tanh")


def test_weights_alone_are_refused():
    with raises(4, "no graph"):
        command.open_model(DIGITS / "inputs.safetensors")


def test_examines_verdicts_on_onnx(tmp_path):
    text = "g (float[3] x) => (y, z) { r = Relu(x) y = local.Odd(r) z = NonZero(x) }"
    (pane,) = command.open_model(save_onnx(text, tmp_path / "m.onnx"), "cuda")
    assert dict(values(pane)) == {
        "onnx.Relu": "supported",
        "local.Odd": "unsupported",
        "onnx.NonZero": "on the host",
    }
    (row,) = gconv.examine(tmp_path / "m.onnx")["unsupported"]
    assert facts(labelled(graph_of(pane), "local.Odd"))["unsupported"] == row["reasons"][0]


@pytest.mark.parametrize(
    ("activation", "marked"),
    [
        (torch.special.bessel_j0, ("aten.special_bessel_j0", "unsupported")),
        (lambda x: x + x.nonzero().sum(), ("aten.nonzero", "on the host")),
    ],
)
def test_examines_verdicts_on_pytorch(activation, marked, tmp_path):
    (pane,) = command.open_model(save(Net(activation), tmp_path / "m.gmod"), "cuda")
    assert [each for each in values(pane) if each[1] != "supported"] == [marked]
    assert pane.overlays[0].unplaced == []


def test_times_go_to_the_calls_that_were_lowered_and_leave_out_the_first_call(archive, tmp_path):
    first, second = 'onnx.MatMul "/MatMul"', 'onnx.MatMul "/MatMul_1"'
    calls = {first: 90, second: 9}, {first: 2, second: 30}, {first: 4, second: 50, "other": 8}
    (pane,) = command.open_model(archive, trace=write_trace(tmp_path / "t.json", *calls))
    assert values(pane) == [("aten.matmul", 3), ("aten.matmul", 40)]
    shown = graph_of(pane)["groupNodeAttributes"][""]
    assert shown["time of steps with no node"] == "4.0 microseconds"


@pytest.mark.parametrize("suffix", [".gmod", ".onnx"])
def test_every_step_of_a_real_trace_has_its_node(archive, suffix, tmp_path):
    model, trace = convert(archive, tmp_path / f"net{suffix}"), tmp_path / "t.json"
    command_line("run", model, "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    total = sum(event["dur"] for event in events if event["cat"] == "step")
    (pane,) = command.open_model(model, trace=trace)
    assert sum(time for _, time in values(pane)) == pytest.approx(total, abs=0.3)
    assert len(values(pane)) >= 3


def test_a_trace_must_be_one_of_the_model(archive, tmp_path):
    with raises(2, "no step of this model"):
        command.open_model(archive, trace=write_trace(tmp_path / "t.json", {"other": 1}))
    with raises(3, "No such file"):
        command.open_model(archive, trace=tmp_path / "absent.json")
    for text in ("{", "[]", '{"traceEvents": [1]}', '{"traceEvents": [{"name": "a"}]}'):
        (tmp_path / "t.json").write_text(text)
        with raises(3, "not a trace"):
            command.open_model(archive, trace=tmp_path / "t.json")


def test_each_model_is_coloured_by_how_it_differs(tmp_path):
    edited = Net(lambda x: x.sigmoid().neg())
    edited.right.data[0, 0] += 1
    a, b = command.open_comparison(
        save(Net(torch.neg), tmp_path / "a.gmod"), save(edited, tmp_path / "b.gmod")
    )
    assert dict(values(a)) == {"right": "changed"}
    assert dict(values(b)) == {"right": "changed", "aten.sigmoid": "only here"}
    assert "1 of 24 elements" in facts(labelled(graph_of(a), "right"))["difference"]


def test_a_difference_inside_a_region(tmp_path):
    paths = [save_onnx(BRANCH % op, tmp_path / f"{op}.onnx") for op in ("Neg", "Abs")]
    a, b = command.open_comparison(*paths)
    assert (values(a), values(b)) == ([("onnx.Neg", "changed")], [("onnx.Abs", "changed")])


def test_pytorch_is_shown_lowered_beside_onnx(archive, tmp_path):
    other = convert(save(Net(torch.tanh), tmp_path / "b.gmod"), tmp_path / "b.onnx")
    a, b = command.open_comparison(archive, other)
    assert (values(a), values(b)) == ([("onnx.Relu", "changed")], [("onnx.Tanh", "changed")])


def test_a_difference_at_no_node_is_listed(tmp_path):
    text = "g (float[2] x) => (y) { y = Relu(x) }"
    spare = save_onnx(text, tmp_path / "a.onnx", {"spare": np.ones(2, np.float32)})
    a, _ = command.open_comparison(spare, save_onnx(text, tmp_path / "b.onnx"))
    assert graph_of(a)["groupNodeAttributes"][""]["at no node, 1 of 1"].startswith("state: spare")
