#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/datum.h"
#include "ir/ids.h"
#include "ir/notes.h"
#include "ir/type.h"

namespace gconv::ir {

// ONNX's default domain, which its files spell "" or "ai.onnx".
inline constexpr std::string_view kOnnxDomain = "onnx";
// PyTorch's operators.
inline constexpr std::string_view kAtenDomain = "aten";

struct OpName {
  std::string domain;
  std::string name;
  std::string overload;

  auto operator<=>(const OpName&) const = default;
};

// Defined exactly once: as an input, a weight or a node's output.
struct Value {
  std::string name;  // Not empty, and unique within its graph.
  Type type;         // As recorded by the source, which may have recorded nothing.
  Notes notes;

  bool operator==(const Value&) const = default;
};

struct Attribute {
  std::string name;
  Datum value;
  Notes notes;

  bool operator==(const Attribute&) const = default;
};

// A call of an operator, known or not: `outputs = op(*inputs, **attributes)`.
//
// An ONNX node's inputs are each a ValueId, or None where one is left out. A GraphId among the
// arguments is a region (a branch, a loop's body, an autocast block) that belongs to this node and
// sees every value defined before it.
struct Node {
  OpName op;
  std::vector<Datum> inputs;
  std::vector<Attribute> attributes;
  std::vector<std::optional<ValueId>> outputs;  // Empty where an output is left out.
  std::string name;
  std::string module_path;  // The submodule that made the call, such as "encoder.fc".
  std::string source;       // Such as "model.py:41".
  Notes notes;

  bool operator==(const Node&) const = default;
};

// A value that holds a tensor of the state. If the value is also one of the graph's inputs, the
// tensor is that input's default.
struct Weight {
  ValueId value;
  EntryId entry;

  bool operator==(const Weight&) const = default;
};

struct Result {
  ValueId value;
  Type type;  // As declared, which in ONNX may differ from the value's own type.
  Notes notes;

  bool operator==(const Result&) const = default;
};

struct Graph {
  std::string name;
  std::vector<ValueId> inputs;
  std::vector<Weight> weights;
  std::vector<Node> nodes;  // In the order they run, which matters: a node may write in place.
  std::vector<Result> results;
  Notes notes;

  bool operator==(const Graph&) const = default;
};

// Calls `visit` on each T among a node's arguments. `AnyNode` is Node or const Node.
template <typename T, typename AnyNode, typename Visit>
void ForEachArgument(AnyNode& node, const Visit& visit) {
  for (auto& input : node.inputs) {
    ForEachLeaf<T>(input, visit);
  }
  for (auto& attribute : node.attributes) {
    ForEachLeaf<T>(attribute.value, visit);
  }
}

}  // namespace gconv::ir
