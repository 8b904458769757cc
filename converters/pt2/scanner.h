#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "converters/pt2/names.h"

namespace gconv::pt2 {

// Takes Python's tokens from the front of a text. What is not there is returned empty.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  std::string_view Take(size_t count) {
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  bool Accept(std::string_view text) {
    return rest_.starts_with(text) && !Take(text.size()).empty();
  }

  std::string_view Identifier() { return Take(IdentifierLength(rest_)); }

  // The longest run of the given characters.
  std::string_view Run(std::string_view characters) {
    return Take(std::min(rest_.find_first_not_of(characters), rest_.size()));
  }

  // Digits, with any fraction and exponent but no sign.
  std::string_view Number() {
    const std::string_view start = rest_;
    if (!Run(kDigits).empty()) {
      if (Accept(".")) {
        Run(kDigits);
      }
      if (Accept("e-") || Accept("e+")) {
        Run(kDigits);
      }
    }
    return start.substr(0, start.size() - rest_.size());
  }

  // What lies between single quotes. Escapes are not understood.
  std::optional<std::string_view> Quoted() {
    if (!rest_.starts_with('\'')) {
      return std::nullopt;
    }
    const size_t close = rest_.find('\'', 1);
    if (close == std::string_view::npos) {
      return std::nullopt;
    }
    return Take(close + 1).substr(1, close - 1);
  }

 private:
  static constexpr std::string_view kDigits = "0123456789";

  std::string_view rest_;
};

}  // namespace gconv::pt2
