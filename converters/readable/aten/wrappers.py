"""What some of PyTorch's functions do, where they are more than an operator under another name.

gconv reads this file as it reads a model, and puts a function's operators in place of its call.
`layer_` stands for `torch.nn.functional.`, `function_` for `torch.`, and `method_` for a tensor.
A parameter that is left out here is one that gconv refuses.
"""

from typing import Any

import torch

from converters.readable.aten.support.running import expect_constant

aten = torch.ops.aten


def layer_hardsigmoid(input: Any, inplace: Any = False) -> Any:
    return aten.hardsigmoid_(input) if inplace else aten.hardsigmoid(input)


def layer_hardswish(input: Any, inplace: Any = False) -> Any:
    return aten.hardswish_(input) if inplace else aten.hardswish(input)


def layer_mish(input: Any, inplace: Any = False) -> Any:
    return aten.mish_(input) if inplace else aten.mish(input)


def layer_relu(input: Any, inplace: Any = False) -> Any:
    return aten.relu_(input) if inplace else aten.relu(input)


def layer_relu6(input: Any, inplace: Any = False) -> Any:
    return aten.relu6_(input) if inplace else aten.relu6(input)


def layer_selu(input: Any, inplace: Any = False) -> Any:
    return aten.selu_(input) if inplace else aten.selu(input)


def layer_silu(input: Any, inplace: Any = False) -> Any:
    return aten.silu_(input) if inplace else aten.silu(input)


def layer_elu(input: Any, alpha: Any = 1.0, inplace: Any = False) -> Any:
    return aten.elu_(input, alpha) if inplace else aten.elu(input, alpha)


def layer_leaky_relu(input: Any, negative_slope: Any = 0.01, inplace: Any = False) -> Any:
    return (aten.leaky_relu_ if inplace else aten.leaky_relu)(input, negative_slope)


def layer_hardtanh(
    input: Any, min_val: Any = -1.0, max_val: Any = 1.0, inplace: Any = False
) -> Any:
    return (aten.hardtanh_ if inplace else aten.hardtanh)(input, min_val, max_val)


def layer_sigmoid(input: Any) -> Any:
    return aten.sigmoid(input)


def layer_tanh(input: Any) -> Any:
    return aten.tanh(input)


def layer_glu(input: Any, dim: Any = -1) -> Any:
    return aten.glu(input, dim)


def layer_softmax(input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Any:
    return aten.softmax(input, dim, dtype) if dtype else aten.softmax(input, dim)


def layer_log_softmax(input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Any:
    return aten.log_softmax(input, dim, dtype) if dtype else aten.log_softmax(input, dim)


def layer_dropout(input: Any, p: Any = 0.5, training: Any = True, inplace: Any = False) -> Any:
    return (aten.dropout_ if inplace else aten.dropout)(input, p, training)


def layer_layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    return torch.layer_norm(input, normalized_shape, weight, bias, eps)


def layer_rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    return torch.rms_norm(input, normalized_shape, weight, eps)


def layer_group_norm(
    input: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    return aten.group_norm(input, num_groups, weight, bias, eps)


def layer_batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Any:
    return aten.batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps, False
    )


def layer_embedding(
    input: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = 2.0,
    scale_grad_by_freq: Any = False,
    sparse: Any = False,
) -> Any:
    expect_constant(max_norm, None)
    padding = -1 if padding_idx == None else padding_idx  # noqa: E711
    return aten.embedding(weight, input, padding, scale_grad_by_freq, sparse)


def layer_pad(input: Any, pad: Any, mode: Any = "constant", value: Any = None) -> Any:
    return aten.pad(input, pad, mode, value)


def layer_max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Any:
    expect_constant(return_indices, False)
    return torch.max_pool1d(
        input, kernel_size, stride if stride else kernel_size, padding, dilation, ceil_mode
    )


def layer_max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Any:
    expect_constant(return_indices, False)
    return torch.max_pool2d(
        input, kernel_size, stride if stride else kernel_size, padding, dilation, ceil_mode
    )


def layer_adaptive_avg_pool2d(input: Any, output_size: Any) -> Any:
    return aten.adaptive_avg_pool2d(input, output_size)


def function_split(tensor: Any, split_size_or_sections: Any, dim: Any = 0) -> Any:
    return aten.split(tensor, split_size_or_sections, dim)


def method_split(self: Any, split_size: Any, dim: Any = 0) -> Any:
    return aten.split(self, split_size, dim)


def method_unflatten(self: Any, dim: Any, sizes: Any) -> Any:
    return aten.unflatten(self, dim, sizes)


def method_dim(self: Any) -> Any:
    return self.ndim


def method_numel(self: Any) -> Any:
    return aten.sym_numel(self)


def method_bfloat16(self: Any) -> Any:
    return self.to(torch.bfloat16)


def method_bool(self: Any) -> Any:
    return self.to(torch.bool)


def method_double(self: Any) -> Any:
    return self.to(torch.float64)


def method_float(self: Any) -> Any:
    return self.to(torch.float32)


def method_half(self: Any) -> Any:
    return self.to(torch.float16)


def method_int(self: Any) -> Any:
    return self.to(torch.int32)


def method_long(self: Any) -> Any:
    return self.to(torch.int64)
