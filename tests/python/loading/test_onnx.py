"""gconv.load of an ONNX model. The expected values are onnxruntime's."""

import copy
import io
import pickle

import numpy as np
import onnx
import pytest
import torch
from harness import assert_close, run_onnxruntime
from onnx import helper, numpy_helper
from onnx_equality import assert_same_model
from package import gconv, raises
from torch import nn

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>\n'

CONVOLUTIONAL = """
graph (float[n, 3, h, w] image) => (float[n, 5] logits) <int64[2] flat = {0, -1}> {
  a = Conv <pads = [1, 1, 1, 1]> (image, "conv.weight")
  b = BatchNormalization (a, "norm.weight", "norm.bias", "norm.mean", "norm.var")
  c = Relu (b)
  d = GlobalAveragePool (c)
  e = Reshape (d, flat)
  logits = Gemm <transB = 1> (e, "head.0.weight")
}"""
CONVOLUTIONAL_WEIGHTS = {
    "conv.weight": (4, 3, 3, 3),
    **{f"norm.{name}": (4,) for name in ("weight", "bias", "mean", "var")},
    "head.0.weight": (5, 4),
}

# As exporters write a view into heads, positions, an expand and a mask.
SIZES = """
graph (float[n, t, 6] x, int64[n, t] mask) => (float[n, t, 2, 3] y, int64[2] sizes)
    <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
     int64[1] two = {2}, int64[1] last = {-1}, int64[1] end = {9223372036854775807}> {
  shape = Shape (x)
  length = Gather (shape, one)
  sizes = Slice (shape, first, two)
  width = Slice (shape, last, end)
  head = Div (width, two)
  target = Concat <axis = 0> (sizes, two, head)
  positions = Range (zero, length, one)
  table = Gather (embedding, positions)
  product = MatMul (x, weight)
  sum = Add (product, table)
  lengths = Unsqueeze (length, first)
  wanted = Concat <axis = 0> (last, lengths, width)
  rank = Shape (wanted)
  ones = ConstantOfShape <value = int64[1] {1}> (rank)
  open = Equal (wanted, last)
  broadcast = Where (open, ones, wanted)
  hidden = Cast <to = 1> (mask)
  lowest = Constant <value = float {-3.4028234e38}> ()
  bias = Mul (hidden, lowest)
  column = Unsqueeze (bias, last)
  biases = Expand (column, broadcast)
  masked = Add (sum, biases)
  soft = Softmax <axis = 1> (masked)
  single = Cast <to = 1> (soft)
  y = Reshape (single, target)
}"""
SIZES_WEIGHTS = {"weight": (6, 6), "embedding": (16, 6)}

# As an exporter writes F.pad with an amount that depends on a size.
PADS = """
graph (float[n, t] x) => (float[n, u] y)
    <int64[1] one = {1}, int64[2] zeros = {0, 0}, int64[2] pairs = {-1, 2}, int64[1] last = {-1},
     int64[1] end = {-9223372036854775807}, int64[1] first = {0}> {
  length = Shape <start = 1> (x)
  amounts = Concat <axis = 0> (one, length, zeros)
  matrix = Reshape (amounts, pairs)
  reversed = Slice (matrix, last, end, first, last)
  transposed = Transpose <perm = [1, 0]> (reversed)
  pads = Reshape (transposed, last)
  scaled = Mul (x, weight)
  y = Pad (scaled, pads)
}"""

CONTROL = """
graph (float[n, 3] x, int64 count) => (float[n, 3] y, float[k, 3] rows) <float zero = {0}> {
  total = ReduceSum <keepdims = 0> (x)
  positive = Greater (total, zero)
  start = If (positive) <
    then_branch = yes () => (float[n, 3] a) <float[3] inner = {1, 2, 3}> { a = Mul (x, inner) },
    else_branch = no () => (float[n, 3] b) { b = Neg (x) }>
  go = Constant <value = bool {1}> ()
  y, rows = Loop (count, go, start) <body = body (int64 i, bool on, float[n, 3] state)
      => (bool again, float[n, 3] next, float[3] row) {
    again = Identity (on)
    mixed = MatMul (state, weight)
    next = Tanh (mixed)
    row = Gather (weight, i)
  }>
}"""

FUNCTIONS = """
graph (float[n, 3] x) => (float[n, 3] y) {
  a = local.Layer <slope = 0.5> (x, weight)
  b = local.Layer (a, weight)
  y = local.Leak (b)
}
<domain: "local", opset_import: ["": 21, "local": 1]>
Layer <slope: float = 0.25> (x, w) => (y) {
  product = MatMul (x, w)
  y = local.Leak <alpha: float = @slope> (product)
}
<domain: "local", opset_import: ["": 21]>
Leak <alpha> (x) => (y) {
  negative = Neg (x)
  y = LeakyRelu <alpha: float = @alpha> (negative)
}"""


def write(folder, text, shapes=None, **options):
    model = onnx.parser.parse_model(HEADER + text)
    for name, shape in (shapes or {}).items():
        weight = torch.rand(shape) + 0.5 if name.endswith("var") else torch.randn(shape)
        model.graph.initializer.append(numpy_helper.from_array(weight.numpy(), name))
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_agrees(run, source, **inputs):
    expected = run_onnxruntime(source, {name: x.numpy() for name, x in inputs.items()})
    for actual, wanted in zip(as_tuple(run(**inputs)), expected.values(), strict=True):
        assert_close(actual.detach(), wanted)


def train(model, **inputs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    result = as_tuple(model(**inputs))[0]
    (result * torch.randn_like(result)).sum().backward()
    optimizer.step()


def sequence(n, t):
    mask = (torch.arange(t) == t - 1).long().expand(n, t).contiguous()
    return {"x": torch.randn(n, t, 6), "mask": mask}


def signed(sign, count):
    return {"x": sign * torch.rand(2, 3), "count": torch.tensor(count)}


CASES = {
    "convolutional": (
        CONVOLUTIONAL,
        CONVOLUTIONAL_WEIGHTS,
        [{"image": torch.randn(shape)} for shape in [(2, 3, 8, 9), (4, 3, 5, 7), (1, 3, 4, 4)]],
    ),
    "sizes": (SIZES, SIZES_WEIGHTS, [sequence(2, 5), sequence(3, 7), sequence(1, 2)]),
    "pads": (PADS, {"weight": (1,)}, [{"x": torch.randn(n, 7 - n)} for n in (2, 3, 1)]),
    "control": (CONTROL, {"weight": (3, 3)}, [signed(1, 3), signed(-1, 2), signed(1, 0)]),
    "functions": (FUNCTIONS, {"weight": (3, 3)}, [{"x": torch.randn(n, 3)} for n in (4, 2, 1)]),
}


@pytest.fixture
def source(tmp_path):
    return write(tmp_path, CONVOLUTIONAL, CONVOLUTIONAL_WEIGHTS)


@pytest.fixture
def image():
    return torch.randn(2, 3, 8, 8)


@pytest.mark.parametrize("case", CASES)
def test_it_trains_and_saves_its_graph_with_the_new_weights(case, tmp_path, path):
    text, shapes, calls = CASES[case]
    source = write(tmp_path, text, shapes)
    model = gconv.load(source)
    for inputs in calls:
        assert_agrees(model, source, **inputs)
    before = copy.deepcopy(model)
    train(model, **calls[0])
    for old, new in zip(before.parameters(), model.parameters(), strict=True):
        assert torch.equal(old, new) != new.requires_grad
    gconv.save(model, path)
    gconv.convert(path, tmp_path / "trained.onnx")
    for inputs in calls:
        for run in model, gconv.Session(path), gconv.load(path):
            assert_agrees(run, tmp_path / "trained.onnx", **inputs)
        assert_agrees(before, source, **inputs)


@pytest.mark.parametrize("case", CASES)
def test_it_compiles(case, tmp_path):
    text, shapes, calls = CASES[case]
    source, graphs = write(tmp_path, text, shapes), []
    torch.compiler.reset()
    is_one_graph = case != "control"
    compiled = torch.compile(
        gconv.load(source),
        backend=lambda graph, _: graphs.append(graph) or graph,
        fullgraph=is_one_graph,
        dynamic=True,
    )
    for inputs in calls[:2]:
        assert_agrees(compiled, source, **inputs)
    assert len(graphs) == 1 or not is_one_graph
    assert_agrees(compiled, source, **calls[2])


def test_saving_it_unchanged_gives_the_same_file(source, path, tmp_path):
    described = onnx.load(source)
    described.doc_string = described.graph.node[0].doc_string = "kept"
    described.graph.initializer[1].doc_string = "kept too"
    helper.set_model_props(described, {"labels": "a, b"})
    onnx.save(described, source)
    gconv.save(gconv.load(source), path)
    gconv.convert(path, tmp_path / "again.onnx")
    assert_same_model(source, tmp_path / "again.onnx")


def test_save_takes_its_usual_options(source, path, tmp_path, image):
    model, file = gconv.load(source), io.BytesIO()
    gconv.save(model, tmp_path / "base.gmod")
    train(model, image=image)
    options = {"metadata": {"step": "1"}, "files": {"labels.txt": b"cat"}, "compress": True}
    compiled = torch.compile(model, backend="eager")
    gconv.save(compiled, path, (image,), base=tmp_path / "base.gmod", **options)
    assert dict(gconv.files(path)) == {"labels.txt": b"cat"}
    gconv.save(gconv.load(path), file)
    report = gconv.inspect(file.getvalue())
    assert report["metadata"] == {"step": "1"}
    assert [each["backend"] for each in report["compile"]] == ["eager"]
    torch.testing.assert_close(gconv.load(file.getvalue())(image), model(image))


def test_statistics_are_buffers_and_sizes_are_constants(source, image):
    model = gconv.load(source).train()
    assert [name for name, _ in model.named_buffers()] == ["norm.mean", "norm.var"]
    assert model.state_dict().keys() == CONVOLUTIONAL_WEIGHTS.keys()
    assert model.head[0].weight.requires_grad
    assert_agrees(model, source, image=image)
    assert_agrees(model, source, image=image)


def test_a_scalar_trains_only_on_request(tmp_path):
    text = "graph (float[n] x) => (float[n] y) <float scale = {2}> { y = Mul (x, scale) }"
    model = gconv.load(write(tmp_path, text))
    assert not model.scale.requires_grad
    model.requires_grad_()(torch.ones(3)).sum().backward()
    assert model.scale.grad == 3


def test_copies_need_no_file(source, image):
    model = gconv.load(source)
    other, expected = gconv.load(source), model(image)
    source.unlink()
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    train(model, image=image)
    for each in copies:
        torch.testing.assert_close(each(image), expected)
        gconv.save(each, file := io.BytesIO())
        torch.testing.assert_close(gconv.Session(file.getvalue())(image), expected)
    other.to("meta").to_empty(device="cpu").load_state_dict(model.state_dict())
    torch.testing.assert_close(other(image), model(image))


def test_a_checkpoint_restores_it(source, path, image):
    model = gconv.load(source)
    train(model, image=image)
    gconv.save({"model": model}, path)
    restored = gconv.load(path, into={"model": gconv.load(source)})["model"]
    torch.testing.assert_close(restored(image), model(image))


def test_odd_names(tmp_path, path):
    names = ["a", "a.b", "a_1", "a..b", ".c", "training", "forward.type", "_modules", "0.1", "if"]
    names += ["onnx::Add_1", '")+print("', "é", "ü", "__class__", "_gconv_program", "d." * 2000]
    nodes = [helper.make_node("Sum", ["x", *names], ["y"])]
    x, y = (helper.make_tensor_value_info(name, 1, [2]) for name in "xy")
    weights = [numpy_helper.from_array(torch.randn(2).numpy(), name) for name in names]
    graph = helper.make_graph(nodes, "graph", [x], [y], weights)
    opsets = [helper.make_opsetid("", 21)]
    source = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), source)
    model = gconv.load(source)
    assert len(list(model.parameters())) == len(names)
    assert {"a.b", "a_1", "0.1", "onnx::Add_1", "training_"} < model.state_dict().keys()
    assert_agrees(model, source, x=torch.ones(2))
    assert_agrees(
        torch.compile(model, backend="aot_eager", fullgraph=True), source, x=torch.ones(2)
    )
    gconv.save(model, path)
    assert set(gconv.State(path)) == set(names)


@pytest.mark.parametrize("mmap", [False, True])
def test_external_data(tmp_path, path, mmap):
    text = "graph (float[n, 200] x) => (float[n, 200] y) { y = MatMul (x, weight) }"
    source = write(tmp_path, text, {"weight": (200, 200)}, save_as_external_data=True)
    model, x = gconv.load(source, mmap=mmap), torch.randn(2, 200)
    assert_agrees(model, source, x=x)
    train(model, x=x)
    gconv.save(model, path)
    assert_close(gconv.Session(path)(x), model(x).detach())
    assert_agrees(gconv.load(source), source, x=x)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_dtypes(tmp_path, dtype):
    model, inputs = gconv.load(write(tmp_path, SIZES, SIZES_WEIGHTS)), sequence(2, 5)
    expected, _ = model(**inputs)
    actual, _ = model.to(dtype)(inputs["x"].to(dtype), inputs["mask"])
    assert actual.dtype == dtype
    tolerance = max(8 * torch.finfo(dtype).eps, 1e-5)
    torch.testing.assert_close(actual.float(), expected, rtol=0, atol=tolerance)
    with raises(2, f"'x' must be {dtype}, not torch.float32"):
        model(**inputs)


def test_double_precision_passes_gradcheck(tmp_path):
    model, inputs = gconv.load(write(tmp_path, SIZES, SIZES_WEIGHTS)).double(), sequence(1, 3)
    x = inputs["x"].double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: model(x, inputs["mask"])[0], x)


def test_half_precision_rounds_no_size(tmp_path):
    text = """
    graph (float[1, 1, n] x) => (float[1, 1, m] y, int64[3] halves)
        <float[3] scales = {1, 1, 1.3}, float half = {0.5}> {
      scaled = Mul (x, weight)
      y = Resize (scaled, , scales)
      shape = Shape (x)
      real = Cast <to = 1> (shape)
      product = Mul (real, half)
      halves = Cast <to = 7> (product)
    }"""
    model = gconv.load(write(tmp_path, text, {"weight": (1,)})).bfloat16()
    y, halves = model(torch.ones(1, 1, 1003, dtype=torch.bfloat16))
    assert (y.shape[2], halves[2]) == (1303, 501)


def test_half_precision_keeps_the_range_of_a_dequantised_sum(tmp_path):
    text = """graph (int32[1] sum) => (float[1] y) <float[1] scale = {0.0009765625}>
    { real = Cast <to = 1> (sum) y = Mul (real, scale) }"""
    model = gconv.load(write(tmp_path, text)).half()
    assert model(torch.tensor([2**20], dtype=torch.int32)) == 2**10


def test_packed_weights(tmp_path, path):
    text = "graph (float[2, 3] x) => (float[2, 3] y) <float scale = {0.5}>"
    source = write(tmp_path, text + "{ w = DequantizeLinear (packed, scale) y = Mul (x, w) }")
    described = onnx.load(source)
    packed = helper.make_tensor("packed", onnx.TensorProto.INT4, [3], [-8, 1, 7])
    described.graph.initializer.append(packed)
    onnx.save(described, source)
    model = pickle.loads(pickle.dumps(gconv.load(source))).double().float()
    gconv.save(model, path)
    for run in model, gconv.Session(path):
        assert_agrees(run, source, x=torch.randn(2, 3))


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Mod", "Mod <fmod = 1>", "Min", "Max"])
@pytest.mark.parametrize("a", ["7, 8, 9, 0", "7, -7, 7, -7", "4611686018427387904, 1, 2, 3"])
def test_integer_arithmetic(tmp_path, op, a):
    text = f"""graph (int64[4] x) => (int64[4] y)
    <int64[4] a = {{{a}}}, int64[4] b = {{4, 2, -2, -2}}> {{ c = {op} (a, b) y = Add (c, x) }}"""
    source, zeros = write(tmp_path, text), torch.zeros(4, dtype=torch.int64)
    assert_agrees(gconv.load(source), source, x=zeros)


def test_int32_wraps_around(tmp_path):
    text = """graph (int32[2] x) => (int32[2] y, int32[2] z) <int64[2] a = {65537, 4294967299}>
    { b = Cast <to = 6> (a) c = Mul (b, b) y = Div (c, b) z = Add (c, x) }"""
    source = write(tmp_path, text)
    assert_agrees(gconv.load(source), source, x=torch.zeros(2, dtype=torch.int32))


def test_inputs_are_checked(source, image):
    model = gconv.load(source)
    wrong = {
        "'image' is missing": lambda: model(),
        "2 inputs were given": lambda: model(image, image),
        "given twice": lambda: model(image, image=image),
        "no input 'x'": lambda: model(x=image),
        "must be a tensor, not ndarray": lambda: model(np.zeros(3)),
        "must be torch.float32, not torch.float64": lambda: model(image.double()),
        r"must have the shape \[\?, 3, \?, \?\], not \[3, 8, 8\]": lambda: model(image[0]),
    }
    for pattern, call in wrong.items():
        with raises(2, pattern):
            call()
    with torch.autocast("cpu"):
        assert model(image.bfloat16()).shape == (2, 5)


def test_an_input_with_a_default(tmp_path):
    text = "graph (float[2] x, float[2] bias = {1, 2}) => (float[2] y) { y = Add (x, bias) }"
    source, x = write(tmp_path, text), torch.ones(2)
    assert_agrees(gconv.load(source), source, x=x)
    assert_agrees(gconv.load(source), source, x=x, bias=torch.randn(2))


@pytest.mark.parametrize(
    ("node", "pattern"),
    [
        ("y = local.Unknown (x)", r"model.onnx: PyTorch cannot run local.Unknown"),
        ("text = Cast <to = 8> (x) y = Cast <to = 1> (text)", r"onnx.Cast \(.*dtype"),
    ],
)
def test_an_operator_without_a_pytorch_form_is_named(tmp_path, node, pattern):
    with raises(4, pattern):
        gconv.load(write(tmp_path, f"graph (float[2] x) => (float[2] y) {{ {node} }}"))


def test_changes_that_the_graph_would_ignore_are_refused(source, path, image):
    model = gconv.load(source)
    with raises(4, "only holds weights"):
        model.conv.register_forward_hook(print)
    with raises(4, "only holds weights"):
        model.conv(image)
    with raises(4, "only holds weights"):
        model.conv.forward = print
    with raises(4, "conv.weight: a tensor on the meta device cannot be stored"):
        gconv.save(gconv.load(source, device="meta"), path)
    model.conv = nn.Conv2d(3, 4, 3)
    for call in lambda: model(image), lambda: gconv.save(model, path):
        with raises(4, "'conv', which held 'conv.weight', has been replaced"):
            call()


CHANGES = {
    "is now torch.float64": lambda model: model.double(),
    "now has the shape": lambda model: setattr(
        model.head[0], "weight", nn.Parameter(torch.randn(2, 4))
    ),
    "has a hook": lambda model: model.register_forward_hook(lambda _, __, y: 2 * y),
}


@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize("reason", CHANGES)
def test_a_module_that_is_no_longer_its_graph_needs_an_example(source, path, image, reason):
    model = gconv.load(source)
    CHANGES[reason](model)
    image = image.to(model.conv.weight.dtype)
    with raises(2, f"{reason}.*Give example inputs"):
        gconv.save(model, path)
    gconv.save(model, path, (image,))
    assert_close(gconv.Session(path)(image), model(image).detach())


class Classifier(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(3, 2)

    def forward(self, x, mask):
        return self.head(self.encoder(x, mask=mask)[0])


def test_within_another_module(tmp_path, path):
    source = write(tmp_path, SIZES, SIZES_WEIGHTS)
    model = Classifier(gconv.load(source))
    train(model, **sequence(2, 5))
    gconv.save(model, path, example_kwargs=sequence(2, 5))
    gconv.save(model, tmp_path / "state.gmod")
    restored = gconv.load(tmp_path / "state.gmod", into=Classifier(gconv.load(source)))
    for inputs in sequence(2, 5), sequence(3, 7):
        for run in gconv.Session(path), gconv.load(path), restored:
            assert_close(run(**inputs).detach(), model(**inputs).detach())


def test_control_flow_cannot_be_captured(tmp_path, path):
    model = gconv.load(write(tmp_path, CONTROL, {"weight": (3, 3)}))
    with raises(4, "cannot capture the graph"):
        gconv.save(lambda x, count: model(x, count), path, example_kwargs=signed(1, 2))
