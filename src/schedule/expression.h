#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/schedule.h"
#include "schedule/view.h"

namespace gconv::plan {

// The most elements of an outsized expression that are worth storing at once.
inline constexpr int64_t kOutsizedElements = int64_t{1} << 21;

// A tensor that need not exist in memory: a program over views, all of the tensor's shape.
struct Expression {
  std::vector<Instruction> program;
  std::vector<View> inputs;
  std::string fault_label;  // Of the first instruction that can fault, if any can.

  static Expression Of(View view);
  static Expression Of(const Array& scalar);

  // Applies `op` to the results of `operands`, computing what they have in common only once.
  static Expression Of(prim::MapOp op, DType dtype, std::span<const Expression* const> operands);

  bool computed() const { return std::holds_alternative<Apply>(program.back().action); }

  // The view that this is, if it is no more than that.
  const View* AsView() const;

  // The views that this adds up one after another, if it does no more than that.
  std::vector<View> AsSum() const;

  // `shape`, the tensor's, with 1 for each axis along which nothing varies.
  Shape VaryingShape(Shape shape) const;

  // Whether this is huge, and yet comes from small inputs by simple operations, as a causal mask
  // does. Computing it again is then better than storing it.
  bool IsOutsized() const;

  // The order of axes that keeps the walk through the largest input sequential.
  Layout NaturalLayout(size_t rank) const;
};

}  // namespace gconv::plan
