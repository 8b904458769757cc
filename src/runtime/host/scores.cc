#include "runtime/host/scores.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/text.h"
#include "runtime/host/arrays.h"

namespace gconv::runtime {
namespace {

constexpr auto kTransformNames =
    std::to_array<std::string_view>({"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});

// The inverse of the normal distribution, by Newton's method from Winitzki's approximation.
double Probit(double probability) {
  constexpr double kWinitzki = 0.147;
  const double y = 2 * probability - 1;
  const double log = std::log1p(-y * y);
  const double half = 2 / (std::numbers::pi * kWinitzki) + log / 2;
  double x = std::copysign(std::sqrt(std::sqrt(half * half - log / kWinitzki) - half), y);
  for (int step = 0; step < 2 && std::isfinite(x); ++step) {
    x -= (std::erf(x) - y) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  }
  return x * std::numbers::sqrt2;
}

// With `keeps_zeros`, a score of 0 stands for a class that is ruled out.
void Softmax(std::span<double> scores, bool keeps_zeros) {
  constexpr double kNearlyZero = 1e-7;
  const double largest = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) {
    score = keeps_zeros && std::abs(score) <= kNearlyZero ? 0 : std::exp(score - largest);
    total += score;
  }
  for (double& score : scores) {
    score /= total;
  }
}

}  // namespace

Transform ReadTransform(trace::Call& attributes) {
  const std::string name = attributes.String("post_transform", kTransformNames[0]);
  const auto* found = std::ranges::find(kTransformNames, name);
  if (found == kTransformNames.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not know the transform {}", Quote(name));
  }
  return static_cast<Transform>(found - kTransformNames.begin());
}

void Apply(Transform transform, std::span<double> scores) {
  if (transform == Transform::kSoftmax || transform == Transform::kSoftmaxZero) {
    Softmax(scores, transform == Transform::kSoftmaxZero);
  } else if (transform != Transform::kNone) {
    for (double& score : scores) {
      score = transform == Transform::kProbit ? Probit(score) : 1 / (1 + std::exp(-score));
    }
  }
}

std::vector<double> ReadNumbers(trace::Call& attributes, std::string_view name,
                                std::string_view tensor_name) {
  const std::optional<std::vector<double>> list = attributes.Floats(name);
  const std::optional<Array> tensor = attributes.Tensor(tensor_name);
  return tensor ? ToVector<double>(*tensor) : list.value_or(std::vector<double>());
}

Array ReadLabels(trace::Call& attributes, std::string_view integers_name) {
  const auto strings =
      attributes.Strings("classlabels_strings").value_or(std::vector<std::string>());
  const Shape integers = attributes.Ints(integers_name).value_or(Shape());
  if (strings.empty() == integers.empty()) {
    Fail(ErrorCode::kBadFile, "its labels must be either strings or integers");
  }
  return strings.empty() ? MakeArray(DType::kInt64, {std::ssize(integers)}, integers)
                         : MakeStrings({std::ssize(strings)}, strings);
}

FeatureRows::FeatureRows(const Array& x, int64_t least, int64_t most)
    : count_(x.shape.size() == 2 ? x.shape[0] : 1), width_(x.shape.empty() ? -1 : x.shape.back()) {
  if (x.shape.size() > 2 || width_ < least || width_ > most || !IsArithmetic(x.dtype)) {
    Fail(ErrorCode::kInvalidInput, "it needs rows of {} numbers{}, not {}", least,
         most > least ? " or more" : "", ToString(x.dtype, x.shape));
  }
  numbers_ = ToVector<double>(x);
}

std::vector<Slot> ScoreRows(const FeatureRows& rows, int64_t width, const Array* labels,
                            const Scorer& scorer, DType dtype) {
  const Shape shape = {rows.size(), width};
  std::vector<double> scores(ResultCount(shape));
  Shape positions;
  for (int64_t row = 0; row < rows.size(); ++row) {
    ThrowIfCancelled();
    positions.push_back(scorer(rows[row], std::span(scores).subspan(row * width, width)));
  }
  const Slot result(MakeArray(dtype, shape, scores));
  return labels != nullptr ? std::vector{Slot(Pick(*labels, 0, positions)), result}
                           : std::vector{result};
}

void AddFirstClass(std::span<double> scores, bool is_probability) {
  scores[1] = scores[0];
  scores[0] = (is_probability ? 1 : 0) - scores[1];
}

int64_t PositionOfLargest(std::span<const double> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace gconv::runtime
