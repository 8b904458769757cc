// Operators that draw random numbers. Each node has a stream of its own, which goes on from one run
// to the next. It starts from the node's seed, or else differently in each session.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>
#include <random>

#include "base/elements.h"
#include "plan/host/arrays.h"
#include "plan/host/steps.h"

namespace gconv::plan {
namespace {

// The standard fixes an engine's output but not a distribution's, so only the engine is used.
// Copies share their state.
class Stream {
 public:
  explicit Stream(std::optional<uint32_t> seed)
      : engine_(std::make_shared<std::mt19937>(seed ? *seed : std::random_device()())) {}

  // From 0 up to 1, with 53 random bits. For one seed these are NumPy's, as ONNX's reference is.
  double Next() const {
    const uint64_t high = (*engine_)() >> 5;
    const uint64_t low = (*engine_)() >> 6;
    return static_cast<double>(static_cast<int64_t>(high << 26 | low)) * 0x1p-53;
  }

 private:
  std::shared_ptr<std::mt19937> engine_;
};

// For the operators whose seed is a float.
Stream ReadStream(Call& attributes) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(attributes.Float("seed", 0)));
  return Stream(attributes.Has("seed") ? std::optional(bits) : std::nullopt);
}

DType RequireDType(DType dtype, bool allowed) {
  if (!allowed || !IsArithmetic(dtype)) {
    Fail(ErrorCode::kUnsupported, "gconv cannot draw these numbers as {}", DTypeName(dtype));
  }
  return dtype;
}

std::optional<DType> ReadDType(Call& attributes) {
  const int64_t code = attributes.Int("dtype", 0);
  return code == 0 ? std::nullopt : std::optional(Required(DTypeFromCode(code), "dtype"));
}

// Has `draw` fill the elements a block at a time, so that they are never all held as doubles.
Slot Generate(DType dtype, const Shape& shape, const std::function<void(std::span<double>)>& draw) {
  constexpr int64_t kBlock = 2048;
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) {
    Fail(ErrorCode::kInvalidInput, "the shape {} is negative or too large", ToString(shape));
  }
  const auto fill = [&](std::span<std::byte> bytes) {
    std::vector<double> block;
    for (int64_t first = 0; first < *count; first += kBlock) {
      block.resize(std::min(kBlock, *count - first));
      draw(block);
      StoreElements<double>(dtype, block, bytes.data() + ByteCount(dtype, first));
    }
  };
  return Slot(Array{dtype, shape, Storage::Build(ByteCount(dtype, *count), fill)});
}

class Uniform {
 public:
  explicit Uniform(Call& attributes)
      : low_(attributes.Float("low", 0)), high_(attributes.Float("high", 1)) {
    if (!(low_ <= high_) || !std::isfinite(high_ - low_)) {
      Fail(ErrorCode::kBadFile, "it cannot draw numbers from {} to {}", low_, high_);
    }
  }

  Slot operator()(const Stream& stream, DType dtype, const Shape& shape) const {
    const double top = Top(dtype);
    return Generate(dtype, shape, [&](std::span<double> block) {
      for (double& value : block) {
        value = std::min(low_ + (high_ - low_) * stream.Next(), top);
      }
    });
  }

 private:
  // A number that does not round to the upper bound, which is no part of the range.
  double Top(DType dtype) const {
    for (double gap = (high_ - low_) * 0x1p-53; gap > 0 && gap < high_ - low_; gap *= 2) {
      if (OneNumber(MakeArray<double>(dtype, {}, {high_ - gap})) < high_) {
        return high_ - gap;
      }
    }
    return low_;
  }

  double low_;
  double high_;
};

class Normal {
 public:
  explicit Normal(Call& attributes)
      : mean_(attributes.Float("mean", 0)), scale_(attributes.Float("scale", 1)) {}

  // By Box and Muller's transform, which gives two at a time.
  Slot operator()(const Stream& stream, DType dtype, const Shape& shape) const {
    return Generate(dtype, shape, [&](std::span<double> block) {
      for (size_t i = 0; i < block.size(); i += 2) {
        const double radius = scale_ * std::sqrt(-2 * std::log(1 - stream.Next()));
        const double angle = 2 * std::numbers::pi * stream.Next();
        block[i] = mean_ + radius * std::cos(angle);
        block[std::min(i + 1, block.size() - 1)] = mean_ + radius * std::sin(angle);
      }
    });
  }

 private:
  double mean_;
  double scale_;
};

template <typename Distribution>
HostStep Random(const HostNode& host) {
  const DType dtype = ReadDType(host.attributes).value_or(DType::kFloat32);
  return [draw = Distribution(host.attributes), stream = ReadStream(host.attributes),
          dtype = RequireDType(dtype, IsFloat(dtype)),
          shape = Required(host.attributes.Ints("shape"), "shape")](const HostCall&) {
    return std::vector{draw(stream, dtype, shape)};
  };
}

template <typename Distribution>
HostStep RandomLike(const HostNode& host) {
  return [draw = Distribution(host.attributes), stream = ReadStream(host.attributes),
          chosen = ReadDType(host.attributes)](const HostCall& call) {
    const prim::TensorType& model = call.Given(0).type();
    const DType dtype = chosen.value_or(model.dtype);
    return std::vector{draw(stream, RequireDType(dtype, IsFloat(dtype)), model.shape)};
  };
}

// ONNX's definition has the comparison the wrong way round, and this follows its text.
HostStep Bernoulli(const HostNode& host) {
  return [stream = ReadStream(host.attributes),
          chosen = ReadDType(host.attributes)](const HostCall& call) {
    const Array x = call.Input(0);
    std::vector<double> values = ToVector<double>(x);
    for (double& value : values) {
      value = stream.Next() < value ? 1 : 0;
    }
    const DType dtype = RequireDType(chosen.value_or(x.dtype), true);
    return std::vector{Slot(MakeArray(dtype, x.shape, values))};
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
  const DType dtype = ReadDType(host.attributes).value_or(DType::kInt32);
  return [stream = ReadStream(host.attributes), samples = host.attributes.Int("sample_size", 1),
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
    int64_t drawn = 0;
    return std::vector{Generate(dtype, {x.shape[0], samples}, [&](std::span<double> block) {
      for (double& value : block) {
        const std::span<double> bounds = row(drawn++ / samples);
        const auto found = std::ranges::upper_bound(bounds, stream.Next() * bounds.back());
        value = static_cast<double>(found - bounds.begin());
      }
    })};
  };
}

// In training mode. Its rule serves otherwise.
HostStep Dropout(const HostNode& host) {
  const auto seed = static_cast<uint32_t>(host.attributes.Int("seed", 0));
  const Stream stream(host.attributes.Has("seed") ? std::optional(seed) : std::nullopt);
  return [stream](const HostCall& call) {
    const Array x = call.Input(0);
    const double ratio = call.Has(1) ? OneNumber(call.Input(1)) : 0.5;
    if (!(ratio >= 0 && ratio < 1)) {
      Fail(ErrorCode::kInvalidInput, "its ratio must be from 0 up to 1, not {}", ratio);
    }
    std::vector<double> values = ToVector<double>(x);
    std::vector<double> mask(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      mask[i] = stream.Next() >= ratio ? 1 : 0;
      values[i] *= mask[i] / (1 - ratio);
    }
    return std::vector{Slot(MakeArray(x.dtype, x.shape, values)),
                       Slot(MakeArray(DType::kBool, x.shape, mask))};
  };
}

constexpr auto kSteps = std::to_array<HostRow>({
    {"Bernoulli", Bernoulli, 1},
    {"Dropout", Dropout, 3},
    {"Multinomial", Multinomial, 1},
    {"RandomNormal", Random<Normal>, 0},
    {"RandomNormalLike", RandomLike<Normal>, 1},
    {"RandomUniform", Random<Uniform>, 0},
    {"RandomUniformLike", RandomLike<Uniform>, 1},
});

}  // namespace

std::span<const HostRow> RandomSteps() {
  return kSteps;
}

}  // namespace gconv::plan
