#include "converters/readable/onnx/names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/format.h"
#include "converters/readable/syntax/lexer.h"

namespace gconv::readable::onnx {
namespace {

constexpr size_t kDeepestPath = 16;

// The first part of the path of every tensor that is an attribute rather than a weight.
constexpr std::string_view kConstants = "constants";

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

}  // namespace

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

std::string PathNamer::ClaimChild(const std::string& module, std::string_view name) {
  return ClaimPart(module.empty() ? "" : module + ".", name);
}

std::string PathNamer::ClaimModule(std::string_view name) {
  std::string path;
  for (const std::string_view part :
       name.empty() ? std::vector<std::string_view>() : Split(name, '.')) {
    const auto [child, added] = children_.try_emplace(Format("{}/{}", path, part));
    path = child->second =
        added ? ClaimChild(path, path.empty() ? CleanName(part, "layer") : std::string(part))
              : child->second;
  }
  return path;
}

std::string PathNamer::ClaimWeight(std::string_view name) {
  const size_t dot = Split(name, '.').size() > kDeepestPath ? name.npos : name.rfind('.');
  return ClaimChild(dot == name.npos ? "" : ClaimModule(name.substr(0, dot)), name.substr(dot + 1));
}

std::string PathExpression(std::string_view path) {
  std::string expression = "self";
  for (const std::string_view part : Split(path, '.')) {
    expression += IsDigit(part[0]) ? Format("[{}]", part) : Format(".{}", part);
  }
  return expression;
}

}  // namespace gconv::readable::onnx
