#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/storage.h"

// Edits ONNX's messages in protobuf's encoding, so that tensors' bytes never pass through protobuf.
// Malformed bytes throw kBadFile.

namespace gconv::onnx::wire {

// The messages that may hold a tensor.
enum class Message {
  kModel,
  kTrainingInfo,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor,
};

// The numbers of the fields of a tensor whose encoding is its elements' bytes.
enum class PayloadField : uint32_t { kFloatData = 4, kRawData = 9, kDoubleData = 10 };

struct Payload {
  PayloadField field = PayloadField::kRawData;
  std::vector<Bytes> runs;  // None is empty. Nearly every writer makes just one.
};

struct SplitTensor {
  std::string rest;  // Every other field.
  Payload payload;
};

SplitTensor Split(Bytes tensor);

// What precedes `size` bytes of raw data in a tensor.
std::string RawDataHeader(uint64_t size);

// A part of a serialised message: bytes that it owns, then bytes that it shares with a storage.
struct Piece {
  std::string head;
  Storage tail;

  uint64_t size() const { return head.size() + tail.size(); }
};

// Replaces each tensor within `message`, and corrects the lengths around it. No tail is read. A
// model's training information is left alone.
std::vector<Piece> Splice(Bytes message, Message kind, const std::function<Piece(Bytes)>& replace);

// Splice, for replacements that share nothing.
std::string Rewrite(Bytes message, Message kind, const std::function<std::string(Bytes)>& replace);

// A tensor's elements, as a slice of a file.
struct StoredPayload {
  PayloadField field;
  Storage bytes;
};

// The message that `file` holds, without reading the elements of its tensors. Those are added to
// `payloads`, and a tensor's raw data is then its position there, in decimal digits. A model's
// training information is left alone.
std::string ExtractPayloads(const Storage& file, Message kind,
                            std::vector<StoredPayload>& payloads);

// Whether the fields that `file` starts with are a model's.
bool StartsLikeModel(const Storage& file);

}  // namespace gconv::onnx::wire
