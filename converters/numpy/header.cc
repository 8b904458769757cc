#include "converters/numpy/header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace gconv::numpy {
namespace {

constexpr int kNewestVersion = 3;
constexpr size_t kAlignment = 64;

std::string_view Take(std::string_view& file, size_t count) {
  if (count > file.size()) {
    Fail(ErrorCode::kBadFile, "its header ends too soon. Was a download cut short?");
  }
  return std::exchange(file, file.substr(count)).substr(0, count);
}

class DictParser {
 public:
  explicit DictParser(std::string_view text) : rest_(text) {}

  Header Parse() && {
    Header header;
    std::set<std::string_view> missing = {"descr", "fortran_order", "shape"};
    Require(Accept("{"));
    ForEachItem("}", [&] {
      const std::string_view key = String();
      Require(missing.erase(key) == 1 && Accept(":"));
      if (key == "descr") {
        header.descr = Descr();
      } else if (key == "shape") {
        header.shape = Sizes();
      } else {
        header.fortran_order = Accept("True");
        Require(header.fortran_order || Accept("False"));
      }
    });
    SkipSpace();
    Require(missing.empty() && rest_.empty());
    return header;
  }

 private:
  void Require(bool holds) const {
    if (!holds) {
      Fail(ErrorCode::kBadFile, "its header is damaged before {}", Quote(rest_.substr(0, 20)));
    }
  }

  void SkipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool Accept(std::string_view token) {
    SkipSpace();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  // The last item may have a comma too.
  template <typename ReadItem>
  void ForEachItem(std::string_view closer, const ReadItem& read) {
    while (!Accept(closer)) {
      read();
      if (!Accept(",")) {
        Require(Accept(closer));
        return;
      }
    }
  }

  std::string_view String() {
    const char quote = Accept("'") ? '\'' : '"';
    Require((quote == '\'' || Accept("\"")) && rest_.find(quote) != rest_.npos);
    const std::string_view text = Take(rest_, rest_.find(quote));
    rest_.remove_prefix(1);
    return text;
  }

  std::string_view Descr() {
    if (Accept("[")) {
      Fail(ErrorCode::kUnsupported, "it is a structured array. Save each field as an array");
    }
    return String();
  }

  Shape Sizes() {
    Shape shape;
    Require(Accept("("));
    ForEachItem(")", [&] {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      Require(error == std::errc() && std::ssize(shape) <= kMaxRank);
      rest_.remove_prefix(end - rest_.begin());
      Accept("L");  // Python 2's mark of a long integer.
    });
    if (!CheckedElementCount(shape)) {
      Fail(ErrorCode::kBadFile, "its shape {} is negative or too large", ToString(shape));
    }
    return shape;
  }

  std::string_view rest_;
};

}  // namespace

Header ReadHeader(std::string_view& file) {
  if (Take(file, kSignature.size()) != kSignature) {
    Fail(ErrorCode::kBadFile, "it is not a NumPy array");
  }
  const int version = static_cast<uint8_t>(Take(file, 2)[0]);
  if (version < 1 || version > kNewestVersion) {
    Fail(ErrorCode::kUnsupported, "it is of version {}, which gconv does not know", version);
  }
  uint32_t length = 0;
  const std::string_view field = Take(file, version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  std::memcpy(&length, field.data(), field.size());
  return DictParser(Take(file, length)).Parse();
}

std::string EncodeHeader(const Header& header) {
  std::string sizes;
  for (const int64_t size : header.shape) {
    sizes += Format("{}, ", size);
  }
  std::string dict = Format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({})}}", header.descr,
                            header.fortran_order ? "True" : "False", sizes);
  std::string start = std::string(kSignature) + '\1' + '\0';
  const size_t unpadded = start.size() + sizeof(uint16_t) + dict.size() + 1;
  dict.append(-unpadded % kAlignment, ' ').push_back('\n');
  const auto length = static_cast<uint16_t>(dict.size());
  return start.append(reinterpret_cast<const char*>(&length), sizeof length).append(dict);
}

}  // namespace gconv::numpy
