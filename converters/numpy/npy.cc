#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "converters/numpy/header.h"
#include "converters/numpy/numpy.h"

namespace gconv::numpy {
namespace {

struct Code {
  std::string_view text;
  DType dtype;
};

constexpr auto kCodes = std::to_array<Code>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

// An element is a few words: a number, the parts of a complex one, or a string's characters, which
// are bytes or UTF-32 and are padded with zeros.
struct Element {
  DType dtype;
  size_t word_size;
  size_t words;

  size_t size() const { return word_size * words; }
};

Element ParseDescr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const auto* row = std::ranges::find(kCodes, code, &Code::text); row != kCodes.end()) {
    const size_t words = KindOf(row->dtype) == DTypeKind::kComplex ? 2 : 1;
    return {row->dtype, ByteWidth(row->dtype) / words, words};
  }
  if (uint32_t length = 0;
      (code.starts_with('S') || code.starts_with('U')) &&
      std::from_chars(code.begin() + 1, code.end(), length).ptr == code.end() && length > 0) {
    return {DType::kString, code[0] == 'U' ? sizeof(char32_t) : 1, length};
  }
  if (code.starts_with('O')) {
    Fail(ErrorCode::kUnsupported,
         "it is a pickle of Python objects, which gconv does not read. Save arrays of numbers or "
         "of str, and several of them with numpy.savez");
  }
  Fail(ErrorCode::kUnsupported, "gconv does not read the dtype {}. Use safetensors", Quote(descr));
}

Storage SwapBytes(Bytes bytes, size_t word_size) {
  return Storage::Build(bytes.size(), [&](std::span<std::byte> swapped) {
    for (size_t offset = 0; offset < bytes.size(); offset += word_size) {
      std::ranges::reverse_copy(bytes.subspan(offset, word_size), &swapped[offset]);
    }
  });
}

// The bytes of each element are taken as one more axis.
Storage ToRowMajor(Bytes column_major, Shape shape, size_t element_size) {
  Shape strides;
  auto stride = static_cast<int64_t>(element_size);
  for (const int64_t size : shape) {
    strides.push_back(std::exchange(stride, stride * size));
  }
  shape.push_back(static_cast<int64_t>(element_size));
  strides.push_back(1);
  return GatherStrided(DType::kUInt8, column_major.data(), shape, strides).data;
}

std::string ToUtf8(Bytes utf32) {
  std::string text;
  for (size_t offset = 0; offset < utf32.size(); offset += sizeof(char32_t)) {
    uint32_t code = 0;
    std::memcpy(&code, &utf32[offset], sizeof code);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      Fail(ErrorCode::kBadFile, "a string holds {:#x}, which is no character", code);
    }
    const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    constexpr std::array<uint32_t, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
    text.push_back(static_cast<char>(kLeads[trailing] | code >> (6 * trailing)));
    for (int i = trailing - 1; i >= 0; --i) {
      text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3f)));
    }
  }
  return text;
}

std::u32string ToUtf32(std::string_view text) {
  if (!IsUtf8(text) || text.ends_with('\0')) {
    Fail(ErrorCode::kUnsupported, "NumPy has no place for the string {}. Use a folder of .pb files",
         Quote(text));
  }
  std::u32string characters;
  while (const std::optional<CodePoint> character = DecodeUtf8(text)) {
    characters.push_back(character->value);
    text.remove_prefix(character->length);
  }
  return characters;
}

Storage ReadStrings(Bytes bytes, const Element& element) {
  std::vector<std::string> strings;
  for (size_t offset = 0; offset < bytes.size(); offset += element.size()) {
    const Bytes padded = bytes.subspan(offset, element.size());
    std::string text = element.word_size == 1 ? std::string(AsText(padded)) : ToUtf8(padded);
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return PackStrings(std::vector<std::string_view>(strings.begin(), strings.end()));
}

std::vector<Storage> WithHeader(std::string descr, const Shape& shape, Storage data) {
  const std::string header = EncodeHeader({.descr = std::move(descr), .shape = shape});
  return {Storage::Copy(AsBytes(header)), std::move(data)};
}

std::vector<Storage> EncodeStrings(const Array& array) {
  std::vector<std::u32string> strings;
  size_t longest = 1;
  for (const std::string_view text : UnpackStrings(array.data.bytes(), ElementCount(array.shape))) {
    longest = std::max(longest, strings.emplace_back(ToUtf32(text)).size());
  }
  std::u32string padded;
  for (const std::u32string& text : strings) {
    padded.append(text).append(longest - text.size(), U'\0');
  }
  return WithHeader(Format("<U{}", longest), array.shape,
                    Storage::Copy(std::as_bytes(std::span(padded))));
}

}  // namespace

bool RecognizesNpy(Bytes file) {
  return AsText(file).starts_with(kSignature);
}

Array ReadNpy(const Storage& file) {
  std::string_view rest = AsText(file.bytes());
  const Header header = ReadHeader(rest);
  const Element element = ParseDescr(header.descr);
  if (rest.size() % element.size() != 0 ||
      std::cmp_not_equal(rest.size() / element.size(), ElementCount(header.shape))) {
    Fail(ErrorCode::kBadFile,
         "it should hold {} elements of {} bytes, but has {} bytes. Was a download cut short?",
         ElementCount(header.shape), element.size(), rest.size());
  }
  Storage data = file.Slice(file.size() - rest.size(), rest.size());
  if (header.descr.starts_with('>')) {
    data = SwapBytes(data.bytes(), element.word_size);
  }
  if (header.fortran_order && data.size() > 0) {
    data = ToRowMajor(data.bytes(), header.shape, element.size());
  }
  if (element.dtype == DType::kString) {
    data = ReadStrings(data.bytes(), element);
  }
  return {element.dtype, header.shape, std::move(data)};
}

std::vector<Storage> EncodeNpy(const Array& array) {
  if (array.dtype == DType::kString) {
    return EncodeStrings(array);
  }
  const auto* row = std::ranges::find(kCodes, array.dtype, &Code::dtype);
  if (row == kCodes.end()) {
    Fail(ErrorCode::kUnsupported, "NumPy has no {}. Use safetensors, or a folder of .pb files",
         DTypeName(array.dtype));
  }
  return WithHeader(Format("<{}", row->text), array.shape, array.data);
}

}  // namespace gconv::numpy
