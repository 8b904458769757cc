#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ir/graph.h"
#include "prim/builder.h"
#include "trace/scope.h"

namespace gconv::trace {

using prim::expr::Value;

// Thrown when a result's shape depends on elements that only running can give.
struct NeedsElements {
  ir::ValueId value;
};

// One ONNX node, as its rule sees it. The call notes what the rule reads, so that an input or
// attribute that no rule knows is refused rather than ignored. A missing or mistyped one throws
// kBadFile.
class Call {
 public:
  Call(const Scope& scope, const ir::Node& node, std::vector<std::optional<Value>> inputs,
       prim::expr::Builder& builder);

  int64_t opset() const { return scope_.opset(); }
  prim::expr::Builder& builder() const { return builder_; }
  const Scope& scope() const { return scope_; }
  size_t output_count() const { return node_.outputs.size(); }
  bool HasOutput(size_t index) const { return index < output_count() && node_.outputs[index]; }

  std::optional<Value> Optional(size_t index);
  Value Input(size_t index);
  std::vector<Value> Inputs();

  // An input's elements. These throw NeedsElements if they are not known yet.
  const Array& Known(size_t index);
  Shape KnownInts(size_t index);

  // A list that is the attribute `name` before opset `since`, and input `index` from then on.
  std::optional<Shape> IntsOrInput(std::string_view name, int64_t since, size_t index);

  // Attributes, whose names must be literals.
  bool Has(std::string_view name) const { return scope_.FindArgument(node_, name).has_value(); }
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  double Float(std::string_view name, double fallback);
  std::string String(std::string_view name, std::string_view fallback);
  std::optional<Shape> Ints(std::string_view name);
  std::optional<std::vector<double>> Floats(std::string_view name);
  std::optional<std::vector<std::string>> Strings(std::string_view name);
  std::optional<Array> Tensor(std::string_view name);
  const ir::Graph* Graph(std::string_view name);

  // For an attribute that cannot change the results.
  void Ignore(std::string_view name) { Find(name); }

  // Throws kUnsupported if the node has an input or attribute that was not read.
  void RequireAllRead() const;

 private:
  std::optional<Argument> Find(std::string_view name);

  const Scope& scope_;
  const ir::Node& node_;
  std::vector<std::optional<Value>> inputs_;
  prim::expr::Builder& builder_;
  std::vector<bool> inputs_read_;
  std::vector<std::string_view> attributes_read_;
};

// An axis that may count from the end, checked against a rank.
size_t Axis(int64_t axis, size_t rank);

// The same for several, which must differ.
std::vector<size_t> Axes(const Shape& axes, size_t rank);

// Throws kBadFile if something that the operator needs is absent.
template <typename T>
T Required(std::optional<T> value, std::string_view name) {
  if (!value) {
    Fail(ErrorCode::kBadFile, "it lacks its {}", name);
  }
  return *std::move(value);
}

}  // namespace gconv::trace
