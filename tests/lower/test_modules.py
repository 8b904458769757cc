"""Every layer of torch.nn is run here, or refused for a stated reason."""

import inspect

import pytest
import torch
import torch.nn.functional as F
from lowering import in_full_runs
from torch import nn, rand, randint, randn, tensor

REFUSED = {
    "AdaptiveLogSoftmaxWithLoss": "torch.export cannot capture its forward; log_prob is run",
    "CTCLoss": "torch.export cannot capture it",
    "CrossMapLRN2d": "it is a legacy function of out= forms; LocalResponseNorm is run",
    "FractionalMaxPool2d": "its windows are random",
    "FractionalMaxPool3d": "its windows are random",
}
CONTAINERS = """Container Module ModuleDict ModuleList ParameterDict ParameterList RNNBase
    RNNCellBase Sequential"""

ACTIVATIONS = """AlphaDropout CELU Dropout ELU FeatureAlphaDropout Flatten GELU GLU Hardshrink
    Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish PReLU RReLU ReLU ReLU6 SELU
    SiLU Sigmoid Softmax2d Softplus Softshrink Softsign Tanh Tanhshrink"""
IN_PLACE = "CELU ELU Hardsigmoid Hardswish Hardtanh LeakyReLU Mish RReLU ReLU ReLU6 SELU SiLU"
PAIRED_LOSSES = """BCEWithLogitsLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss MSELoss
    MultiLabelSoftMarginLoss PoissonNLLLoss SmoothL1Loss SoftMarginLoss"""
# The arguments of each layer that comes in 1d, 2d and 3d.
SPATIAL = {
    "AdaptiveAvgPool": (3,),
    "AdaptiveMaxPool": (3, True),
    "AvgPool": (2,),
    "BatchNorm": (4,),
    "CircularPad": (1,),
    "ConstantPad": (1, 0.5),
    "Conv": (4, 2, 3, 1, 1, 1, 2, True, "reflect"),
    "ConvTranspose": (4, 2, 2, 2),
    "Dropout": (),
    "InstanceNorm": (4, 1e-5, 0.1, True),
    "LPPool": (2, 2),
    "MaxPool": (2,),
    "ReflectionPad": (2,),
    "ReplicationPad": (2,),
    "ZeroPad": (1,),
}


class Method(nn.Module):
    """Calls `function` with a layer and the arguments."""

    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function

    def forward(self, *arguments):
        return self.function(self.layer, *arguments)


def row(name, options, *arguments):
    return name, (getattr(nn, name)(*options), *arguments)


def simple_layers():
    x, image, rows, tokens = randn(2, 3, 4), randn(2, 4, 4, 6), randn(3, 4), randint(5, (2, 3))
    yield from (row(name, (), x) for name in ACTIVATIONS.split())
    for name in IN_PLACE.split():
        yield (
            f"{name}_in_place",
            (nn.Sequential(nn.Tanhshrink(), getattr(nn, name)(inplace=True)), x),
        )
    yield from (row(name, (1,), x) for name in ("LogSoftmax", "Softmax", "Softmin"))
    yield from (row(name, (4,), x) for name in ("LayerNorm", "RMSNorm"))
    for name in ("ChannelShuffle", "LocalResponseNorm", "PixelShuffle", "PixelUnshuffle", "Unfold"):
        yield row(name, (2,), image)
    for name in ("Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"):
        yield row(name, (None, 1.5), image)
    yield from (row(name, (5, 4), tokens) for name in ("Embedding", "EmbeddingBag"))
    yield from (row(name, (), x, rows) for name in ("CosineSimilarity", "PairwiseDistance"))
    yield row("Bilinear", (4, 4, 2), x, x)
    yield row("Fold", (3, 2), randn(2, 8, 4))
    yield row("GroupNorm", (2, 4), image)
    yield row("Linear", (4, 2), x)
    yield row("SyncBatchNorm", (4,), image)
    yield row("Threshold", (0.5, 2), x)
    yield row("Unflatten", (2, (2, 2)), x)


def spatial_layers():
    for rank in (1, 2, 3):
        x = randn(2, 4, *(5, 6, 4)[:rank])
        yield from (row(f"{name}{rank}d", options, x) for name, options in SPATIAL.items())
        pooled = getattr(F, f"max_pool{rank}d")(x, 2, return_indices=True)
        yield row(f"MaxUnpool{rank}d", (2,), *pooled)


def sequence_layers():
    x, memory, rows = randn(3, 2, 4), randn(5, 2, 4), randn(3, 4)
    yield from (row(name, (4, 3), x) for name in ("GRU", "LSTM", "RNN"))
    yield from (row(name, (4, 3), rows) for name in ("GRUCell", "LSTMCell", "RNNCell"))
    padding, later = tensor([[False] * 3, [False, False, True]]), torch.ones(3, 3).triu(1) > 0
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation="gelu")
    decoder = nn.TransformerDecoderLayer(4, 2, 8, norm_first=True)
    yield row("MultiheadAttention", (4, 2, 0.1, True, True, True), x, x, x, padding, True, later)
    yield row("Transformer", (4, 2, 1, 1, 8), memory, x)
    yield row("TransformerDecoder", (decoder, 1), x, memory)
    yield row("TransformerDecoderLayer", (4, 2, 8), x, memory, later)
    yield row("TransformerEncoder", (encoder, 1, None, False), randn(2, 3, 4), None, padding)
    yield row("TransformerEncoderLayer", (4, 2, 8), x, later, padding)


def losses():
    x, y, p, classes, signs = (
        randn(3, 4),
        randn(3, 4),
        rand(3, 4),
        randint(4, (3,)),
        randn(3).sign(),
    )
    yield from (row(name, (), x, p) for name in PAIRED_LOSSES.split())
    yield from (row(name, (), x, classes) for name in ("CrossEntropyLoss", "MultiMarginLoss"))
    yield row("BCELoss", (), p, rand(3, 4))
    yield row("CosineEmbeddingLoss", (), x, y, signs)
    yield row("GaussianNLLLoss", (), x, y, 0.5)
    yield row("MarginRankingLoss", (), x, y, randn(3, 4).sign())
    yield row("MultiLabelMarginLoss", (), x, randint(-1, 4, (3, 4)))
    yield row("NLLLoss", (), x, classes)
    yield row("NLLLoss2d", (), randn(2, 3, 2, 2), randint(3, (2, 2, 2)))
    yield row("TripletMarginLoss", (), x, y, p)
    yield row("TripletMarginWithDistanceLoss", (), x, y, p)
    if hasattr(nn, "LinearCrossEntropyLoss"):
        yield row("LinearCrossEntropyLoss", (4, 5), x, classes)


def variants():
    """Reparametrised layers, and the functions of torch.nn.functional that no layer calls."""
    x, image, tokens = randn(3, 4), randn(1, 4, 3, 5), tensor([1, 4, 1])
    adaptive = nn.AdaptiveLogSoftmaxWithLoss(4, 6, [3], 2)
    yield "log_prob", (Method(adaptive, type(adaptive).log_prob), x)
    yield "max_norm", (nn.Embedding(5, 4, max_norm=1.5), tokens)
    yield "spectral_norm", (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 2)), x)
    yield "weight_norm", (nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)), image)
    yield "conv_tbc", (F.conv_tbc, randn(5, 2, 4), randn(3, 4, 2), randn(2), 1)
    yield (
        "grid_sample",
        (F.grid_sample, image[None], randn(1, 2, 3, 2, 3), "bilinear", "zeros", True),
    )
    yield "interpolate", (lambda x: F.interpolate(x, 2, mode="area"), image)
    yield "native_channel_shuffle", (F.native_channel_shuffle, image, 2)
    yield "one_hot", (F.one_hot, tokens, 6)


GROUPS = [simple_layers, spatial_layers, sequence_layers, losses, variants]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def test_no_layer_is_overlooked():
    classes = inspect.getmembers(nn.modules, inspect.isclass)
    layers = {name for name, kind in classes if issubclass(kind, nn.Module)}
    # A lazy layer has become a plain one by the time that it is exported.
    layers -= {*CONTAINERS.split(), *(name for name in layers if name.startswith("Lazy"))}
    assert layers - {name for group in GROUPS for name, _ in group()} == REFUSED.keys()


@pytest.mark.parametrize("group", [simple_layers, spatial_layers, *in_full_runs(*GROUPS[2:])])
def test_layers(agrees_on_calls, group):
    calls = dict(group())
    for layer, *_ in calls.values():
        for values in layer.state_dict().values() if isinstance(layer, nn.Module) else []:
            if values.dim() == 1:
                values += 0.3 * torch.rand_like(values)
    agrees_on_calls(calls)


def test_random_layers_are_refused(refuses):
    refuses(nn.FractionalMaxPool2d(2, 3), randn(1, 2, 5, 5), "aten.fractional_max_pool2d")
