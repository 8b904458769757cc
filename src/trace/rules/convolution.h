#pragma once

#include "trace/rules/call.h"

// Convolutions, and the operators that spread windows back over an image.

namespace gconv::trace {

// ONNX's Conv, with the node's attributes and with its third input as the bias.
Value Convolve(Call& call, Value image, Value weight);

// Adds one element a channel, if there is a bias.
Value WithChannelBias(Value image, std::optional<Value> bias);

}  // namespace gconv::trace
