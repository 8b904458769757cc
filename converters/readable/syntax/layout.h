#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gconv::readable {

inline constexpr size_t kLineWidth = 100;
inline constexpr size_t kIndentWidth = 4;

// Code that may be broken across lines: `head`, the `items` with commas between, and `tail`. If
// there are items, the head ends with an opening bracket and the tail starts with its partner.
struct Code {
  std::string head;
  std::vector<Code> items;
  std::string tail;
  bool is_tuple = false;  // If so, a lone item has a comma after it.

  // The code with text put before and after it.
  Code Between(const std::string& before, const std::string& after = "") &&;
};

std::string OneLine(const Code& code);

// Lays `code` out within the line width where it can, and ends it with a newline.
std::string Lines(const Code& code, size_t indent);

struct Target {
  std::string variable;
  std::string annotation;  // Empty if it has none.

  std::string Text() const { return annotation.empty() ? variable : variable + ": " + annotation; }
};

// The lines of an assignment, or of `value` alone if there are no targets. With `unpack`, even one
// target is in a tuple. Annotations that do not fit in it go on lines of their own, just before.
std::string AssignmentLines(const std::vector<Target>& targets, bool unpack, Code value,
                            size_t indent);

}  // namespace gconv::readable
