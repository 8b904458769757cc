#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace gconv::ir {

struct Opset {
  std::string domain;
  int64_t version = 0;

  bool operator==(const Opset&) const = default;
};

// The range that a symbolic size may take; both ends are included.
struct SizeSymbol {
  std::string name;
  std::optional<int64_t> min;
  std::optional<int64_t> max;

  bool operator==(const SizeSymbol&) const = default;
};

struct Parameter {
  std::string name;
  Datum tree;  // Its ValueIds are inputs of the body; any other leaf is a constant to be matched.
  std::optional<Datum> default_value;
  bool keyword_only = false;
  bool donated = false;  // The call takes the argument over, and empties it if it is a list.

  bool operator==(const Parameter&) const = default;
};

// How Python calls a function.
struct Signature {
  std::vector<Parameter> parameters;
  Datum result;                  // Its ValueIds are results of the body.
  std::vector<ValueId> written;  // The inputs and weights that a call changes.
  // Which nodes each call of a submodule made, as plain data that only the Python package reads.
  // It counts nodes and values by position, so whatever changes the graph must drop it.
  std::optional<Datum> module_calls;

  bool operator==(const Signature&) const = default;
};

// The values of Role and Mode are stored in archives.
enum class Role : uint8_t {
  kMethod,    // A way to call the module.
  kOperator,  // The definition of the operator `name`: one of ONNX's local functions.
};
enum class Mode : uint8_t { kAny, kTrain, kEval };

inline constexpr GraphId kBody{0};

struct Function {
  OpName name;
  Role role = Role::kMethod;
  Mode mode = Mode::kAny;
  std::vector<Opset> opsets;
  std::vector<Attribute> attributes;  // An operator's, each with its default or None.
  Table<ValueId, Value> values;
  Table<GraphId, Graph> graphs;  // The body, then every region at any depth.
  std::vector<SizeSymbol> symbols;
  std::vector<std::string> guards;     // Conditions on the symbols, such as "length % 8 == 0".
  std::optional<Signature> signature;  // Without one, a call is the body's inputs and results.
  Notes notes;

  Graph& body() { return graphs[kBody]; }
  const Graph& body() const { return graphs[kBody]; }

  bool operator==(const Function&) const;
};

// The name of each result: its dict key or field name in the signature, or else output_N. If the
// function has no signature, a result has the name of its value.
std::vector<std::string> ResultNames(const Function& function);

std::optional<int64_t> OpsetVersion(const Function& function, std::string_view domain);

// Calls `visit` on each value that `node` or any of its regions reads, once for each use. That
// includes the values that the regions themselves define.
void ForEachUse(const Function& function, const Node& node,
                const std::function<void(ValueId)>& visit);

// The weight that defines `value` in `graph`, or null.
const Weight* FindWeight(const Graph& graph, ValueId value);

// The attribute's value, or null.
const Datum* FindAttribute(const Node& node, std::string_view name);

// The argument at `position`, or else the keyword argument `name`, or null.
const Datum* FindArgument(const Node& node, size_t position, std::string_view name);

// The first input, or null unless that is a value.
const ValueId* FirstOperand(const Node& node);

// Escaped text for messages: `onnx.Conv` for an operator, and `onnx.Conv "/layer1/conv"` for a
// node. A node without a name takes that of its first output.
std::string ToString(const OpName& op);
std::string ToString(Mode mode);  // "any", "train" or "eval".
std::string Describe(const Function& function, const Node& node);

}  // namespace gconv::ir
