"""Uses of ONNX's operators that its own cases lack: older opsets, and corners of attributes.

The input is x, of X's type, and the outputs are the values whose names start with y.
"""

import re

import ml_dtypes
import numpy as np
from onnx_cases import parse, rand

X = rand(2, 4, 5, 6)


def variant(opset, statements, **weights):
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\w*", statements)))
    weights = {name: np.asarray(value) for name, value in weights.items()}
    model = parse(f"g (float[2,4,5,6] x) => ({outputs}) {{ {statements} }}", weights, opset=opset)
    if "com.microsoft." in statements:
        model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.name = f"{model.graph.node[-1].op_type}-{opset}"
    return model


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.RandomState(shape).randint(limits.min, limits.max + 1, shape, dtype)


def recurrent(opset, call, gates, sides, **others):
    """The input s has 5 steps of 4 rows, and the state 3 elements."""
    weights = {
        "w": rand(sides, 3 * gates, 12),
        "r": rand(sides, 3 * gates, 3),
        "b": rand(sides, 6 * gates),
        "h": rand(sides, 4, 3),
        "lengths": np.int32([5, 2, 0, 3]),
    }
    return variant(opset, f"s = Reshape(x, to) {call}", to=[5, 4, 12], **weights, **others)


def fused(statements, **weights):
    """The input s has 2 rows of 5 tokens, of 24 elements. ORT stands for com.microsoft."""
    statements = statements.replace("ORT.", "com.microsoft.")
    return variant(21, f"s = Reshape(x, to) {statements}", to=[2, 5, 24], **weights)


STEP = (
    "body = step (float[] c, float[] a) => (float[] d, float[] e) { d = Add(c, a) e = Mul(d, a) }"
)
BOXES = "boxes = Constant<value = float[3,4] {0.3, 1.2, 9.1, 7.7, -4, -3, 3, 20, 5, 5, 5.2, 5}>() "

# The outputs of these have gradients for x and for every float weight.
DIFFERENTIABLE = [
    variant(11, "y = Softmax(x)"),
    variant(11, "y = LogSoftmax<axis = -2>(x)"),
    variant(11, "a = Unsqueeze<axes = [-1, 0]>(x) y = Squeeze<axes = [0]>(a)"),
    variant(11, "y = ReduceSum<axes = [3, 1], keepdims = 0>(x)"),
    variant(11, "y = ReduceMean(x)"),
    variant(11, "y1, y2 = Split<axis = -1, split = [2, 4]>(x)"),
    variant(11, "a, b, y = Split<axis = 3>(x)"),
    variant(9, "y, yi = TopK<k = 2, axis = 1>(x)"),
    variant(9, "y = Slice<starts = [-100, 1], ends = [100, -1]>(x)"),
    variant(18, "y = Slice(x, b, e, a, k)", k=[-2, -1], e=[-100, 0], b=[100, -100], a=[3, 2]),
    variant(9, "y = Clip<max = 0.25>(x)"),
    variant(9, "y = Shrink<bias = 0.125, lambd = 0.25>(x)"),
    variant(12, 'a = Einsum<equation = "abcd,abed->ce">(x, x) y = Einsum<equation = "ii">(a)'),
    variant(9, 'y = Pad<pads = [0, 0, 2, 1, 0, 0, 1, 3], mode = "reflect">(x)'),
    variant(9, "y = Pad<pads = [0, -1, 2, 1, 0, 1, -1, 0], value = 3.0>(x)"),
    variant(18, "y = CenterCropPad<axes = [-1, 2]>(x, s)", s=[3, 8]),
    variant(7, "y, mask = Dropout<ratio = 0.25>(x)"),
    variant(9, "y = Scatter<axis = 3>(x, i, u)", i=[[[[5, 0]]]], u=rand(1, 1, 1, 2)),
    variant(10, "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, n)", n=[3, 1]),
    variant(26, "y = CumProd<exclusive = 1, reverse = 1>(x, a)", a=-1),
    variant(11, "a = MatMul(x, w) y = Det(a)", w=rand(6, 5)),
    variant(8, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x)'),
    variant(10, "s = Constant<value = float[4] {1, 1, 1.5, 3}>() y = Resize(x, s)"),
    variant(10, "s = Constant<value = float[4] {1, 1, 0.6, 0.7}>() y = Resize(x, s)"),
    variant(10, "s = Constant<value = float[4] {1, 1, 0.6, 1.7}>() y = Resize(x, s)"),
    variant(18, "y = Resize(x, , , s)", s=[2, 4, 3, 11]),
    variant(18, 'y = Resize<mode = "linear">(x, , , s)', s=[2, 4, 9, 4]),
    variant(18, 'y = Resize<mode = "linear", antialias = 1>(x, , , s)', s=[2, 4, 8, 2]),
    variant(18, 'y = Resize<mode = "cubic", antialias = 1>(x, , , s)', s=[2, 4, 2, 4]),
    variant(
        18,
        'y = Resize<mode = "linear", axes = [3, 2], keep_aspect_ratio_policy = "not_smaller">'
        "(x, , , s)",
        s=[4, 7],
    ),
    variant(
        13,
        "r = Constant<value = float[8] {0, 0, -0.2, 0.3, 1, 1, 0.7, 1.4}>() "
        'y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", '
        "extrapolation_value = 7.0>(x, r, , s)",
        s=[2, 4, 7, 4],
    ),
    variant(
        18,
        "y, yi = MaxPool<kernel_shape = [2, 3], strides = [3, 2], pads = [1, 0, 1, 2], "
        "ceil_mode = 1>(x)",
    ),
    variant(18, 'y = MaxPool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)'),
    variant(10, "y, yi = MaxPool<kernel_shape = [2, 2], dilations = [2, 1], storage_order = 1>(x)"),
    variant(
        9,
        "a, i = MaxPool<kernel_shape = [5, 2], strides = [1, 2]>(x) "
        "b = Sin(a) y = MaxUnpool<kernel_shape = [5, 2], strides = [1, 2]>(b, i)",
    ),
    variant(
        19,
        "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 0, 1], "
        "ceil_mode = 1, count_include_pad = 1>(x)",
    ),
    variant(7, "y = LpPool<kernel_shape = [2, 3], p = 3, pads = [1, 0, 0, 2]>(x)"),
    variant(18, "y = LpPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)"),
    variant(7, "y = GlobalLpPool<p = 3>(x)"),
    variant(
        18,
        "y = Conv<group = 2, dilations = [2, 1], pads = [0, 2, 1, 0]>(x, w, b)",
        w=rand(4, 2, 3, 3),
        b=rand(4),
    ),
    variant(
        18,
        "y = ConvTranspose<group = 2, strides = [2, 3], pads = [0, 2, 1, 0], "
        "output_padding = [1, 2]>(x, w, b)",
        w=rand(4, 2, 3, 3),
        b=rand(4),
    ),
    variant(
        18, 'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_LOWER">(x, w)', w=rand(4, 2, 3, 3)
    ),
    variant(
        18, "y = ConvTranspose<strides = [2, 2], output_shape = [10, 10]>(x, w)", w=rand(4, 2, 3, 3)
    ),
    variant(
        19,
        "y = DeformConv<group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2], "
        "pads = [1, 0, 0, 1]>(x, w, o, b, m)",
        w=rand(6, 2, 2, 3),
        o=2 * rand(2, 24, 3, 3),
        b=rand(6),
        m=rand(2, 12, 3, 3),
    ),
    variant(
        18,
        "a = Reshape(x, s) "
        "y = Col2Im<strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 2]>(a, image, block)",
        s=[2, 12, 10],
        image=[3, 7],
        block=[2, 3],
    ),
    variant(18, "y = GroupNormalization<num_groups = 2>(x, s, b)", s=rand(2), b=rand(2, seed=1)),
    variant(
        7,
        "y = BatchNormalization<spatial = 0>(x, s, b, m, v)",
        **{name: rand(4, 5, 6, seed=i) + 2 for i, name in enumerate("sbmv")},
    ),
    variant(
        15,
        "y, ym, yv = BatchNormalization<training_mode = 1, momentum = 0.75>(x, s, b, m, v)",
        **{name: rand(4, seed=i) + 2 for i, name in enumerate("sbmv")},
    ),
    variant(7, "y = LRN<size = 3, alpha = 0.5, bias = 2.0>(x)"),
    variant(7, "y = LpNormalization<axis = 1, p = 1>(x)"),
    variant(9, "y = MeanVarianceNormalization<axes = [1, 3]>(x)"),
    recurrent(7, "y, yh = RNN<hidden_size = 3, clip = 0.5>(s, w, r, b, lengths, h)", 1, 1),
    recurrent(
        14,
        'y, yh = RNN<hidden_size = 3, direction = "bidirectional", activation_alpha = [0.5, 2.0], '
        'activation_beta = [0.25, 0.75], activations = ["Affine", "ScaledTanh"]>(s, w, r, b)',
        1,
        2,
    ),
    recurrent(
        7,
        'y, yh = GRU<hidden_size = 3, direction = "reverse", linear_before_reset = 1, clip = 0.75>'
        "(s, w, r, b, lengths, h)",
        3,
        1,
    ),
    recurrent(
        14,
        'y, yh = GRU<hidden_size = 3, direction = "bidirectional", activation_alpha = [0.25, 0.5], '
        'activation_beta = [0.375], activations = ["HardSigmoid", "Softsign", "Sigmoid", "Elu"]>'
        "(s, w, r, b, , h)",
        3,
        2,
    ),
    recurrent(
        7,
        'y, yh, yc = LSTM<hidden_size = 3, direction = "bidirectional", clip = 0.5>'
        "(s, w, r, b, lengths, h, c, p)",
        4,
        2,
        c=3 * rand(2, 4, 3, seed=1),
        p=rand(2, 9),
    ),
    recurrent(14, "y, yh, yc = LSTM<hidden_size = 3, input_forget = 1>(s, w, r)", 4, 1),
    variant(
        8,
        f"y, ys = Scan<num_scan_inputs = 1, directions = [1], {STEP}>(n, start, x)",
        n=[4, 2],
        start=rand(2, 5, 6),
    ),
    variant(
        11,
        "y, ys = Scan<num_scan_inputs = 1, scan_input_axes = [-2], scan_input_directions = [1], "
        f"scan_output_axes = [-1], scan_output_directions = [1], {STEP}>(start, x)",
        start=rand(2, 4, 6),
    ),
    variant(
        11,
        "y, ys = Loop<body = step (int64 i, bool c, float[2,4,5,6] a) => "
        "(bool d, float[2,4,5,6] b, float[2,4,5,6] e) { d = Identity(c) b = Sin(a) e = Cos(a) }>"
        "(n, go, x)",
        n=0,
        go=True,
    ),
    variant(
        17,
        "a = SplitToSequence<axis = 1>(x) b = SequenceErase(a, i) "
        "c = SequenceMap<body = one (float[] p, float[] q) => (float[] r) { r = Mul(p, q) }>(b, w) "
        "y = ConcatFromSequence<axis = -1>(c)",
        i=-3,
        w=rand(6),
    ),
    variant(
        23,
        "y, yk, yv = Attention<is_causal = 1, softcap = 0.5>(x, k, v, m, pk, pv)",
        k=rand(2, 2, 5, 6),
        v=rand(2, 2, 5, 3),
        m=rand(2, 1, 5, 7) > -0.5,
        pk=rand(2, 2, 2, 6),
        pv=rand(2, 2, 2, 3),
    ),
    variant(23, "y = Attention(x, x, x, m)", m=np.tri(5, k=-1, dtype=bool)),
    variant(23, "y, , , ys = Attention<softcap = 0.5>(x, x, x)"),
    variant(24, "y = Attention<is_causal = 1>(x, k, k, , , , n)", k=rand(2, 2, 8, 6), n=[8, 6]),
    variant(
        23,
        "y = RotaryEmbedding<interleaved = 1, rotary_embedding_dim = 4>(x, c, s, p)",
        c=rand(9, 2),
        s=rand(9, 2, seed=1),
        p=[[0, 1, 2, 3, 4], [8, 8, 2, 5, 1]],
    ),
    variant(24, 'y = TensorScatter<mode = "circular">(x, u, i)', u=rand(2, 4, 3, 6), i=[4, 11]),
    variant(
        12,
        "y, yl = SoftmaxCrossEntropyLoss<ignore_index = 2>(x, labels, w)",
        labels=np.arange(60).reshape(2, 5, 6) % 4,
        w=rand(4) + 2,
    ),
    *(
        variant(
            16,
            f'y = GridSample<mode = "{mode}", padding_mode = "{padding}", '
            f"align_corners = {corners}>(x, g)",
            g=1.7 * rand(2, 7, 3, 2),
        )
        for mode, padding, corners in [
            ("bilinear", "reflection", 0),
            ("nearest", "border", 1),
            ("bicubic", "zeros", 0),
            ("bicubic", "border", 0),
            ("bicubic", "reflection", 1),
        ]
    ),
    variant(20, "g = AffineGrid(t, s) y = GridSample(x, g)", t=rand(2, 2, 3), s=[2, 4, 3, 7]),
    variant(20, "y = AffineGrid<align_corners = 1>(t, s)", t=rand(2, 2, 3), s=[2, 4, 2, 3]),
    variant(
        10,
        BOXES
        + "y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, boxes, i)",
        i=[1, 0, 1],
    ),
    variant(16, BOXES + "y = RoiAlign<output_width = 2>(x, boxes, i)", i=[1, 0, 1]),
    variant(16, BOXES + 'y = RoiAlign<mode = "max", sampling_ratio = 2>(x, boxes, i)', i=[1, 0, 1]),
    variant(
        7,
        "boxes = Constant<value = float[2,5] {1, 1, 0.8, 9, 7, 0, -5, 3, 4, 30}>() "
        "y = MaxRoiPool<pooled_shape = [3, 2], spatial_scale = 0.5>(x, boxes)",
    ),
    variant(17, "a = Reshape(x, s) y = DFT<inverse = 1>(a, n)", s=[4, 6, 5, 2], n=9),
    variant(20, "a = Reshape(x, s) y = DFT<onesided = 1>(a, n)", s=[4, 6, 10, 1], n=7),
    variant(17, "a = Reshape(x, s) y = STFT<onesided = 0>(a, k, w)", s=[3, 40, 2], k=7, w=rand(9)),
    fused(
        "y1 = ORT.Gelu(s) y2 = ORT.BiasGelu(s, b) y3 = ORT.FastGelu(s, b) y4 = ORT.QuickGelu(s)",
        b=rand(24),
    ),
    fused(
        "y1, , , y2 = ORT.SkipLayerNormalization(s, skip, g, shift, b) "
        "y3, , , y4 = ORT.SkipSimplifiedLayerNormalization(s, skip, g, b) "
        "y5 = SimplifiedLayerNormalization<axis = -1, epsilon = 0.25>(s, g)",
        skip=rand(2, 5, 24),
        g=rand(24),
        shift=rand(24, seed=1),
        b=rand(24, seed=2),
    ),
    fused(
        "y, yn, ys = ORT.EmbedLayerNormalization(ids, mask, w, p, t, g, b, mask)",
        ids=np.int32([[3, 0, 6], [1, 1, 5]]),
        mask=np.int32([[1, 1, 1], [1, 0, 0]]),
        w=rand(7, 4),
        p=rand(5, 4),
        t=rand(2, 4),
        g=rand(4),
        b=rand(4, seed=1),
    ),
    fused("y = ORT.FusedMatMul<alpha = 0.5, transA = 1, transBatchB = 1>(s, w)", w=rand(5, 2, 3)),
    fused(
        "y1 = ORT.RotaryEmbedding(s, first, c, n) "
        "y2 = ORT.RotaryEmbedding<interleaved = 1, num_heads = 2, rotary_embedding_dim = 8>"
        "(s, each, c, n)",
        first=[2],
        each=[[0, 1, 2, 3, 4], [8, 8, 2, 5, 1]],
        c=rand(9, 4),
        n=rand(9, 4, seed=1),
    ),
    fused(
        "y = ORT.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 4]>(s, w, b, ends, , extra)",
        w=rand(24, 20),
        b=rand(20),
        ends=np.int32([5, 4, 0, 2]),
        extra=rand(2, 2, 5, 5),
    ),
    fused(
        "y, yp = ORT.Attention<num_heads = 2, unidirectional = 1>(s, w, b, mask, past)",
        w=rand(24, 24),
        b=rand(24),
        mask=np.int32([[1] * 7, [0, 1, 1, 0, 1, 1, 1]]),
        past=rand(2, 2, 2, 2, 4),
    ),
    fused(
        "y = ORT.MultiHeadAttention<num_heads = 3, scale = 0.5>(s, k, v, b, ends) "
        "y2 = ORT.MultiHeadAttention<num_heads = 3>(s, heads, heads, b3)",
        k=rand(2, 7, 24),
        v=rand(2, 7, 6),
        b=rand(54),
        ends=np.int32([7, 3]),
        heads=rand(2, 3, 4, 8),
        b3=rand(72),
    ),
    fused(
        "y, yk, yv = ORT.GroupQueryAttention<num_heads = 3, kv_num_heads = 1, softcap = 0.5, "
        "local_window_size = 2>(s, k, v, , , last, total)",
        k=rand(2, 5, 8),
        v=rand(2, 5, 8, seed=1),
        last=np.int32([4, 4]),
        total=np.int32(5),
    ),
    fused(
        "y, yk, yv = ORT.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>"
        "(q, , , pk, pv, last, total, c, n)",
        q=rand(2, 1, 64),
        pk=rand(2, 1, 4, 16),
        pv=rand(2, 1, 4, 16, seed=1),
        last=np.int32([4, 2]),
        total=np.int32(5),
        c=rand(9, 8),
        n=rand(9, 8, seed=1),
    ),
]

OTHERS = [
    variant(11, "y = Hardmax<axis = 2>(x)"),
    variant(
        18,
        "a = Mul(x, k) b = Cast<to = 7>(a) c = Div(b, n) d = Mod(b, n) e = Add(c, d) "
        "y = ReduceMean(e, r)",
        k=np.float32(9),
        n=-2,
        r=[1],
    ),
    variant(11, "a = Round(x) y, yi, yj, yn = Unique<sorted = 0>(a)"),
    variant(
        11, "y, yi, yj, yn = Unique<sorted = 0, axis = -1>(a)", a=[[3, 1, 3, 1, 0], [2, 5, 2, 4, 9]]
    ),
    variant(
        10,
        "y = NonMaxSuppression(b, s, n, overlap, least)",
        b=rand(2, 40, 4),
        s=rand(2, 3, 40),
        n=[9],
        overlap=np.float32([0.2]),
        least=np.float32([0.1]),
    ),
    variant(
        11, "y = NonMaxSuppression<center_point_box = 1>(b, s)", b=rand(1, 9, 4), s=rand(1, 2, 9)
    ),
    variant(
        10,
        "yq = QuantizeLinear(x, s, z) y = DequantizeLinear(yq, s, z)",
        s=np.float32(0.005),
        z=np.int8(-9),
    ),
    variant(
        21,
        "yq = QuantizeLinear<axis = -1, block_size = 4>(x, s, z) "
        "y = DequantizeLinear<axis = -1, block_size = 4>(yq, s, z)",
        s=(rand(2, 4, 5, 2) + 2) / 1e5,
        z=integers(np.uint16, 2, 4, 5, 2),
    ),
    variant(11, "a = Sub(x, x) y, ys, yz = DynamicQuantizeLinear(a)"),
    variant(
        11,
        "a, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(a, b, z, bz)",
        b=integers(np.uint8, 6, 3),
        bz=integers(np.uint8, 3),
    ),
    variant(
        11,
        "a, s, z = DynamicQuantizeLinear(x) y = QLinearMatMul(a, s, z, b, bs, bz, step, zero)",
        b=integers(np.uint8, 6, 3),
        bs=np.float32([0.01, 0.02, 0.005]),
        bz=integers(np.uint8, 3),
        step=np.float32(0.02),
        zero=np.uint8(99),
    ),
    variant(
        11,
        "a, s, z = DynamicQuantizeLinear(x) "
        "y = QLinearConv<group = 2, pads = [1, 0, 2, 1]>(a, s, z, w, ws, wz, step, zero, b)",
        w=integers(np.uint8, 4, 2, 3, 3),
        ws=np.float32([0.01, 0.02, 0.005, 0.03]),
        wz=np.uint8([120] * 4),
        step=np.float32(0.05),
        zero=np.uint8(99),
        b=np.int32([900, -4000, 3, 0]),
    ),
    *(
        variant(
            19,
            f"a = Cast<to = {code}, saturate = {saturate}>(w) y = Cast<to = 1>(a)",
            w=np.float32([0.3, -1e-4, 247, 248, 463, 465, 6e4, 7e4, -np.inf, np.inf, np.nan]),
        )
        for code in range(17, 21)
        for saturate in (0, 1)
    ),
    *(
        variant(
            25,
            "y = DequantizeLinear<axis = 0>(w, s, z)",
            w=integers(np.uint8, 3, 5).astype(dtype),
            s=rand(3),
            z=integers(np.uint8, 3).astype(dtype),
        )
        for dtype in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)
    ),
    variant(
        18,
        "b = Gather(a, i) c = Add(b, b) y = Max(b, c)",
        a=integers(np.uint32, 5, 3),
        i=[4, -2],
    ),
    fused(
        "y = ORT.MatMulNBits<K = 24, N = 3, block_size = 16>(s, w, scales, zeros, , b)",
        w=integers(np.uint8, 3, 2, 8),
        scales=rand(6),
        zeros=integers(np.uint8, 3),
        b=rand(3),
    ),
    fused(
        "y = ORT.MatMulNBits<K = 24, N = 3, block_size = 32>(s, w, scales)",
        w=integers(np.uint8, 3, 1, 16),
        scales=rand(3),
    ),
    variant(17, "y = HammingWindow<periodic = 0, output_datatype = 11>(n)", n=9),
    variant(
        17,
        "y = MelWeightMatrix(n, length, rate, low, high)",
        n=20,
        length=256,
        rate=16000,
        low=np.float32(60),
        high=np.float32(7600),
    ),
    variant(
        9,
        'y = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1, max_gram_length = 3, '
        "max_skip_count = 1, ngram_counts = [0, 2, 4], ngram_indexes = [3, 0, 2, 1], "
        "pool_int64s = [0, 2, 1, 2, 0, 1, 2], weights = [0.5, 2.0, 3.0, 5.0]>(a)",
        a=[[0, 1, 2, 2, 0, 1, 1, 0, 2], [2, 1, 0, 0, 1, 1, 2, 2, 1]],
    ),
]
