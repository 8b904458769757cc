#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"
#include "ir/state.h"

// Conventions shared by all code that reads, writes or rewrites a PyTorch model.

namespace gconv::ir {

// The domains besides kAtenDomain and those of custom libraries.
inline constexpr std::string_view kPythonDomain = "python";  // Arithmetic on sizes.
inline constexpr std::string_view kRegionDomain = "torch";   // Modes, branches and loops.
inline constexpr std::string_view kHigherOrderDomain = "higher_order";
inline constexpr std::string_view kFunctorchDomain = "functorch";

// Whether the state is a tree of modules, optimisers and plain data, and not one model.
bool IsCheckpoint(const State& state);

// Whether the node is an autocast, grad-mode or checkpoint region. Such a region runs exactly once.
bool IsMode(const Node& node);

// Whether it returns the list that is its first operand, and says how gradients flow from that.
bool HasBackward(const Node& node);

// Whether it is a Python number, as opposed to a tensor.
bool IsNumber(const Type& type);

// Such as "torch.float32". Both return nothing for a dtype or a name that PyTorch lacks.
std::optional<std::string_view> TorchName(DType dtype);
std::optional<DType> DTypeFromTorchName(std::string_view name);

// Parses "cpu", "cuda:1" and the like. Returns nothing for any other text.
std::optional<Device> ParseDevice(std::string_view text);

}  // namespace gconv::ir
