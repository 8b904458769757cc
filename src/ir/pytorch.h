#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

// What all that reads, writes or rewrites a PyTorch model agrees on.

namespace gconv::ir {

// The domains besides kAtenDomain and those of custom libraries.
inline constexpr std::string_view kPythonDomain = "python";  // Arithmetic on sizes.
inline constexpr std::string_view kRegionDomain = "torch";   // Modes, branches and loops.
inline constexpr std::string_view kHigherOrderDomain = "higher_order";
inline constexpr std::string_view kFunctorchDomain = "functorch";

// A mode is an autocast or grad-mode region. It runs once, and in place.
bool IsMode(const Node& node);

// Whether it is a Python number, as opposed to a tensor.
bool IsNumber(const Type& type);

// Such as "torch.float32". Nothing, for a dtype that PyTorch lacks or a name that is not its own.
std::optional<std::string_view> TorchName(DType dtype);
std::optional<DType> DTypeFromTorchName(std::string_view name);

// From "cpu", "cuda:1" and the like, and otherwise nothing.
std::optional<Device> ParseDevice(std::string_view text);

}  // namespace gconv::ir
