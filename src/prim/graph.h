#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "gconv/dtype.h"
#include "prim/ops.h"

namespace gconv::prim {

struct TensorType {
  DType dtype = DType::kUndefined;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

// A node's position in its graph, which also stands for its result.
using NodeId = uint32_t;

struct Node {
  Op op;
  std::vector<NodeId> operands;  // Earlier nodes.
  TensorType type;
  std::string label;  // The model's node that it came from, for messages and profiles.
};

// A pure computation on concrete shapes. It is made by a Builder and is never saved. Only inputs
// and constants can be empty tensors, and an empty tensor is never an operand.
struct Graph {
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;
};

// Says whether a backend has a kernel for an op on operands of these dtypes. It is asked only about
// those that have a substitute: quantised and integer ops, and kernels on f16 or bf16.
using Supports = std::function<bool(const Op& op, std::span<const DType> operands)>;

}  // namespace gconv::prim
