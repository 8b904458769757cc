"""Small ONNX decoders, in each of the ways that exporters write a KV cache."""

import numpy as np
import onnx
from harness import assert_close, run_onnxruntime
from onnx_cases import rand

CARRY = {"present_k": "past_k", "present_v": "past_v"}
VOCABULARY = 20
TABLE = 512  # The most positions.

PAST = "float[batch,2,past,8] past_k, float[batch,2,past,8] past_v"
PRESENT = "float[batch,2,total,8] present_k, float[batch,2,total,8] present_v"
PROJECTIONS = """
    x = Gather(embedding, ids)
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    v = MatMul(x, wv)
"""
HEADS = "".join(
    f"{x}_split = Reshape({x}, in_heads) {x}4 = Transpose<perm=[0,2,1,3]>({x}_split)\n"
    for x in "qkv"
)
LENGTHS = """
    past_shape = Shape(past_k)
    start = Gather(past_shape, two)
    ids_shape = Shape(ids)
    count = Gather(ids_shape, one)
    end = Add(start, count)
"""


def spelled_out(bias, before_softmax="", after_softmax="weights = Identity(softmax)"):
    """Four heads in two groups, on a past to which Concat appends."""
    repeated = "".join(
        f"""
        present_{x} = Concat<axis=2>(past_{x}, {x}4)
        {x}5 = Unsqueeze(present_{x}, twos)
        {x}_wide = Expand({x}5, repeats)
        {x}_all = Reshape({x}_wide, all_heads)"""
        for x in "kv"
    )
    return f"""{HEADS} {LENGTHS} {repeated} {bias}
        k_turned = Transpose<perm=[0,1,3,2]>(k_all)
        scores = MatMul(q4, k_turned)
        biased = Add(scores, bias) {before_softmax}
        softmax = Softmax<axis=-1>({"changed" if before_softmax else "biased"})
        {after_softmax}
        y = MatMul(weights, v_all)"""


PADDING = """
    flags = Cast<to=9>(mask)
    kept = Unsqueeze(flags, ones_and_twos)
    seen = And(causal, kept)
    bias = Where(seen, nought, lowest)
"""
RANGES = f"""
    rows = Range(start, end, one)
    columns = Range(zero, end, one)
    queries = Unsqueeze(rows, ones)
    causal = LessOrEqual(columns, queries) {PADDING}
"""
SLICED_TABLE = f"""
    first = Unsqueeze(start, zeros)
    last = Unsqueeze(end, zeros)
    some_rows = Slice(triangle, first, last, zeros)
    causal = Slice(some_rows, zeros, last, ones) {PADDING}
"""
GROUP_QUERY = """
    counts = ReduceSum<keepdims=0>(mask, ones)
    lasts64 = Sub(counts, one)
    lasts = Cast<to=6>(lasts64)
    mask_shape = Shape(mask)
    total64 = Gather(mask_shape, one)
    total = Cast<to=6>(total64)
    y, present_k, present_v = com.microsoft.GroupQueryAttention<
        num_heads=4, kv_num_heads=2, local_window_size={window}
    >(q, k, v, past_k, past_v, lasts, total)
"""

# A padded plan serves for these.
IN_PLACE = {
    "ranges": spelled_out(RANGES),
    "sliced_table": spelled_out(SLICED_TABLE),
    "nan_guard": spelled_out(
        RANGES, "", "nan = IsNaN(softmax) weights = Where(nan, nought, softmax)"
    ),
    "length_as_a_number": spelled_out(
        RANGES, "real = Cast<to=1>(end) factor = Log(real) changed = Mul(biased, factor)"
    ),
    "weights_without_zeros": spelled_out(RANGES, "", "weights = Cos(softmax)"),
    "last_key": spelled_out(
        RANGES,
        "newest = Gather<axis=3>(biased, minus_ones)"
        " before = Slice(biased, minus_ones, far, threes)"
        " both = Mul(newest, before) squashed = Tanh(both) changed = Mul(biased, squashed)",
    ).replace("nought, lowest", "nought, small"),
    "group_query": GROUP_QUERY.format(window=-1),
    "local_window": GROUP_QUERY.format(window=5),
    "attention": """
        y, present_k, present_v = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(
            q, k, v, "", past_k, past_v)""",
}
# Each of these reads the cache in a way that padding would change.
EXACT = {
    "mean_over_keys": spelled_out(
        RANGES, "mean = ReduceMean(scores, threes) changed = Mul(biased, mean)"
    ).replace("nought, lowest", "nought, small"),
    "parity_of_length": spelled_out(
        RANGES,
        "odd = Mod(end, two) size = Unsqueeze(odd, zeros) fill = ConstantOfShape(size)"
        " filled = Size(fill) shift = Cast<to=1>(filled)"
        " factor = Exp(shift) changed = Mul(biased, factor)",
    ),
    "reversed_keys": spelled_out(
        RANGES, "changed = Slice(biased, minus_ones, before_all, threes, minus_ones)"
    ),
}


def write(body, path):
    text = f"""<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>
        g (int64[batch,new] ids, int64[batch,total] mask, {PAST}) => (float y, {PRESENT}) {{
            {PROJECTIONS} {body} }}"""
    model = onnx.parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    weights = {
        "embedding": rand(VOCABULARY, 8),
        "wq": rand(8, 32),
        "wk": rand(8, 16),
        "wv": rand(8, 16, seed=1),
        "triangle": np.tri(TABLE, dtype=bool),
        "nought": np.float32(0),
        "small": np.float32(-3),
        "lowest": np.finfo(np.float32).min,
    }
    integers = {
        "zero": 0,
        "one": 1,
        "two": 2,
        "zeros": [0],
        "ones": [1],
        "twos": [2],
        "threes": [3],
        "minus_ones": [-1],
        "far": [2**62],
        "before_all": [-(2**62)],
        "ones_and_twos": [1, 2],
        "in_heads": [0, 0, -1, 8],
        "repeats": [1, 1, 2, 1, 1],
        "all_heads": [0, 4, -1, 8],
    }
    weights |= {name: np.array(value, np.int64) for name, value in integers.items()}
    used = {name for node in model.graph.node for name in node.input}
    for name in used & weights.keys():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(weights[name]), name)
        )
    onnx.save(model, path)
    return path


class Conversation:
    """Makes each call of a session in onnxruntime too, passing the past by hand."""

    def __init__(self, path, session, batch=1):
        self.path, self.session, self.batch, self.length = path, session, batch, 0
        self.past = dict.fromkeys(CARRY.values(), np.zeros((batch, 2, 0, 8), np.float32))

    def inputs(self, count):
        ids = np.random.default_rng(self.length).integers(VOCABULARY, size=(self.batch, count))
        return {"ids": ids, "mask": np.ones((self.batch, self.length + count), np.int64)}

    def say(self, *counts):
        for count in counts:
            inputs = self.inputs(count)
            expected = run_onnxruntime(self.path, inputs | self.past)
            assert_close(self.session(inputs), expected["y"])
            self.past = {name: expected[output] for output, name in CARRY.items()}
            self.length += count
