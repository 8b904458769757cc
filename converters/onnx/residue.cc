#include "converters/onnx/residue.h"

#include <algorithm>

#include "converters/onnx/onnx.h"

namespace gconv::onnx {
namespace {

ir::Properties ToProperties(const Entries& entries) {
  ir::Properties properties;
  for (const proto::StringStringEntryProto& entry : entries) {
    properties.emplace_back(entry.key(), entry.value());
  }
  return properties;
}

bool IsCanonicalEntry(const proto::StringStringEntryProto& entry) {
  return entry.has_key() && entry.has_value() && entry.unknown_fields().empty();
}

}  // namespace

void ParseInto(google::protobuf::MessageLite& message, Bytes bytes, std::string_view what) {
  if (bytes.size() > kMaxFileSize ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    Fail(ErrorCode::kBadFile, "{} is damaged: protobuf cannot parse it", what);
  }
}

std::string Serialize(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > kMaxFileSize) {
    Fail(ErrorCode::kUnsupported, "the model passes protobuf's limit of 2 GB without its weights");
  }
  return message.SerializeAsString();
}

ir::Properties TakeMetadata(Entries& entries) {
  ir::Properties metadata = ToProperties(entries);
  if (std::all_of(entries.begin(), entries.end(), IsCanonicalEntry)) {
    entries.Clear();
  }
  return metadata;
}

void PutMetadata(Entries& entries, const ir::Properties& metadata) {
  if (ToProperties(entries) == metadata) {
    return;
  }
  entries.Clear();
  for (const auto& [key, value] : metadata) {
    proto::StringStringEntryProto& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

}  // namespace gconv::onnx
