#include "backends/cpu/vector.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/cpu/narrow_math.h"
#include "backends/cpu/vector_math.h"
#include "prim/apply_map.h"
#include "prim/elementwise.h"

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
  for (; begin + kLanes <= end; begin += kLanes) {
#pragma omp simd
    for (int64_t i = 0; i < kLanes; ++i) {
      lanes[i] = combine(lanes[i], term(begin + i));
    }
  }
#pragma GCC unroll 4
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
#pragma omp simd
    for (int64_t i = 0; i < half; ++i) {
      lanes[i] = combine(lanes[i], lanes[i + half]);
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
    total += Fold(start, std::min(start + kBlock, size), 0, term, std::plus<float>());
  }
  return total;
}

template <typename Result, typename Element>
[[gnu::always_inline]] inline bool Fill(int64_t count, Result* result, Element element) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    result[i] = element(i);
  }
  return true;
}

using Operands = std::array<const std::byte*, 3>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The greatest of `floor` and the terms that are not NaN.
template <typename Term>
[[gnu::always_inline]] inline float Peak(int64_t size, float floor, Term term) {
  return Fold(0, size, floor, term, [](float peak, float x) { return x > peak ? x : peak; });
}

[[GCONV_VECTORISED]] void Widen(DType dtype, int64_t count, const std::byte* source,
                                float* result) {
  const auto* x = reinterpret_cast<const uint16_t*>(source);
  if (dtype == DType::kFloat16) {
    Fill(count, result, [=](int64_t i) { return Float16::Widen(x[i]); });
  } else {
    Fill(count, result, [=](int64_t i) { return Bfloat16::Widen(x[i]); });
  }
}

[[GCONV_VECTORISED]] void Narrow(DType dtype, int64_t count, const float* x, std::byte* target) {
  auto* result = reinterpret_cast<uint16_t*>(target);
  if (dtype == DType::kFloat16) {
    Fill(count, result, [=](int64_t i) { return Float16::Narrow(x[i]); });
  } else {
    Fill(count, result, [=](int64_t i) { return Bfloat16::Narrow(x[i]); });
  }
}

// This and the next two return false if `op` has no loop.
[[GCONV_VECTORISED]] bool MapFloats(prim::MapOp op, int64_t count, const Operands& operands,
                                    std::byte* result) {
  const auto* condition = reinterpret_cast<const uint8_t*>(operands[0]);
  const auto* x = reinterpret_cast<const float*>(operands[0]);
  const auto* y = reinterpret_cast<const float*>(operands[1]);
  const auto* z = reinterpret_cast<const float*>(operands[2]);
  auto* floats = reinterpret_cast<float*>(result);
  auto* flags = reinterpret_cast<uint8_t*>(result);
  using enum prim::MapOp;
  switch (op) {
    case kNeg:
      return Fill(count, floats, [=](int64_t i) { return -x[i]; });
    case kAbs:
      return Fill(count, floats, [=](int64_t i) { return std::fabs(x[i]); });
    case kAdd:
      return Fill(count, floats, [=](int64_t i) { return x[i] + y[i]; });
    case kSub:
      return Fill(count, floats, [=](int64_t i) { return x[i] - y[i]; });
    case kMul:
      return Fill(count, floats, [=](int64_t i) { return x[i] * y[i]; });
    case kDiv:
      return Fill(count, floats, [=](int64_t i) { return x[i] / y[i]; });
    case kMin:
      return Fill(count, floats, [=](int64_t i) { return Minimum(x[i], y[i]); });
    case kMax:
      return Fill(count, floats, [=](int64_t i) { return Maximum(x[i], y[i]); });
    case kSqrt:
      return Fill(count, floats, [=](int64_t i) { return std::sqrt(x[i]); });
    case kExp:
      return Fill(count, floats, [=](int64_t i) { return Exp(x[i]); });
    case kTanh:
      return Fill(count, floats, [=](int64_t i) { return Tanh(x[i]); });
    case kErf:
      return Fill(count, floats, [=](int64_t i) { return Erf(x[i]); });
    case kSigmoid:
      return Fill(count, floats, [=](int64_t i) { return 1 / (1 + Exp(-x[i])); });
    case kEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] == y[i]; });
    case kLess:
      return Fill(count, flags, [=](int64_t i) { return x[i] < y[i]; });
    case kLessEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] <= y[i]; });
    case kSelect:
      return Fill(count, floats, [=](int64_t i) { return Choose(condition[i] != 0, y[i], z[i]); });
    default:
      return false;
  }
}

// What masks are made of: comparisons of positions, and logic.
[[GCONV_VECTORISED]] bool MapPositions(prim::MapOp op, int64_t count, const Operands& operands,
                                       std::byte* result) {
  const auto* x = reinterpret_cast<const int64_t*>(operands[0]);
  const auto* y = reinterpret_cast<const int64_t*>(operands[1]);
  auto* flags = reinterpret_cast<uint8_t*>(result);
  using enum prim::MapOp;
  switch (op) {
    case kEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] == y[i]; });
    case kLess:
      return Fill(count, flags, [=](int64_t i) { return x[i] < y[i]; });
    case kLessEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] <= y[i]; });
    default:
      return false;
  }
}

[[GCONV_VECTORISED]] bool MapFlags(prim::MapOp op, int64_t count, const Operands& operands,
                                   std::byte* result) {
  const auto* x = reinterpret_cast<const uint8_t*>(operands[0]);
  const auto* y = reinterpret_cast<const uint8_t*>(operands[1]);
  auto* flags = reinterpret_cast<uint8_t*>(result);
  using enum prim::MapOp;
  switch (op) {
    case kAnd:
      return Fill(count, flags, [=](int64_t i) { return std::min(x[i], y[i]) != 0; });
    case kOr:
      return Fill(count, flags, [=](int64_t i) { return (x[i] | y[i]) != 0; });
    case kXor:
      return Fill(count, flags, [=](int64_t i) { return (x[i] != 0) != (y[i] != 0); });
    default:
      return false;
  }
}

// Arithmetic on f16 or bf16, through f32.
bool MapNarrow(prim::MapOp op, DType dtype, int64_t count, const Operands& operands,
               std::byte* result) {
  const prim::MapOpInfo& info = InfoOf(op);
  if (op == prim::MapOp::kSelect || info.gives_bool) {
    return false;
  }
  constexpr int64_t kBlock = 512;
  constexpr int64_t kWidth = sizeof(uint16_t);
  alignas(64) std::array<std::array<float, kBlock>, 2> wide;
  auto* first = reinterpret_cast<std::byte*>(wide[0].data());
  const auto* second = reinterpret_cast<const std::byte*>(wide[1].data());
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t length = std::min(kBlock, count - start);
    for (int k = 0; k < info.arity; ++k) {
      Widen(dtype, length, operands[k] + start * kWidth, wide[k].data());
    }
    if (!MapFloats(op, length, {first, second}, first)) {
      return false;
    }
    Narrow(dtype, length, wide[0].data(), result + start * kWidth);
  }
  return true;
}

bool CastQuickly(DType from, DType to, int64_t count, const std::byte* source, std::byte* result) {
  if (prim::expr::IsNarrow(from) && to == DType::kFloat32) {
    Widen(from, count, source, reinterpret_cast<float*>(result));
    return true;
  }
  if (from == DType::kFloat32 && prim::expr::IsNarrow(to)) {
    Narrow(to, count, reinterpret_cast<const float*>(source), result);
    return true;
  }
  return false;
}

bool MapQuickly(prim::MapOp op, DType dtype, int64_t count, const Operands& operands,
                std::byte* result) {
  switch (dtype) {
    case DType::kFloat32:
      return MapFloats(op, count, operands, result);
    case DType::kFloat16:
    case DType::kBFloat16:
      return MapNarrow(op, dtype, count, operands, result);
    case DType::kInt64:
      return MapPositions(op, count, operands, result);
    case DType::kBool:
      return MapFlags(op, count, operands, result);
    default:
      return false;
  }
}

[[GCONV_VECTORISED]] float ExtendSoftmax(RunningSoftmax& softmax, int64_t size, float* scores) {
  const float peak = Peak(size, softmax.peak, [=](int64_t i) { return scores[i]; });
  const float shift = peak == -kInfinity ? 0 : peak;
  const float decay = softmax.peak == peak ? 1 : Exp(softmax.peak - shift);
  Fill(size, scores, [=](int64_t i) { return Exp(scores[i] - shift); });
  const double sum = Sum(size, [=](int64_t i) { return scores[i]; });
  softmax = {peak, softmax.sum * decay + static_cast<float>(sum)};
  if (std::isnan(softmax.sum)) {
    std::fill_n(scores, size, 0.0F);
    return 0;
  }
  return decay;
}

}  // namespace

void MapElements(prim::MapOp op, DType from, DType to, int64_t count, const Operands& operands,
                 std::byte* result) {
  if (op == prim::MapOp::kCast ? !CastQuickly(from, to, count, operands[0], result)
                               : !MapQuickly(op, from, count, operands, result)) {
    prim::ApplyMap(op, from, to, count, operands, result);
  }
}

[[GCONV_VECTORISED]] void Scale(int64_t size, float factor, float* x) {
  Fill(size, x, [=](int64_t i) { return x[i] * factor; });
}

[[GCONV_VECTORISED]] float ReduceRow(prim::Reduction kind, int64_t size, const float* x) {
  if (kind == prim::Reduction::kSum) {
    return static_cast<float>(Sum(size, [=](int64_t i) { return x[i]; }));
  }
  if (Peak(size, 0, [=](int64_t i) { return std::isnan(x[i]) ? 1.0F : 0.0F; }) > 0) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  const float sign = kind == prim::Reduction::kMax ? 1 : -1;
  return sign * Peak(size, -kInfinity, [=](int64_t i) { return sign * x[i]; });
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

[[GCONV_VECTORISED]] void SoftmaxRow(const prim::Softmax& softmax, int64_t size, const float* x,
                                     float* result) {
  const float peak = Peak(size, x[0], [=](int64_t i) { return x[i]; });
  if (softmax.log) {
    const double sum = Sum(size, [=](int64_t i) { return Exp(x[i] - peak); });
    const auto shift = static_cast<float>(std::log(sum));
    Fill(size, result, [=](int64_t i) { return x[i] - peak - shift; });
    return;
  }
  Fill(size, result, [=](int64_t i) { return Exp(x[i] - peak); });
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

[[GCONV_VECTORISED]] void EditScores(const prim::ScoreEdit& edit, int64_t size,
                                     const std::byte* mask, float* scores) {
  const auto number = static_cast<float>(edit.number);
  const auto* addends = reinterpret_cast<const float*>(mask);
  const auto* flags = reinterpret_cast<const uint8_t*>(mask);
  using enum prim::ScoreEdit::Kind;
  switch (edit.kind) {
    case kScale:
      Fill(size, scores, [=](int64_t i) { return scores[i] * number; });
      break;
    case kTanh:
      Fill(size, scores, [=](int64_t i) { return Tanh(scores[i]); });
      break;
    case kRound:
      if (edit.dtype == DType::kFloat16) {
        Fill(size, scores, [=](int64_t i) { return Float16::Widen(Float16::Narrow(scores[i])); });
      } else {
        Fill(size, scores, [=](int64_t i) { return Bfloat16::Widen(Bfloat16::Narrow(scores[i])); });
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

float RunningSoftmax::Extend(int64_t size, float* scores) {
  return ExtendSoftmax(*this, size, scores);
}

}  // namespace gconv::cpu
