#include "backends/cpu/epilogue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "schedule/epilogues.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

using prim::ElementwiseOp;
using schedule::Apply;
using schedule::Instruction;

// Follows the matmul's result through the epilogue, for as long as each value has a single use.
class ResultPath {
 public:
  explicit ResultPath(const schedule::Step& step)
      : step_(step),
        program_(step.epilogue),
        end_(std::ranges::find(program_, kResult) - program_.begin()) {}

  // If the next op is `op` with a suitable operand, each of these advances and returns that
  // operand.
  std::optional<size_t> TakeInput(ElementwiseOp op, bool same_in_each_row) {
    const auto [reader, other] = Next(op);
    const auto* load = other != nullptr ? std::get_if<schedule::Load>(&other->action) : nullptr;
    if (load == nullptr) {
      return std::nullopt;
    }
    const Shape& strides = step_.inputs[load->input].strides;
    if (strides[1] != 1 || (same_in_each_row && strides[0] != 0)) {
      return std::nullopt;
    }
    end_ = reader;
    return load->input;
  }

  std::optional<float> TakeBound(ElementwiseOp op) {
    const auto [reader, other] = Next(op);
    const std::optional<float> bound = other != nullptr ? NumberOf(*other) : std::nullopt;
    end_ = bound ? reader : end_;
    return bound;
  }

  // Returns the remaining program, which loads the path's end as input 0. It is empty if nothing
  // remains.
  std::vector<Instruction> Rest() const {
    std::vector<bool> needed(program_.size());
    needed.back() = end_ + 1 < program_.size();
    for (size_t i = program_.size(); i-- > 0;) {
      for (const size_t operand : OperandsOf(program_[i])) {
        needed[operand] = needed[operand] || (needed[i] && i != end_);
      }
    }
    std::vector<Instruction> rest;
    std::vector<size_t> moved(program_.size());
    for (size_t i = 0; i < program_.size(); ++i) {
      moved[i] = rest.size();
      if (needed[i]) {
        rest.push_back(i == end_ ? kResult : program_[i]);
        if (auto* apply = std::get_if<Apply>(&rest.back().action)) {
          std::ranges::transform(apply->operands, apply->operands.begin(),
                                 [&](size_t operand) { return moved[operand]; });
        }
      }
    }
    return rest;
  }

 private:
  static constexpr Instruction kResult = {schedule::Load{0}, DType::kFloat32};

  // If the path's end has a single user, which is an `op`, returns that user and its other
  // operand. Otherwise the operand is null.
  std::pair<size_t, const Instruction*> Next(ElementwiseOp op) const {
    size_t reads = 0;
    size_t reader = 0;
    for (size_t i = end_; i < program_.size(); ++i) {
      const size_t count = std::ranges::count(OperandsOf(program_[i]), end_);
      reads += count;
      reader = count > 0 ? i : reader;
    }
    if (reads != 1 || std::get<Apply>(program_[reader].action).op != op) {
      return {};
    }
    const std::span operands = OperandsOf(program_[reader]);
    return {reader, &program_[operands[operands[0] == end_ ? 1 : 0]]};
  }

  const schedule::Step& step_;
  const std::vector<Instruction>& program_;
  size_t end_;
};

// Requantising divides by each scale, which takes several times as long as to multiply by its
// reciprocal. The results differ by a rounding error at most.
std::vector<Instruction> WithReciprocals(std::span<const Instruction> program) {
  std::vector<Instruction> result;
  std::vector<size_t> moved(program.size());
  for (size_t i = 0; i < program.size(); ++i) {
    Instruction instruction = program[i];
    if (auto* apply = std::get_if<Apply>(&instruction.action)) {
      const std::optional<float> divisor =
          apply->op == ElementwiseOp::kDiv ? NumberOf(program[apply->operands[1]]) : std::nullopt;
      std::ranges::transform(apply->operands, apply->operands.begin(),
                             [&](size_t operand) { return moved[operand]; });
      if (divisor && std::isnormal(1 / *divisor) &&
          result.size() + program.size() - i < schedule::kMaxInstructions) {
        *apply = {ElementwiseOp::kMul, {apply->operands[0], result.size()}};
        const std::array reciprocal = {1 / *divisor, 0.0F};
        result.push_back({std::bit_cast<schedule::Literal>(reciprocal), DType::kFloat32});
      }
    }
    moved[i] = result.size();
    result.push_back(instruction);
  }
  return result;
}

}  // namespace

Epilogue::Epilogue(const schedule::Step& step) {
  if (step.epilogue.empty()) {
    return;
  }
  ResultPath path(step);
  scale_ = path.TakeInput(ElementwiseOp::kMul, /*same_in_each_row=*/true);
  bias_ = path.TakeInput(ElementwiseOp::kAdd, /*same_in_each_row=*/true);
  addend_ = path.TakeInput(ElementwiseOp::kAdd, /*same_in_each_row=*/false);
  addend_step_ = addend_ ? step.inputs[*addend_].strides[0] : 0;
  low_ = path.TakeBound(ElementwiseOp::kMax);
  high_ = path.TakeBound(ElementwiseOp::kMin);
  if (const std::vector<Instruction> program = path.Rest(); !program.empty()) {
    std::vector<schedule::View> inputs = step.inputs;
    const schedule::View output = schedule::ResultMatrix(step);
    const size_t operands = OperandsOf(step).size();
    std::fill_n(inputs.begin(), operands, output);
    inputs[0].dtype = DType::kFloat32;
    const bool requantises = schedule::IsAnyOf<prim::IntegerMatMul, prim::IntegerConv>(step);
    rest_.emplace(requantises ? WithReciprocals(program) : program, inputs, output);
    row_bytes_.resize(inputs.size());
    for (size_t i = operands; i < inputs.size(); ++i) {
      row_bytes_[i] = inputs[i].strides[0] * ByteWidth(inputs[i].dtype);
    }
    output_row_bytes_ = output.strides[0] * ByteWidth(output.dtype);
  }
}

PostOps<float> Epilogue::PostOpsAt(Addresses inputs) const {
  const auto at = [&](std::optional<size_t> input) {
    return input ? AsFloats(inputs[*input]) : nullptr;
  };
  return {at(scale_),
          at(bias_),
          at(addend_),
          addend_step_,
          low_ ? &*low_ : nullptr,
          high_ ? &*high_ : nullptr};
}

void Epilogue::RunRest(Addresses inputs, std::byte* output, Block block) const {
  RunRest(inputs, AsFloats(output + block.first_row * output_row_bytes_), output, block);
}

void Epilogue::RunRest(Addresses inputs, const float* sums, std::byte* output, Block block) const {
  if (rest_) {
    constexpr size_t kMaxOperands = prim::QuantizedMatMul::kZeroPoints + 1;
    std::array<const std::byte*, schedule::kMaxElementwiseInputs + kMaxOperands> addresses{};
    for (size_t i = 1; i < row_bytes_.size(); ++i) {
      addresses[i] = inputs[i] + block.first_row * row_bytes_[i];
    }
    addresses[0] = reinterpret_cast<const std::byte*>(sums);
    rest_->RunOn({0, block.end_row - block.first_row, block.first_column, block.end_column},
                 addresses, output + block.first_row * output_row_bytes_);
  }
}

}  // namespace gconv::cpu
