#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "prim/builder.h"

// A pass copies a graph node by node, and may write something else in a node's place. It never
// deletes: a node is dropped only if nothing reads it in the end, so a value that has a reader
// outside a pattern survives.

namespace gconv::rewrites {

class Term;

class Transcript {
 public:
  explicit Transcript(const prim::Graph& source);

  // `replace` gives a value of the term's type, or nothing to have the term copied.
  prim::Graph Write(const std::function<std::optional<prim::expr::Value>(Term)>& replace);

 private:
  friend class Term;

  const prim::Graph& source_;
  std::vector<size_t> readers_;
  prim::expr::Builder builder_;
  std::vector<prim::expr::Value> copies_;
};

// A node of the graph that is being copied, with the means to match patterns that end in it.
// Patterns speak of elements in row-major order, so a reshape changes nothing.
class Term {
 public:
  Term(Transcript& transcript, prim::NodeId id) : transcript_(&transcript), id_(id) {}

  bool operator==(const Term&) const = default;

  prim::NodeId id() const { return id_; }
  const prim::Node& node() const { return transcript_->source_.nodes[id_]; }
  DType dtype() const { return node().type.dtype; }
  const Shape& shape() const { return node().type.shape; }
  int64_t count() const { return ElementCount(shape()); }
  Term operand(size_t i) const { return {*transcript_, node().operands[i]}; }

  // How many operands and outputs of the graph it is.
  size_t readers() const { return transcript_->readers_[id_]; }

  prim::expr::Builder& builder() const { return transcript_->builder_; }

  // What was written for it. It must come before the term that is being replaced.
  prim::expr::Value copy() const { return transcript_->copies_[id_]; }

  template <typename Op>
  const Op* As() const {
    return std::get_if<Op>(&node().op);
  }
  bool Is(prim::ElementwiseOp op) const;

  // The operands in both orders if it is this commutative operation, and otherwise nothing.
  std::vector<std::pair<Term, Term>> EitherWay(prim::ElementwiseOp op) const;

  // What it is a reshape of, or itself.
  Term Unshaped() const;

  // The same, provided that nothing but its one reader needs those elements.
  std::optional<Term> Sole() const;

  // What it is a broadcast of, or itself.
  Term Unrepeated() const;

  // If, seen as [outer, size, inner], it varies only in the middle: those `size` elements.
  std::optional<Term> Along(int64_t size, int64_t inner) const;

  // Its value, if it is one constant throughout.
  std::optional<double> Number() const;

  // If it multiplies or divides a term by a finite number other than 0: that term, and the factor.
  std::optional<std::pair<Term, double>> Scaled() const;

 private:
  Transcript* transcript_;
  prim::NodeId id_;
};

}  // namespace gconv::rewrites
