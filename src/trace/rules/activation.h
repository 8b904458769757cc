#pragma once

#include <string_view>

#include "trace/rules/call.h"

// Activation functions. They compute in their operand's dtype.

namespace gconv::trace {

// One that a recurrent layer or a fused operator may name.
struct Activation {
  std::string_view name;
  Value (*apply)(Value x, double alpha, double beta);
  size_t parameter_count = 0;  // How many of alpha and beta it has a use for.
  double alpha = 0;
  double beta = 0;

  Value operator()(Value x) const { return apply(x, alpha, beta); }
};

// With its default parameters. Case does not matter, and an unknown name throws kUnsupported.
Activation FindActivation(std::string_view name);

Value ExactGelu(Value x);
Value TanhGelu(Value x);
Value Swish(Value x, double alpha);

}  // namespace gconv::trace
