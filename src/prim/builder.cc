#include "prim/builder.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/ranges.h"
#include "prim/interpreter.h"

namespace gconv::prim::expr {

void Builder::Spend(int64_t elements) {
  if (!budget_) {
    return;
  }
  if (elements > *budget_) {
    throw OverBudget{};
  }
  *budget_ -= elements;
}

Value Builder::Input(TensorType type) {
  return Append(prim::Input{input_count_++}, {}, std::move(type), false);
}

Value Builder::Constant(Array array) {
  TensorType type{array.dtype, array.shape};
  return Append(prim::Constant{std::move(array)}, {}, std::move(type), true);
}

Value Builder::Add(Op op, std::span<const Value> operands, TensorType type) {
  const std::optional<int64_t> count = CheckedElementCount(type.shape);
  if (!count) {
    Fail(ErrorCode::kInvalidInput, "a result of shape {} is negative or too large",
         gconv::ToString(type.shape));
  }
  std::vector<NodeId> ids;
  bool constant = true;
  DType stored_only = type.dtype;
  for (const Value operand : operands) {
    ids.push_back(operand.id());
    constant = constant && IsConstant(operand);
    stored_only = IsArithmetic(operand.dtype()) ? stored_only : operand.dtype();
  }
  if (!IsArithmetic(stored_only) && !std::holds_alternative<prim::Reinterpret>(op)) {
    Fail(ErrorCode::kUnsupported, "gconv stores {} tensors but cannot compute with them",
         DTypeName(stored_only));
  }
  if (*count == 0) {
    return Constant({type.dtype, type.shape, {}});
  }
  Spend(sizeof(Slot) / sizeof(double));
  return Append(std::move(op), std::move(ids), std::move(type), constant);
}

Value Builder::Copy(const Node& node, std::span<const Value> operands) {
  if (operands.empty()) {
    return Append(node.op, {}, node.type, std::holds_alternative<prim::Constant>(node.op));
  }
  return Add(node.op, operands, node.type);
}

Value Builder::Append(Op op, std::vector<NodeId> operands, TensorType type, bool constant) {
  slots_.push_back({{std::move(op), std::move(operands), std::move(type), label_}, constant});
  return {*this, static_cast<NodeId>(slots_.size() - 1)};
}

const Array& Builder::Fold(Value value) {
  std::vector<NodeId> pending = {value.id()};
  while (!pending.empty()) {
    Slot& slot = slots_[pending.back()];
    std::vector<Array> operands;
    for (const NodeId operand : slot.node.operands) {
      if (slots_[operand].folded) {
        operands.push_back(*slots_[operand].folded);
      } else {
        pending.push_back(operand);
      }
    }
    if (operands.size() == slot.node.operands.size()) {
      if (!slot.folded) {
        for (const Array& operand : operands) {
          Spend(ElementCount(operand.shape));
        }
        Spend(operands.empty() ? 0 : ElementCount(slot.node.type.shape));
        slot.folded = WithContext(slot.node.label,
                                  [&] { return Evaluate(slot.node.op, operands, slot.node.type); });
      }
      pending.pop_back();
    }
  }
  return *slots_[value.id()].folded;
}

bool Builder::IsSupported(const Op& op, std::span<const Value> operands) const {
  return supports_ && supports_(op, MapTo<DType>(operands, [](Value x) { return x.dtype(); }));
}

Graph Builder::Finish(std::span<const Value> outputs) {
  std::vector<bool> needed(slots_.size());
  for (const Value output : outputs) {
    needed[output.id()] = true;
  }
  for (auto id = static_cast<NodeId>(slots_.size()); id-- > 0;) {
    Node& node = slots_[id].node;
    // A broadcast is not folded: it is free for a backend, whereas its elements would take memory.
    if (needed[id] && slots_[id].constant && ElementCount(node.type.shape) <= kFoldLimit &&
        !std::holds_alternative<Broadcast>(node.op)) {
      node.op = prim::Constant{Fold({*this, id})};
      node.operands.clear();
    }
    for (const NodeId operand : node.operands) {
      needed[operand] = needed[operand] || needed[id];
    }
  }

  Graph graph;
  graph.nodes.reserve(std::count(needed.begin(), needed.end(), true));
  std::vector<NodeId> renumbered(slots_.size());
  for (NodeId id = 0; id < slots_.size(); ++id) {
    if (needed[id]) {
      renumbered[id] = static_cast<NodeId>(graph.nodes.size());
      for (NodeId& operand : graph.nodes.emplace_back(slots_[id].node).operands) {
        operand = renumbered[operand];
      }
    }
  }
  for (const Value output : outputs) {
    graph.outputs.push_back(renumbered[output.id()]);
  }
  return graph;
}

std::string ToString(Value value) {
  return gconv::ToString(value.dtype(), value.shape());
}

}  // namespace gconv::prim::expr
