"""What torch.nn's common layers do. gconv reads this file as it reads a model's own classes.

Each parameter of an `__init__` is also an attribute. A class such as ConvNd stands for Conv1d,
Conv2d and Conv3d, and its attribute `dims` says which. The parameters are in torch's order, with
its defaults. One that is left out is refused, as is whatever `supports` is not given true for.
"""

# mypy: ignore-errors
# ruff: noqa: F821

import torch
import torch.nn.functional as F
from torch import nn

aten = torch.ops.aten


class Identity(nn.Module):
    def forward(self, input):
        return aten.alias(input)


class Linear(nn.Module):
    def __init__(self, in_features, out_features, bias=True):
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.empty(out_features)) if bias else None

    def forward(self, input):
        return F.linear(input, self.weight, self.bias)


class Embedding(nn.Module):
    def __init__(
        self,
        num_embeddings,
        embedding_dim,
        padding_idx=None,
        max_norm=None,
        norm_type=2.0,
        scale_grad_by_freq=False,
        sparse=False,
    ):
        supports(max_norm is None and (padding_idx is None or padding_idx >= 0))
        self.weight = nn.Parameter(torch.empty(num_embeddings, embedding_dim))

    def forward(self, input):
        padding = -1 if self.padding_idx is None else self.padding_idx
        return aten.embedding(self.weight, input, padding, self.scale_grad_by_freq, self.sparse)


class ConvNd(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride=1,
        padding=0,
        dilation=1,
        groups=1,
        bias=True,
        padding_mode="zeros",
    ):
        supports(padding_mode == "zeros")
        self.weight = nn.Parameter(
            torch.empty(out_channels, in_channels // groups, *spread(kernel_size, self.dims))
        )
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None

    def forward(self, input):
        convolve = F.conv1d if self.dims == 1 else F.conv2d if self.dims == 2 else F.conv3d
        return convolve(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class ConvTransposeNd(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride=1,
        padding=0,
        output_padding=0,
        groups=1,
        bias=True,
        dilation=1,
    ):
        self.weight = nn.Parameter(
            torch.empty(in_channels, out_channels // groups, *spread(kernel_size, self.dims))
        )
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None

    def forward(self, input):
        higher = F.conv_transpose2d if self.dims == 2 else F.conv_transpose3d
        return (F.conv_transpose1d if self.dims == 1 else higher)(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.groups,
            self.dilation,
        )


class BatchNormNd(nn.Module):
    def __init__(
        self, num_features, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True
    ):
        supports(momentum is not None)
        self.weight = nn.Parameter(torch.empty(num_features)) if affine else None
        self.bias = nn.Parameter(torch.empty(num_features)) if affine else None
        self.running_mean = torch.empty(num_features) if track_running_stats else None
        self.running_var = torch.empty(num_features) if track_running_stats else None
        self.num_batches_tracked = torch.empty(()) if track_running_stats else None

    def forward(self, input):
        if self.track_running_stats and self.training:
            self.num_batches_tracked.add_(1)
        return F.batch_norm(
            input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            not self.track_running_stats or self.training,
            self.momentum,
            self.eps,
        )


class InstanceNormNd(nn.Module):
    def __init__(
        self, num_features, eps=1e-05, momentum=0.1, affine=False, track_running_stats=False
    ):
        supports(momentum is not None and not track_running_stats)
        self.weight = nn.Parameter(torch.empty(num_features)) if affine else None
        self.bias = nn.Parameter(torch.empty(num_features)) if affine else None

    def forward(self, input):
        return aten.instance_norm(
            input, self.weight, self.bias, None, None, True, self.momentum, self.eps, False
        )


class GroupNorm(nn.Module):
    def __init__(self, num_groups, num_channels, eps=1e-05, affine=True):
        self.weight = nn.Parameter(torch.empty(num_channels)) if affine else None
        self.bias = nn.Parameter(torch.empty(num_channels)) if affine else None

    def forward(self, input):
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(nn.Module):
    def __init__(self, normalized_shape, eps=1e-05, elementwise_affine=True, bias=True):
        self.shape = spread(normalized_shape, 1)
        self.weight = nn.Parameter(torch.empty(self.shape)) if elementwise_affine else None
        self.bias = nn.Parameter(torch.empty(self.shape)) if elementwise_affine and bias else None

    def forward(self, input):
        return F.layer_norm(input, self.shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.Module):
    def __init__(self, normalized_shape, eps=None, elementwise_affine=True):
        self.shape = spread(normalized_shape, 1)
        self.weight = nn.Parameter(torch.empty(self.shape)) if elementwise_affine else None

    def forward(self, input):
        return F.rms_norm(input, self.shape, self.weight, self.eps)


class Dropout(nn.Module):
    def __init__(self, p=0.5, inplace=False):
        pass

    def forward(self, input):
        return F.dropout(input, self.p, self.training, self.inplace)


class MaxPoolNd(nn.Module):
    def __init__(
        self, kernel_size, stride=None, padding=0, dilation=1, return_indices=False, ceil_mode=False
    ):
        supports(not return_indices)

    def forward(self, input):
        higher = aten.max_pool2d if self.dims == 2 else aten.max_pool3d
        return (torch.max_pool1d if self.dims == 1 else higher)(
            input,
            spread(self.kernel_size, self.dims),
            spread(self.stride or self.kernel_size, self.dims),
            spread(self.padding, self.dims),
            spread(self.dilation, self.dims),
            self.ceil_mode,
        )


class AvgPoolNd(nn.Module):
    def __init__(
        self,
        kernel_size,
        stride=None,
        padding=0,
        ceil_mode=False,
        count_include_pad=True,
        divisor_override=None,
    ):
        supports(divisor_override is None)

    def forward(self, input):
        higher = F.avg_pool2d if self.dims == 2 else F.avg_pool3d
        return (F.avg_pool1d if self.dims == 1 else higher)(
            input,
            self.kernel_size,
            self.stride or self.kernel_size,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class AdaptiveAvgPoolNd(nn.Module):
    def __init__(self, output_size):
        self.sizes = spread(output_size, self.dims)
        supports(self.sizes[0] is not None and self.sizes[-1] is not None)

    def forward(self, input):
        higher = aten.adaptive_avg_pool2d if self.dims == 2 else aten.adaptive_avg_pool3d
        return (aten.adaptive_avg_pool1d if self.dims == 1 else higher)(input, self.sizes)


class Flatten(nn.Module):
    def __init__(self, start_dim=1, end_dim=-1):
        pass

    def forward(self, input):
        return input.flatten(self.start_dim, self.end_dim)


class PixelShuffle(nn.Module):
    def __init__(self, upscale_factor):
        pass

    def forward(self, input):
        return F.pixel_shuffle(input, self.upscale_factor)


class PReLU(nn.Module):
    def __init__(self, num_parameters=1, init=0.25):
        self.weight = nn.Parameter(torch.empty(num_parameters))

    def forward(self, input):
        return F.prelu(input, self.weight)


class ReLU(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.relu(input, self.inplace)


class ReLU6(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.hardtanh(input, 0.0, 6.0, self.inplace)


class LeakyReLU(nn.Module):
    def __init__(self, negative_slope=0.01, inplace=False):
        pass

    def forward(self, input):
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(nn.Module):
    def __init__(self, alpha=1.0, inplace=False):
        pass

    def forward(self, input):
        return F.elu(input, self.alpha, self.inplace)


class SELU(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.selu(input, self.inplace)


class GELU(nn.Module):
    def __init__(self, approximate="none"):
        pass

    def forward(self, input):
        return F.gelu(input, approximate=self.approximate)


class GLU(nn.Module):
    def __init__(self, dim=-1):
        pass

    def forward(self, input):
        return F.glu(input, self.dim)


class SiLU(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.silu(input, self.inplace)


class Mish(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.mish(input, self.inplace)


class Hardsigmoid(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.hardsigmoid(input, self.inplace)


class Hardswish(nn.Module):
    def __init__(self, inplace=False):
        pass

    def forward(self, input):
        return F.hardswish(input, self.inplace)


class Hardtanh(nn.Module):
    def __init__(self, min_val=-1.0, max_val=1.0, inplace=False):
        pass

    def forward(self, input):
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class Softplus(nn.Module):
    def __init__(self, beta=1.0, threshold=20.0):
        pass

    def forward(self, input):
        return F.softplus(input, self.beta, self.threshold)


class Softmax(nn.Module):
    def __init__(self, dim=None):
        supports(dim is not None)

    def forward(self, input):
        return input.softmax(self.dim)


class LogSoftmax(nn.Module):
    def __init__(self, dim=None):
        supports(dim is not None)

    def forward(self, input):
        return input.log_softmax(self.dim)


class Sigmoid(nn.Module):
    def forward(self, input):
        return input.sigmoid()


class Tanh(nn.Module):
    def forward(self, input):
        return input.tanh()
