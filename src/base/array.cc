#include "base/array.h"

#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "base/error.h"
#include "base/multi_index.h"

namespace gconv {

Array GatherStrided(DType dtype, const std::byte* first, const Shape& shape,
                    std::span<const int64_t> strides) {
  const int64_t width = ByteWidth(dtype);
  const auto fill = [&](std::span<std::byte> target) {
    std::byte* next = target.data();
    ForEachIndex(shape, [&](const Shape& index) {
      next = std::copy_n(first + Dot(index, strides) * width, width, next);
    });
  };
  return {dtype, shape, Storage::Build(ElementCount(shape) * width, fill)};
}

Storage PackStrings(std::span<const std::string_view> strings) {
  std::string packed;
  for (const std::string_view text : strings) {
    const uint64_t length = text.size();
    packed.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
  }
  return Storage::Copy(AsBytes(packed));
}

std::vector<std::string_view> UnpackStrings(Bytes bytes, int64_t count) {
  std::vector<std::string_view> strings;
  uint64_t length = 0;
  while (bytes.size() >= sizeof(length)) {
    std::memcpy(&length, bytes.data(), sizeof(length));
    if (length > bytes.size() - sizeof(length)) {
      break;
    }
    strings.push_back(AsText(bytes.subspan(sizeof(length), length)));
    bytes = bytes.subspan(sizeof(length) + length);
  }
  if (!bytes.empty() || std::ssize(strings) != count) {
    Fail(ErrorCode::kBadFile, "a string tensor's bytes do not hold its {} strings", count);
  }
  return strings;
}

}  // namespace gconv
