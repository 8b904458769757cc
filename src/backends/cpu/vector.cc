#include "backends/cpu/vector.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/cpu/half_precision.h"
#include "backends/cpu/vector_math.h"

namespace gconv::cpu {
namespace {

// Combines terms in many lanes at once, and then the lanes by halves. Left to itself, the compiler
// would take the lanes one by one.
template <typename Term, typename Combine>
[[gnu::always_inline]] inline float Fold(int64_t begin, int64_t end, float identity, Term term,
                                         Combine combine) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> lanes;
  lanes.fill(identity);
  const bool long_enough = begin + kLanes <= end;
  for (; begin + kLanes <= end; begin += kLanes) {
#pragma omp simd
    for (int64_t i = 0; i < kLanes; ++i) {
      lanes[i] = combine(lanes[i], term(begin + i));
    }
  }
  if (long_enough) {
#pragma GCC unroll 4
    for (int64_t half = kLanes / 2; half > 0; half /= 2) {
#pragma omp simd
      for (int64_t i = 0; i < half; ++i) {
        lanes[i] = combine(lanes[i], lanes[i + half]);
      }
    }
  }
  float total = lanes[0];
  for (; begin < end; ++begin) {
    total = combine(total, term(begin));
  }
  return total;
}

// Adds blocks in f32 and their sums in f64, so that the error does not grow with the size.
template <typename Term>
[[gnu::always_inline]] inline double Sum(int64_t size, Term term) {
  constexpr int64_t kBlock = 1024;
  double total = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    total += Fold(start, std::min(start + kBlock, size), 0, term, std::plus<>());
  }
  return total;
}

// Returns the maximum of `floor` and the terms, ignoring NaN.
template <typename Term>
[[gnu::always_inline]] inline float MaxOf(int64_t size, float floor, Term term) {
  return Fold(0, size, floor, term, [](float max, float x) { return x > max ? x : max; });
}

// Combines three rows at a time, so that `total` passes through memory less often.
template <typename Combine>
[[gnu::always_inline]] inline void FoldRows(int64_t size, std::span<const std::byte* const> rows,
                                            float* total, Combine combine) {
  const auto row = [&](size_t i) { return reinterpret_cast<const float*>(rows[i]); };
  for (; rows.size() >= 3; rows = rows.subspan(3)) {
    Fill(size, total, [=, x = row(0), y = row(1), z = row(2)](int64_t i) {
      return combine(combine(total[i], x[i]), combine(y[i], z[i]));
    });
  }
  for (; !rows.empty(); rows = rows.subspan(1)) {
    Fill(size, total, [=, x = row(0)](int64_t i) { return combine(total[i], x[i]); });
  }
}

}  // namespace

[[GCONV_VECTORISED]] void Scale(int64_t size, float factor, const float* x, float* result) {
  Fill(size, result, [=](int64_t i) { return x[i] * factor; });
}

[[GCONV_VECTORISED]] float ReduceRow(prim::Reduction kind, int64_t size, const float* x) {
  if (kind == prim::Reduction::kSum) {
    return static_cast<float>(Sum(size, [=](int64_t i) { return x[i]; }));
  }
  if (MaxOf(size, 0, [=](int64_t i) { return std::isnan(x[i]) ? 1.0F : 0.0F; }) > 0) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  const float sign = kind == prim::Reduction::kMax ? 1 : -1;
  return sign * MaxOf(size, -kInfinity, [=](int64_t i) { return sign * x[i]; });
}

[[GCONV_VECTORISED]] void ReduceColumns(prim::Reduction kind, int64_t rows, int64_t step,
                                        int64_t columns, const float* x, float* result) {
  if (kind == prim::Reduction::kSum) {
    std::array<double, kColumnsAtOnce> sums{};
    for (int64_t row = 0; row < rows; ++row) {
      Fill(columns, sums.data(), [&](int64_t i) { return sums[i] + x[row * step + i]; });
    }
    Fill(columns, result, [&](int64_t i) { return static_cast<float>(sums[i]); });
    return;
  }
  const float sign = kind == prim::Reduction::kMax ? 1 : -1;
  std::fill_n(result, columns, -sign * kInfinity);
  for (int64_t row = 0; row < rows; ++row) {
    Fill(columns, result,
         [=](int64_t i) { return sign * Maximum(sign * result[i], sign * x[row * step + i]); });
  }
}

[[GCONV_VECTORISED]] void CombineRows(prim::Reduction kind, int64_t size,
                                      std::span<const std::byte* const> rows, float* total) {
  if (kind == prim::Reduction::kSum) {
    FoldRows(size, rows, total, std::plus<>());
  } else {
    FoldRows(size, rows, total, [](float x, float y) { return Maximum(x, y); });
  }
}

[[GCONV_VECTORISED]] void SoftmaxRow(const prim::Softmax& softmax, int64_t size, const float* x,
                                     float* result) {
  const float max = MaxOf(size, x[0], [=](int64_t i) { return x[i]; });
  if (softmax.log) {
    const double sum = Sum(size, [=](int64_t i) { return Exp(x[i] - max); });
    const auto shift = static_cast<float>(std::log(sum));
    Fill(size, result, [=](int64_t i) { return x[i] - max - shift; });
    return;
  }
  Fill(size, result, [=](int64_t i) { return Exp(x[i] - max); });
  const double sum = Sum(size, [=](int64_t i) { return result[i]; });
  const auto scale = static_cast<float>(1 / sum);
  Fill(size, result, [=](int64_t i) { return result[i] * scale; });
}

[[GCONV_VECTORISED]] void NormRow(const prim::Norm& norm, int64_t size, const float* x,
                                  const float* scale, const float* bias, float* result) {
  const auto count = static_cast<double>(size);
  // Summing the distances from one element keeps the mean precise in a row that is far from zero.
  const auto distance = [x](int64_t i) { return x[i] - x[0]; };
  const auto mean = static_cast<float>(norm.center ? x[0] + Sum(size, distance) / count : 0);
  const double squares = Sum(size, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
  const auto gain = static_cast<float>(1 / std::sqrt(squares / count + norm.epsilon));
  Fill(size, result, [=](int64_t i) { return (x[i] - mean) * gain * scale[i] + bias[i]; });
}

[[GCONV_VECTORISED]] void ApplyScoreMod(const prim::ScoreMod& mod, int64_t size,
                                        const std::byte* mask, float* scores) {
  const auto number = static_cast<float>(mod.number);
  const auto* addends = reinterpret_cast<const float*>(mask);
  const auto* flags = reinterpret_cast<const uint8_t*>(mask);
  using enum prim::ScoreMod::Kind;
  switch (mod.kind) {
    case kScale:
      Fill(size, scores, [=](int64_t i) { return scores[i] * number; });
      break;
    case kTanh:
      Fill(size, scores, [=](int64_t i) { return Tanh(scores[i]); });
      break;
    case kRound:
      if (mod.dtype == DType::kFloat16) {
        Fill(size, scores,
             [=](int64_t i) { return Float16::ToFloat(Float16::FromFloat(scores[i])); });
      } else {
        Fill(size, scores,
             [=](int64_t i) { return Bfloat16::ToFloat(Bfloat16::FromFloat(scores[i])); });
      }
      break;
    case kAdd:
      Fill(size, scores, [=](int64_t i) { return scores[i] + addends[i]; });
      break;
    case kFillWhere:
      Fill(size, scores, [=](int64_t i) { return Choose(flags[i] != 0, number, scores[i]); });
      break;
    case kFillUnless:
      Fill(size, scores, [=](int64_t i) { return Choose(flags[i] != 0, scores[i], number); });
      break;
  }
}

[[GCONV_VECTORISED]] float ExtendSoftmax(OnlineSoftmax& softmax, int64_t size, float* scores) {
  const float max = MaxOf(size, softmax.max, [=](int64_t i) { return scores[i]; });
  const float shift = max == -kInfinity ? 0 : max;
  const float decay = softmax.max == max ? 1 : Exp(softmax.max - shift);
  const double sum = Sum(size, [=](int64_t i) __attribute__((always_inline)) {
    return scores[i] = ExpOfNonPositive(scores[i] - shift);
  });
  softmax = {max, softmax.sum * decay + static_cast<float>(sum)};
  if (std::isnan(softmax.sum)) {
    std::fill_n(scores, size, 0.0F);
    return 0;
  }
  return decay;
}

[[GCONV_VECTORISED]] void MergeSoftmax(const OnlineSoftmax& part, const float* part_sums,
                                       int64_t size, OnlineSoftmax& whole, float* sums) {
  const float max = std::max(part.max, whole.max);
  const float own = whole.max == max ? 1 : Exp(whole.max - max);
  const float other = part.max == max ? 1 : Exp(part.max - max);
  whole = {max, whole.sum * own + part.sum * other};
  Fill(size, sums, [=](int64_t i) { return sums[i] * own + part_sums[i] * other; });
}

}  // namespace gconv::cpu
