#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/unique_names.h"
#include "converters/onnx/external_data.h"
#include "converters/onnx/residue.h"
#include "converters/onnx/wire.h"
#include "ir/state.h"

namespace gconv::onnx {

// Reads the tensors of one file into a state, which must outlive it.
class TensorReader {
 public:
  // `path` is where external data is looked for. Without one, there may be none.
  TensorReader(Storage file, ir::State& state, std::filesystem::path path = {});

  // Parses the file, with each tensor's bytes left in place and its raw data referring to them.
  // The functions below take only tensors of this message.
  void ParseFile(wire::Message kind, google::protobuf::MessageLite& message);

  // A tensor's name becomes part of its residue.
  ir::TensorId Read(proto::TensorProto& message);
  ir::TensorId Read(proto::SparseTensorProto& message);

  // As above, for a new state entry, which is named after the tensor.
  ir::EntryId ReadWeight(proto::TensorProto& message);
  ir::EntryId ReadWeight(proto::SparseTensorProto& message);

  // Brings external data into the messages, which the IR carries without modelling them.
  void Inline(Repeated<proto::TrainingInfoProto>& training);

 private:
  Array TakeArray(proto::TensorProto& message);
  ir::TensorId Add(Array array, proto::TensorProto& message);
  ir::TensorId AddSparse(ir::TensorId values, proto::SparseTensorProto& message);
  ir::EntryId AddEntry(const std::string& name, ir::TensorId tensor);

  Storage file_;
  ir::State& state_;
  ExternalData external_;
  std::vector<wire::StoredPayload> payloads_;
  UniqueNames entry_names_;
};

}  // namespace gconv::onnx
