#include "converters/safetensors/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <numeric>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "converters/safetensors/header.h"

namespace gconv::safetensors {
namespace {

constexpr size_t kPrefixSize = sizeof(uint64_t);
constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.
constexpr size_t kDataAlignment = 64;

struct Spelling {
  DType dtype;
  std::string_view name;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {DType::kBool, "BOOL"},
    {DType::kUInt8, "U8"},
    {DType::kUInt16, "U16"},
    {DType::kUInt32, "U32"},
    {DType::kUInt64, "U64"},
    {DType::kInt8, "I8"},
    {DType::kInt16, "I16"},
    {DType::kInt32, "I32"},
    {DType::kInt64, "I64"},
    {DType::kFloat8E4M3FN, "F8_E4M3"},
    {DType::kFloat8E4M3FNUZ, "F8_E4M3FNUZ"},
    {DType::kFloat8E5M2, "F8_E5M2"},
    {DType::kFloat8E5M2FNUZ, "F8_E5M2FNUZ"},
    {DType::kFloat8E8M0, "F8_E8M0"},
    {DType::kFloat16, "F16"},
    {DType::kBFloat16, "BF16"},
    {DType::kFloat32, "F32"},
    {DType::kFloat64, "F64"},
    {DType::kComplex64, "C64"},
});

const Spelling* FindSpelling(DType dtype) {
  const auto* found = std::ranges::find(kSpellings, dtype, &Spelling::dtype);
  return found == kSpellings.end() ? nullptr : found;
}

uint64_t HeaderLength(Bytes file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof(length));
  return length;
}

// The positions 0 to count - 1, in a stable order of `key(position)`.
template <typename Key>
std::vector<size_t> OrderBy(size_t count, const Key& key) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(key(i), i); });
  return order;
}

// Names and keys are those of JSON objects, so they must be UTF-8 and must not repeat.
void CheckText(const Header& header, ErrorCode code) {
  const auto check = [code](auto& seen, std::string_view what, std::string_view name) {
    if (!IsUtf8(name)) {
      Fail(code, "{} {} is not UTF-8, which safetensors requires", what, Quote(name));
    }
    if (!seen.insert(name).second) {
      Fail(code, "{} {} appears twice, which safetensors does not allow", what, Quote(name));
    }
  };
  std::unordered_set<std::string_view> names;
  for (const Record& record : header.records) {
    check(names, "the tensor name", record.name);
    if (record.name == kMetadataKey) {
      Fail(code, "safetensors reserves the name {}; rename that tensor", Quote(record.name));
    }
  }
  std::unordered_set<std::string_view> keys;
  for (const auto& [key, value] : header.metadata) {
    check(keys, "the metadata key", key);
    if (!IsUtf8(value)) {
      Fail(code, "the metadata under {} is not UTF-8, which safetensors requires", Quote(key));
    }
  }
}

Array ReadArray(const Record& record, const Storage& data) {
  const auto* spelling = std::ranges::find(kSpellings, record.dtype, &Spelling::name);
  if (spelling == kSpellings.end()) {
    Fail(ErrorCode::kUnsupported, "tensor {} has the dtype {}, which gconv cannot read",
         Quote(record.name), Quote(record.dtype));
  }
  const std::optional<int64_t> count = CheckedElementCount(record.shape);
  if (!count) {
    Fail(ErrorCode::kBadFile, "tensor {} has a shape that is too large", Quote(record.name));
  }
  const int64_t size = ByteCount(spelling->dtype, *count);
  if (record.end - record.begin != size) {
    Fail(ErrorCode::kBadFile, "tensor {} is {}, which takes {} bytes, but is given bytes {}..{}",
         Quote(record.name), ToString(spelling->dtype, record.shape), size, record.begin,
         record.end);
  }
  if (std::cmp_greater(record.end, data.size())) {
    Fail(ErrorCode::kBadFile,
         "tensor {} needs bytes {}..{} of the data, which has {}. Was the file cut short?",
         Quote(record.name), record.begin, record.end, data.size());
  }
  return {spelling->dtype, record.shape, data.Slice(record.begin, size)};
}

void CheckCoverage(const std::vector<Record>& records, size_t data_size) {
  const auto range = [&](size_t i) { return std::pair(records[i].begin, records[i].end); };
  const auto fail_at_hole = [](int64_t begin, uint64_t end) {
    Fail(ErrorCode::kBadFile, "bytes {}..{} of the data belong to no tensor", begin, end);
  };
  int64_t covered = 0;
  for (const size_t i : OrderBy(records.size(), range)) {
    if (records[i].begin < covered) {
      Fail(ErrorCode::kBadFile, "tensor {} overlaps another", Quote(records[i].name));
    }
    if (records[i].begin > covered) {
      fail_at_hole(covered, records[i].begin);
    }
    covered = records[i].end;
  }
  if (std::cmp_less(covered, data_size)) {
    fail_at_hole(covered, data_size);
  }
}

Record Describe(const NamedArray& tensor) {
  const Array& array = tensor.array;
  const Spelling* spelling = FindSpelling(array.dtype);
  if (spelling == nullptr) {
    Fail(ErrorCode::kUnsupported, "tensor {} is {}, a dtype that gconv cannot put in safetensors",
         Quote(tensor.name), DTypeName(array.dtype));
  }
  if (std::cmp_not_equal(array.data.size(), ByteCount(array.dtype, ElementCount(array.shape)))) {
    throw std::logic_error("an array's storage does not match its shape");
  }
  return {tensor.name, std::string(spelling->name), array.shape};
}

Storage EncodeHeader(const Header& header) {
  std::string text = PrintHeader(header);
  text.append((kDataAlignment - (kPrefixSize + text.size()) % kDataAlignment) % kDataAlignment,
              ' ');
  const uint64_t length = text.size();
  if (length > kLongestHeader) {
    Fail(ErrorCode::kUnsupported, "the header would take {} bytes, and safetensors allows {}",
         length, kLongestHeader);
  }
  text.insert(0, AsText(std::as_bytes(std::span(&length, 1))));
  return Storage::Copy(AsBytes(text));
}

}  // namespace

bool Recognizes(Bytes file) {
  return file.size() > kPrefixSize && HeaderLength(file) <= kLongestHeader &&
         AsText(file)[kPrefixSize] == '{';
}

bool Supports(DType dtype) {
  return FindSpelling(dtype) != nullptr;
}

Contents Read(const Storage& file) {
  const Storage start = Prefix(file, kPrefixSize + 1);
  if (!Recognizes(start.bytes())) {
    Fail(ErrorCode::kBadFile, "it does not start as a safetensors file does");
  }
  const uint64_t length = HeaderLength(start.bytes());
  const uint64_t data_start = kPrefixSize + length;
  if (data_start > file.size()) {
    Fail(ErrorCode::kBadFile, "the header needs {} bytes, but the file has {}. Was it cut short?",
         data_start, file.size());
  }
  Header header = ParseHeader(AsText(file.Slice(kPrefixSize, length).bytes()));
  CheckText(header, ErrorCode::kBadFile);

  const Storage data = file.Slice(data_start, file.size() - data_start);
  Contents contents = {.metadata = std::move(header.metadata)};
  for (const Record& record : header.records) {
    contents.tensors.push_back({record.name, ReadArray(record, data)});
  }
  CheckCoverage(header.records, data.size());
  return contents;
}

std::vector<Storage> Encode(const Contents& contents) {
  const std::vector<NamedArray>& tensors = contents.tensors;
  Header header = {.metadata = contents.metadata};
  std::ranges::transform(tensors, std::back_inserter(header.records), Describe);
  CheckText(header, ErrorCode::kUnsupported);

  std::vector<Storage> pieces(1);
  int64_t offset = 0;
  const auto widest_first = [&](size_t i) { return -BitWidth(tensors[i].array.dtype); };
  for (const size_t i : OrderBy(tensors.size(), widest_first)) {
    pieces.push_back(tensors[i].array.data);
    header.records[i].begin = offset;
    offset += static_cast<int64_t>(pieces.back().size());
    header.records[i].end = offset;
  }
  pieces[0] = EncodeHeader(header);
  return pieces;
}

}  // namespace gconv::safetensors
