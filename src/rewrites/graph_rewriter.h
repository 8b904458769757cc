#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "prim/builder.h"

// A pass copies a graph node by node, and may emit a replacement for any node. It never deletes:
// nodes that end up unused are dropped afterwards, so a value that is also used outside a pattern
// survives.

namespace gconv::rewrites {

class Term;

class GraphRewriter {
 public:
  explicit GraphRewriter(const prim::Graph& source, prim::Supports supports = nullptr);

  // `replace` returns a value of the term's type, or nothing to have the term copied as it is.
  prim::Graph Run(const std::function<std::optional<prim::expr::Value>(Term)>& replace);

 private:
  friend class Term;

  const prim::Graph& source_;
  std::vector<size_t> use_counts_;
  prim::expr::Builder builder_;
  std::vector<prim::expr::Value> rewritten_;
};

// A node of the source graph, with helpers for matching the patterns that end in it. Patterns are
// about elements in row-major order, so they look through reshapes.
class Term {
 public:
  Term(GraphRewriter& rewriter, prim::NodeId id) : rewriter_(&rewriter), id_(id) {}

  bool operator==(const Term&) const = default;

  prim::NodeId id() const { return id_; }
  const prim::Node& node() const { return rewriter_->source_.nodes[id_]; }
  DType dtype() const { return node().type.dtype; }
  const Shape& shape() const { return node().type.shape; }
  int64_t count() const { return ElementCount(shape()); }
  Term operand(size_t i) const { return {*rewriter_, node().operands[i]}; }

  // How often it is used, as an operand or as an output of the graph.
  size_t use_count() const { return rewriter_->use_counts_[id_]; }

  prim::expr::Builder& builder() const { return rewriter_->builder_; }

  // Its value in the new graph. It must come before the term that is being replaced.
  prim::expr::Value rewritten() const { return rewriter_->rewritten_[id_]; }
  std::vector<prim::expr::Value> RewrittenOperands() const;

  template <typename Op>
  const Op* As() const {
    return std::get_if<Op>(&node().op);
  }
  bool Is(prim::ElementwiseOp op) const;

  // If the term is this commutative op, returns its operands in both orders.
  std::vector<std::pair<Term, Term>> CommutedOperands(prim::ElementwiseOp op) const;

  // Returns the source of a chain of reshapes, or else the term itself.
  Term StripReshapes() const;

  // Like StripReshapes, but returns nothing if any term in the chain has more than one use.
  std::optional<Term> IfSingleUse() const;

  // Returns the operand of a broadcast, or else the term itself.
  Term StripBroadcast() const;

  // If the term, viewed as [outer, size, inner], varies only along the middle axis, returns the
  // term that holds those `size` elements.
  std::optional<Term> AsBroadcastVector(int64_t size, int64_t inner) const;

  // Returns its value if it is a scalar constant, or a broadcast of one.
  std::optional<double> AsScalar() const;

  // If it multiplies or divides a term by a finite, nonzero scalar, returns that term and the
  // factor.
  std::optional<std::pair<Term, double>> AsScaled() const;

 private:
  GraphRewriter* rewriter_;
  prim::NodeId id_;
};

}  // namespace gconv::rewrites
