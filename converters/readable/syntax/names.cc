#include "converters/readable/syntax/names.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/ranges.h"
#include "converters/readable/syntax/lexer.h"

namespace gconv::readable {
namespace {

constexpr size_t kLongestName = 56;

constexpr auto kReservedGlobals = std::to_array<std::string_view>(
    {"Opset", "default", "from_bits", "onnx_type", "self", "torch", "tuple"});

// Exporters name a value for the modules that it is in and its node, as in
// "/encoder/layer.3/attention/query/MatMul_output_0". Those that have an index, the innermost and
// the node are mostly enough to tell it from the rest.
std::string Abbreviate(std::string_view name) {
  const std::vector<std::string_view> parts = Split(name, '/');
  std::string brief;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i + 2 >= parts.size() || (!parts[i].empty() && IsDigit(parts[i].back()))) {
      const bool repeated =
          i + 1 < parts.size() && parts[i + 1].starts_with(Format("{}.", parts[i]));
      brief += repeated ? "" : Format("{}/", parts[i]);
    }
  }
  return brief;
}

}  // namespace

bool IsIndex(std::string_view text) {
  return !text.empty() && text.size() < 10 && std::ranges::all_of(text, IsDigit) &&
         (text == "0" || text[0] != '0');
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != text.npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string Lowercase(std::string text) {
  for (char& character : text) {
    character = IsLetter(character) ? static_cast<char>(character | 0x20) : character;
  }
  return text;
}

bool IsReservedGlobal(std::string_view word) {
  return std::ranges::count(kReservedGlobals, word) > 0;
}

std::string CleanName(std::string_view name, std::string_view fallback) {
  // The end of a long name says more than its start.
  name.remove_prefix(name.size() - std::min(name.size(), kLongestName));
  std::string clean;
  bool gap = false;
  for (const char character : name) {
    if (IsAlphanumeric(character)) {
      clean.append(gap && !clean.empty() ? "_" : "").push_back(character);
    }
    gap = !IsAlphanumeric(character);
  }
  if (clean.empty()) {
    return std::string(fallback);
  }
  return IsLetter(clean[0]) ? clean : Format("{}_{}", fallback, clean);
}

std::string Namer::Claim(const std::string& word) {
  const std::string base = IsKeyword(word) || IsReservedGlobal(word) ? word + "_" : word;
  std::string identifier = base;
  while (!taken_.insert(identifier).second) {
    identifier = Format("{}{}{}", base, base.ends_with('_') ? "" : "_", ++suffixes_[base] + 1);
  }
  return identifier;
}

std::string Namer::ClaimValue(std::string_view name, std::string_view fallback, bool used) {
  const std::string prefix = used ? "" : "_";
  const std::string default_name = Lowercase(CleanName(fallback, "value"));
  if (name.find('/') == name.npos) {
    return Claim(prefix + CleanName(name, default_name));
  }
  if (constexpr std::string_view kFirstOutput = "_output_0"; name.ends_with(kFirstOutput)) {
    name.remove_suffix(kFirstOutput.size());
  }
  const std::string brief = prefix + Lowercase(CleanName(Abbreviate(name), default_name));
  return Claim(taken_.contains(brief) ? prefix + Lowercase(CleanName(name, default_name)) : brief);
}

void NameNewValues(ir::Function& function, const std::vector<ir::ValueId>& unrecorded) {
  const auto hints = MapTo<std::string>(
      unrecorded, [&](ir::ValueId id) { return std::exchange(function.values[id].name, ""); });
  Namer namer;
  for (const ir::Value& value : function.values) {
    namer.Reserve(value.name);
  }
  for (size_t i = 0; i < unrecorded.size(); ++i) {
    function.values[unrecorded[i]].name = namer.Claim(hints[i]);
  }
}

}  // namespace gconv::readable
