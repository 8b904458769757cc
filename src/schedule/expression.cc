#include "schedule/expression.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"

namespace gconv::schedule {
namespace {

// The position of `item`, which is appended if it is not there.
template <typename T>
size_t Intern(std::vector<T>& items, const T& item) {
  const size_t position = std::ranges::find(items, item) - items.begin();
  if (position == items.size()) {
    items.push_back(item);
  }
  return position;
}

int64_t DistinctElements(const View& view) {
  int64_t count = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    count *= view.strides[axis] == 0 ? 1 : view.shape[axis];
  }
  return count;
}

bool IsCheap(const Instruction& instruction) {
  const auto* apply = std::get_if<Apply>(&instruction.action);
  return apply == nullptr ||
         (InfoOf(apply->op).operands != prim::Operands::kFloats &&
          apply->op != prim::ElementwiseOp::kPow && apply->op != prim::ElementwiseOp::kRem &&
          !CanFail(apply->op, instruction.dtype));
}

}  // namespace

Expression Expression::Of(View view) {
  return {{{Load{0}, view.dtype}}, {std::move(view)}};
}

Expression Expression::Of(const Array& scalar) {
  Literal literal{};
  std::ranges::copy(scalar.data.bytes(), literal.bytes.begin());
  return {{{literal, scalar.dtype}}};
}

Expression Expression::Of(prim::ElementwiseOp op, DType dtype,
                          std::span<const Expression* const> operands) {
  Expression merged = *operands[0];
  Apply last{op, {merged.program.size() - 1}};
  for (size_t k = 1; k < operands.size(); ++k) {
    std::vector<size_t> moved;
    for (Instruction instruction : operands[k]->program) {
      if (auto* load = std::get_if<Load>(&instruction.action)) {
        load->input = Intern(merged.inputs, operands[k]->inputs[load->input]);
      } else if (auto* apply = std::get_if<Apply>(&instruction.action)) {
        for (int i = 0; i < InfoOf(apply->op).arity; ++i) {
          apply->operands[i] = moved[apply->operands[i]];
        }
      }
      moved.push_back(Intern(merged.program, instruction));
    }
    last.operands[k] = moved.back();
    if (merged.error_label.empty()) {
      merged.error_label = operands[k]->error_label;
    }
  }
  merged.program.push_back({last, dtype});
  return merged;
}

const View* Expression::AsView() const {
  return std::holds_alternative<Load>(program.back().action) ? inputs.data() : nullptr;
}

std::vector<View> Expression::AsSum() const {
  const DType dtype = inputs.empty() ? DType::kUndefined : inputs[0].dtype;
  const auto keeps_precision = [&](const Instruction& instruction) {
    return instruction.dtype == dtype ||
           (IsFloat(dtype) && BitWidth(dtype) == 16 && instruction.dtype == DType::kFloat32);
  };
  if (std::ranges::count(inputs, dtype, &View::dtype) != std::ssize(inputs) ||
      !std::ranges::all_of(program, keeps_precision)) {
    return {};
  }
  const auto uncast = [&](size_t i) {
    for (const Apply* cast = nullptr; (cast = std::get_if<Apply>(&program[i].action)) != nullptr &&
                                      cast->op == prim::ElementwiseOp::kCast;) {
      i = cast->operands[0];
    }
    return &program[i].action;
  };
  std::vector<View> terms;
  const auto* rest = uncast(program.size() - 1);
  while (!std::holds_alternative<Load>(*rest)) {
    const auto* sum = std::get_if<Apply>(rest);
    if (sum == nullptr || sum->op != prim::ElementwiseOp::kAdd) {
      return {};
    }
    const size_t side = std::holds_alternative<Load>(*uncast(sum->operands[1])) ? 1 : 0;
    const auto* load = std::get_if<Load>(uncast(sum->operands[side]));
    if (load == nullptr) {
      return {};
    }
    terms.push_back(inputs[load->input]);
    rest = uncast(sum->operands[1 - side]);
  }
  terms.push_back(inputs[std::get<Load>(*rest).input]);
  std::ranges::reverse(terms);
  return terms;
}

Shape Expression::VaryingShape(Shape shape) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::all_of(inputs, [&](const View& view) { return view.strides[axis] == 0; })) {
      shape[axis] = 1;
    }
  }
  return shape;
}

bool Expression::ShouldRecompute() const {
  if (inputs.empty() || ElementCount(inputs[0].shape) <= kMaxStoredMaskElements) {
    return false;
  }
  constexpr int64_t kMinGrowth = 256;
  const int64_t count = ElementCount(VaryingShape(inputs[0].shape));
  const auto small = [&](const View& view) { return DistinctElements(view) <= count / kMinGrowth; };
  return count > kMaxStoredMaskElements && std::ranges::all_of(inputs, small) &&
         std::ranges::all_of(program, IsCheap);
}

Layout Expression::NaturalLayout(size_t rank) const {
  return inputs.empty() ? RowMajor(rank)
                        : LayoutOf(*std::ranges::max_element(inputs, {}, DistinctElements));
}

}  // namespace gconv::schedule
