#include "tests/fuzz/seal.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "archive/header.h"
#include "base/hash.h"
#include "files/crc32.h"
#include "schema/gmod_generated.h"

namespace gconv::fuzz {
namespace {

using archive::Header;

// The header's fields follow the magic number and the version, and its hash ends it.
constexpr size_t kFieldsOffset = 16;
constexpr size_t kHashOffset = kFieldsOffset + sizeof(Header);

template <typename Number>
std::string Encode(size_t value) {
  const auto number = static_cast<Number>(value);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Vectors of 64-bit numbers need not be aligned.
uint64_t NumberAt(const flatbuffers::Vector<uint64_t>& numbers, size_t position) {
  uint64_t number = 0;
  std::memcpy(&number, numbers.Data() + position * sizeof number, sizeof number);
  return number;
}

// `index` is a copy of the one in `file`, so that no hash is written over what is being read.
void SealChunks(const std::vector<uint8_t>& index, size_t index_offset, std::string& file) {
  flatbuffers::Verifier verifier(index.data(), index.size());
  if (!schema::VerifyIndexBuffer(verifier) || !schema::GetIndex(index.data())->storages()) {
    return;
  }
  const std::string_view body(file.data(), index_offset);
  for (const schema::Storage* storage : *schema::GetIndex(index.data())->storages()) {
    const auto* hashes = storage->hashes();
    const auto* ends = storage->ends();
    uint64_t start = 0;
    for (size_t i = 0; hashes != nullptr && i < hashes->size(); ++i) {
      const uint64_t end = ends != nullptr && i < ends->size()
                               ? NumberAt(*ends, i)
                               : std::min(start + kChunkSize, storage->size());
      const uint64_t offset = storage->offset() + start;
      if (offset > body.size() || end <= start) {
        start = end;
        continue;
      }
      const size_t place = index_offset + (hashes->Data() - index.data()) + i * sizeof(uint64_t);
      const uint64_t hash = Hash(AsBytes(body.substr(offset, end - start)));
      std::memcpy(&file[place], &hash, sizeof hash);
      start = end;
    }
  }
}

}  // namespace

std::pair<std::string_view, std::string_view> SplitFirstPart(std::string_view input) {
  const size_t end = input.find(kSeparator);
  return {input.substr(0, end), end == input.npos ? "" : input.substr(end + kSeparator.size())};
}

std::string SealSafetensors(std::string_view input) {
  const auto [header, data] = SplitFirstPart(input);
  return header.size() == input.size()
             ? std::string(input)
             : Encode<uint64_t>(header.size()).append(header).append(data);
}

std::string SealZip(std::string_view input) {
  if (input.find(kSeparator) == input.npos) {
    return std::string(input);
  }
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  std::string file;
  std::string directory;
  size_t count = 0;
  for (; !input.empty(); ++count) {
    const auto [name, after_name] = SplitFirstPart(input);
    const auto [content, rest] = SplitFirstPart(after_name);
    const std::string size = Encode<uint32_t>(content.size());
    // From the version that is needed to the length of the extra field, both records are alike.
    std::string fields = zeros(10) + Encode<uint32_t>(Crc32(AsBytes(content)));
    fields.append(size).append(size).append(Encode<uint16_t>(name.size())).append(zeros(2));
    directory.append("PK\1\2").append(zeros(2)).append(fields).append(zeros(10));
    directory.append(Encode<uint32_t>(file.size())).append(name);
    file.append("PK\3\4").append(fields).append(name).append(content);
    input = rest;
  }
  return file + directory + "PK\5\6" + zeros(4) + Encode<uint16_t>(count) +
         Encode<uint16_t>(count) + Encode<uint32_t>(directory.size()) +
         Encode<uint32_t>(file.size()) + zeros(2);
}

std::string SealArchive(std::string_view input) {
  std::string file(input);
  if (file.size() < archive::kHeaderSize) {
    return file;
  }
  Header header;
  std::memcpy(&header, &AsBytes(file)[kFieldsOffset], sizeof header);
  if (header.index_offset >= archive::kHeaderSize && header.index_offset < file.size()) {
    const std::string_view index = std::string_view(file).substr(header.index_offset);
    if (header.decoded_index_size == 0) {
      SealChunks({index.begin(), index.end()}, header.index_offset, file);
    }
    header.index_size = index.size();
    header.index_hash = Hash(AsBytes(index));
  }
  std::memcpy(&file[kFieldsOffset], &header, sizeof header);
  const uint64_t hash = Hash(AsBytes(file).first(kHashOffset));
  std::memcpy(&file[kHashOffset], &hash, sizeof hash);
  return file;
}

}  // namespace gconv::fuzz
