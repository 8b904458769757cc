#include "converters/readable/syntax/layout.h"

#include <utility>

#include "base/ranges.h"
#include "base/text.h"

namespace gconv::readable {
namespace {

std::string JoinItems(const Code& code) {
  const auto items = MapTo<std::string>(code.items, OneLine);
  return Join(items, ", ") + (code.is_tuple && items.size() == 1 ? "," : "");
}

std::string LinesBefore(const Code& code, size_t indent, const std::string& separator) {
  const std::string margin(indent, ' ');
  const std::string items = JoinItems(code);
  const std::string line = margin + code.head + items + code.tail + separator;
  if (code.items.empty() || line.size() <= kLineWidth) {
    return line + "\n";
  }
  std::string lines = margin + code.head + "\n";
  if (const size_t inner = indent + kIndentWidth; inner + items.size() <= kLineWidth) {
    lines += std::string(inner, ' ') + items + "\n";
  } else {
    for (const Code& item : code.items) {
      lines += LinesBefore(item, inner, ",");
    }
  }
  return lines + margin + code.tail + separator + "\n";
}

}  // namespace

Code Code::Between(const std::string& before, const std::string& after) && {
  return {before + head, std::move(items), tail + after, is_tuple};
}

std::string OneLine(const Code& code) {
  return code.head + JoinItems(code) + code.tail;
}

std::string Lines(const Code& code, size_t indent) {
  return LinesBefore(code, indent, "");
}

std::string AssignmentLines(const std::vector<Target>& targets, bool unpack, Code value,
                            size_t indent) {
  const auto fits = [&](const std::string& left) {
    return indent + left.size() + std::string_view(" = ").size() + value.head.size() <= kLineWidth;
  };
  if (targets.size() == 1 && !unpack && fits(targets[0].Text())) {
    return Lines(std::move(value).Between(targets[0].Text() + " = "), indent);
  }
  std::string lines;
  Code variables;
  for (const Target& target : targets) {
    lines += target.annotation.empty() ? "" : Lines({target.Text()}, indent);
    variables.items.push_back({target.variable});
  }
  std::string left = OneLine(variables);
  if (targets.size() == 1 && unpack) {
    left = "(" + left + ",)";
  } else if (targets.size() > 1 && !fits(left)) {
    lines += Lines({"("}, indent);
    for (const Target& target : targets) {
      lines += Lines({target.variable + ","}, indent + kIndentWidth);
    }
    left = ")";
  }
  return lines + Lines(std::move(value).Between(left.empty() ? "" : left + " = "), indent);
}

}  // namespace gconv::readable
