// The records that are written are those of PKWARE's APPNOTE.TXT, section 4. They are always in the
// Zip64 form, so that one form serves every size.

#include <algorithm>
#include <climits>
#include <cstdint>
#include <new>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <zlib.h>

#include "base/error.h"
#include "base/text.h"
#include "converters/numpy/numpy.h"
#include "files/zip.h"

namespace gconv::numpy {
namespace {

constexpr std::string_view kExtension = ".npy";

// Deflate can do no better.
constexpr uint64_t kGreatestRatio = 1032;

uint32_t Checksum(Bytes bytes, uint32_t so_far = 0) {
  const auto* first = reinterpret_cast<const Bytef*>(bytes.data());
  return bytes.empty() ? so_far : crc32_z(so_far, first, bytes.size());
}

// Whether `packed` inflates to just as many bytes as `target` has.
bool Inflate(Bytes packed, std::span<std::byte> target) {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(target.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<size_t>(packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<size_t>(target.size() - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && stream.total_out == target.size();
}

Storage Unpack(const Zip& zip, std::string_view name, const Zip::Entry& entry) {
  if (entry.method == Zip::Method::kStored) {
    return zip.Open(name);
  }
  if (entry.method != Zip::Method::kDeflated) {
    Fail(ErrorCode::kUnsupported, "it is encrypted, or compressed in a way that NumPy never is");
  }
  const Storage packed = zip.Packed(name);
  if (entry.size / kGreatestRatio > packed.size()) {
    Fail(ErrorCode::kBadFile, "its {} bytes cannot inflate to {}", packed.size(), entry.size);
  }
  return Storage::Build(entry.size, [&](std::span<std::byte> target) {
    if (!Inflate(packed.bytes(), target) || Checksum(target) != entry.checksum) {
      Fail(ErrorCode::kBadFile, "it is damaged. Copy or download the file again");
    }
  });
}

// Entries may overlap, and a small file could then ask for the same bytes without end.
void RequireDisjoint(const Zip& zip, size_t file_size) {
  for (const auto& [name, entry] : zip.entries()) {
    if (entry.packed_size > file_size) {
      Fail(ErrorCode::kBadFile, "the zip file is damaged: its entries are larger than it is");
    }
    file_size -= entry.packed_size;
  }
}

template <typename Number>
std::string Field(uint64_t value) {
  const auto number = static_cast<Number>(value);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

constexpr auto kU16 = Field<uint16_t>;
constexpr auto kU32 = Field<uint32_t>;
constexpr auto kU64 = Field<uint64_t>;

// Makes a zip file whose entries are stored.
class ZipEncoder {
 public:
  void Add(const std::string& name, const std::vector<Storage>& content) {
    uint32_t checksum = 0;
    uint64_t size = 0;
    for (const Storage& piece : content) {
      checksum = Checksum(piece.bytes(), checksum);
      size += piece.size();
    }
    const std::string both = kU16(kVersion) + kU16(kUtf8Flag) + kU16(/*method*/ 0) +
                             kU32(kFirstDate) + kU32(checksum) + kU32(kSeeZip64) + kU32(kSeeZip64) +
                             kU16(name.size());
    const std::string sizes = kU64(size) + kU64(size);
    const std::string local = Zip64Field(sizes);
    const std::string central = Zip64Field(sizes + kU64(size_));
    const std::string no_comment_disk_or_attributes(10, '\0');
    directory_ += "PK\1\2" + kU16(kVersion) + both + kU16(central.size()) +
                  no_comment_disk_or_attributes + kU32(kSeeZip64) + name + central;
    Append("PK\3\4" + both + kU16(local.size()) + name + local);
    pieces_.insert(pieces_.end(), content.begin(), content.end());
    size_ += size;
    ++count_;
  }

  std::vector<Storage> Finish() && {
    const std::string disks = kU32(0) + kU32(0);
    const std::string end64 = kU16(kVersion) + kU16(kVersion) + disks + kU64(count_) +
                              kU64(count_) + kU64(directory_.size()) + kU64(size_);
    Append(directory_);
    // NumPy knows a file with no arrays only by the plain record at its start.
    if (count_ > 0) {
      Append("PK\6\6" + kU64(end64.size()) + end64 + "PK\6\7" + kU32(0) + kU64(size_) + kU32(1));
    }
    const uint64_t fields = count_ > 0 ? kSeeZip64 : 0;
    Append("PK\5\6" + kU32(0) + kU16(fields) + kU16(fields) + kU32(fields) + kU32(fields) +
           kU16(0));
    return std::move(pieces_);
  }

 private:
  static constexpr uint16_t kVersion = 45;
  static constexpr uint16_t kUtf8Flag = 1 << 11;
  static constexpr uint32_t kFirstDate = 0x21 << 16;  // 1980-01-01, so that runs give equal files.
  static constexpr uint32_t kSeeZip64 = 0xffffffff;

  static std::string Zip64Field(const std::string& numbers) {
    return kU16(1) + kU16(numbers.size()) + numbers;
  }

  void Append(const std::string& bytes) {
    pieces_.push_back(Storage::Copy(AsBytes(bytes)));
    size_ += bytes.size();
  }

  std::vector<Storage> pieces_;
  uint64_t size_ = 0;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace

bool RecognizesNpz(Bytes file) {
  return AsText(file).starts_with("PK\3\4") || AsText(file).starts_with("PK\5\6");
}

std::vector<NamedArray> ReadNpz(const Storage& file) {
  const Zip zip(file);
  RequireDisjoint(zip, file.size());
  std::vector<NamedArray> arrays;
  for (const auto& member : zip.entries()) {
    const std::string_view name = member.first;
    if (!name.ends_with(kExtension)) {
      Fail(ErrorCode::kBadFile,
           "it is a zip file that holds {}, so numpy.savez did not write it. Save the tensors with "
           "that, or as safetensors",
           Quote(name));
    }
    arrays.push_back(
        {std::string(name.substr(0, name.size() - kExtension.size())),
         WithContext(Quote(name), [&] { return ReadNpy(Unpack(zip, name, member.second)); })});
  }
  return arrays;
}

std::vector<Storage> EncodeNpz(std::span<const NamedArray> arrays) {
  ZipEncoder zip;
  std::set<std::string_view> names;
  for (const NamedArray& named : arrays) {
    const std::string entry = named.name + std::string(kExtension);
    if (!names.insert(named.name).second || entry.size() > UINT16_MAX || !IsUtf8(entry) ||
        entry.find('\0') != entry.npos) {
      Fail(ErrorCode::kUnsupported,
           "the name {} is repeated, or is none for a zip file. Use a folder of .pb files",
           Quote(named.name));
    }
    zip.Add(entry, WithContext(Quote(named.name), [&] { return EncodeNpy(named.array); }));
  }
  return std::move(zip).Finish();
}

}  // namespace gconv::numpy
