#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "converters/onnx/residue.h"
#include "converters/onnx/wire.h"
#include "ir/state.h"

namespace gconv::onnx {

// Clears a tensor's dtype, shape and elements, in every encoding.
void ClearArray(proto::TensorProto& message);

// Sets the dtype and shape of a cleared tensor.
void PutHeader(proto::TensorProto& message, const Array& array);

// Writes one file whose tensors come from a state, which must outlive it.
class TensorWriter {
 public:
  explicit TensorWriter(const ir::State& state) : state_(state) {}

  const ir::State& state() const { return state_; }

  // The messages' raw data only refers to the bytes, until Save.
  proto::TensorProto WriteDense(ir::TensorId id);
  proto::SparseTensorProto WriteSparse(ir::TensorId id);

  // Writes `message`, whose tensors must all come from the functions above. If it would be larger
  // than `inline_limit`, all but the small ones go to a side file.
  void Save(const google::protobuf::MessageLite& message, wire::Message kind,
            const std::filesystem::path& path, uint64_t inline_limit) const;

 private:
  const ir::State& state_;
  std::vector<Storage> payloads_;
};

}  // namespace gconv::onnx
