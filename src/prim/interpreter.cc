#include "prim/interpreter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <type_traits>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/multi_index.h"
#include "base/ranges.h"
#include "prim/evaluate_elementwise.h"
#include "prim/levels.h"

namespace gconv::prim {
namespace {

template <typename T>
T Add(T x, T y) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  return static_cast<T>(static_cast<Wrapping>(x) + static_cast<Wrapping>(y));
}

template <typename T>
T Multiply(T x, T y) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  return static_cast<T>(static_cast<Wrapping>(x) * static_cast<Wrapping>(y));
}

// Whether `next` replaces `best` as a minimum or maximum.
template <typename T>
bool IsBetter(Reduction kind, T next, T best) {
  return !std::isnan(best) &&
         (std::isnan(next) || (kind == Reduction::kMin ? next < best : next > best));
}

template <typename T>
T Combine(Reduction kind, T total, T next) {
  if (kind == Reduction::kSum) {
    return Add(total, next);
  }
  if (kind == Reduction::kProduct) {
    return Multiply(total, next);
  }
  return IsBetter(kind, next, total) ? next : total;
}

// Calls `visit(tap, position)` for each element of the window at `output` that is not padding.
// `tap` is its row-major offset in the window, and `position` that in an input of spatial shape
// `extent`.
template <typename Visit>
void ForEachTap(const SlidingWindow& window, std::span<const int64_t> output,
                std::span<const int64_t> extent, Visit visit) {
  int64_t tap = 0;
  ForEachIndex(window.sizes, [&](const Shape& index) {
    int64_t position = 0;
    bool inside = true;
    for (size_t axis = 0; axis < index.size() && inside; ++axis) {
      const int64_t at = output[axis] * window.strides[axis] +
                         index[axis] * window.dilations[axis] - window.pads_before[axis];
      inside = at >= 0 && at < extent[axis];
      position = position * extent[axis] + at;
    }
    if (inside) {
      visit(tap, position);
    }
    ++tap;
  });
}

void AppendSoftmax(std::span<const double> row, bool log, std::vector<double>& result) {
  const double maximum = *std::ranges::max_element(row);
  double sum = 0;
  for (const double x : row) {
    sum += std::exp(x - maximum);
  }
  for (const double x : row) {
    result.push_back(log ? x - maximum - std::log(sum) : std::exp(x - maximum) / sum);
  }
}

double Rounded(double x, DType dtype) {
  std::array<std::byte, sizeof(double)> bytes{};
  StoreElements<double>(dtype, {&x, 1}, bytes.data());
  LoadElements<double>(dtype, bytes.data(), {&x, 1});
  return x;
}

double ApplyScoreMod(const ScoreMod& mod, double score, double mask) {
  using enum ScoreMod::Kind;
  switch (mod.kind) {
    case kScale:
      return score * mod.number;
    case kTanh:
      return std::tanh(score);
    case kRound:
      return Rounded(score, mod.dtype);
    case kAdd:
      return score + mask;
    default:
      return (mask != 0) == (mod.kind == kFillWhere) ? mod.number : score;
  }
}

class Evaluator {
 public:
  Evaluator(std::span<const Array> operands, const TensorType& result)
      : operands_(operands), dtype_(result.dtype), shape_(result.shape) {}

  Array operator()(const Input&) const { throw std::logic_error("an input has no definition"); }

  Array operator()(const Constant& op) const { return op.value; }

  Array operator()(const Elementwise& op) const {
    std::array<const std::byte*, 3> operands{};
    std::ranges::transform(operands_, operands.begin(),
                           [](const Array& operand) { return operand.data.bytes().data(); });
    return FromBytes([&](std::byte* result) {
      EvaluateElementwise(op.op, operands_.back().dtype, dtype_, ElementCount(shape_), operands,
                          result);
    });
  }

  Array operator()(const Reshape&) const { return {dtype_, shape_, operands_[0].data}; }

  Array operator()(const Reinterpret&) const { return {dtype_, shape_, operands_[0].data}; }

  Array operator()(const Permute& op) const {
    const Shape source = ContiguousStrides(operands_[0].shape);
    const auto strides = MapTo<int64_t>(op.order, [&](int64_t axis) { return source[axis]; });
    return Strided(strides, 0);
  }

  Array operator()(const Broadcast&) const {
    Shape strides = ContiguousStrides(operands_[0].shape);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      strides[axis] *= operands_[0].shape[axis] == 1 ? 0 : 1;
    }
    return Strided(strides, 0);
  }

  Array operator()(const Slice& op) const {
    Shape strides = ContiguousStrides(operands_[0].shape);
    const int64_t offset = Dot(op.starts, strides);
    std::ranges::transform(strides, op.steps, strides.begin(), std::multiplies());
    return Strided(strides, offset);
  }

  Array operator()(const Concat& op) const {
    const int64_t outer = ElementCount(std::span(shape_).first(op.axis));
    return FromBytes([&](std::byte* next) {
      for (int64_t i = 0; i < outer; ++i) {
        for (const Array& operand : operands_) {
          const int64_t run = ByteCount(dtype_, ElementCount(operand.shape) / outer);
          next = std::copy_n(operand.data.bytes().data() + i * run, run, next);
        }
      }
    });
  }

  Array operator()(const Gather&) const {
    const std::byte* data = operands_[0].data.bytes().data();
    const std::vector<int64_t> indices = ToVector<int64_t>(operands_[1]);
    const int64_t run = ByteCount(dtype_, shape_[2]);
    return FromBytes([&](std::byte* next) {
      for (int64_t outer = 0; outer < shape_[0]; ++outer) {
        for (const int64_t index : indices) {
          next = std::copy_n(data + (outer * operands_[0].shape[1] + index) * run, run, next);
        }
      }
    });
  }

  Array operator()(const Scatter& op) const {
    return FromBytes([&](std::byte* result) {
      std::copy_n(operands_[0].data.bytes().data(), operands_[0].data.size(), result);
      ScatterRows(op, dtype_, shape_[1], ToVector<int64_t>(operands_[1]),
                  operands_[2].data.bytes().data(), result);
    });
  }

  Array operator()(const Scan& op) const {
    return WithWideType(dtype_, [&]<typename T>(T) {
      return ByRow<T, T>([&](std::span<const T> row, std::vector<T>& result) {
        std::partial_sum(row.begin(), row.end(), std::back_inserter(result),
                         [&](T total, T x) { return Combine(op.kind, total, x); });
      });
    });
  }

  Array operator()(const ArgSort& op) const {
    return WithWideType(operands_[0].dtype, [&]<typename T>(T) {
      return ByRow<T, int64_t>([&](std::span<const T> row, std::vector<int64_t>& result) {
        const auto order = result.insert(result.end(), row.size(), 0);
        std::iota(order, result.end(), 0);
        std::sort(order, result.end(), [&](int64_t i, int64_t j) {
          const bool above = IsBetter(Reduction::kMax, row[i], row[j]);
          const bool below = IsBetter(Reduction::kMax, row[j], row[i]);
          return above || below ? above == op.descending : i < j;
        });
      });
    });
  }

  Array operator()(const Reduce& op) const {
    return WithWideType(dtype_, [&]<typename T>(T) {
      return ByRow<T, T>([&](std::span<const T> row, std::vector<T>& result) {
        result.push_back(std::accumulate(row.begin() + 1, row.end(), row[0],
                                         [&](T total, T x) { return Combine(op.kind, total, x); }));
      });
    });
  }

  Array operator()(const ArgReduce& op) const {
    return WithWideType(operands_[0].dtype, [&]<typename T>(T) {
      return ByRow<T, int64_t>([&](std::span<const T> row, std::vector<int64_t>& result) {
        int64_t best = 0;
        for (int64_t i = 1; i < std::ssize(row); ++i) {
          best = IsBetter(op.kind, row[i], row[best]) ? i : best;
        }
        result.push_back(best);
      });
    });
  }

  Array operator()(const MatMul&) const {
    const int64_t depth = operands_[0].shape[2];
    return WithWideType(dtype_, [&]<typename T>(T) {
      const std::vector<T> left = ToVector<T>(operands_[0]);
      const std::vector<T> right = ToVector<T>(operands_[1]);
      return ByElement<T>([&](const Shape& at) {
        T sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum = Add(sum, Multiply(left[(at[0] * shape_[1] + at[1]) * depth + k],
                                  right[(at[0] * depth + k) * shape_[2] + at[2]]));
        }
        return sum;
      });
    });
  }

  Array operator()(const Conv& op) const {
    const std::vector<double> x = ToVector<double>(operands_[0]);
    const std::vector<double> weight = ToVector<double>(operands_[1]);
    const auto extent = std::span(operands_[0].shape).subspan(2);
    const int64_t plane = ElementCount(extent);
    const int64_t taps = ElementCount(op.window.sizes);
    const int64_t channels = operands_[1].shape[1];
    return ByElement<double>([&](const Shape& at) {
      const int64_t group = at[1] / (shape_[1] / op.groups);
      const int64_t first_channel = (at[0] * op.groups + group) * channels;
      double sum = 0;
      ForEachTap(op.window, std::span(at).subspan(2), extent, [&](int64_t tap, int64_t position) {
        for (int64_t c = 0; c < channels; ++c) {
          sum += x[(first_channel + c) * plane + position] *
                 weight[(at[1] * channels + c) * taps + tap];
        }
      });
      return sum;
    });
  }

  Array operator()(const QuantizedMatMul& op) const {
    const std::array operands = {operands_[0], DequantizedWeight(op, operands_, shape_[2])};
    return Evaluate(MatMul{}, operands, {dtype_, shape_});
  }

  Array operator()(const IntegerMatMul&) const { return OnCenteredLevels(MatMul{}); }

  Array operator()(const IntegerConv& op) const { return OnCenteredLevels(Conv{op.window, 1}); }

  Array operator()(const Pool& op) const {
    const auto extent = std::span(operands_[0].shape).subspan(2);
    return WithWideType(dtype_, [&]<typename T>(T) {
      const std::vector<T> x = ToVector<T>(operands_[0]);
      const T start = ToVector<T>(IdentityOf(op.kind, dtype_))[0];
      return ByElement<T>([&](const Shape& at) {
        const int64_t plane = (at[0] * shape_[1] + at[1]) * ElementCount(extent);
        T total = start;
        ForEachTap(op.window, std::span(at).subspan(2), extent, [&](int64_t, int64_t position) {
          total = Combine(op.kind, total, x[plane + position]);
        });
        return total;
      });
    });
  }

  Array operator()(const Softmax& op) const {
    return ByRow<double, double>([&](std::span<const double> row, std::vector<double>& result) {
      AppendSoftmax(row, op.log, result);
    });
  }

  Array operator()(const Norm& op) const {
    const std::vector<double> scale = ToVector<double>(operands_[1]);
    const std::vector<double> bias = ToVector<double>(operands_[2]);
    return ByRow<double, double>([&](std::span<const double> x_row, std::vector<double>& result) {
      std::vector<double> row(x_row.begin(), x_row.end());
      for (size_t addend = Norm::kFirstAddend; addend < operands_.size(); ++addend) {
        std::ranges::transform(row, Row(addend, std::ssize(result) / shape_[1]), row.begin(),
                               std::plus());
      }
      const auto size = static_cast<double>(row.size());
      const double mean = op.center ? std::accumulate(row.begin(), row.end(), 0.0) / size : 0;
      double variance = 0;
      for (const double x : row) {
        variance += (x - mean) * (x - mean) / size;
      }
      for (size_t i = 0; i < row.size(); ++i) {
        result.push_back((row[i] - mean) / std::sqrt(variance + op.epsilon) * scale[i] + bias[i]);
      }
    });
  }

  Array operator()(const Attention& op) const {
    const Shape& key_shape = operands_[1].shape;
    const int64_t rows = ElementCount(shape_) / shape_[3];
    const std::vector<int64_t> lengths =
        op.has_lengths ? ToVector<int64_t>(operands_.back()) : std::vector(rows, key_shape[2]);
    std::vector<double> result;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t keys = std::clamp<int64_t>(lengths[row], 0, key_shape[2]);
      const int64_t first_key = row / shape_[2] / (shape_[1] / key_shape[1]) * key_shape[2];
      if (keys == 0) {
        result.insert(result.end(), shape_[3], op.guard == MaskedRowGuard::kNone ? NAN : 0);
        continue;
      }
      std::vector<double> weights;
      AppendSoftmax(Scores(op, row, first_key, keys), false, weights);
      std::vector<double> sums(shape_[3]);
      for (int64_t key = 0; key < keys; ++key) {
        const bool zero = op.guard == MaskedRowGuard::kZeroWeights && std::isnan(weights[key]);
        const double weight = zero ? 0 : weights[key];
        std::ranges::transform(sums, Row(2, first_key + key), sums.begin(),
                               [&](double sum, double value) { return sum + weight * value; });
      }
      if (op.guard == MaskedRowGuard::kZeroMaskedRows && IsFullyMasked(op, row, keys)) {
        std::ranges::fill(sums, 0);
      }
      result.insert(result.end(), sums.begin(), sums.end());
    }
    return MakeArray(dtype_, shape_, result);
  }

 private:
  // Returns one row of an operand, along its last axis.
  std::vector<double> Row(size_t operand, int64_t row) const {
    const Array& array = operands_[operand];
    std::vector<double> values(array.shape.back());
    const int64_t start = ByteCount(array.dtype, row * array.shape.back());
    LoadElements<double>(array.dtype, array.data.bytes().data() + start, values);
    return values;
  }

  Array OnCenteredLevels(const Op& op) const {
    const Array sums = Evaluate(op, CenteredOperands(operands_), {DType::kInt32, shape_});
    return MakeArray(dtype_, shape_, ToVector<int64_t>(sums));
  }

  bool IsFullyMasked(const Attention& op, int64_t row, int64_t keys) const {
    if (op.end_of_masks() == Attention::kFirstMask) {
      return false;
    }
    const std::vector<double> mask = Row(op.end_of_masks() - 1, row);
    return std::ranges::all_of(std::span(mask).first(keys),
                               [](double bias) { return std::isinf(bias) && bias < 0; });
  }

  std::vector<double> Scores(const Attention& op, int64_t row, int64_t first_key,
                             int64_t keys) const {
    const std::vector<double> query = Row(0, row);
    std::vector<double> scores(keys);
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      scores[key] =
          std::inner_product(query.begin(), query.end(), Row(1, first_key + key).begin(), 0.0);
    }
    size_t next_mask = Attention::kFirstMask;
    for (const ScoreMod& mod : op.score_mods) {
      const auto masks = mod.reads_mask() ? Row(next_mask++, row) : scores;
      // The rounding matters: in f32, adding a mask of -1e9 erases the score.
      std::ranges::transform(scores, masks, scores.begin(), [&](double score, double mask) {
        return Rounded(ApplyScoreMod(mod, score, mask), DType::kFloat32);
      });
    }
    return scores;
  }

  Array Strided(const Shape& strides, int64_t offset) const {
    const std::byte* first = operands_[0].data.bytes().data() + offset * ByteWidth(dtype_);
    return GatherStrided(dtype_, first, shape_, strides);
  }

  template <typename Fill>
  Array FromBytes(Fill fill) const {
    return {dtype_, shape_,
            Storage::Build(ByteCount(dtype_, ElementCount(shape_)),
                           [&](std::span<std::byte> bytes) { fill(bytes.data()); })};
  }

  template <typename T, typename Element>
  Array ByElement(Element element) const {
    std::vector<T> result;
    ForEachIndex(shape_, [&](const Shape& at) {
      if (result.size() % 1024 == 0) {
        ThrowIfCancelled();
      }
      result.push_back(element(at));
    });
    return MakeArray(dtype_, shape_, result);
  }

  // Calls `append(row, result)` for each row of the first operand.
  template <typename From, typename To, typename Append>
  Array ByRow(Append append) const {
    const std::vector<From> x = ToVector<From>(operands_[0]);
    const size_t size = operands_[0].shape[1];
    std::vector<To> result;
    for (size_t start = 0; start < x.size(); start += size) {
      append(std::span(x).subspan(start, size), result);
    }
    return MakeArray(dtype_, shape_, result);
  }

  std::span<const Array> operands_;
  DType dtype_;
  const Shape& shape_;
};

}  // namespace

Array IdentityOf(Reduction kind, DType dtype) {
  if (kind == Reduction::kSum || kind == Reduction::kProduct) {
    return MakeArray<int64_t>(dtype, {}, {kind == Reduction::kSum ? 0 : 1});
  }
  const bool lowest = kind == Reduction::kMax;
  if (IsFloat(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return MakeArray<double>(dtype, {}, {lowest ? -kInfinity : kInfinity});
  }
  const uint64_t sign = KindOf(dtype) == DTypeKind::kSigned ? 1ULL << (BitWidth(dtype) - 1) : 0;
  return MakeArray<uint64_t>(dtype, {}, {lowest ? sign : ~sign});
}

void ScatterRows(const Scatter& op, DType dtype, int64_t size, std::span<const int64_t> indices,
                 const std::byte* updates, std::byte* rows) {
  // In the order of Reduction.
  constexpr std::array kCombiners = {ElementwiseOp::kAdd, ElementwiseOp::kMul, ElementwiseOp::kMin,
                                     ElementwiseOp::kMax};
  const int64_t run = ByteCount(dtype, size);
  for (const int64_t index : indices) {
    std::byte* row = rows + index * run;
    if (op.kind) {
      EvaluateElementwise(kCombiners.at(static_cast<size_t>(*op.kind)), dtype, dtype, size,
                          {row, updates}, row);
    } else {
      std::copy_n(updates, run, row);
    }
    updates += run;
  }
}

Array Evaluate(const Op& op, std::span<const Array> operands, const TensorType& result) {
  return std::visit(Evaluator(operands, result), op);
}

}  // namespace gconv::prim
