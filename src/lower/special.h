#pragma once

#include <cstdint>

#include "lower/value.h"

namespace gconv::lower {

// Special functions of f64 tensors, from arithmetic, Exp, Log and Sin. Each has PyTorch's value at
// its poles, and is otherwise accurate to about 1e-13.

Value Erfc(Value x);
Value Erfcx(Value x);  // exp(x^2) erfc(x).
Value ErfcInverse(Value p);
Value LogGamma(Value x);
Value Polygamma(int64_t order, Value x);
Value ScaledBesselI(int order, Value x);  // exp(-|x|) I(x), for the orders 0 and 1.

}  // namespace gconv::lower
