#include "converters/onnx/tensor_writer.h"

#include <array>
#include <optional>
#include <string>

#include "converters/onnx/onnx.h"
#include "converters/onnx/types.h"
#include "files/side_files.h"

namespace gconv::onnx {
namespace {

using proto::TensorProto;

// Smaller tensors stay in the model, where shape inference can read them.
constexpr uint64_t kSmallestExternal = 1024;
// A page, so that a runtime can map each tensor.
constexpr uint64_t kExternalAlignment = 4096;

// Where payloads lie in a side file.
struct Layout {
  std::vector<Storage> contents;
  std::vector<std::optional<uint64_t>> offsets;  // One for each payload.
};

Layout LayOut(const std::vector<Storage>& payloads) {
  static constexpr std::array<std::byte, kExternalAlignment> kZeros = {};
  Layout layout;
  uint64_t end = 0;
  for (const Storage& payload : payloads) {
    std::optional<uint64_t>& offset = layout.offsets.emplace_back();
    if (payload.size() >= kSmallestExternal) {
      const uint64_t padding = -end % kExternalAlignment;
      layout.contents.emplace_back(Bytes(kZeros).first(padding), nullptr);
      layout.contents.push_back(payload);
      offset = end + padding;
      end = *offset + payload.size();
    }
  }
  return layout;
}

wire::Piece InlineFields(const Storage& payload) {
  return {wire::RawDataHeader(payload.size()), payload};
}

wire::Piece ExternalFields(const std::string& location, uint64_t offset, uint64_t length) {
  TensorProto fields;
  fields.set_data_location(TensorProto::EXTERNAL);
  PutMetadata(*fields.mutable_external_data(), {{"location", location},
                                                {"offset", std::to_string(offset)},
                                                {"length", std::to_string(length)}});
  return {Serialize(fields)};
}

// Replaces each tensor's reference by the fields that `resolve` gives for its payload.
std::vector<wire::Piece> Resolve(const std::string& skeleton, wire::Message kind,
                                 const std::function<wire::Piece(size_t)>& resolve) {
  return wire::Splice(AsBytes(skeleton), kind, [&](Bytes tensor) {
    const auto [rest, reference] = wire::Split(tensor);
    wire::Piece piece;
    if (!reference.runs.empty()) {
      piece = resolve(std::stoull(std::string(AsText(reference.runs[0]))));
    }
    piece.head.insert(0, rest);
    return piece;
  });
}

uint64_t TotalSize(const std::vector<wire::Piece>& pieces) {
  uint64_t size = 0;
  for (const wire::Piece& piece : pieces) {
    size += piece.size();
  }
  return size;
}

void WritePieces(const std::filesystem::path& path, const std::vector<wire::Piece>& pieces,
                 SideFiles& side_files) {
  if (TotalSize(pieces) > kMaxFileSize) {
    Fail(ErrorCode::kUnsupported, "the file would pass protobuf's limit of 2 GB");
  }
  std::vector<Storage> contents;
  for (const wire::Piece& piece : pieces) {
    contents.emplace_back(AsBytes(piece.head), nullptr);
    contents.push_back(piece.tail);
  }
  side_files.CommitWith(path, contents);
}

}  // namespace

void ClearArray(TensorProto& message) {
  message.clear_data_type();
  message.clear_dims();
  message.clear_raw_data();
  message.clear_float_data();
  message.clear_double_data();
  message.clear_int32_data();
  message.clear_int64_data();
  message.clear_uint64_data();
  message.clear_string_data();
  message.clear_external_data();
  message.clear_data_location();
}

void PutHeader(TensorProto& message, const Array& array) {
  message.set_data_type(WriteDType(array.dtype));
  message.mutable_dims()->Add(array.shape.begin(), array.shape.end());
}

TensorProto TensorWriter::WriteDense(ir::TensorId id) {
  Array array = ir::ToArray(state_, id);
  auto message = Restore<TensorProto>(state_.tensors[id].notes);
  ClearArray(message);
  PutHeader(message, array);
  if (array.dtype == DType::kString) {
    for (const std::string_view text :
         UnpackStrings(array.data.bytes(), ElementCount(array.shape))) {
      message.add_string_data(text.data(), text.size());
    }
  } else {
    message.set_raw_data(std::to_string(payloads_.size()));
    payloads_.push_back(std::move(array.data));
  }
  return message;
}

proto::SparseTensorProto TensorWriter::WriteSparse(ir::TensorId id) {
  const ir::Tensor& tensor = state_.tensors[id];
  auto message = Restore<proto::SparseTensorProto>(tensor.notes);
  message.mutable_dims()->Assign(tensor.sizes.begin(), tensor.sizes.end());
  *message.mutable_values() = WriteDense(tensor.sparse->values);
  if (message.has_indices() && ElementCount(state_.tensors[tensor.sparse->indices].sizes) == 0) {
    message.clear_indices();
  } else {
    *message.mutable_indices() = WriteDense(tensor.sparse->indices);
  }
  return message;
}

void TensorWriter::Save(const google::protobuf::MessageLite& message, wire::Message kind,
                        const std::filesystem::path& path, uint64_t inline_limit) const {
  const std::string skeleton = Serialize(message);
  const std::vector<wire::Piece> whole =
      Resolve(skeleton, kind, [&](size_t index) { return InlineFields(payloads_.at(index)); });
  SideFiles side_files;
  if (TotalSize(whole) <= inline_limit) {
    WritePieces(path, whole, side_files);
    return;
  }
  const Layout layout = LayOut(payloads_);
  const std::string location = side_files.Add(path, path.stem().string(), ".data", layout.contents);
  const auto place = [&](size_t index) {
    const Storage& payload = payloads_.at(index);
    const std::optional<uint64_t> offset = layout.offsets[index];
    return offset ? ExternalFields(location, *offset, payload.size()) : InlineFields(payload);
  };
  WritePieces(path, Resolve(skeleton, kind, place), side_files);
}

}  // namespace gconv::onnx
