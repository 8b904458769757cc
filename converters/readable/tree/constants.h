#pragma once

#include <optional>

#include "converters/readable/syntax/syntax.h"

// What can be computed while classes are read: the integers, flags and tuples that say how a module
// is built and which of its statements run. The rest is left as code.

namespace gconv::readable::tree {

// Whether it is made of literals, dtypes and the like, and so is the same wherever it is written.
bool IsConstant(const Expression& expression);

// Nothing, unless it is a literal.
std::optional<bool> TruthOf(const Expression& expression);

// A limit on the syntax that reading may copy, since a short loop could otherwise unroll without
// end. Running out throws SourceError.
class Allowance {
 public:
  explicit Allowance(size_t code_size);

  void Spend(size_t count, size_t offset);
  // Pays for a copy.
  Expression Copy(const Expression& expression, size_t offset);

 private:
  size_t left_;
};

// Computes an expression whose items are already folded, or else returns it. Besides operators, it
// knows `range`, `len`, starred displays, and `spread(x, n)`: the list of x's items, or of n x's.
Expression Fold(Expression expression, Allowance& allowance);

}  // namespace gconv::readable::tree
