#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "base/shape.h"
#include "base/storage.h"
#include "ir/datum.h"
#include "ir/ids.h"
#include "ir/notes.h"
#include "ir/type.h"

// State has three levels. Two entries with one tensor are tied; two tensors with one storage are
// views of each other.

namespace gconv::ir {

// The non-zero elements of a tensor, in coordinate form. Both parts are dense, earlier tensors.
struct SparseParts {
  TensorId values;
  TensorId indices;

  bool operator==(const SparseParts&) const = default;
};

// Tensors of strings or of sub-byte elements are always row-major and at offset 0.
struct Tensor {
  DType dtype = DType::kUndefined;
  Shape sizes;
  Shape strides;  // Never negative. A sparse tensor has none.
  int64_t offset = 0;
  std::optional<StorageId> storage;  // Exactly one of this and `sparse`.
  std::optional<SparseParts> sparse;
  bool requires_grad = false;
  std::optional<Device> device;
  Notes notes;

  bool operator==(const Tensor&) const = default;
};

// The values are stored in archives.
enum class EntryKind : uint8_t { kParameter, kBuffer, kNonPersistentBuffer, kAttribute };

struct Entry {
  std::string name;  // Unique. From PyTorch, a dotted path such as "encoder.fc.weight".
  TensorId tensor;
  EntryKind kind = EntryKind::kParameter;

  bool operator==(const Entry&) const = default;
};

// What a PyTorch module holds besides tensors and children.
struct Submodule {
  std::string path;  // Empty for the root.
  std::string type_name;
  bool training = false;
  Datum attributes;  // A dict, or None.
  std::optional<Datum> extra_state;

  bool operator==(const Submodule&) const = default;
};

struct State {
  Table<StorageId, Storage> storages;
  Table<TensorId, Tensor> tensors;  // Those that no entry names are literals in a Datum.
  Table<EntryId, Entry> entries;
  std::vector<Submodule> submodules;

  // Compares the bytes too, so it reads every storage.
  bool operator==(const State& other) const;
};

// Adds a row-major tensor with a storage of its own. No bytes are copied.
TensorId AddTensor(State& state, Array array);

// A tensor's elements in row-major order. If its storage holds exactly those, it is shared
// without being read. A sparse tensor throws kUnsupported.
Array ToArray(const State& state, TensorId id);

}  // namespace gconv::ir
