#pragma once

#include "base/dtype.h"
#include "lower/call.h"

namespace gconv::lower {

// The dtype of a new tensor. It reads the options that say where the tensor lies, too.
DType ReadDType(Call& call, DType fallback);

}  // namespace gconv::lower
