#include "archive/header.h"

#include <bit>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/hash.h"

namespace gconv::archive {
namespace {

// The high bit, the line ending and the end-of-file mark all show a transfer as text.
constexpr std::array<char, 8> kMagic = {'\x89', 'G', 'M', 'O', 'D', '\r', '\n', '\x1a'};

struct StoredHeader {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  Header header;
  uint64_t hash = 0;
};

static_assert(sizeof(StoredHeader) == kHeaderSize &&
              std::has_unique_object_representations_v<StoredHeader>);

uint64_t HashOf(const StoredHeader& stored) {
  return Hash(std::as_bytes(std::span(&stored, 1)).first(offsetof(StoredHeader, hash)));
}

void CheckFileSize(const Header& header, uint64_t file_size) {
  const uint64_t end = header.index_offset + header.index_size;
  if (header.index_offset < kHeaderSize || header.index_offset % kAlignment != 0 ||
      end < header.index_offset) {
    Fail(ErrorCode::kBadFile, "the header puts an index of {} bytes at {}, where none can be",
         header.index_size, header.index_offset);
  }
  if (file_size < end) {
    Fail(ErrorCode::kBadFile, "the file has {} of its {} bytes. Was it cut short?", file_size, end);
  }
  if (file_size > end) {
    Fail(ErrorCode::kBadFile,
         "the file has {} bytes, but the archive ends after {}. Was it added to?", file_size, end);
  }
}

}  // namespace

bool ResemblesMagic(Bytes file) {
  const std::string_view start = AsText(file).substr(0, kMagic.size());
  size_t wrong = 0;
  for (size_t i = 0; i < start.size(); ++i) {
    wrong += start[i] == kMagic[i] ? 0 : 1;
  }
  return !start.empty() && wrong <= (start.size() == kMagic.size() ? 1 : 0);
}

std::array<std::byte, kHeaderSize> EncodeHeader(const Header& header) {
  StoredHeader stored = {.header = header};
  stored.hash = HashOf(stored);
  return std::bit_cast<std::array<std::byte, kHeaderSize>>(stored);
}

Header DecodeHeader(Bytes start, uint64_t file_size) {
  if (file_size < kHeaderSize) {
    Fail(ErrorCode::kBadFile,
         "the file has {} bytes, and a .gmod header alone takes {}. Was it cut short?", file_size,
         kHeaderSize);
  }
  if (!ResemblesMagic(start)) {
    Fail(ErrorCode::kBadFile, "it is not a .gmod file: it does not start with the magic number");
  }
  StoredHeader stored;
  std::memcpy(&stored, start.data(), sizeof(stored));
  // Before the version, so that damage is never taken for a newer format.
  if (stored.magic != kMagic || stored.hash != HashOf(stored)) {
    Fail(ErrorCode::kBadFile, "the header is damaged: its hash does not match. Fetch a new copy.");
  }
  if (stored.version != kFormatVersion) {
    Fail(ErrorCode::kUnsupported,
         "the file is in format version {}, and this gconv reads version {}. Upgrade gconv.",
         stored.version, kFormatVersion);
  }
  CheckFileSize(stored.header, file_size);
  return stored.header;
}

}  // namespace gconv::archive
