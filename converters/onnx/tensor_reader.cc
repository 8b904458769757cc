#include "converters/onnx/tensor_reader.h"

#include <algorithm>
#include <string_view>

#include "base/dtype.h"
#include "base/text.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/tensor_writer.h"
#include "converters/onnx/types.h"

namespace gconv::onnx {
namespace {

using proto::TensorProto;
using wire::PayloadField;

// The ways that a tensor may hold its elements.
enum class Encoding { kNone, kExternal, kRaw, kFloat, kDouble, kInt32, kInt64, kUInt64, kString };

// The encoding that ONNX gives each dtype, besides raw bytes.
Encoding TypedEncoding(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64:
      return Encoding::kFloat;
    case DType::kFloat64:
    case DType::kComplex128:
      return Encoding::kDouble;
    case DType::kInt64:
      return Encoding::kInt64;
    case DType::kUInt32:
    case DType::kUInt64:
      return Encoding::kUInt64;
    case DType::kString:
      return Encoding::kString;
    default:
      return Encoding::kInt32;
  }
}

std::string Subject(const TensorProto& message) {
  return message.name().empty() ? "a tensor" : Format("tensor {}", Quote(message.name()));
}

Encoding FindEncoding(const TensorProto& message, DType dtype, const wire::StoredPayload* payload) {
  const auto holds = [&](PayloadField field) { return payload && payload->field == field; };
  const auto candidates = std::to_array<std::pair<Encoding, bool>>({
      {Encoding::kExternal, message.data_location() == TensorProto::EXTERNAL},
      {Encoding::kRaw, holds(PayloadField::kRawData)},
      {Encoding::kFloat, holds(PayloadField::kFloatData)},
      {Encoding::kDouble, holds(PayloadField::kDoubleData)},
      {Encoding::kInt32, !message.int32_data().empty()},
      {Encoding::kInt64, !message.int64_data().empty()},
      {Encoding::kUInt64, !message.uint64_data().empty()},
      {Encoding::kString, !message.string_data().empty()},
  });
  Encoding found = Encoding::kNone;
  for (const auto& [encoding, present] : candidates) {
    if (!present) {
      continue;
    }
    if (found != Encoding::kNone) {
      Fail(ErrorCode::kBadFile, "{} gives its elements twice", Subject(message));
    }
    const bool untyped = encoding == Encoding::kExternal || encoding == Encoding::kRaw;
    if (untyped ? dtype == DType::kString : encoding != TypedEncoding(dtype)) {
      Fail(ErrorCode::kBadFile, "{} holds its elements in a field that is not for {}",
           Subject(message), DTypeName(dtype));
    }
    found = encoding;
  }
  return found;
}

// The dtype and the shape, checked.
Array ReadHeader(const TensorProto& message) {
  Array array{ReadDType(message.data_type()), Shape(message.dims().begin(), message.dims().end())};
  if (message.data_type() <= 0) {
    Fail(ErrorCode::kBadFile, "{} has no dtype", Subject(message));
  }
  if (array.dtype == DType::kUndefined) {
    Fail(ErrorCode::kUnsupported, "{} has dtype {}, which this version of gconv does not know",
         Subject(message), message.data_type());
  }
  if (!CheckedElementCount(array.shape)) {
    Fail(ErrorCode::kBadFile, "{} has a shape that is negative or too large", Subject(message));
  }
  return array;
}

// Each number holds one element in its low bytes, or one byte of sub-byte elements.
template <typename Number>
Storage LowBytes(const google::protobuf::RepeatedField<Number>& numbers, DType dtype) {
  const size_t width = std::max<int64_t>(ByteWidth(dtype), 1);
  return Storage::Build(numbers.size() * width, [&](std::span<std::byte> bytes) {
    std::byte* next = bytes.data();
    for (const Number& number : numbers) {
      next = std::copy_n(reinterpret_cast<const std::byte*>(&number), width, next);
    }
  });
}

Storage Pack(const Repeated<std::string>& strings) {
  return PackStrings(std::vector<std::string_view>(strings.begin(), strings.end()));
}

}  // namespace

TensorReader::TensorReader(Storage file, ir::State& state, std::filesystem::path path)
    : file_(std::move(file)), state_(state), external_(std::move(path)) {}

void TensorReader::ParseFile(wire::Message kind, google::protobuf::MessageLite& message) {
  ParseInto(message, AsBytes(wire::ExtractPayloads(file_, kind, payloads_)), "the file");
}

ir::TensorId TensorReader::Read(TensorProto& message) {
  return Add(TakeArray(message), message);
}

ir::TensorId TensorReader::Read(proto::SparseTensorProto& message) {
  return AddSparse(Read(*message.mutable_values()), message);
}

ir::EntryId TensorReader::ReadWeight(TensorProto& message) {
  Array array = TakeArray(message);
  const std::string name = TakeName(message);
  return AddEntry(name, Add(std::move(array), message));
}

ir::EntryId TensorReader::ReadWeight(proto::SparseTensorProto& message) {
  TensorProto& values = *message.mutable_values();
  Array array = TakeArray(values);
  const std::string name = TakeName(values);
  return AddEntry(name, AddSparse(Add(std::move(array), values), message));
}

void TensorReader::Inline(Repeated<proto::TrainingInfoProto>& training) {
  uint64_t inlined = 0;
  const auto inline_tensor = [&](Bytes bytes) {
    auto tensor = Parse<TensorProto>(bytes, "a tensor");
    if (tensor.data_location() != TensorProto::EXTERNAL) {
      return std::string(AsText(bytes));
    }
    if (!wire::Split(bytes).payload.runs.empty()) {
      Fail(ErrorCode::kBadFile, "{} gives its elements twice", Subject(tensor));
    }
    tensor.clear_raw_data();
    const Array array = TakeArray(tensor);
    inlined += array.data.size();
    if (inlined > kMaxFileSize / 2) {
      Fail(ErrorCode::kUnsupported, "the training graphs hold more than 1 GB of external data");
    }
    PutHeader(tensor, array);
    tensor.set_raw_data(array.data.bytes().data(), array.data.size());
    return Serialize(tensor);
  };
  for (proto::TrainingInfoProto& info : training) {
    const std::string rewritten =
        wire::Rewrite(AsBytes(Serialize(info)), wire::Message::kTrainingInfo, inline_tensor);
    ParseInto(info, AsBytes(rewritten), "the training information");
  }
}

Array TensorReader::TakeArray(TensorProto& message) {
  Array array = ReadHeader(message);
  const int64_t count = ElementCount(array.shape);
  const auto size = static_cast<uint64_t>(ByteCount(array.dtype, count));
  const wire::StoredPayload* payload =
      message.has_raw_data() ? &payloads_.at(std::stoull(message.raw_data())) : nullptr;
  switch (FindEncoding(message, array.dtype, payload)) {
    case Encoding::kNone:
      break;
    case Encoding::kExternal:
      array.data =
          external_.Load(TakeMetadata(*message.mutable_external_data()), size, Subject(message));
      break;
    case Encoding::kRaw:
    case Encoding::kFloat:
    case Encoding::kDouble:
      array.data = payload->bytes;
      break;
    case Encoding::kInt32:
      array.data = LowBytes(message.int32_data(), array.dtype);
      break;
    case Encoding::kInt64:
      array.data = LowBytes(message.int64_data(), array.dtype);
      break;
    case Encoding::kUInt64:
      array.data = LowBytes(message.uint64_data(), array.dtype);
      break;
    case Encoding::kString:
      array.data = Pack(message.string_data());
      break;
  }

  const bool text = array.dtype == DType::kString;
  const uint64_t needed = text ? count : size;
  const uint64_t held = text ? message.string_data_size() : array.data.size();
  if (held != needed) {
    Fail(ErrorCode::kBadFile, "{} is {}, which needs {} {}, but it holds {}", Subject(message),
         ToString(array.dtype, array.shape), needed, text ? "strings" : "bytes", held);
  }
  ClearArray(message);
  return array;
}

ir::TensorId TensorReader::Add(Array array, TensorProto& message) {
  const ir::TensorId id = ir::AddTensor(state_, std::move(array));
  state_.tensors[id].notes = TakeNotes(message);
  return id;
}

ir::TensorId TensorReader::AddSparse(ir::TensorId values, proto::SparseTensorProto& message) {
  ir::Tensor tensor{.dtype = state_.tensors[values].dtype,
                    .sizes = Shape(message.dims().begin(), message.dims().end())};
  if (message.has_indices()) {
    tensor.sparse = {values, Read(*message.mutable_indices())};
    message.clear_indices();
  } else {
    // A tensor of zeros needs no indices. Blank ones in the residue record that it had none.
    tensor.sparse = {values, ir::AddTensor(state_, {DType::kInt64, {0}})};
    message.mutable_indices();
  }
  message.clear_values();
  message.clear_dims();
  tensor.notes = TakeNotes(message);
  return state_.tensors.Add(std::move(tensor));
}

ir::EntryId TensorReader::AddEntry(const std::string& name, ir::TensorId tensor) {
  const bool learned = IsFloat(state_.tensors[tensor].dtype);
  return state_.entries.Add({entry_names_.Claim(name), tensor,
                             learned ? ir::EntryKind::kParameter : ir::EntryKind::kBuffer});
}

}  // namespace gconv::onnx
