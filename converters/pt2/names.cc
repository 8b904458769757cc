#include "converters/pt2/names.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "ir/pytorch.h"

namespace gconv::pt2 {
namespace {

// A Python module whose functions may be called, if their names begin with `stem`.
struct Home {
  std::string_view module;
  std::string_view stem;
  std::string_view domain;
};

constexpr auto kHomes = std::to_array<Home>({
    {"torch.ops.higher_order", "", ir::kHigherOrderDomain},
    {"torch._functorch.predispatch", "", ir::kFunctorchDomain},
    {"torch", "sym_", ir::kPythonDomain},
    {"torch", "_sym_", ir::kPythonDomain},
    {"_operator", "", ir::kPythonDomain},
    {"math", "", ir::kPythonDomain},
});

// A library of one of these names would be mistaken for what gconv means by it.
constexpr std::array kReservedDomains = {ir::kOnnxDomain, ir::kPythonDomain, ir::kRegionDomain,
                                         ir::kHigherOrderDomain, ir::kFunctorchDomain};

// Removes and returns what follows the last dot.
std::string_view PopName(std::string_view& path) {
  const size_t dot = path.rfind('.');
  const std::string_view name = path.substr(dot + 1);
  path = path.substr(0, dot == std::string_view::npos ? 0 : dot);
  return name;
}

std::optional<ir::OpName> FindOperator(std::string_view path) {
  const std::string_view last = PopName(path);
  if (!IsIdentifier(last)) {
    return std::nullopt;
  }
  for (const Home& home : kHomes) {
    if (path == home.module && last.starts_with(home.stem)) {
      return ir::OpName{std::string(home.domain), std::string(last)};
    }
  }
  const std::string_view name = PopName(path);
  const std::string_view library = PopName(path);
  if (path != "torch.ops" || !IsIdentifier(library) || !IsIdentifier(name) ||
      std::ranges::count(kReservedDomains, library) > 0) {
    return std::nullopt;
  }
  return ir::OpName{std::string(library), std::string(name),
                    std::string(last == "default" ? "" : last)};
}

}  // namespace

size_t IdentifierLength(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto belongs = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
  };
  if (text.empty() || is_digit(text.front())) {
    return 0;
  }
  return std::ranges::find_if_not(text, belongs) - text.begin();
}

bool IsIdentifier(std::string_view text) {
  return !text.empty() && IdentifierLength(text) == text.size();
}

ir::OpName ParseTarget(std::string_view target) {
  std::optional<ir::OpName> op = FindOperator(target);
  if (!op) {
    Fail(ErrorCode::kUnsupported, "the graph calls {}, which gconv cannot keep as an operator",
         Quote(target));
  }
  return *std::move(op);
}

}  // namespace gconv::pt2
