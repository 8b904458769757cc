#pragma once

#include "gconv/module.h"
#include "runtime/runner.h"

namespace gconv {

// Lowers the module if it is PyTorch's. Without `has_f16`, f16 is computed in f32.
runtime::Runnable MakeRunnable(const Module& module, bool has_f16 = true);

}  // namespace gconv
