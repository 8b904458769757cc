#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>

#include "converters/state_dict/pickle.h"
#include "ir/state.h"

// The calls and names by which torch.save describes a tensor.

namespace gconv::state_dict {

// Whether this is one of torch's functions that make a tensor, of any kind.
bool MakesTensor(std::string_view function);

// Whether this is a storage's persistent id. The older form also has such ids for classes.
bool IsStorage(const Object& object);

// What a persistent id says of a storage.
struct StorageReference {
  explicit StorageReference(const Object& persistent);

  std::string_view key;
  DType dtype;
  int64_t count;       // Of elements.
  int64_t offset = 0;  // Until PyTorch 0.4, a storage could be a part of another.
  std::string_view location;
};

// Throws kBadFile unless it is such as "cuda:1".
ir::Device ReadDevice(std::string_view text);

// Gives the bytes of the storage that has this key.
using StorageSource = std::function<Storage(std::string_view key)>;

// Adds tensors to a state. A state dict does not record ties, so equal views count as one tensor.
class TensorBuilder {
 public:
  TensorBuilder(ir::State& state, StorageSource source)
      : state_(state), source_(std::move(source)) {}

  // Throws kUnsupported unless `function` makes a dense tensor of torch's own class.
  ir::TensorId Add(std::string_view function, const Object& arguments);

 private:
  using View = std::tuple<ir::StorageId, DType, Shape, Shape, int64_t, bool>;

  ir::Tensor Build(std::string_view function, const Object& arguments, int depth);
  ir::Tensor BuildPlain(std::string_view function, const Object& arguments);
  ir::StorageId Open(const StorageReference& reference);

  ir::State& state_;
  StorageSource source_;
  std::map<std::string_view, ir::StorageId> storages_;
  std::map<View, ir::TensorId> views_;
};

}  // namespace gconv::state_dict
