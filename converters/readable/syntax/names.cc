#include "converters/readable/syntax/names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "converters/readable/syntax/lexer.h"

namespace gconv::readable {
namespace {

constexpr size_t kLongestName = 56;
constexpr size_t kDeepestPath = 16;

// The first part of the path of every tensor that is an attribute rather than a weight.
constexpr std::string_view kConstants = "constants";

constexpr auto kReservedGlobals = std::to_array<std::string_view>(
    {"Opset", "default", "from_bits", "onnx_type", "self", "torch", "tuple"});

constexpr auto kModuleAttributes = std::to_array<std::string_view>({"T_destination",
                                                                    "add_module",
                                                                    "apply",
                                                                    "bfloat16",
                                                                    "buffers",
                                                                    "call_super_init",
                                                                    "children",
                                                                    "compile",
                                                                    "cpu",
                                                                    "cuda",
                                                                    "double",
                                                                    "dump_patches",
                                                                    "eval",
                                                                    "extra_repr",
                                                                    "float",
                                                                    "forward",
                                                                    "half",
                                                                    "ipu",
                                                                    "load_state_dict",
                                                                    "modules",
                                                                    "mtia",
                                                                    "parameters",
                                                                    "requires_grad_",
                                                                    "share_memory",
                                                                    "state_dict",
                                                                    "to",
                                                                    "to_empty",
                                                                    "train",
                                                                    "training",
                                                                    "type",
                                                                    "xpu",
                                                                    "zero_grad"});
constexpr auto kModulePrefixes =
    std::to_array<std::string_view>({"_", "get_", "named_", "register_", "set_"});

bool IsAlphanumeric(char character) {
  return IsLetter(character) || IsDigit(character);
}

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

bool IsModuleAttribute(std::string_view word) {
  return std::ranges::count(kModuleAttributes, word) > 0 ||
         std::ranges::any_of(kModulePrefixes,
                             [&](auto prefix) { return word.starts_with(prefix); });
}

std::string EncodeName(std::string_view name) {
  // An operator's helper is told these two by keyword.
  const bool reserved = IsReservedGlobal(name) || name == "opset" || name == "outputs";
  if (IsIdentifier(name) && IsLetter(name[0]) && name.back() != '_' && !reserved) {
    return std::string(name);
  }
  std::string encoded;
  for (const char byte : name) {
    const bool plain = encoded.empty() ? IsLetter(byte) : IsAlphanumeric(byte);
    encoded += plain ? std::string(1, byte) : Format("_{:02x}", static_cast<uint8_t>(byte));
  }
  return encoded + "_";
}

std::optional<std::string> DecodeName(std::string_view identifier) {
  std::string name(identifier);
  if (identifier.ends_with('_')) {
    name.clear();
    for (size_t i = 0; i + 1 < identifier.size(); ++i) {
      auto byte = static_cast<uint8_t>(identifier[i]);
      if (byte == '_') {
        const std::string_view digits = identifier.substr(i + 1, 2);
        std::from_chars(digits.begin(), digits.end(), byte, 16);
        i += 2;
      }
      name += static_cast<char>(byte);
    }
  }
  return EncodeName(name) == identifier ? std::optional(name) : std::nullopt;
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
  const std::string stand_in = Lowercase(CleanName(fallback, "value"));
  if (name.find('/') == name.npos) {
    return Claim(prefix + CleanName(name, stand_in));
  }
  if (constexpr std::string_view kFirstOutput = "_output_0"; name.ends_with(kFirstOutput)) {
    name.remove_suffix(kFirstOutput.size());
  }
  const std::string brief = prefix + Lowercase(CleanName(Abbreviate(name), stand_in));
  return Claim(taken_.contains(brief) ? prefix + Lowercase(CleanName(name, stand_in)) : brief);
}

PathNamer::PathNamer() {
  namers_[""].Reserve(std::string(kConstants));
}

std::string PathNamer::ClaimPart(const std::string& parent, std::string_view part) {
  Namer& namer = namers_[parent];
  if (!parent.empty() && IsIndex(part)) {
    const std::string index = namer.Claim(std::string(part));
    return parent + (index == part ? index : namer.Claim("item_" + index));
  }
  const std::string clean = CleanName(part, "weight");
  // A suffix must not turn "get" into one of the module's own names, either.
  const bool clashes = IsModuleAttribute(clean) || IsModuleAttribute(clean + "_");
  return parent + namer.Claim(clashes ? "my_" + clean : clean);
}

std::string PathNamer::ClaimMethod(std::string_view name) {
  return ClaimPart("", CleanName(name, "function"));
}

std::string PathNamer::ClaimConstant(std::string_view name) {
  return ClaimPart(Format("{}.", kConstants), CleanName(name, "tensor"));
}

std::string PathNamer::ClaimWeight(std::string_view name) {
  std::vector<std::string_view> parts = Split(name, '.');
  if (parts.size() > kDeepestPath) {
    parts = {name};
  }
  std::string parent;
  for (const std::string_view part : std::span(parts).first(parts.size() - 1)) {
    const auto [child, added] = children_.try_emplace(Format("{}.{}", parent, part));
    if (added) {
      child->second = ClaimPart(parent, part) + ".";
    }
    parent = child->second;
  }
  return ClaimPart(parent, parts.back());
}

void NameNewValues(ir::Function& function, const std::vector<ir::ValueId>& unrecorded) {
  std::vector<std::string> wishes;
  wishes.reserve(unrecorded.size());
  for (const ir::ValueId id : unrecorded) {
    wishes.push_back(std::exchange(function.values[id].name, ""));
  }
  Namer namer;
  for (const ir::Value& value : function.values) {
    namer.Reserve(value.name);
  }
  for (size_t i = 0; i < unrecorded.size(); ++i) {
    function.values[unrecorded[i]].name = namer.Claim(wishes[i]);
  }
}

std::string PathExpression(std::string_view path) {
  std::string expression = "self";
  for (const std::string_view part : Split(path, '.')) {
    expression += IsDigit(part[0]) ? Format("[{}]", part) : Format(".{}", part);
  }
  return expression;
}

}  // namespace gconv::readable
