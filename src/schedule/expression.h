#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/schedule.h"
#include "schedule/view.h"

namespace gconv::schedule {

// A mask with more elements than this is computed a part at a time, if it is cheap to recompute.
inline constexpr int64_t kMaxStoredMaskElements = int64_t{1} << 21;

// A lazy tensor: an elementwise program over views, all of which have the tensor's shape.
struct Expression {
  std::vector<Instruction> program;
  std::vector<View> inputs;
  std::string error_label;  // Of the first instruction that can raise a runtime error, if any.

  static Expression Of(View view);
  static Expression Of(const Array& scalar);

  // Applies `op` to the results of `operands`, computing what they have in common only once.
  static Expression Of(prim::ElementwiseOp op, DType dtype,
                       std::span<const Expression* const> operands);

  bool computed() const { return std::holds_alternative<Apply>(program.back().action); }

  // Returns the input if the program only loads it, and null otherwise.
  const View* AsView() const;

  // Returns the inputs if the program only adds them up in order, and nothing otherwise. It looks
  // through casts to f32 and back, whose rounding is then lost.
  std::vector<View> AsSum() const;

  // Given the tensor's shape, returns it with size 1 for each axis along which nothing varies.
  Shape VaryingShape(Shape shape) const;

  // Whether the tensor is huge but comes from small inputs by cheap operations, as a causal mask
  // does. Recomputing it is then better than storing it.
  bool ShouldRecompute() const;

  // The order of axes that keeps the walk through the largest input sequential.
  Layout NaturalLayout(size_t rank) const;
};

}  // namespace gconv::schedule
