#pragma once

#include "prim/builder.h"

// The discrete Fourier transform, as matmuls. A signal is [..., length, parts], where the
// parts are a real one and perhaps an imaginary one. Its length must not be 0.

namespace gconv::trace {

// The first `bins` frequencies, with both parts.
prim::expr::Value FourierTransform(prim::expr::Value signal, int64_t bins);

prim::expr::Value InverseFourierTransform(prim::expr::Value signal);

}  // namespace gconv::trace
