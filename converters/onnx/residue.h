#pragma once

#include <string>

#include <onnx/onnx_pb.h>

#include "base/error.h"
#include "base/storage.h"
#include "ir/notes.h"

// How a model round-trips without losing a field. The reader takes from each message what the IR
// models and keeps what is left, the residue, in the part's notes. The writer starts from the
// residue and puts every modelled field over it. Where the IR's form of a field would not give back
// the same bytes, the original stays in the residue, and is used only while it still means what the
// IR says.

namespace gconv::onnx {

namespace proto = gconv_onnx;

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;
using Entries = Repeated<proto::StringStringEntryProto>;

// Throws kBadFile, with `what` as its subject.
void ParseInto(google::protobuf::MessageLite& message, Bytes bytes, std::string_view what);

template <typename Message>
Message Parse(Bytes bytes, std::string_view what) {
  Message message;
  ParseInto(message, bytes, what);
  return message;
}

// Throws kUnsupported if the message is too large for protobuf.
std::string Serialize(const google::protobuf::MessageLite& message);

// Takes a text field, unless it is empty: being present and empty is for the residue to record.
template <typename Message>
std::string TakeText(Message& message, const std::string& (Message::*get)() const,
                     void (Message::*clear)()) {
  std::string text = (message.*get)();
  if (!text.empty()) {
    (message.*clear)();
  }
  return text;
}

template <typename Message>
void PutText(Message& message, const std::string& (Message::*get)() const,
             std::string* (Message::*field)(), const std::string& text) {
  if ((message.*get)() != text) {
    *(message.*field)() = text;
  }
}

template <typename Message>
std::string TakeName(Message& message) {
  return TakeText(message, &Message::name, &Message::clear_name);
}

template <typename Message>
void PutName(Message& message, const std::string& name) {
  PutText(message, &Message::name, &Message::mutable_name, name);
}

ir::Properties TakeMetadata(Entries& entries);
void PutMetadata(Entries& entries, const ir::Properties& metadata);

template <typename Message>
concept HasDoc = requires(Message message) { message.doc_string(); };
template <typename Message>
concept HasMetadata = requires(Message message) { message.metadata_props(); };

// The last step in reading a message: whatever it still holds becomes the notes.
template <typename Message>
ir::Notes TakeNotes(Message& message) {
  ir::Notes notes;
  if constexpr (HasDoc<Message>) {
    notes.doc = TakeText(message, &Message::doc_string, &Message::clear_doc_string);
  }
  if constexpr (HasMetadata<Message>) {
    notes.metadata = TakeMetadata(*message.mutable_metadata_props());
  }
  notes.onnx_residue = Serialize(message);
  return notes;
}

// The first step in writing a message. A residue is untrusted, so the caller must set or clear
// every field that the IR models.
template <typename Message>
Message Restore(const ir::Notes& notes) {
  auto message = Parse<Message>(AsBytes(notes.onnx_residue), "its ONNX residue");
  if constexpr (HasDoc<Message>) {
    PutText(message, &Message::doc_string, &Message::mutable_doc_string, notes.doc);
  } else if (!notes.doc.empty()) {
    Fail(ErrorCode::kUnsupported, "ONNX has no place for its doc string");
  }
  if constexpr (HasMetadata<Message>) {
    PutMetadata(*message.mutable_metadata_props(), notes.metadata);
  } else if (!notes.metadata.empty()) {
    Fail(ErrorCode::kUnsupported, "ONNX has no place for its metadata");
  }
  return message;
}

}  // namespace gconv::onnx
