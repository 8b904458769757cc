#include "ir/type.h"

#include <array>
#include <string_view>

#include "base/format.h"
#include "base/overloaded.h"
#include "base/ranges.h"
#include "base/text.h"

namespace gconv::ir {
namespace {

std::string DimText(const Dim& dim) {
  return std::visit(Overloaded{[](std::monostate) { return std::string("?"); },
                               [](int64_t size) { return std::to_string(size); },
                               [](const std::string& symbol) { return Escape(symbol); }},
                    dim);
}

std::string TensorText(const Type& type) {
  if (!type.shape) {
    return Format("{}[...]", DTypeName(type.dtype));
  }
  const auto sizes = MapTo<std::string>(*type.shape, DimText);
  return Format("{}[{}]", DTypeName(type.dtype), Join(sizes, ", "));
}

}  // namespace

bool Type::operator==(const Type&) const = default;

Type TensorType(DType dtype, const std::vector<int64_t>& sizes) {
  return {.kind = TypeKind::kTensor,
          .dtype = dtype,
          .shape = std::vector<Dim>(sizes.begin(), sizes.end())};
}

std::string ToString(const Type& type) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"unknown", "tensor", "sparse", "int", "float", "bool", "str",
                                       "list", "optional", "map", "opaque"});
  const std::string_view name = kNames.at(static_cast<size_t>(type.kind));
  switch (type.kind) {
    case TypeKind::kTensor:
      return TensorText(type);
    case TypeKind::kSparseTensor:
      return Format("{}[{}]", name, TensorText(type));
    case TypeKind::kList:
    case TypeKind::kOptional:
      return Format("{}[{}]", name, ToString(type.element.at(0)));
    case TypeKind::kMap:
      return Format("{}[{}, {}]", name, DTypeName(type.dtype), ToString(type.element.at(0)));
    case TypeKind::kOpaque:
      return Format("{}[{}]", name, Escape(type.name));
    default:
      return std::string(name);
  }
}

}  // namespace gconv::ir
