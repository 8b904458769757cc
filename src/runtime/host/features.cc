// Operators that prepare features for classical models, mostly by looking elements up.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/elements.h"
#include "base/text.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"

namespace gconv::runtime {
namespace {

template <typename T>
std::string BytesOf(T number) {
  return std::string(AsText(std::as_bytes(std::span(&number, 1))));
}

// Bytes for each element, equal just where the elements are, NaN included. They can be joined.
std::vector<std::string> KeysOf(const Array& array) {
  std::vector<std::string> keys;
  if (array.dtype == DType::kString) {
    for (const std::string_view text : StringsOf(array)) {
      keys.push_back(BytesOf(text.size()).append(text));
    }
  } else if (IsFloat(array.dtype)) {
    for (const double number : ToVector<double>(array)) {
      // Adding zero makes a negative zero positive.
      keys.push_back(
          BytesOf(std::isnan(number) ? std::numeric_limits<double>::quiet_NaN() : number + 0.0));
    }
  } else {
    std::ranges::transform(ToVector<int64_t>(array), std::back_inserter(keys), BytesOf<int64_t>);
  }
  return keys;
}

void RequireKind(const Array& x, DType keys) {
  if (KindOf(x.dtype) != KindOf(keys)) {
    Fail(ErrorCode::kInvalidInput, "it cannot look {} up among keys of {}", DTypeName(x.dtype),
         DTypeName(keys));
  }
}

// A vector that one of several attributes gives. An empty name stands for no attribute.
struct AttributeNames {
  std::string_view strings;
  std::string_view integers;
  std::string_view floats;
  std::string_view tensor;
};

Array ReadVector(trace::Call& attributes, const AttributeNames& names) {
  if (const auto strings = attributes.Strings(names.strings)) {
    return MakeStrings({std::ssize(*strings)}, *strings);
  }
  if (const auto integers = attributes.Ints(names.integers)) {
    return MakeArray(DType::kInt64, {std::ssize(*integers)}, *integers);
  }
  if (const auto floats = attributes.Floats(names.floats)) {
    return MakeArray(DType::kFloat32, {std::ssize(*floats)}, *floats);
  }
  if (const auto tensor = attributes.Tensor(names.tensor)) {
    return Flattened(*tensor);
  }
  Fail(ErrorCode::kUnsupported, "gconv needs it to have {} or the like", names.integers);
}

std::vector<Slot> ArrayFeatureExtractor(const HostCall& call) {
  Array x = call.Input(0);
  if (x.shape.size() == 1) {
    x.shape.insert(x.shape.begin(), 1);
  }
  const size_t axis = trace::Axis(-1, x.shape.size());
  const Shape positions = ToVector<int64_t>(call.Input(1));
  for (const int64_t position : positions) {
    if (position < 0 || position >= x.shape[axis]) {
      Fail(ErrorCode::kInvalidInput, "index {} is out of range for a size of {}", position,
           x.shape[axis]);
    }
  }
  return {Slot(Pick(x, axis, positions))};
}

HostStep Binarizer(const HostNode& host) {
  return [threshold = host.attributes.Float("threshold", 0)](const HostCall& call) {
    const Array x = call.Input(0);
    std::vector<double> values = ToVector<double>(x);
    for (double& value : values) {
      value = value > threshold ? 1 : 0;
    }
    return std::vector{Slot(MakeArray(x.dtype, x.shape, values))};
  };
}

Array ReadDefault(trace::Call& attributes, DType dtype) {
  const std::array text = {attributes.String("default_string", "_Unused")};
  const int64_t integer = attributes.Int("default_int64", -1);
  const double number = attributes.Float("default_float", -0.0);
  if (const std::optional<Array> tensor = attributes.Tensor("default_tensor")) {
    return Flattened(*tensor);
  }
  if (dtype == DType::kString) {
    return MakeStrings({1}, text);
  }
  return IsFloat(dtype) ? MakeArray<double>(dtype, {1}, {number})
                        : MakeArray<int64_t>(dtype, {1}, {integer});
}

HostStep LookUp(const Array& keys, const Array& values, const Array& fallback) {
  if (keys.shape != values.shape || fallback.shape[0] != 1) {
    Fail(ErrorCode::kBadFile, "it needs one value for each key, and one default");
  }
  // The default is at position 0.
  std::unordered_map<std::string, int64_t> places;
  int64_t place = 0;
  for (std::string& key : KeysOf(keys)) {
    places.insert_or_assign(std::move(key), ++place);
  }
  return [places = std::move(places), key_type = keys.dtype,
          table = Concatenate(std::array{fallback, values}, 0)](const HostCall& call) {
    const Array x = call.Input(0);
    RequireKind(x, key_type);
    Shape positions;
    for (const std::string& key : KeysOf(x)) {
      const auto found = places.find(key);
      positions.push_back(found != places.end() ? found->second : 0);
    }
    return std::vector{Slot(Array{table.dtype, x.shape, Pick(table, 0, positions).data})};
  };
}

HostStep LabelEncoder(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  const Array keys =
      ReadVector(attributes, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  const Array values =
      ReadVector(attributes, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  return LookUp(keys, values, ReadDefault(attributes, values.dtype));
}

// It maps strings to integers, or integers to strings.
HostStep CategoryMapper(const HostNode& host) {
  const Array strings = ReadVector(host.attributes, {.strings = "cats_strings"});
  const Array integers = ReadVector(host.attributes, {.integers = "cats_int64s"});
  return [to_integers = LookUp(strings, integers, ReadDefault(host.attributes, DType::kInt64)),
          to_strings = LookUp(integers, strings, ReadDefault(host.attributes, DType::kString))](
             const HostCall& call) {
    return (call.Given(0).type().dtype == DType::kString ? to_integers : to_strings)(call);
  };
}

HostStep OneHotEncoder(const HostNode& host) {
  const Array categories = ReadVector(host.attributes, {"cats_strings", "cats_int64s"});
  const int64_t count = categories.shape[0];
  Shape places(count);
  std::iota(places.begin(), places.end(), 0);
  return [count, allows_others = host.attributes.Flag("zeros", true),
          find = LookUp(categories, MakeArray(DType::kInt64, {count}, places),
                        MakeArray<int64_t>(DType::kInt64, {1}, {-1}))](const HostCall& call) {
    Array x = call.Input(0);
    x = x.dtype == DType::kString ? x : MakeArray(DType::kInt64, x.shape, ToVector<int64_t>(x));
    const Shape found =
        ToVector<int64_t>(find({{Slot(x)}, call.backend, call.run_region})[0].OnHost(call.backend));
    x.shape.push_back(count);
    std::vector<double> ones(ResultCount(x.shape));
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] >= 0) {
        ones[i * count + found[i]] = 1;
      } else if (!allows_others) {
        Fail(ErrorCode::kInvalidInput, "its element {} is in none of the categories", i);
      }
    }
    return std::vector{Slot(MakeArray(DType::kFloat32, x.shape, ones))};
  };
}

class TfIdf {
 public:
  explicit TfIdf(trace::Call& attributes)
      : mode_(attributes.String("mode", "")),
        shortest_(attributes.Int("min_gram_length")),
        longest_(attributes.Int("max_gram_length")),
        most_skipped_(attributes.Int("max_skip_count")) {
    if (mode_ != "TF" && mode_ != "IDF" && mode_ != "TFIDF") {
      Fail(ErrorCode::kUnsupported, "gconv does not know the mode {}", Quote(mode_));
    }
    const Shape columns = trace::Required(attributes.Ints("ngram_indexes"), "ngram_indexes");
    if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) > INT32_MAX ||
        shortest_ < 1 || most_skipped_ < 0) {
      Fail(ErrorCode::kBadFile, "its indices, lengths or skips are out of range");
    }
    width_ = std::ranges::max(columns) + 1;
    ReadWeights(attributes, columns);
    ReadPool(attributes, columns);
  }

  std::vector<Slot> operator()(const HostCall& call) const {
    const Array x = call.Input(0);
    RequireKind(x, key_type_);
    if (x.shape.empty() || x.shape.size() > 2) {
      Fail(ErrorCode::kInvalidInput, "it needs rows of tokens, not {}", ToString(x.dtype, x.shape));
    }
    const int64_t length = x.shape.back();
    Shape shape = x.shape;
    shape.back() = width_;
    const std::vector<std::string> tokens = KeysOf(x);
    std::vector<double> counts = ToVector<double>(Zeros(DType::kFloat32, shape));
    for (int64_t row = 0; row * length < std::ssize(tokens); ++row) {
      Count(std::span(tokens).subspan(row * length, length),
            std::span(counts).subspan(row * width_, width_));
    }

    for (int64_t i = 0; i < std::ssize(counts) && mode_ != "TF"; ++i) {
      if (counts[i] > 0) {
        counts[i] = weights_.at(i % width_) * (mode_ == "IDF" ? 1 : counts[i]);
      }
    }
    return {Slot(MakeArray(DType::kFloat32, shape, counts))};
  }

 private:
  // The attribute has one for each n-gram.
  void ReadWeights(trace::Call& attributes, const Shape& columns) {
    const std::optional<std::vector<double>> given = attributes.Floats("weights");
    if (given && given->size() != columns.size()) {
      Fail(ErrorCode::kBadFile, "it has {} weights for {} n-grams", given->size(), columns.size());
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      weights_.emplace(columns[i], given ? (*given)[i] : 1);
    }
  }

  // The pool holds the n-grams of length 1, then those of length 2, and so on.
  void ReadPool(trace::Call& attributes, const Shape& columns) {
    const Array pool = ReadVector(attributes, {"pool_strings", "pool_int64s"});
    key_type_ = pool.dtype;
    const std::vector<std::string> tokens = KeysOf(pool);
    Shape bounds = trace::Required(attributes.Ints("ngram_counts"), "ngram_counts");
    longest_ = std::min<int64_t>(longest_, std::ssize(bounds));
    bounds.push_back(std::ssize(tokens));
    if (bounds[0] < 0 || !std::ranges::is_sorted(bounds)) {
      Fail(ErrorCode::kBadFile, "its ngram_counts do not divide its pool");
    }
    auto column = columns.begin();
    for (int64_t length = 1; length < std::ssize(bounds); ++length) {
      for (int64_t start = bounds[length - 1]; start < bounds[length]; start += length) {
        if (start + length > bounds[length] || column == columns.end()) {
          Fail(ErrorCode::kBadFile, "its pool does not match its ngram_counts and ngram_indexes");
        }
        columns_.emplace(Join(std::span(tokens).subspan(start, length), ""), *column++);
      }
    }
  }

  void Count(std::span<const std::string> tokens, std::span<double> counts) const {
    const int64_t size = std::ssize(tokens);
    for (int64_t skip = 0; skip <= most_skipped_ && skip < size; ++skip) {
      // A single token is the same whatever is skipped, and counts once.
      const int64_t shortest = skip == 0 ? shortest_ : std::max<int64_t>(shortest_, 2);
      for (int64_t start = 0; start < size; ++start) {
        std::string gram;
        for (int64_t length = 1, i = start; length <= longest_ && i < size;
             ++length, i += skip + 1) {
          gram += tokens[i];
          const auto found = length >= shortest ? columns_.find(gram) : columns_.end();
          if (found != columns_.end()) {
            ++counts[found->second];
          }
        }
      }
    }
  }

  std::string mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 0;
  DType key_type_ = DType::kUndefined;
  std::unordered_map<int64_t, double> weights_;       // By column.
  std::unordered_map<std::string, int64_t> columns_;  // By the n-gram's keys, joined.
};

HostStep TfIdfVectorizer(const HostNode& host) {
  return TfIdf(host.attributes);
}

}  // namespace

const HostTable kFeatureSteps = {
    {"ArrayFeatureExtractor", Plain<ArrayFeatureExtractor>, 2, kMlDomain},
    {"Binarizer", Binarizer, 1, kMlDomain},
    {"CategoryMapper", CategoryMapper, 1, kMlDomain},
    {"LabelEncoder", LabelEncoder, 1, kMlDomain},
    {"OneHotEncoder", OneHotEncoder, 1, kMlDomain},
    {"TfIdfVectorizer", TfIdfVectorizer, 1},
};

}  // namespace gconv::runtime
