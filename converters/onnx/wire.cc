#include "converters/onnx/wire.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/read_ahead.h"

namespace gconv::onnx::wire {
namespace {

// Protobuf's own limit. It also keeps regions within ir::kMaxNesting.
constexpr int kMaxDepth = 100;

struct Child {
  Message parent;
  uint32_t number;
  Message kind;
};

constexpr auto kChildren = std::to_array<Child>({
    {Message::kModel, 7, Message::kGraph},
    {Message::kModel, 25, Message::kFunction},
    {Message::kTrainingInfo, 1, Message::kGraph},
    {Message::kTrainingInfo, 2, Message::kGraph},
    {Message::kFunction, 7, Message::kNode},
    {Message::kFunction, 11, Message::kAttribute},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kGraph, 15, Message::kSparseTensor},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
    {Message::kAttribute, 10, Message::kTensor},
    {Message::kAttribute, 11, Message::kGraph},
    {Message::kAttribute, 22, Message::kSparseTensor},
    {Message::kAttribute, 23, Message::kSparseTensor},
    {Message::kSparseTensor, 1, Message::kTensor},
    {Message::kSparseTensor, 2, Message::kTensor},
});

enum class WireType : uint32_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
enum class Damage { kNone, kCutShort, kMalformed };

// What precedes a field's value: its tag, and then a varint for two of the wire types.
struct Header {
  uint32_t number = 0;
  WireType wire_type = WireType::kVarint;
  size_t tag_size = 0;
  size_t size = 0;
  uint64_t value_size = 0;  // 0 for a varint.
};

constexpr size_t kLongestHeader = 20;

struct Field : Header {
  Bytes whole;
  Bytes varint;  // The value itself, or the length of a delimited one.
  Bytes value;
};

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes.push_back(static_cast<char>(value | 0x80));
  }
  bytes.push_back(static_cast<char>(value));
  return bytes;
}

Damage ReadVarint(Bytes& bytes, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (bytes.empty()) {
      return Damage::kCutShort;
    }
    const auto byte = static_cast<uint64_t>(bytes.front());
    bytes = bytes.subspan(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      return Damage::kNone;
    }
  }
  return Damage::kMalformed;
}

// `bytes` has at least the header, and its message has `left` bytes from there on.
Damage ReadHeader(Bytes bytes, uint64_t left, Header& header) {
  const size_t given = bytes.size();
  uint64_t tag = 0;
  if (const Damage damage = ReadVarint(bytes, tag); damage != Damage::kNone) {
    return damage;
  }
  if (tag < 8 || tag > UINT32_MAX) {
    return Damage::kMalformed;
  }
  header.number = static_cast<uint32_t>(tag >> 3);
  header.wire_type = static_cast<WireType>(tag & 7);
  header.tag_size = given - bytes.size();

  uint64_t size = 0;
  if (header.wire_type == WireType::kVarint || header.wire_type == WireType::kDelimited) {
    if (const Damage damage = ReadVarint(bytes, size); damage != Damage::kNone) {
      return damage;
    }
    size = header.wire_type == WireType::kDelimited ? size : 0;
  } else if (header.wire_type == WireType::kFixed32 || header.wire_type == WireType::kFixed64) {
    size = header.wire_type == WireType::kFixed32 ? 4 : 8;
  } else {
    return Damage::kMalformed;
  }
  header.size = given - bytes.size();
  header.value_size = size;
  return size > left - header.size ? Damage::kCutShort : Damage::kNone;
}

Header TakeHeader(Bytes bytes, uint64_t left) {
  Header header;
  const Damage damage = ReadHeader(bytes, left, header);
  if (damage == Damage::kCutShort) {
    Fail(ErrorCode::kBadFile,
         "an ONNX message ends in the middle of a field. Was the download cut short?");
  }
  if (damage == Damage::kMalformed) {
    Fail(ErrorCode::kBadFile, "an ONNX message is damaged: it has bytes that are not a field");
  }
  return header;
}

Field TakeField(Bytes& bytes) {
  const Header header = TakeHeader(bytes, bytes.size());
  const Bytes whole = bytes.first(header.size + header.value_size);
  bytes = bytes.subspan(whole.size());
  return {header, whole, whole.first(header.size).subspan(header.tag_size),
          whole.subspan(header.size)};
}

void CheckDepth(int depth) {
  if (depth > kMaxDepth) {
    Fail(ErrorCode::kBadFile, "ONNX messages nest more than {} deep", kMaxDepth);
  }
}

std::optional<Message> ChildKind(Message parent, const Header& field) {
  const auto child = std::ranges::find_if(kChildren, [&](const Child& row) {
    return row.parent == parent && row.number == field.number;
  });
  const bool found = child != kChildren.end() && field.wire_type == WireType::kDelimited;
  return found ? std::optional(child->kind) : std::nullopt;
}

bool IsPayload(const Header& field) {
  switch (static_cast<PayloadField>(field.number)) {
    case PayloadField::kRawData:
      return field.wire_type == WireType::kDelimited;
    case PayloadField::kFloatData:
      return field.wire_type == WireType::kDelimited || field.wire_type == WireType::kFixed32;
    case PayloadField::kDoubleData:
      return field.wire_type == WireType::kDelimited || field.wire_type == WireType::kFixed64;
  }
  return false;
}

// Only the repeated fields may come in several runs.
void CheckFurtherRun(PayloadField first, const Header& next) {
  if (static_cast<PayloadField>(next.number) != first || first == PayloadField::kRawData) {
    Fail(ErrorCode::kBadFile, "a tensor gives its elements twice");
  }
}

class Skimmer {
 public:
  Skimmer(const Storage& file, std::vector<StoredPayload>& payloads)
      : file_(file), input_(file), payloads_(payloads) {}

  std::string ExtractPayloads(uint64_t at, uint64_t end, Message kind, int depth) {
    CheckDepth(depth);
    std::string kept;
    std::vector<Run> runs;
    PayloadField field = PayloadField::kRawData;
    while (at < end) {
      const Header header =
          TakeHeader(input_.Peek(at, std::min<uint64_t>(kLongestHeader, end - at)), end - at);
      const uint64_t value = at + header.size;
      const uint64_t next = value + header.value_size;
      if (const std::optional<Message> child = ChildKind(kind, header)) {
        kept += AsText(input_.Peek(at, header.tag_size));
        const std::string inner = ExtractPayloads(value, next, *child, depth + 1);
        kept.append(Varint(inner.size())).append(inner);
      } else if (kind != Message::kTensor || !IsPayload(header)) {
        kept += AsText(input_.Peek(at, next - at));
      } else if (header.value_size > 0) {
        if (!runs.empty()) {
          CheckFurtherRun(field, header);
        }
        field = static_cast<PayloadField>(header.number);
        runs.push_back({value, header.value_size});
      }
      at = next;
    }
    if (!runs.empty()) {
      const std::string reference = std::to_string(payloads_.size());
      payloads_.push_back({field, Gather(runs)});
      kept.append(RawDataHeader(reference.size())).append(reference);
    }
    return kept;
  }

 private:
  struct Run {
    uint64_t offset;
    uint64_t size;
  };

  Storage Gather(const std::vector<Run>& runs) {
    // A graph may have thousands of small constants, each not worth a read of its own later.
    constexpr uint64_t kLargestCopied = 256;
    if (runs.size() == 1 && (runs[0].size > kLargestCopied || !file_.on_demand())) {
      return file_.Slice(runs[0].offset, runs[0].size);
    }
    std::string joined;
    for (const auto& [offset, size] : runs) {
      joined += AsText(input_.Peek(offset, size));
    }
    return Storage::Copy(AsBytes(joined));
  }

  const Storage& file_;
  ReadAhead input_;
  std::vector<StoredPayload>& payloads_;
};

struct Edit {
  Bytes old;
  Piece replacement;
};

// Adds the edits that `message` needs, in order, and returns its size after them.
uint64_t PlanEdits(Bytes message, Message kind, const std::function<Piece(Bytes)>& replace,
                   int depth, std::vector<Edit>& edits) {
  CheckDepth(depth);
  if (kind == Message::kTensor) {
    edits.push_back({message, replace(message)});
    return edits.back().replacement.size();
  }
  uint64_t size = message.size();
  while (!message.empty()) {
    const Field field = TakeField(message);
    const std::optional<Message> child = ChildKind(kind, field);
    if (!child) {
      continue;
    }
    const size_t length_edit = edits.size();
    edits.push_back({field.varint});
    const uint64_t child_size = PlanEdits(field.value, *child, replace, depth + 1, edits);
    if (edits.size() == length_edit + 1) {
      edits.pop_back();
      continue;
    }
    edits[length_edit].replacement.head = Varint(child_size);
    size -= field.varint.size() + field.value.size();
    size += edits[length_edit].replacement.size() + child_size;
  }
  return size;
}

}  // namespace

SplitTensor Split(Bytes tensor) {
  SplitTensor split;
  Payload& payload = split.payload;
  while (!tensor.empty()) {
    const Field field = TakeField(tensor);
    if (!IsPayload(field)) {
      split.rest += AsText(field.whole);
    } else if (!field.value.empty()) {
      if (!payload.runs.empty()) {
        CheckFurtherRun(payload.field, field);
      }
      payload.field = static_cast<PayloadField>(field.number);
      payload.runs.push_back(field.value);
    }
  }
  return split;
}

std::string RawDataHeader(uint64_t size) {
  constexpr auto kNumber = static_cast<uint32_t>(PayloadField::kRawData);
  return Varint(kNumber << 3 | static_cast<uint32_t>(WireType::kDelimited)) + Varint(size);
}

std::vector<Piece> Splice(Bytes message, Message kind, const std::function<Piece(Bytes)>& replace) {
  std::vector<Edit> edits;
  PlanEdits(message, kind, replace, 0, edits);
  std::vector<Piece> pieces(1);
  const std::byte* next = message.data();
  for (Edit& edit : edits) {
    pieces.back().head.append(AsText({next, edit.old.data()})).append(edit.replacement.head);
    next = edit.old.data() + edit.old.size();
    if (edit.replacement.tail.size() > 0) {
      pieces.back().tail = std::move(edit.replacement.tail);
      pieces.emplace_back();
    }
  }
  pieces.back().head += AsText({next, message.data() + message.size()});
  return pieces;
}

std::string Rewrite(Bytes message, Message kind, const std::function<std::string(Bytes)>& replace) {
  std::vector<Piece> pieces = Splice(message, kind, [&](Bytes old) { return Piece{replace(old)}; });
  return std::move(pieces.front().head);
}

std::string ExtractPayloads(const Storage& file, Message kind,
                            std::vector<StoredPayload>& payloads) {
  return Skimmer(file, payloads).ExtractPayloads(0, file.size(), kind, 0);
}

bool StartsLikeModel(const Storage& file) {
  constexpr uint32_t kIrVersion = 1;
  constexpr uint32_t kModelVersion = 5;
  constexpr uint32_t kGraph = 7;
  bool has_version = false;
  bool has_graph = false;
  ReadAhead input(file);
  Header field;
  for (uint64_t at = 0; at < file.size() && !(has_version && has_graph);
       at += field.size + field.value_size) {
    const Damage damage = ReadHeader(input.Peek(at, kLongestHeader), file.size() - at, field);
    if (damage != Damage::kNone) {
      return has_version && damage == Damage::kCutShort;
    }
    const bool numeric = field.number == kIrVersion || field.number == kModelVersion;
    if (field.wire_type != (numeric ? WireType::kVarint : WireType::kDelimited)) {
      return false;
    }
    has_version |= field.number == kIrVersion;
    has_graph |= field.number == kGraph;
  }
  return has_version;
}

}  // namespace gconv::onnx::wire
