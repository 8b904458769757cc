"""The classes of torch.nn that a loaded model is built from. No other class is ever rebuilt."""

from torch import nn

from gconv._storage import plain_data

# Each holds only tensors and plain data. Its forward calls no child, and keeps no Python state.
_LAYERS = """
    AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d
    AdaptiveMaxPool3d AlphaDropout AvgPool1d AvgPool2d AvgPool3d BCELoss BCEWithLogitsLoss
    BatchNorm1d BatchNorm2d BatchNorm3d Bilinear CELU ChannelShuffle CircularPad1d CircularPad2d
    CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d Conv1d Conv2d Conv3d ConvTranspose1d
    ConvTranspose2d ConvTranspose3d CosineSimilarity CrossEntropyLoss Dropout Dropout1d Dropout2d
    Dropout3d ELU Embedding EmbeddingBag FeatureAlphaDropout Flatten Fold GELU GLU GRU GRUCell
    GroupNorm Hardshrink Hardsigmoid Hardswish Hardtanh HuberLoss Identity InstanceNorm1d
    InstanceNorm2d InstanceNorm3d KLDivLoss L1Loss LPPool1d LPPool2d LPPool3d LSTM LSTMCell
    LayerNorm LeakyReLU Linear LocalResponseNorm LogSigmoid LogSoftmax MSELoss MaxPool1d MaxPool2d
    MaxPool3d MaxUnpool1d MaxUnpool2d MaxUnpool3d Mish MultiheadAttention NLLLoss PReLU
    PairwiseDistance PixelShuffle PixelUnshuffle RMSNorm RNN RNNCell RReLU ReLU ReLU6
    ReflectionPad1d ReflectionPad2d ReflectionPad3d ReplicationPad1d ReplicationPad2d
    ReplicationPad3d SELU SiLU Sigmoid SmoothL1Loss Softmax Softmax2d Softmin Softplus Softshrink
    Softsign Tanh Tanhshrink Threshold Unflatten Unfold Upsample UpsamplingBilinear2d
    UpsamplingNearest2d ZeroPad1d ZeroPad2d ZeroPad3d
"""
_CONTAINERS = (nn.ModuleDict, nn.ModuleList, nn.Sequential)
# The class of MultiheadAttention's out_proj.
_OUT_PROJECTION = nn.modules.linear.NonDynamicallyQuantizableLinear

BY_NAME: dict[str, type[nn.Module]] = {
    plain_data.type_name(kind): kind
    for kind in (*(getattr(nn, name) for name in _LAYERS.split()), *_CONTAINERS, _OUT_PROJECTION)
}


def is_listed(kind: type[nn.Module]) -> bool:
    """Whether it is one of these classes, and no library has replaced its forward."""
    code = getattr(kind.forward, "__globals__", {})
    is_original = str(code.get("__name__")).startswith("torch.nn.")
    return BY_NAME.get(plain_data.type_name(kind)) is kind and is_original
