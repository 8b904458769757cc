"""torch.nn's layers as ONNX's operators. gconv reads this file as it reads a model's own classes.

../aten/layers.py explains the form. A Linear's attribute `is_transposed` says how the weights file
holds its weight.
"""

# mypy: ignore-errors
# ruff: noqa: F821

import torch
from torch import nn


class Identity(nn.Module):
    def forward(self, input):
        return input


class Linear(nn.Module):
    def __init__(self, in_features, out_features, bias=True):
        self.is_transposed = False
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.empty(out_features)) if bias else None

    def forward(self, input):
        if not self.is_transposed:
            return onnx.Gemm(input, self.weight, self.bias, transB=1)
        product = onnx.MatMul(input, self.weight)
        return product if self.bias is None else onnx.Add(product, self.bias)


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
    ):
        self.weight = nn.Parameter(
            torch.empty(out_channels, in_channels // groups, *spread(kernel_size, self.dims))
        )
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None

    def forward(self, input):
        return onnx.Conv(
            input,
            self.weight,
            self.bias,
            strides=spread(self.stride, self.dims),
            pads=[*spread(self.padding, self.dims), *spread(self.padding, self.dims)],
            dilations=spread(self.dilation, self.dims),
            group=self.groups,
        )


class BatchNormNd(nn.Module):
    def __init__(self, num_features, eps=1e-05, momentum=0.1):
        self.weight = nn.Parameter(torch.empty(num_features))
        self.bias = nn.Parameter(torch.empty(num_features))
        self.running_mean = torch.empty(num_features)
        self.running_var = torch.empty(num_features)

    def forward(self, input):
        return onnx.BatchNormalization(
            input, self.weight, self.bias, self.running_mean, self.running_var, epsilon=self.eps
        )


class InstanceNormNd(nn.Module):
    def __init__(self, num_features, eps=1e-05, momentum=0.1, affine=False):
        supports(affine)
        self.weight = nn.Parameter(torch.empty(num_features))
        self.bias = nn.Parameter(torch.empty(num_features))

    def forward(self, input):
        return onnx.InstanceNormalization(input, self.weight, self.bias, epsilon=self.eps)


class GroupNorm(nn.Module):
    def __init__(self, num_groups, num_channels, eps=1e-05):
        self.weight = nn.Parameter(torch.empty(num_channels))
        self.bias = nn.Parameter(torch.empty(num_channels))

    def forward(self, input):
        return onnx.GroupNormalization(
            input, self.weight, self.bias, num_groups=self.num_groups, epsilon=self.eps
        )


class LayerNorm(nn.Module):
    def __init__(self, normalized_shape, eps=1e-05, elementwise_affine=True, bias=True):
        supports(elementwise_affine)
        self.shape = spread(normalized_shape, 1)
        self.weight = nn.Parameter(torch.empty(self.shape))
        self.bias = nn.Parameter(torch.empty(self.shape)) if bias else None

    def forward(self, input):
        return onnx.LayerNormalization(
            input, self.weight, self.bias, axis=0 - len(self.shape), epsilon=self.eps
        )


class RMSNorm(nn.Module):
    def __init__(self, normalized_shape, eps=None):
        supports(eps is not None)
        self.shape = spread(normalized_shape, 1)
        self.weight = nn.Parameter(torch.empty(self.shape))

    def forward(self, input):
        return onnx.RMSNormalization(input, self.weight, axis=0 - len(self.shape), epsilon=self.eps)


class ReLU(nn.Module):
    def forward(self, input):
        return onnx.Relu(input)


class Sigmoid(nn.Module):
    def forward(self, input):
        return onnx.Sigmoid(input)


class Tanh(nn.Module):
    def forward(self, input):
        return onnx.Tanh(input)
