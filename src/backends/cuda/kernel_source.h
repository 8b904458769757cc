#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "gconv/dtype.h"
#include "prim/ops.h"

namespace gconv::cuda {

// One instance of a kernel. No size is part of it, but for a class of attention heads' sizes, so a
// new batch or length compiles nothing.
struct KernelSource {
  // "arg_reduce" stands for the function ArgReduce, in kernels/arg_reduce.cu.
  std::string name;
  // The definitions that the file's first line asks to be given.
  std::string definitions;

  auto operator<=>(const KernelSource&) const = default;
};

// The whole of what NVRTC compiles.
std::string TextOf(const KernelSource& source);

// What device code calls a kernel or an operation: "less_equal" becomes "LessEqual".
std::string DeviceName(std::string_view name);

// What it calls a dtype. Throws kUnsupported unless the dtype is arithmetic.
std::string DeviceType(DType dtype);

std::string DefineElement(DType dtype);
// For kernels that only move elements, and so can serve every dtype of one width.
std::string DefineOpaqueElement(DType dtype);
std::string DefineReduction(prim::Reduction kind);
std::string DefineNumber(std::string_view name, int64_t value);
std::string DefineFlag(std::string_view name, bool value);

}  // namespace gconv::cuda
