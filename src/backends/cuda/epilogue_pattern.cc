#include "backends/cuda/epilogue_pattern.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <vector>

#include "backends/cuda/kernels/arguments.h"
#include "base/dtype.h"
#include "base/elements.h"
#include "schedule/epilogues.h"
#include "schedule/view.h"

namespace gconv::cuda {
namespace {

using prim::ElementwiseOp;
using Addends = std::multiset<size_t>;  // Inputs, where 0 is the result.

// The powers of x, of the tanh in a GELU of x, and of relu(x). A polynomial in these is the same
// for every spelling of an activation.
using Monomial = std::array<double, 3>;
using Polynomial = std::map<Monomial, double>;

const Polynomial kIdentity = {{{1, 0, 0}, 1}};
const Polynomial kRelu = {{{0, 0, 1}, 1}};
const Polynomial kGeluTanh = {{{0, 1, 0}, 1}};
const Polynomial kTanhGelu = {{{1, 0, 0}, 0.5}, {{1, 1, 0}, 0.5}};
constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
const Polynomial kGeluArgument = {{{1, 0, 0}, kGeluSlope}, {{3, 0, 0}, kGeluSlope * 0.044715}};

Polynomial NumberAsPolynomial(double number) {
  return {{Monomial{}, number}};
}

// A GELU's constants may have been rounded to f16.
bool IsNear(const Polynomial& x, const Polynomial& y) {
  return std::ranges::equal(x, y, [](const auto& first, const auto& second) {
    return first.first == second.first && std::abs(first.second / second.second - 1) < 0x1p-11;
  });
}

Polynomial Times(const Polynomial& x, const Polynomial& y) {
  Polynomial product;
  for (const auto& [p, a] : x) {
    for (const auto& [q, b] : y) {
      product[{p[0] + q[0], p[1] + q[1], p[2] + q[2]}] += a * b;
    }
  }
  return product;
}

// Returns the empty polynomial for anything that is no part of an activation.
Polynomial ApplyToPolynomials(ElementwiseOp op, Polynomial x, const Polynomial& y) {
  constexpr size_t kMaxTerms = 4;
  if (x.empty() || std::max(x.size(), y.size()) > kMaxTerms ||
      (InfoOf(op).arity > 1 && y.empty())) {
    return {};
  }
  switch (op) {
    case ElementwiseOp::kCast:
      return x;
    case ElementwiseOp::kAdd:
      for (const auto& [monomial, coefficient] : y) {
        x[monomial] += coefficient;
      }
      return x;
    case ElementwiseOp::kMul:
      return Times(x, y);
    case ElementwiseOp::kPow:
      return x == kIdentity && y == NumberAsPolynomial(3) ? Times(x, Times(x, x)) : Polynomial();
    case ElementwiseOp::kMax:
      return std::set{x, y} == std::set{kIdentity, NumberAsPolynomial(0)} ? kRelu : Polynomial();
    case ElementwiseOp::kTanh:
      return IsNear(x, kGeluArgument) ? kGeluTanh : Polynomial();
    default:
      return {};
  }
}

// For each instruction, the inputs that it is the sum of, or none.
std::vector<Addends> FindSums(const std::vector<schedule::Instruction>& program) {
  std::vector<Addends> sums(program.size());
  for (size_t i = 0; i < program.size(); ++i) {
    const auto* apply = std::get_if<schedule::Apply>(&program[i].action);
    if (const auto* load = std::get_if<schedule::Load>(&program[i].action)) {
      sums[i] = {load->input};
    } else if (apply != nullptr && apply->op == ElementwiseOp::kCast) {
      sums[i] = sums[apply->operands[0]];
    } else if (apply != nullptr && apply->op == ElementwiseOp::kAdd) {
      const Addends& first = sums[apply->operands[0]];
      const Addends& second = sums[apply->operands[1]];
      if (!first.empty() && !second.empty() && first.size() + second.size() <= 3) {
        std::ranges::merge(first, second, std::inserter(sums[i], sums[i].end()));
      }
    }
  }
  return sums;
}

// The program's result, as a function of the sum `x`.
std::optional<Activation> MatchActivation(const std::vector<schedule::Instruction>& program,
                                          const std::vector<Addends>& sums, const Addends& x) {
  if (sums.back() == x) {
    return Activation::kNone;
  }
  std::vector<Polynomial> values(program.size());
  for (size_t i = 0; i < program.size(); ++i) {
    if (sums[i] == x) {
      values[i] = kIdentity;
    } else if (const auto* literal = std::get_if<schedule::Literal>(&program[i].action)) {
      double number = 0;
      LoadElements<double>(program[i].dtype, literal->bytes.data(), {&number, 1});
      values[i] = NumberAsPolynomial(number);
    } else if (const auto* apply = std::get_if<schedule::Apply>(&program[i].action)) {
      const auto operands = apply->operands;
      values[i] = ApplyToPolynomials(apply->op, values[operands[0]], values[operands[1]]);
    }
  }
  return values.back() == kRelu       ? std::optional(Activation::kRelu)
         : values.back() == kTanhGelu ? std::optional(Activation::kTanhGelu)
                                      : std::nullopt;
}

}  // namespace

std::optional<EpiloguePattern> MatchEpilogue(const schedule::Step& step) {
  if (step.epilogue.empty()) {
    return EpiloguePattern();
  }
  const DType dtype = step.output.dtype;
  const auto keeps_precision = [&](const schedule::Instruction& instruction) {
    return instruction.dtype == dtype || instruction.dtype == DType::kFloat32;
  };
  if (dtype == DType::kFloat64 || ResultType(step) != dtype ||
      !std::ranges::all_of(step.epilogue, keeps_precision)) {
    return std::nullopt;
  }
  const std::vector<Addends> sums = FindSums(step.epilogue);
  const Addends& x = *std::ranges::max_element(sums, {}, &Addends::size);
  const std::optional<Activation> activation = MatchActivation(step.epilogue, sums, x);
  if (!activation || x.count(0) != 1) {
    return std::nullopt;
  }
  EpiloguePattern pattern = {.activation = *activation};
  for (auto input = std::next(x.begin()); input != x.end(); ++input) {
    const schedule::View& view = step.inputs[*input];
    if (view.dtype != dtype || view.offset * ByteWidth(dtype) % kWidestAccess != 0) {
      return std::nullopt;
    }
    if (!pattern.bias && view.strides[1] == 1 && (view.strides[0] == 0 || view.shape[0] == 1)) {
      pattern.bias = *input;
    } else if (!pattern.residual && IsDense(view, schedule::RowMajor(2))) {
      pattern.residual = *input;
    } else {
      return std::nullopt;
    }
  }
  return pattern;
}

}  // namespace gconv::cuda
