#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "gconv/dtype.h"
#include "prim/ops.h"

namespace gconv::cuda {

// One instance of a kernel. It contains no sizes, except for the size class of attention heads, so
// a new batch size or sequence length compiles nothing.
struct KernelSource {
  // "arg_reduce" stands for the function ArgReduce, in kernels/arg_reduce.cu.
  std::string name;
  // The definitions that the file's first line asks to be given.
  std::string definitions;

  auto operator<=>(const KernelSource&) const = default;
};

// Returns the text that NVRTC compiles. Kernels in archives are stored under its hash, so any edit
// to it or to kernels/, even to a comment, makes those archives need NVRTC again.
std::string TextOf(const KernelSource& source);

// Returns the name of a kernel or an op in device code: "less_equal" becomes "LessEqual".
std::string DeviceName(std::string_view name);

// Returns the name of a dtype in device code. Throws kUnsupported unless the dtype is arithmetic.
std::string DeviceType(DType dtype);

std::string DefineType(std::string_view name, DType dtype);
std::string DefineElement(DType dtype);
// For kernels that only move elements, and so can serve every dtype of one width.
std::string DefineOpaqueElement(DType dtype);
// On the values of the type with this name.
std::string DefineReduction(prim::Reduction kind, std::string_view type = "Element");
std::string DefineNumber(std::string_view name, int64_t value);
std::string DefineFlag(std::string_view name, bool value);

}  // namespace gconv::cuda
