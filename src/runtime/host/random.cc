// Operators that draw random numbers. Each node has a stream of its own, which goes on from one run
// to the next. It starts from the node's seed, or else differently in each session.

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>
#include <random>

#include "base/elements.h"
#include "base/parallel.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"

namespace gconv::runtime {
namespace {

// A number from 0 up to 1, from the highest 53 of the bits.
double Fraction(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

// A counter-based generator. Each number follows from its position, so threads can share the work.
class SplitMix64 {
 public:
  explicit SplitMix64(uint64_t seed) : state_(Mix(seed)) {}

  double operator[](int64_t position) const { return Fraction(Mix(StateAt(position))); }
  void Skip(int64_t count) { state_ = StateAt(count); }

 private:
  static uint64_t Mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  uint64_t StateAt(int64_t position) const {
    return state_ + static_cast<uint64_t>(position) * 0x9e3779b97f4a7c15;
  }

  uint64_t state_;
};

// Sets the elements of a block that starts at position `first`, on any thread. It may use the
// numbers at those positions, and at the next.
using Draw = std::function<void(const SplitMix64& numbers, int64_t first, std::span<double> block)>;

// A node's numbers. Copies share their place.
class Stream {
 public:
  explicit Stream(trace::Call& attributes)
      : numbers_(std::make_shared<SplitMix64>(ReadSeed(attributes))) {}

  Slot Generate(DType dtype, const Shape& shape, const Draw& draw) const {
    constexpr int64_t kBlock = 2048;
    constexpr int64_t kBlocksForAThread = 8;
    const std::optional<int64_t> count = CheckedElementCount(shape);
    if (!count) {
      Fail(ErrorCode::kInvalidInput, "the shape {} is negative or too large", ToString(shape));
    }
    const auto fill = [&](std::span<std::byte> bytes) {
      const auto fill_blocks = [&](int64_t begin, int64_t end) {
        std::vector<double> block;
        for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
          block.resize(std::min(kBlock, *count - first));
          draw(*numbers_, first, block);
          StoreElements<double>(dtype, block, bytes.data() + ByteCount(dtype, first));
        }
      };
      ParallelFor((*count + kBlock - 1) / kBlock, kBlocksForAThread, fill_blocks);
    };
    Slot result(Array{dtype, shape, Storage::Build(ByteCount(dtype, *count), fill)});
    numbers_->Skip(*count + 1);
    return result;
  }

 private:
  static uint64_t ReadSeed(trace::Call& attributes) {
    if (attributes.Has("seed")) {
      // Its lowest bits are 0, and Mix would leave a seed of 0 as it is.
      return std::bit_cast<uint64_t>(attributes.Float("seed", 0)) + 1;
    }
    std::random_device device;
    const uint64_t high = device();
    return high << 32 | device();
  }

  std::shared_ptr<SplitMix64> numbers_;
};

DType RequireDType(DType dtype, bool allowed) {
  if (!allowed || !IsArithmetic(dtype)) {
    Fail(ErrorCode::kUnsupported, "gconv cannot draw these numbers as {}", DTypeName(dtype));
  }
  return dtype;
}

class Uniform {
 public:
  explicit Uniform(trace::Call& attributes)
      : low_(attributes.Float("low", 0)), high_(attributes.Float("high", 1)) {
    if (!(low_ <= high_) || !std::isfinite(high_ - low_)) {
      Fail(ErrorCode::kBadFile, "it cannot draw numbers from {} to {}", low_, high_);
    }
  }

  Slot operator()(const Stream& stream, DType dtype, const Shape& shape) const {
    const double top = Top(dtype);
    const auto draw = [&](const SplitMix64& numbers, int64_t position, std::span<double> block) {
      for (double& value : block) {
        value = std::min(low_ + (high_ - low_) * numbers[position++], top);
      }
    };
    return stream.Generate(dtype, shape, draw);
  }

 private:
  // A number that does not round to the upper bound, which is no part of the range.
  double Top(DType dtype) const {
    for (int exponent = -53; exponent < 0; ++exponent) {
      const double top = high_ - std::ldexp(high_ - low_, exponent);
      if (trace::OneNumber(MakeArray<double>(dtype, {}, {top})) < high_) {
        return top;
      }
    }
    return low_;
  }

  double low_;
  double high_;
};

class Normal {
 public:
  explicit Normal(trace::Call& attributes)
      : mean_(attributes.Float("mean", 0)), scale_(attributes.Float("scale", 1)) {}

  // By Box and Muller's transform, which gives two at a time.
  Slot operator()(const Stream& stream, DType dtype, const Shape& shape) const {
    const auto draw = [&](const SplitMix64& numbers, int64_t first, std::span<double> block) {
      for (int64_t i = 0; i < std::ssize(block); i += 2) {
        const double radius = scale_ * std::sqrt(-2 * std::log(1 - numbers[first + i]));
        const double angle = 2 * std::numbers::pi * numbers[first + i + 1];
        block[i] = mean_ + radius * std::cos(angle);
        block[std::min(i + 1, std::ssize(block) - 1)] = mean_ + radius * std::sin(angle);
      }
    };
    return stream.Generate(dtype, shape, draw);
  }

 private:
  double mean_;
  double scale_;
};

template <typename Distribution>
HostStep Random(const HostNode& host) {
  const DType dtype = ReadOptionalDType(host.attributes, "dtype").value_or(DType::kFloat32);
  return [draw = Distribution(host.attributes), stream = Stream(host.attributes),
          dtype = RequireDType(dtype, IsFloat(dtype)),
          shape = trace::Required(host.attributes.Ints("shape"), "shape")](const HostCall&) {
    return std::vector{draw(stream, dtype, shape)};
  };
}

template <typename Distribution>
HostStep RandomLike(const HostNode& host) {
  return [draw = Distribution(host.attributes), stream = Stream(host.attributes),
          chosen = ReadOptionalDType(host.attributes, "dtype")](const HostCall& call) {
    const prim::TensorType& model = call.Given(0).type();
    const DType dtype = chosen.value_or(model.dtype);
    return std::vector{draw(stream, RequireDType(dtype, IsFloat(dtype)), model.shape)};
  };
}

// ONNX's definition has the comparison the wrong way round, and this follows its text.
HostStep Bernoulli(const HostNode& host) {
  return [stream = Stream(host.attributes),
          chosen = ReadOptionalDType(host.attributes, "dtype")](const HostCall& call) {
    const Array x = call.Input(0);
    const std::vector<double> chances = ToVector<double>(x);
    const auto draw = [&](const SplitMix64& numbers, int64_t first, std::span<double> block) {
      for (int64_t i = 0; i < std::ssize(block); ++i) {
        block[i] = numbers[first + i] < chances[first + i] ? 1 : 0;
      }
    };
    const DType dtype = RequireDType(chosen.value_or(x.dtype), /*allowed=*/true);
    return std::vector{stream.Generate(dtype, x.shape, draw)};
  };
}

// Replaces logits by the running sum of their weights.
void Accumulate(std::span<double> row) {
  const double largest = std::ranges::max(row);
  double total = 0;
  for (double& entry : row) {
    total += std::exp(entry - largest);
    entry = total;
  }
  if (std::isnan(total)) {
    Fail(ErrorCode::kInvalidInput, "a row of its logits has NaN or inf, or nothing above -inf");
  }
}

HostStep Multinomial(const HostNode& host) {
  const DType dtype = ReadOptionalDType(host.attributes, "dtype").value_or(DType::kInt32);
  return [stream = Stream(host.attributes), samples = host.attributes.Int("sample_size", 1),
          dtype = RequireDType(dtype, dtype == DType::kInt32 || dtype == DType::kInt64)](
             const HostCall& call) {
    const Array x = call.Input(0);
    if (x.shape.size() != 2 || x.shape[1] == 0) {
      Fail(ErrorCode::kInvalidInput, "it needs rows of logits, not {}", ToString(x.dtype, x.shape));
    }
    std::vector<double> sums = ToVector<double>(x);
    const auto row = [&](int64_t i) { return std::span(sums).subspan(i * x.shape[1], x.shape[1]); };
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      Accumulate(row(i));
    }
    const auto draw = [&](const SplitMix64& numbers, int64_t first, std::span<double> block) {
      for (int64_t i = 0; i < std::ssize(block); ++i) {
        const std::span<double> bounds = row((first + i) / samples);
        const auto found = std::ranges::upper_bound(bounds, numbers[first + i] * bounds.back());
        block[i] = static_cast<double>(found - bounds.begin());
      }
    };
    return std::vector{stream.Generate(dtype, {x.shape[0], samples}, draw)};
  };
}

// As NumPy's RandomState makes one.
double NextFraction(std::mt19937& engine) {
  const uint64_t high = engine() >> 5;
  const uint64_t low = engine() >> 6;
  return Fraction(high << 37 | low << 11);
}

// In training mode; its rule serves otherwise. A seed gives the mask that ONNX's reference does.
HostStep Dropout(const HostNode& host) {
  const auto seed = static_cast<uint32_t>(host.attributes.Int("seed", std::random_device()()));
  return [engine = std::mt19937(seed)](const HostCall& call) mutable {
    const Array x = call.Input(0);
    const double ratio = call.Has(1) ? trace::OneNumber(call.Input(1)) : 0.5;
    if (!(ratio >= 0 && ratio < 1)) {
      Fail(ErrorCode::kInvalidInput, "its ratio must be from 0 up to 1, not {}", ratio);
    }
    std::vector<double> values = ToVector<double>(x);
    std::vector<double> mask(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      mask[i] = NextFraction(engine) >= ratio ? 1 : 0;
      values[i] *= mask[i] / (1 - ratio);
    }
    return std::vector{Slot(MakeArray(x.dtype, x.shape, values)),
                       Slot(MakeArray(DType::kBool, x.shape, mask))};
  };
}

}  // namespace

const HostTable kRandomSteps = {
    {"Bernoulli", Bernoulli, 1},
    {"Dropout", Dropout, 3},
    {"Multinomial", Multinomial, 1},
    {"RandomNormal", Random<Normal>, 0},
    {"RandomNormalLike", RandomLike<Normal>, 1},
    {"RandomUniform", Random<Uniform>, 0},
    {"RandomUniformLike", RandomLike<Uniform>, 1},
};

}  // namespace gconv::runtime
