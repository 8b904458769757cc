#include "converters/readable/tree/local_names.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"

namespace gconv::readable::tree {
namespace {

// A variable that more statements read stands for something of its own, and keeps its name.
constexpr size_t kMostReadersOfAReusedName = 2;
// The suffixes that are used again. Beyond those, each is new, which takes no search.
constexpr size_t kReusedSuffixes = 16;

// Linters take the first for a digit. The rest are global names.
constexpr auto kUnfitNames =
    std::to_array<std::string_view>({"l", "all", "any", "enumerate", "len", "max", "min", "nn",
                                     "pow", "range", "slice", "spread", "sum", "super"});

}  // namespace

LocalNames::LocalNames(const Call& call, std::unordered_map<size_t, NameHints> hints,
                       const IsReserved& is_reserved)
    : call_(call),
      variables_(call.variant->variables),
      hints_(std::move(hints)),
      is_reserved_(is_reserved) {}

Definition LocalNames::Apply(std::vector<Statement>& body) {
  CountReads(body, false);
  position_ = 0;
  Definition header = Header();
  NameAll(body, false);
  return header;
}

// A nested function may be called at any time, so what it reads is never given up.
void LocalNames::CountReads(const std::vector<Statement>& statements, bool is_nested) {
  for (const Statement& statement : statements) {
    if (!statement.definition.empty()) {
      CountReads(statement.definition[0].body, true);
      continue;
    }
    const size_t position = is_nested ? kForever : ++position_;
    ForEachVariable(*statement.value, [&](auto&, size_t number) {
      Local& local = locals_[number];
      local.readers += local.last_read < position ? 1 : 0;
      local.last_read = std::max(local.last_read, position);
    });
    CountReads(statement.block, is_nested);
  }
}

Definition LocalNames::Header() {
  if (!call_.path.empty()) {
    Definition header{.parameters = {{"self"}}};
    for (const Argument& argument : call_.arguments) {
      const std::string usual(1, "xyz"[std::min<size_t>(header.parameters.size() - 1, 2)]);
      const std::string name = FreeName(argument.parameter.empty() ? usual : argument.parameter);
      header.parameters.push_back({Give(argument.variable, name)});
    }
    return header;
  }
  const Definition& header = call_.variant->header;
  for (const Parameter& parameter : header.parameters) {
    taken_until_[parameter.name] = kForever;
  }
  for (const Statement& statement : header.body) {
    for (const Expression& target :
         Items(statement.target ? *statement.target : *statement.value)) {
      taken_until_[target.text] = kForever;
    }
  }
  for (size_t number = 0; number < variables_.size(); ++number) {
    if (const Variable& variable = variables_[number]; !variable.name.empty()) {
      Give(number, variable.name);
      taken_until_[variable.name] = variable.is_input ? taken_until_[variable.name] : kForever;
    }
  }
  return header;
}

void LocalNames::NameAll(std::vector<Statement>& statements, bool in_loop) {
  const auto rename = [&](Expression& code) {
    ForEachVariable(code,
                    [&](Expression& each, size_t number) { each.text = locals_[number].name; });
  };
  for (Statement& statement : statements) {
    if (!statement.definition.empty()) {
      NameNested(statement);
      ForEachPart(statement, rename);
      continue;
    }
    ++position_;
    if (statement.target) {
      ForEachVariable(*statement.target, [&](auto&, size_t number) {
        if (locals_[number].name.empty()) {
          Give(number, Choose(number, *statement.value, in_loop));
        }
      });
      rename(*statement.target);
    }
    rename(*statement.value);
    NameAll(statement.block, in_loop || statement.kind == Statement::Kind::kFor);
  }
  std::erase_if(statements,
                [](const Statement& each) { return each.target && each.target == each.value; });
}

// Its target is the function's own name.
void LocalNames::NameNested(Statement& statement) {
  const auto name = [&](size_t number) {
    Local& local = locals_[number];
    const std::string hint = (local.readers == 0 ? "_" : "") + variables_[number].hint;
    local.last_read = kForever;
    return local.name.empty() ? Give(number, FreeName(hint)) : local.name;
  };
  for (Definition& nested : statement.definition) {
    nested.name = name(*NumberOfVariable(nested.name));
    for (Parameter& parameter : nested.parameters) {
      parameter.name = name(*NumberOfVariable(parameter.name));
    }
    std::ranges::for_each(nested.body, [&](Statement& inner) { NameNested(inner); });
  }
  std::ranges::for_each(statement.block, [&](Statement& inner) { NameNested(inner); });
  if (statement.target) {
    ForEachVariable(*statement.target, [&](auto&, size_t number) { name(number); });
  }
}

std::string LocalNames::Choose(size_t number, const Expression& value, bool in_loop) {
  const Variable& variable = variables_[number];
  const NameHints& hints = hints_[number];
  const std::string& hint = hints.module.empty() ? variable.hint : hints.module;
  if (locals_[number].readers == 0) {
    return FreeName("_" + hint);
  }
  // It takes over from the operand that it is a later form of, which is usually the first.
  std::string reused;
  bool is_first = true;
  ForEachVariable(value, [&](auto&, size_t operand) {
    const Local& local = locals_[operand];
    const bool is_alike = std::exchange(is_first, false) && !variable.kind.empty() &&
                          variables_[operand].kind == variable.kind &&
                          local.readers <= kMostReadersOfAReusedName;
    if (reused.empty() && (in_loop || is_alike) && IsFree(local.name)) {
      reused = local.name;
    }
  });
  if (!hints.parameter.empty() && IsFree(hints.parameter) && (reused.empty() || !in_loop)) {
    return FreeName(hints.parameter);
  }
  return reused.empty() ? FreeName(hint) : reused;
}

bool LocalNames::IsFree(const std::string& name) const {
  const auto found = taken_until_.find(name);
  return found == taken_until_.end() || found->second <= position_;
}

std::string LocalNames::FreeName(const std::string& hint) {
  std::string base = (hint.starts_with('_') ? "_" : "") + Lowercase(CleanName(hint, "value"));
  if (IsKeyword(base) || is_reserved_(base) || std::ranges::count(kUnfitNames, base) > 0) {
    base += "_";
  }
  std::string name = base;
  for (size_t suffix = 2; !IsFree(name); ++suffix) {
    name = Format("{}{}{}", base, base.ends_with('_') ? "" : "_",
                  suffix <= kReusedSuffixes ? suffix : kReusedSuffixes + ++overflow_);
  }
  return name;
}

const std::string& LocalNames::Give(size_t number, std::string name) {
  Local& local = locals_[number];
  taken_until_[name] = std::max(local.last_read, position_ + 1);
  return local.name = std::move(name);
}

std::string LocalNames::Unused(const std::string& hint) const {
  std::string name = Lowercase(CleanName(hint, "layer"));
  while (taken_until_.contains(name) || IsKeyword(name) || is_reserved_(name) ||
         std::ranges::count(kUnfitNames, name) > 0) {
    name += "_";
  }
  return name;
}

}  // namespace gconv::readable::tree
