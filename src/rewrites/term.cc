#include "rewrites/term.h"

#include <cmath>

#include "base/elements.h"
#include "prim/layout.h"
#include "prim/uses.h"

namespace gconv::rewrites {

using prim::ElementwiseOp;
using prim::expr::Value;

Transcript::Transcript(const prim::Graph& source)
    : source_(source), readers_(prim::CountUses(source)) {}

prim::Graph Transcript::Write(const std::function<std::optional<Value>(Term)>& replace) {
  const auto copies_of = [&](const std::vector<prim::NodeId>& ids) {
    std::vector<Value> values;
    values.reserve(ids.size());
    for (const prim::NodeId id : ids) {
      values.push_back(copies_[id]);
    }
    return values;
  };
  for (prim::NodeId id = 0; id < source_.nodes.size(); ++id) {
    const prim::Node& node = source_.nodes[id];
    builder_.SetLabel(node.label);
    std::optional<Value> replacement = replace({*this, id});
    // This joins it with the reshape that a replacement ends in, whose shape strides may not take.
    if (!replacement && std::holds_alternative<prim::Reshape>(node.op)) {
      replacement = Reshape(copies_[node.operands[0]], node.type.shape);
    }
    copies_.push_back(replacement ? *replacement : builder_.Copy(node, copies_of(node.operands)));
  }
  return builder_.Finish(copies_of(source_.outputs));
}

bool Term::Is(ElementwiseOp op) const {
  const auto* map = As<prim::Elementwise>();
  return map != nullptr && map->op == op;
}

std::vector<std::pair<Term, Term>> Term::EitherWay(ElementwiseOp op) const {
  if (!Is(op)) {
    return {};
  }
  return {{operand(0), operand(1)}, {operand(1), operand(0)}};
}

Term Term::Unshaped() const {
  Term term = *this;
  while (term.As<prim::Reshape>() != nullptr) {
    term = term.operand(0);
  }
  return term;
}

std::optional<Term> Term::Sole() const {
  for (Term term = *this; term.readers() == 1; term = term.operand(0)) {
    if (term.As<prim::Reshape>() == nullptr) {
      return term;
    }
  }
  return std::nullopt;
}

Term Term::Unrepeated() const {
  return As<prim::Broadcast>() != nullptr ? operand(0) : *this;
}

std::optional<Term> Term::Along(int64_t size, int64_t inner) const {
  const Term whole = Unshaped();
  const Term source = whole.Unrepeated();
  if (source.count() != size) {
    return std::nullopt;
  }
  int64_t below = 1;
  for (size_t axis = whole.shape().size(); axis-- > 0;) {
    const int64_t through = below * whole.shape()[axis];
    if (source.shape()[axis] > 1 && (below < inner || through > size * inner)) {
      return std::nullopt;
    }
    below = through;
  }
  return source.Unshaped();
}

std::optional<double> Term::Number() const {
  Term term = Unshaped();
  while (term.As<prim::Broadcast>() != nullptr) {
    term = term.operand(0).Unshaped();
  }
  const auto* constant = term.As<prim::Constant>();
  if (constant == nullptr || term.count() != 1) {
    return std::nullopt;
  }
  return ToVector<double>(constant->value)[0];
}

std::optional<std::pair<Term, double>> Term::Scaled() const {
  const auto usable = [](std::optional<double> number) {
    return number && std::isnormal(static_cast<float>(*number));
  };
  if (Is(ElementwiseOp::kDiv)) {
    const std::optional<double> divisor = operand(1).Number();
    return usable(divisor) ? std::optional(std::pair(operand(0), 1 / *divisor)) : std::nullopt;
  }
  for (const auto& [x, factor] : EitherWay(ElementwiseOp::kMul)) {
    if (const std::optional<double> number = factor.Number(); usable(number)) {
      return std::pair(x, *number);
    }
  }
  return std::nullopt;
}

}  // namespace gconv::rewrites
