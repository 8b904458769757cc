#include "converters/readable/syntax/source_error.h"

#include <algorithm>

#include "base/text.h"

namespace gconv::readable {
namespace {

// Unlike Escape, this gives one column a character, so that a caret lines up beneath it.
std::string Displayed(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<CodePoint> code = DecodeUtf8(text);
    const bool plain = code && code->value >= ' ' && code->value <= '~';
    shown += plain ? text[0] : text[0] == '\t' ? ' ' : '?';
    text.remove_prefix(code ? code->length : 1);
  }
  return shown;
}

}  // namespace

std::string SourceError::Describe(std::string_view text) const {
  constexpr size_t kContext = 100;
  const size_t offset = std::min(offset_, text.size());
  size_t line = 1;
  size_t start = 0;
  for (size_t i = 0; i < offset; ++i) {
    if (text[i] == '\n' || (text[i] == '\r' && text.substr(i + 1, 1) != "\n")) {
      ++line;
      start = i + 1;
    }
  }
  const std::string before = Displayed(text.substr(start, offset - start));
  const std::string lead = before.substr(before.size() - std::min(before.size(), kContext));
  const std::string_view after = text.substr(offset, kContext);
  return Format("line {}, column {}: {}\n  {}{}\n  {}^", line, before.size() + 1, what(), lead,
                Displayed(after.substr(0, after.find_first_of("\r\n"))),
                std::string(lead.size(), ' '));
}

}  // namespace gconv::readable
