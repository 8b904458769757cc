#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace gconv::readable {

// A fault at one byte of some text. Whoever holds the text catches this, and says where that is.
class SourceError : public Error {
 public:
  SourceError(size_t offset, const std::string& reason)
      : Error(ErrorCode::kBadFile, reason), offset_(offset) {}

  // The line and column, the reason, and then the line itself over a caret.
  std::string Describe(std::string_view text) const;

 private:
  size_t offset_;
};

template <typename... Args>
[[noreturn]] void FailAt(size_t offset, fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw SourceError(offset, Format(pattern, std::forward<Args>(arguments)...));
}

}  // namespace gconv::readable
