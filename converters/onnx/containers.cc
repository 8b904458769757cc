#include "converters/onnx/containers.h"

#include <array>

#include <onnx/onnx_pb.h>
// The header above defines the macros that this one needs.
#include <onnx/onnx-data.pb.h>

#include "base/ranges.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/residue.h"
#include "converters/onnx/tensor_writer.h"
#include "files/output_file.h"

namespace gconv::onnx {
namespace {

using proto::OptionalProto;
using proto::SequenceProto;
using proto::TensorProto;

// Protobuf takes one message for another, and sets aside the fields that do not fit.
template <typename Message>
void RequireKnownFields(const Message& message, std::string_view what) {
  if (!message.unknown_fields().empty()) {
    Fail(ErrorCode::kBadFile, "it does not hold {}", what);
  }
}

Array ToArray(const TensorProto& message) {
  return ReadTensor(Storage::Copy(AsBytes(Serialize(message)))).array;
}

std::vector<Array> ToArrays(const SequenceProto& message) {
  RequireKnownFields(message, "a sequence");
  if (message.elem_type() > SequenceProto::TENSOR) {
    Fail(ErrorCode::kUnsupported, "gconv reads only sequences of dense tensors");
  }
  return MapTo<Array>(message.tensor_values(),
                      [&](const TensorProto& tensor) { return ToArray(tensor); });
}

void Put(TensorProto& message, const Array& array) {
  PutHeader(message, array);
  const Bytes bytes = array.data.bytes();
  if (array.dtype != DType::kString) {
    message.set_raw_data(std::string(AsText(bytes)));
    return;
  }
  for (const std::string_view text : UnpackStrings(bytes, ElementCount(array.shape))) {
    message.add_string_data(text.data(), text.size());
  }
}

void Put(SequenceProto& message, const std::vector<Array>& arrays) {
  message.set_elem_type(SequenceProto::TENSOR);
  for (const Array& array : arrays) {
    Put(*message.add_tensor_values(), array);
  }
}

std::string Encode(const Container& container) {
  if (!container.optional) {
    SequenceProto message;
    message.set_name(container.name);
    Put(message, container.tensors);
    return Serialize(message);
  }
  OptionalProto message;
  message.set_name(container.name);
  message.set_elem_type(OptionalProto::UNDEFINED);
  if (container.sequence) {
    message.set_elem_type(OptionalProto::SEQUENCE);
    Put(*message.mutable_sequence_value(), container.tensors);
  } else if (container.present) {
    message.set_elem_type(OptionalProto::TENSOR);
    Put(*message.mutable_tensor_value(), container.tensors.at(0));
  }
  return Serialize(message);
}

}  // namespace

Container ReadSequence(const Storage& file) {
  const auto message = Parse<SequenceProto>(file.bytes(), "the sequence");
  return {.name = message.name(), .sequence = true, .tensors = ToArrays(message)};
}

Container ReadOptional(const Storage& file) {
  const auto message = Parse<OptionalProto>(file.bytes(), "the optional");
  RequireKnownFields(message, "an optional");
  if (message.has_sparse_tensor_value() || message.has_map_value() ||
      message.has_optional_value()) {
    Fail(ErrorCode::kUnsupported, "gconv reads only optionals of dense tensors and of sequences");
  }
  Container container = {.name = message.name(),
                         .optional = true,
                         .present = message.has_sequence_value() || message.has_tensor_value(),
                         .sequence = message.has_sequence_value()};
  if (container.sequence) {
    container.tensors = ToArrays(message.sequence_value());
  } else if (container.present) {
    container.tensors = {ToArray(message.tensor_value())};
  }
  return container;
}

void WriteContainer(const Container& container, const std::filesystem::path& path) {
  const std::string bytes = Encode(container);
  WriteFile(path, std::array{AsBytes(bytes)});
}

}  // namespace gconv::onnx
