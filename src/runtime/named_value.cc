#include "runtime/named_value.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/text.h"

namespace gconv::runtime {
namespace {

// A tensor of rank 0 that says whether an optional is present, or how long a sequence is.
struct Marker {
  std::string_view suffix;
  DType dtype;

  std::string NameFor(const std::string& value) const { return value + std::string(suffix); }

  NamedArray Make(const std::string& value, int64_t number) const {
    return {NameFor(value), MakeArray<int64_t>(dtype, {}, {number})};
  }

  int64_t Read(const std::string& value, const Array& tensor) const {
    if (tensor.dtype != dtype || !tensor.shape.empty()) {
      Fail(ErrorCode::kInvalidInput, "{} must be {}, but is {}", Quote(NameFor(value)),
           ToString(dtype, {}), ToString(tensor.dtype, tensor.shape));
    }
    return ToVector<int64_t>(tensor)[0];
  }
};

constexpr Marker kPresent = {"[present]", DType::kBool};
constexpr Marker kLength = {"[length]", DType::kInt64};

std::string ElementName(const std::string& value, size_t position) {
  return Format("{}[{}]", value, position);
}

bool IsContainer(const ir::Type& type) {
  return type.kind == ir::TypeKind::kList || type.kind == ir::TypeKind::kOptional;
}

// Takes the first value off `rest`.
NamedValue TakeFirst(std::span<const NamedArray>& rest) {
  NamedValue value = {rest[0].name};
  for (const Marker& marker : {kPresent, kLength}) {
    if (rest[0].name.ends_with(marker.suffix)) {
      value.name.resize(rest[0].name.size() - marker.suffix.size());
    }
  }
  const auto is_next = [&](const std::string& name) {
    return !rest.empty() && rest[0].name == name;
  };
  const auto take = [&](const std::string& name) -> const Array& {
    if (!is_next(name)) {
      Fail(ErrorCode::kInvalidInput, "{} is missing, or out of order", Quote(name));
    }
    return std::exchange(rest, rest.subspan(1))[0].array;
  };
  value.optional = is_next(kPresent.NameFor(value.name));
  if (value.optional) {
    value.present = kPresent.Read(value.name, take(kPresent.NameFor(value.name))) != 0;
  }
  value.sequence = value.present && is_next(kLength.NameFor(value.name));
  if (value.sequence) {
    const int64_t length = kLength.Read(value.name, take(kLength.NameFor(value.name)));
    while (std::ssize(value.tensors) < length) {
      value.tensors.push_back(take(ElementName(value.name, value.tensors.size())));
    }
  } else if (value.present) {
    value.tensors.push_back(take(value.name));
  }
  return value;
}

}  // namespace

bool IsSequenceOfMaps(const ir::Type& type) {
  return type.kind == ir::TypeKind::kList && type.element[0].kind == ir::TypeKind::kMap;
}

void Flatten(const NamedValue& value, NamedArrays& tensors) {
  if (value.maps) {
    tensors.push_back({value.name + "[keys]", value.tensors.at(0)});
    tensors.push_back({value.name + "[values]", value.tensors.at(1)});
    return;
  }
  if (value.optional) {
    tensors.push_back(kPresent.Make(value.name, value.present ? 1 : 0));
  }
  if (value.sequence) {
    tensors.push_back(kLength.Make(value.name, std::ssize(value.tensors)));
  }
  for (size_t i = 0; i < value.tensors.size(); ++i) {
    tensors.push_back({value.sequence ? ElementName(value.name, i) : value.name, value.tensors[i]});
  }
}

std::vector<NamedValue> Unflatten(const NamedArrays& tensors) {
  std::vector<NamedValue> values;
  for (std::span rest = tensors; !rest.empty();) {
    values.push_back(TakeFirst(rest));
  }
  return values;
}

void RequireDistinctNames(const ir::Function& function) {
  const auto refuse = [](const std::string& name) {
    Fail(ErrorCode::kUnsupported,
         "gconv keeps names such as {} for the parts of sequences and "
         "optionals. Rename it.",
         Quote(name));
  };
  std::vector<std::string> names = ResultNames(function);
  std::vector<std::string> prefixes;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].ends_with(kPresent.suffix) || names[i].ends_with(kLength.suffix)) {
      refuse(names[i]);
    }
    if (IsContainer(function.body().results[i].type)) {
      prefixes.push_back(names[i] + '[');
    }
  }
  for (const ir::ValueId id : function.body().inputs) {
    names.push_back(function.values[id].name);
    if (IsContainer(function.values[id].type)) {
      prefixes.push_back(names.back() + '[');
    }
  }
  for (const std::string& prefix : prefixes) {
    for (const std::string& name : names) {
      if (name.starts_with(prefix) && name.ends_with(']')) {
        refuse(name);
      }
    }
  }
}

ValueReader::ValueReader(const NamedArrays& tensors) : tensors_(tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!untaken_.emplace(name, &tensor).second) {
      Fail(ErrorCode::kInvalidInput, "input {} is given twice", Quote(name));
    }
  }
}

std::optional<NamedValue> ValueReader::Take(const std::string& name, const ir::Type& declared) {
  NamedValue value = {.name = name, .optional = declared.kind == ir::TypeKind::kOptional};
  if ((value.optional ? declared.element[0] : declared).kind == ir::TypeKind::kList) {
    value.present = value.sequence = TakeElements(value);
  } else if (const Array* tensor = TakeTensor(name)) {
    value.tensors.push_back(*tensor);
  } else {
    value.present = false;
  }
  const Array* marker = value.optional ? TakeTensor(kPresent.NameFor(name)) : nullptr;
  if (marker != nullptr && (kPresent.Read(name, *marker) != 0) != value.present) {
    Fail(ErrorCode::kInvalidInput, "{} disagrees with what is given of input {}",
         Quote(kPresent.NameFor(name)), Quote(name));
  }
  return value.present || marker != nullptr ? std::optional(std::move(value)) : std::nullopt;
}

std::optional<std::string_view> ValueReader::Leftover() const {
  const auto found = std::ranges::find_if(
      tensors_, [&](const NamedArray& tensor) { return untaken_.contains(tensor.name); });
  return found != tensors_.end() ? std::optional<std::string_view>(found->name) : std::nullopt;
}

const Array* ValueReader::TakeTensor(const std::string& name) {
  const auto entry = untaken_.extract(name);
  return entry ? entry.mapped() : nullptr;
}

// Returns whether a sequence is given, if only an empty one.
bool ValueReader::TakeElements(NamedValue& value) {
  while (const Array* element = TakeTensor(ElementName(value.name, value.tensors.size()))) {
    value.tensors.push_back(*element);
  }
  const Array* marker = TakeTensor(kLength.NameFor(value.name));
  if (marker != nullptr && kLength.Read(value.name, *marker) != std::ssize(value.tensors)) {
    Fail(ErrorCode::kInvalidInput, "input {} has a length of {}, but {} elements are given",
         Quote(value.name), kLength.Read(value.name, *marker), value.tensors.size());
  }
  if (untaken_.contains(value.name)) {
    Fail(ErrorCode::kInvalidInput, "input {} is a sequence. Name its elements {} and so on.",
         Quote(value.name), Quote(ElementName(value.name, 0)));
  }
  return marker != nullptr || !value.tensors.empty();
}

}  // namespace gconv::runtime
