#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "ir/graph.h"
#include "lower/infer/tensor_info.h"

// The types of the results of ONNX's operators, from opset 18 on.

namespace gconv::lower::infer {

// One node, as inference sees it.
struct NodeInfo {
  std::string_view op;
  std::span<const TensorInfo* const> inputs;  // Null where one is left out.
  std::span<const ir::Attribute> attributes;
  size_t result_count = 1;

  bool Has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  const TensorInfo& Input(size_t index) const;
  int64_t Rank(size_t index) const { return std::ssize(Input(index).dims); }

  // The elements of an input of rank 0 or 1, whose length must be fixed. Some may be unknown.
  Dims Elements(size_t index) const;

  // The same for elements that must be known, such as axes.
  Shape ConstantElements(size_t index) const;

  int64_t Int(std::string_view name, int64_t fallback) const;
  Shape Ints(std::string_view name, const Shape& fallback = {}) const;
  std::string_view String(std::string_view name) const;
};

// Throws kBadFile if the inputs do not suit the operator, and kUnsupported if it has no row.
std::vector<TensorInfo> Infer(const NodeInfo& node);

}  // namespace gconv::lower::infer
