#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gconv/dtype.h"

namespace gconv::ir {

struct Device {
  std::string kind;  // "cpu", "cuda", ...
  std::optional<int32_t> index;

  bool operator==(const Device&) const = default;
};

// One size: unknown, fixed, or symbolic. A symbolic size is text: the name of a symbol, or an
// expression over symbols such as "past + length". A fixed size from ONNX may be negative, which
// some exporters write for an unknown one.
using Dim = std::variant<std::monostate, int64_t, std::string>;

// The values are stored in archives.
enum class TypeKind : uint8_t {
  kUnknown,
  kTensor,
  kSparseTensor,
  kInt,
  kFloat,
  kBool,
  kString,
  kList,  // ONNX's sequence.
  kOptional,
  kMap,
  kOpaque,
};

struct Type {
  TypeKind kind = TypeKind::kUnknown;
  DType dtype = DType::kUndefined;        // Of a tensor's elements, or of a map's keys.
  std::optional<std::vector<Dim>> shape;  // Absent if even the rank is unknown.
  std::optional<Device> device;
  std::vector<Type> element;  // Exactly one, for a list, an optional or a map.
  std::string name;           // Of an opaque type, or the size that a kInt input equals.

  bool operator==(const Type&) const;
};

Type TensorType(DType dtype, const std::vector<int64_t>& sizes);

// For people to read: "f32[batch, 64]", "list[i64[?]]". Names in it are escaped.
std::string ToString(const Type& type);

}  // namespace gconv::ir
