// Operators that prepare a classical model's numbers, and ZipMap, which labels its scores.

#include <algorithm>
#include <cmath>
#include <set>

#include "base/elements.h"
#include "base/text.h"
#include "runtime/host/arrays.h"
#include "runtime/host/scores.h"
#include "runtime/named_value.h"

namespace gconv::runtime {
namespace {

// The number for an element of `x`, from a list of one for all features or of one for each.
double ForFeature(std::span<const double> numbers, const Array& x, size_t element) {
  if (numbers.size() != 1 && (x.shape.empty() || std::ssize(numbers) != x.shape.back())) {
    Fail(ErrorCode::kInvalidInput, "it needs rows of {} numbers, not {}", numbers.size(),
         ToString(x.dtype, x.shape));
  }
  return numbers[element % numbers.size()];
}

HostStep Scaler(const HostNode& host) {
  const auto offsets = host.attributes.Floats("offset").value_or(std::vector{0.0});
  const auto scales = host.attributes.Floats("scale").value_or(std::vector{1.0});
  return [=](const HostCall& call) {
    const Array x = call.Input(0);
    std::vector<double> values = ToVector<double>(x);
    for (size_t i = 0; i < values.size(); ++i) {
      // A tree that follows may split at just this value, so it is rounded as the input's dtype is.
      const double centred = values[i] - ForFeature(offsets, x, i);
      values[i] = (x.dtype == DType::kFloat64 ? centred : static_cast<float>(centred)) *
                  ForFeature(scales, x, i);
    }
    return std::vector{Slot(MakeArray(DType::kFloat32, x.shape, values))};
  };
}

template <typename T>
Array Imputed(const Array& x, T missing, const std::vector<T>& fills) {
  std::vector<T> values = ToVector<T>(x);
  if (fills.empty() ||
      (fills.size() > 1 && (x.shape.empty() || std::ssize(fills) != x.shape.back()))) {
    Fail(ErrorCode::kInvalidInput, "it has {} values for {}", fills.size(),
         ToString(x.dtype, x.shape));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_missing = values[i] == missing || (std::isnan(missing) && std::isnan(values[i]));
    values[i] = is_missing ? fills[i % fills.size()] : values[i];
  }
  return MakeArray(x.dtype, x.shape, values);
}

HostStep Imputer(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  return
      [real = attributes.Float("replaced_value_float", 0),
       reals = ReadNumbers(attributes, "imputed_value_floats"),
       integer = attributes.Int("replaced_value_int64", 0),
       integers = attributes.Ints("imputed_value_int64s").value_or(Shape())](const HostCall& call) {
        const Array x = call.Input(0);
        return std::vector{
            Slot(IsFloat(x.dtype) ? Imputed(x, real, reals) : Imputed(x, integer, integers))};
      };
}

HostStep Normalizer(const HostNode& host) {
  const std::string norm = host.attributes.String("norm", "MAX");
  if (norm != "MAX" && norm != "L1" && norm != "L2") {
    Fail(ErrorCode::kUnsupported, "gconv does not know the norm {}", Quote(norm));
  }
  const Scorer scorer = [norm](std::span<const double> row, std::span<double> scaled) {
    double size = 0;
    for (const double x : row) {
      size += norm == "L1" ? std::abs(x) : x * x;
    }
    size = norm == "MAX" ? std::ranges::max(row) : norm == "L2" ? std::sqrt(size) : size;
    std::ranges::transform(row, scaled.begin(), [&](double x) { return size != 0 ? x / size : x; });
    return 0;
  };
  return [=](const HostCall& call) {
    const Array x = call.Input(0);
    const FeatureRows rows(x, 1, INT64_MAX);
    const Array scaled = ScoreRows(rows, x.shape.back(), nullptr, scorer)[0].OnHost(call.backend);
    return std::vector{Slot(Array{scaled.dtype, x.shape, scaled.data})};
  };
}

// Each input is cut or padded to its declared width.
HostStep FeatureVectorizer(const HostNode& host) {
  const Shape widths = trace::Required(host.attributes.Ints("inputdimensions"), "inputdimensions");
  if (widths.size() != host.node.inputs.size() || widths.empty()) {
    Fail(ErrorCode::kBadFile, "it has {} widths for {} inputs", widths.size(),
         host.node.inputs.size());
  }
  return [=](const HostCall& call) {
    std::vector<Array> parts;
    for (const int64_t width : widths) {
      const auto copy = [](std::span<const double> row, std::span<double> part) {
        std::ranges::copy(row.first(std::min(row.size(), part.size())), part.begin());
        return 0;
      };
      const FeatureRows rows(call.Input(parts.size()), 0, INT64_MAX);
      parts.push_back(ScoreRows(rows, width, nullptr, copy)[0].OnHost(call.backend));
    }
    return std::vector{Slot(Concatenate(parts, 1))};
  };
}

// Whether the value is only returned from the model, as a sequence of maps.
bool IsReturnedAsMaps(const ir::Function& function, ir::ValueId id) {
  std::set<ir::ValueId> copies = {id};
  for (const ir::Node& node : function.body().nodes) {
    bool reads = false;
    ir::ForEachUse(function, node,
                   [&](ir::ValueId used) { reads = reads || copies.contains(used); });
    if (reads && (node.op.name != "Identity" || node.outputs.size() != 1 || !node.outputs[0])) {
      return false;
    }
    if (reads) {
      copies.insert(*node.outputs[0]);
    }
  }
  return function.role == ir::Role::kMethod &&
         std::ranges::all_of(function.body().results, [&](const ir::Result& result) {
           return !copies.contains(result.value) || IsSequenceOfMaps(result.type);
         });
}

// Its result is held as a sequence of two tensors, which no other operator may see.
HostStep ZipMap(const HostNode& host) {
  const ir::Function& function = host.scope.function();
  const std::vector<ir::Node>& nodes = function.body().nodes;
  if (std::ranges::none_of(nodes, [&](const ir::Node& node) { return &node == &host.node; }) ||
      host.node.outputs.size() != 1 || !host.node.outputs[0] ||
      !IsReturnedAsMaps(function, *host.node.outputs[0])) {
    Fail(ErrorCode::kUnsupported, "gconv runs it only where its result is an output of the model");
  }
  return [keys = ReadLabels(host.attributes, "classlabels_int64s")](const HostCall& call) {
    const Array x = call.Input(0);
    const FeatureRows rows(x, keys.shape[0], keys.shape[0]);
    const Array values{x.dtype, {rows.size(), keys.shape[0]}, x.data};
    return std::vector{Slot::Sequence({Slot(keys), Slot(values)})};
  };
}

}  // namespace

const HostTable kPreprocessingSteps = {
    {"FeatureVectorizer", FeatureVectorizer, kAnyNumber, kMlDomain},
    {"Imputer", Imputer, 1, kMlDomain},
    {"Normalizer", Normalizer, 1, kMlDomain},
    {"Scaler", Scaler, 1, kMlDomain},
    {"ZipMap", ZipMap, 1, kMlDomain},
};

}  // namespace gconv::runtime
