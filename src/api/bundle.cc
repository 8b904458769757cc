#include "api/bundle.h"

#include <algorithm>
#include <span>
#include <utility>

#include "api/internals.h"
#include "base/elements.h"

namespace gconv {
namespace {

// A tensor of rank 0 that gives a bundle's form.
struct Marker {
  std::string_view suffix;
  DType dtype;

  std::string NameFor(const std::string& bundle) const { return bundle + std::string(suffix); }

  NamedTensor Make(const std::string& bundle, int64_t value) const {
    return {NameFor(bundle), Internals::Wrap(MakeArray<int64_t>(dtype, {}, {value}))};
  }

  int64_t Read(const std::string& bundle, const Tensor& tensor) const {
    if (tensor.dtype() != dtype || !tensor.shape().empty()) {
      Fail(ErrorCode::kInvalidInput, "{} must be {}, but is {}", Quote(NameFor(bundle)),
           ToString(dtype, {}), ToString(tensor.dtype(), tensor.shape()));
    }
    return ToVector<int64_t>(Internals::Of(tensor))[0];
  }
};

constexpr Marker kPresent = {"[present]", DType::kBool};
constexpr Marker kLength = {"[length]", DType::kInt64};

std::string ElementName(const std::string& bundle, size_t position) {
  return Format("{}[{}]", bundle, position);
}

bool IsContainer(const ir::Type& type) {
  return type.kind == ir::TypeKind::kList || type.kind == ir::TypeKind::kOptional;
}

// Takes the first bundle off `rest`.
Bundle TakeFirst(std::span<const NamedTensor>& rest) {
  Bundle bundle = {rest[0].name};
  for (const Marker& marker : {kPresent, kLength}) {
    if (rest[0].name.ends_with(marker.suffix)) {
      bundle.name.resize(rest[0].name.size() - marker.suffix.size());
    }
  }
  const auto is_next = [&](const std::string& name) {
    return !rest.empty() && rest[0].name == name;
  };
  const auto take = [&](const std::string& name) -> const Tensor& {
    if (!is_next(name)) {
      Fail(ErrorCode::kInvalidInput, "{} is missing, or out of order", Quote(name));
    }
    return std::exchange(rest, rest.subspan(1))[0].tensor;
  };
  bundle.optional = is_next(kPresent.NameFor(bundle.name));
  if (bundle.optional) {
    bundle.present = kPresent.Read(bundle.name, take(kPresent.NameFor(bundle.name))) != 0;
  }
  bundle.sequence = bundle.present && is_next(kLength.NameFor(bundle.name));
  if (bundle.sequence) {
    const int64_t length = kLength.Read(bundle.name, take(kLength.NameFor(bundle.name)));
    while (std::ssize(bundle.tensors) < length) {
      bundle.tensors.push_back(take(ElementName(bundle.name, bundle.tensors.size())));
    }
  } else if (bundle.present) {
    bundle.tensors.push_back(take(bundle.name));
  }
  return bundle;
}

}  // namespace

void Spread(const Bundle& bundle, NamedTensors& tensors) {
  if (bundle.optional) {
    tensors.push_back(kPresent.Make(bundle.name, bundle.present ? 1 : 0));
  }
  if (bundle.sequence) {
    tensors.push_back(kLength.Make(bundle.name, std::ssize(bundle.tensors)));
  }
  for (size_t i = 0; i < bundle.tensors.size(); ++i) {
    tensors.push_back(
        {bundle.sequence ? ElementName(bundle.name, i) : bundle.name, bundle.tensors[i]});
  }
}

std::vector<Bundle> Regroup(const NamedTensors& tensors) {
  std::vector<Bundle> bundles;
  for (std::span rest = tensors; !rest.empty();) {
    bundles.push_back(TakeFirst(rest));
  }
  return bundles;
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

BundleReader::BundleReader(const NamedTensors& tensors) : tensors_(tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!untaken_.emplace(name, &tensor).second) {
      Fail(ErrorCode::kInvalidInput, "input {} is given twice", Quote(name));
    }
  }
}

std::optional<Bundle> BundleReader::Take(const std::string& name, const ir::Type& declared) {
  Bundle bundle = {.name = name, .optional = declared.kind == ir::TypeKind::kOptional};
  if ((bundle.optional ? declared.element[0] : declared).kind == ir::TypeKind::kList) {
    bundle.present = bundle.sequence = TakeElements(bundle);
  } else if (const Tensor* tensor = TakeTensor(name)) {
    bundle.tensors.push_back(*tensor);
  } else {
    bundle.present = false;
  }
  const Tensor* marker = bundle.optional ? TakeTensor(kPresent.NameFor(name)) : nullptr;
  if (marker != nullptr && (kPresent.Read(name, *marker) != 0) != bundle.present) {
    Fail(ErrorCode::kInvalidInput, "{} disagrees with what is given of input {}",
         Quote(kPresent.NameFor(name)), Quote(name));
  }
  return bundle.present || marker != nullptr ? std::optional(std::move(bundle)) : std::nullopt;
}

std::optional<std::string_view> BundleReader::Leftover() const {
  const auto found = std::ranges::find_if(
      tensors_, [&](const NamedTensor& tensor) { return untaken_.contains(tensor.name); });
  return found != tensors_.end() ? std::optional<std::string_view>(found->name) : std::nullopt;
}

const Tensor* BundleReader::TakeTensor(const std::string& name) {
  const auto entry = untaken_.extract(name);
  return entry ? entry.mapped() : nullptr;
}

// Returns whether a sequence is given, if only an empty one.
bool BundleReader::TakeElements(Bundle& bundle) {
  while (const Tensor* element = TakeTensor(ElementName(bundle.name, bundle.tensors.size()))) {
    bundle.tensors.push_back(*element);
  }
  const Tensor* marker = TakeTensor(kLength.NameFor(bundle.name));
  if (marker != nullptr && kLength.Read(bundle.name, *marker) != std::ssize(bundle.tensors)) {
    Fail(ErrorCode::kInvalidInput, "input {} has a length of {}, but {} elements are given",
         Quote(bundle.name), kLength.Read(bundle.name, *marker), bundle.tensors.size());
  }
  if (untaken_.contains(bundle.name)) {
    Fail(ErrorCode::kInvalidInput, "input {} is a sequence. Name its elements {} and so on.",
         Quote(bundle.name), Quote(ElementName(bundle.name, 0)));
  }
  return marker != nullptr || !bundle.tensors.empty();
}

}  // namespace gconv
