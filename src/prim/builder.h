#pragma once

#include <any>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/array.h"
#include "prim/graph.h"

// Graphs are written as expressions on Values, with the functions of elementwise.h, layout.h and
// compute.h. Those check their operands, throwing kInvalidInput for shapes and dtypes that do not
// fit and kUnsupported for dtypes that gconv only stores.

namespace gconv::prim::expr {

class Builder;

// A node of a graph under construction. It is valid while its builder lives.
class Value {
 public:
  Value(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  size_t rank() const { return shape().size(); }
  int64_t count() const { return ElementCount(shape()); }

 private:
  Builder* builder_;
  NodeId id_;
};

// Thrown when a builder exceeds its budget. The graph built so far stays valid.
struct OverBudget {};

class Builder {
 public:
  // Constant results of up to this many elements are folded while planning. Larger ones stay in the
  // graph, where fusion may avoid storing them at all.
  static constexpr int64_t kFoldLimit = 4096;

  // Without `supports`, no optional op is supported.
  explicit Builder(Supports supports = nullptr) : supports_(std::move(supports)) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // Labels the nodes that follow.
  void SetLabel(std::string label) { label_ = std::move(label); }

  // Limits the work that follows, counted in elements. A new builder has no limit.
  void SetBudget(int64_t elements) { budget_ = elements; }

  // Charges the budget, or throws OverBudget if too little is left. Add and Fold charge it
  // themselves. A rule calls this before it computes a table on the host.
  void Spend(int64_t elements);

  // Inputs are numbered in the order that they are added.
  Value Input(TensorType type);
  Value Constant(Array array);

  // Adds a primitive, without checking its operands. An empty result becomes a constant.
  Value Add(Op op, std::span<const Value> operands, TensorType type);

  // Adds a node of another graph. An input keeps its number.
  Value Copy(const Node& node, std::span<const Value> operands);

  // A value is constant if it depends on no input. Fold computes the elements of such a value.
  bool IsConstant(Value value) const { return slots_[value.id()].constant; }
  const Array& Fold(Value value);

  bool IsSupported(const Op& op, std::span<const Value> operands) const;

  // A note says what a value stands for, so that its readers can compute with that instead. A value
  // has one at most, and it is no part of the graph.
  void Annotate(Value value, std::any note) { slots_[value.id()].note = std::move(note); }

  template <typename Note>
  const Note* NoteOn(Value value) const {
    return std::any_cast<Note>(&slots_[value.id()].note);
  }

  // Returns the nodes that `outputs` need, with small constants folded.
  Graph Finish(std::span<const Value> outputs);

  const Node& node(NodeId id) const { return slots_[id].node; }
  size_t size() const { return slots_.size(); }

 private:
  struct Slot {
    Node node;
    bool constant;
    std::optional<Array> folded;
    std::any note;
  };

  Value Append(Op op, std::vector<NodeId> operands, TensorType type, bool constant);

  Supports supports_;
  std::deque<Slot> slots_;  // A deque, so that a Value's shape stays put while nodes are added.
  size_t input_count_ = 0;
  std::string label_;
  std::optional<int64_t> budget_;
};

inline const TensorType& Value::type() const {
  return builder_->node(id_).type;
}

// Returns the value's type, such as "f32[2, 3]".
std::string ToString(Value value);

}  // namespace gconv::prim::expr
