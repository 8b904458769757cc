#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "gconv/dtype.h"
#include "ir/ids.h"
#include "ir/type.h"

namespace gconv::ir {

struct Datum;

using None = std::monostate;

// Python's bytes, as opposed to its str.
struct Blob {
  std::string bytes;

  bool operator==(const Blob&) const = default;
};

// An object that is known only by its name, such as "torch.channels_last". Loading never imports
// it.
struct Symbol {
  std::string name;

  bool operator==(const Symbol&) const = default;
};

// Inside an operator's definition, a reference to one of the attributes that its caller passed.
struct AttributeRef {
  std::string name;

  bool operator==(const AttributeRef&) const = default;
};

// The values are stored in archives.
enum class CollectionKind : uint8_t { kList, kTuple, kSet, kDict, kNamedTuple, kObject };

struct Collection {
  CollectionKind kind = CollectionKind::kList;
  std::string type_name;    // Of a named tuple or an object, such as a dataclass.
  std::vector<Datum> keys;  // One for each item of a dict, named tuple or object; else empty.
  std::vector<Datum> items;

  bool operator==(const Collection&) const;
};

using DatumVariant =
    std::variant<None, bool, int64_t, double, std::complex<double>, std::string, Blob, Symbol,
                 DType, Device, Type, TensorId, ValueId, GraphId, AttributeRef, Collection>;

// A tree of plain data: an operator's argument, a compiler's option, a module's attribute. A
// ValueId may appear only in a node or a signature, and a GraphId or AttributeRef only in a node or
// an attribute's default. ONNX's float attributes are held as the doubles that equal them.
struct Datum : DatumVariant {
  using DatumVariant::DatumVariant;

  // Defined out of line, because generating these for so large a variant is slow to compile.
  Datum();
  Datum(const Datum& other);
  Datum(Datum&& other) noexcept;
  Datum& operator=(const Datum& other);
  Datum& operator=(Datum&& other) noexcept;
  ~Datum();

  template <typename T>
  const T* As() const {
    return std::get_if<T>(this);
  }

  template <typename T>
  bool Is() const {
    return As<T>() != nullptr;
  }

  const DatumVariant& variant() const { return *this; }

  // Floats compare by their bits: NaN equals itself, and 0.0 differs from -0.0.
  bool operator==(const Datum& other) const;
};

Datum MakeList(std::vector<Datum> items);

// Calls `visit` on each T within `datum`, in order. `Tree` is Datum or const Datum.
template <typename T, typename Tree, typename Visit>
void ForEachLeaf(Tree& datum, const Visit& visit) {
  if (auto* leaf = std::get_if<T>(&datum)) {
    visit(*leaf);
  } else if (auto* collection = std::get_if<Collection>(&datum)) {
    for (auto& key : collection->keys) {
      ForEachLeaf<T>(key, visit);
    }
    for (auto& item : collection->items) {
      ForEachLeaf<T>(item, visit);
    }
  }
}

}  // namespace gconv::ir
