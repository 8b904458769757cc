#include "files/zip.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/read_ahead.h"
#include "base/text.h"
#include "files/crc32.h"

// The records and their fields are those of PKWARE's APPNOTE.TXT, section 4.

namespace gconv {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kLocalNameLengthOffset = 26;
constexpr size_t kEndSize = 22;
constexpr size_t kEnd64Size = 56;
constexpr size_t kEnd64LocatorSize = 20;
constexpr size_t kMaxCommentSize = 0xffff;
constexpr uint16_t kZip64Field = 1;
constexpr uint32_t kSeeZip64Field = 0xffffffff;
constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kStoredCode = 0;
constexpr uint16_t kDeflatedCode = 8;

void CheckRoom(uint64_t needed, uint64_t left) {
  if (needed > left) {
    Fail(ErrorCode::kBadFile, "the zip file is damaged: a record needs {} bytes, and {} are left",
         needed, left);
  }
}

Storage Range(const Storage& file, uint64_t offset, uint64_t size) {
  CheckRoom(offset, file.size());
  CheckRoom(size, file.size() - offset);
  return file.Slice(offset, size);
}

// Reads forwards, and never past the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { Take(offset); }

  bool done() const { return rest_.empty(); }

  std::string_view Take(uint64_t count) {
    CheckRoom(count, rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <typename Number>
  Number Read() {
    Number number;
    std::memcpy(&number, AsBytes(Take(sizeof number)).data(), sizeof number);
    return number;
  }

  void Expect(std::string_view signature) {
    if (Take(signature.size()) != signature) {
      Fail(ErrorCode::kBadFile, "the zip file is damaged: a record is not where it should be");
    }
  }

 private:
  std::string_view rest_;
};

struct Directory {
  uint64_t count;
  uint64_t size;
  uint64_t offset;
};

size_t FindEnd(std::string_view file) {
  for (size_t comment = 0; comment <= kMaxCommentSize && kEndSize + comment <= file.size();
       ++comment) {
    const size_t offset = file.size() - kEndSize - comment;
    if (file.substr(offset).starts_with(kEnd) &&
        Cursor(file, offset + kEndSize - 2).Read<uint16_t>() == comment) {
      return offset;
    }
  }
  Fail(ErrorCode::kBadFile, "the zip file has no directory at its end. Was a download cut short?");
}

Directory FindDirectory(const Storage& file) {
  const size_t tail_size = std::min(file.size(), kEnd64LocatorSize + kEndSize + kMaxCommentSize);
  const Storage stored_tail = file.Slice(file.size() - tail_size, tail_size);
  const std::string_view tail = AsText(stored_tail.bytes());
  const size_t end = FindEnd(tail);
  if (end < kEnd64LocatorSize || !tail.substr(end - kEnd64LocatorSize).starts_with(kEnd64Locator)) {
    Cursor record(tail, end + 10);  // Past the signature and the fields about disks.
    return {record.Read<uint16_t>(), record.Read<uint32_t>(), record.Read<uint32_t>()};
  }
  Cursor locator(tail, end - kEnd64LocatorSize + 8);  // Past the signature and the disk.
  const Storage end64 = Range(file, locator.Read<uint64_t>(), kEnd64Size);
  Cursor record(AsText(end64.bytes()));
  record.Expect(kEnd64);
  record.Take(28);  // The record's size, versions, and the fields about disks.
  return {record.Read<uint64_t>(), record.Read<uint64_t>(), record.Read<uint64_t>()};
}

std::string_view FindZip64Field(Cursor extra) {
  while (!extra.done()) {
    const auto id = extra.Read<uint16_t>();
    const std::string_view field = extra.Take(extra.Read<uint16_t>());
    if (id == kZip64Field) {
      return field;
    }
  }
  return {};
}

Zip::Method MethodOf(uint16_t flags, uint16_t code) {
  if ((flags & kEncryptedFlag) != 0 || (code != kStoredCode && code != kDeflatedCode)) {
    return Zip::Method::kOther;
  }
  return code == kStoredCode ? Zip::Method::kStored : Zip::Method::kDeflated;
}

std::pair<std::string_view, Zip::Entry> ReadEntry(Cursor& directory) {
  directory.Expect(kDirectoryHeader);
  directory.Take(4);  // Versions.
  const auto flags = directory.Read<uint16_t>();
  const auto method = directory.Read<uint16_t>();
  directory.Take(4);  // Time and date.
  const auto checksum = directory.Read<uint32_t>();
  uint64_t packed_size = directory.Read<uint32_t>();
  uint64_t size = directory.Read<uint32_t>();
  const auto name_length = directory.Read<uint16_t>();
  const auto extra_length = directory.Read<uint16_t>();
  const auto comment_length = directory.Read<uint16_t>();
  directory.Take(8);  // Disk and attributes.
  uint64_t header_offset = directory.Read<uint32_t>();
  const std::string_view name = directory.Take(name_length);
  Cursor wide(FindZip64Field(Cursor(directory.Take(extra_length))));
  directory.Take(comment_length);
  for (uint64_t* field : {&size, &packed_size, &header_offset}) {
    if (*field == kSeeZip64Field) {
      *field = wide.Read<uint64_t>();
    }
  }
  const Zip::Method packing = MethodOf(flags, method);
  const bool stored = packing == Zip::Method::kStored;
  return {name, {header_offset, size, stored ? size : packed_size, checksum, packing}};
}

}  // namespace

std::optional<std::string> FirstEntryName(const Storage& file) {
  const Storage header = Prefix(file, kLocalHeaderSize);
  const std::string_view text = AsText(header.bytes());
  if (text.size() < kLocalHeaderSize || !text.starts_with(kLocalHeader)) {
    return std::nullopt;
  }
  const auto length = Cursor(text, kLocalNameLengthOffset).Read<uint16_t>();
  const Storage start = Prefix(file, kLocalHeaderSize + length);
  return std::string(AsText(start.bytes()).substr(kLocalHeaderSize));
}

Zip::Zip(Storage file) : file_(std::move(file)) {
  const Directory directory = FindDirectory(file_);
  directory_ = Range(file_, directory.offset, directory.size);
  Cursor records(AsText(directory_.bytes()));
  for (uint64_t i = 0; i < directory.count; ++i) {
    const auto [entry, added] = entries_.insert(ReadEntry(records));
    if (!added) {
      Fail(ErrorCode::kBadFile, "the zip file has two entries named {}", Quote(entry->first));
    }
    has_checksums_ |= entry->second.checksum != 0;
  }
}

const Zip::Entry& Zip::Find(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    Fail(ErrorCode::kBadFile, "the archive lacks {}", Quote(name));
  }
  return found->second;
}

Storage Zip::Packed(std::string_view name) const {
  const Entry& entry = Find(name);
  const Storage stored = Range(file_, entry.header_offset, kLocalHeaderSize + name.size());
  Cursor header(AsText(stored.bytes()));
  header.Expect(kLocalHeader);
  header.Take(kLocalNameLengthOffset - kLocalHeader.size());
  const auto name_length = header.Read<uint16_t>();
  const auto extra_length = header.Read<uint16_t>();
  if (name_length != name.size() || header.Take(name_length) != name) {
    Fail(ErrorCode::kBadFile, "the zip file is damaged: {} is not where it should be", Quote(name));
  }
  return Range(file_, entry.header_offset + stored.size() + extra_length, entry.packed_size);
}

Storage Zip::Open(std::string_view name) const {
  const Entry& entry = Find(name);
  if (entry.method != Method::kStored) {
    Fail(ErrorCode::kUnsupported,
         "{} is compressed or encrypted. Use the archive as PyTorch wrote it", Quote(name));
  }
  Storage content = Packed(name);
  if (!has_checksums_) {
    return content;
  }
  return CheckedBy(content, [content, checksum = entry.checksum, quoted = Quote(name)] {
    ReadAhead input(content);
    uint32_t found = 0;
    for (size_t offset = 0; offset < content.size(); offset += kChunkSize) {
      found = Crc32(input.Peek(offset, kChunkSize), found);
    }
    if (found != checksum) {
      Fail(ErrorCode::kBadFile, "{} does not match its checksum. Copy or download the file again",
           quoted);
    }
  });
}

}  // namespace gconv
