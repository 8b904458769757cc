#include "rewrites/graph_rewriter.h"

#include <cmath>
#include <utility>

#include "base/elements.h"
#include "base/ranges.h"
#include "prim/layout.h"
#include "prim/uses.h"

namespace gconv::rewrites {

using prim::ElementwiseOp;
using prim::expr::Value;

GraphRewriter::GraphRewriter(const prim::Graph& source, prim::Supports supports)
    : source_(source), use_counts_(prim::CountUses(source)), builder_(std::move(supports)) {}

prim::Graph GraphRewriter::Run(const std::function<std::optional<Value>(Term)>& replace) {
  const auto rewritten = [&](const std::vector<prim::NodeId>& ids) {
    return MapTo<Value>(ids, [&](prim::NodeId id) { return rewritten_[id]; });
  };
  for (prim::NodeId id = 0; id < source_.nodes.size(); ++id) {
    const prim::Node& node = source_.nodes[id];
    builder_.SetLabel(node.label);
    std::optional<Value> replacement = replace({*this, id});
    // A replacement often ends in a reshape. Merging the two avoids a shape that may need a copy.
    if (!replacement && std::holds_alternative<prim::Reshape>(node.op)) {
      replacement = Reshape(rewritten_[node.operands[0]], node.type.shape);
    }
    rewritten_.push_back(replacement ? *replacement
                                     : builder_.Copy(node, rewritten(node.operands)));
  }
  return builder_.Finish(rewritten(source_.outputs));
}

std::vector<Value> Term::RewrittenOperands() const {
  return MapTo<Value>(node().operands, [&](prim::NodeId id) { return rewriter_->rewritten_[id]; });
}

bool Term::Is(ElementwiseOp op) const {
  const auto* elementwise = As<prim::Elementwise>();
  return elementwise != nullptr && elementwise->op == op;
}

std::vector<std::pair<Term, Term>> Term::CommutedOperands(ElementwiseOp op) const {
  if (!Is(op)) {
    return {};
  }
  return {{operand(0), operand(1)}, {operand(1), operand(0)}};
}

Term Term::StripReshapes() const {
  Term term = *this;
  while (term.As<prim::Reshape>() != nullptr) {
    term = term.operand(0);
  }
  return term;
}

std::optional<Term> Term::IfSingleUse() const {
  for (Term term = *this; term.use_count() == 1; term = term.operand(0)) {
    if (term.As<prim::Reshape>() == nullptr) {
      return term;
    }
  }
  return std::nullopt;
}

Term Term::StripBroadcast() const {
  return As<prim::Broadcast>() != nullptr ? operand(0) : *this;
}

std::optional<Term> Term::AsBroadcastVector(int64_t size, int64_t inner) const {
  const Term whole = StripReshapes();
  const Term source = whole.StripBroadcast();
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
  return source.StripReshapes();
}

std::optional<double> Term::AsScalar() const {
  Term term = StripReshapes();
  while (term.As<prim::Broadcast>() != nullptr) {
    term = term.operand(0).StripReshapes();
  }
  const auto* constant = term.As<prim::Constant>();
  if (constant == nullptr || term.count() != 1) {
    return std::nullopt;
  }
  return ToVector<double>(constant->value)[0];
}

std::optional<std::pair<Term, double>> Term::AsScaled() const {
  const auto usable = [](std::optional<double> number) {
    return number && std::isnormal(static_cast<float>(*number));
  };
  if (Is(ElementwiseOp::kDiv)) {
    const std::optional<double> divisor = operand(1).AsScalar();
    return usable(divisor) ? std::optional(std::pair(operand(0), 1 / *divisor)) : std::nullopt;
  }
  for (const auto& [x, factor] : CommutedOperands(ElementwiseOp::kMul)) {
    if (const std::optional<double> number = factor.AsScalar(); usable(number)) {
      return std::pair(x, *number);
    }
  }
  return std::nullopt;
}

}  // namespace gconv::rewrites
