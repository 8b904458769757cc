#include "converters/readable/tree/layers.h"

#include <algorithm>

#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"

namespace gconv::readable::tree {

std::span<const Parameter> Layer::parameters() const {
  const Definition* constructor = FindMethod(*definition, "__init__");
  return constructor != nullptr ? std::span(constructor->parameters).subspan(1)
                                : std::span<const Parameter>();
}

Layers::Layers(std::string_view text) {
  const std::vector<Token> tokens = Tokenize(text);
  for (const Tokens statement : SplitStatements(tokens)) {
    if (statement[0].text == "class") {
      classes_.push_back(ParseModel(statement));
    }
  }
}

std::optional<Layer> Layers::Find(std::string_view name) const {
  std::string family(name);
  int64_t dims = 0;
  if (name.ends_with("1d") || name.ends_with("2d") || name.ends_with("3d")) {
    dims = std::exchange(family[family.size() - 2], 'N') - '0';
  }
  const auto found = std::ranges::find(classes_, family, &Class::name);
  return found == classes_.end() || name.ends_with("Nd") ? std::nullopt
                                                         : std::optional(Layer{&*found, dims});
}

std::string Layers::NameLike(std::string_view function) const {
  std::string letters(function);
  std::erase(letters, '_');
  for (const Class& each : classes_) {
    std::string name = each.name;
    if (name.ends_with("Nd") && letters.size() == name.size()) {
      name[name.size() - 2] = letters[name.size() - 2];
    }
    if (Lowercase(name) == letters) {
      return name;
    }
  }
  return "";
}

const Definition* FindMethod(const Class& owner, std::string_view name) {
  const auto found =
      std::ranges::find(owner.methods.rbegin(), owner.methods.rend(), name, &Definition::name);
  return found == owner.methods.rend() ? nullptr : &*found;
}

}  // namespace gconv::readable::tree
