#include "converters/pt2/guards.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/scanner.h"
#include "ir/formula.h"

namespace gconv::pt2 {
namespace {

// Nothing if the size is unknown.
std::optional<std::string> TextOf(const ir::Dim& size) {
  if (const auto* text = std::get_if<std::string>(&size)) {
    return *text;
  }
  const auto* number = std::get_if<int64_t>(&size);
  return number != nullptr ? std::optional(std::to_string(*number)) : std::nullopt;
}

// Puts the sizes themselves in the place of the code that reads them from the arguments.
class Translator {
 public:
  Translator(const ir::Function& function, std::span<const ir::Datum> flat_arguments)
      : function_(function),
        flat_arguments_(ir::MakeList({flat_arguments.begin(), flat_arguments.end()})) {
    for (const ir::Parameter& parameter : function.signature->parameters) {
      AddPlace(nullptr, parameter.name, parameter.tree);
    }
    AddPlace(nullptr, "flat_args", flat_arguments_);  // As a strict export calls them.
  }

  std::optional<std::string> Translate(std::string_view guard) const {
    Scanner scanner(guard);
    std::string text;
    std::set<std::string> symbols;
    while (!scanner.done()) {
      const std::string_view word = scanner.Identifier();
      if (word != "L") {
        text += word.empty() ? scanner.Take(1) : word;
        continue;
      }
      const std::optional<std::string> size = NextSize(scanner);
      const std::optional<ir::Formula> formula = size ? ir::ParseFormula(*size) : std::nullopt;
      if (!formula) {
        return std::nullopt;
      }
      symbols.merge(SymbolsOf(*formula));
      text += Format("({})", *size);
    }
    const std::optional<ir::Formula> formula = ir::ParseFormula(text);
    if (!formula || !std::ranges::includes(symbols, SymbolsOf(*formula))) {
      return std::nullopt;
    }
    return ToString(*formula);
  }

 private:
  void AddPlace(const ir::Datum* parent, const std::string& key, const ir::Datum& tree) {
    places_.emplace(std::pair(parent, key), &tree);
    const auto* collection = tree.As<ir::Collection>();
    for (size_t i = 0; collection != nullptr && i < collection->items.size(); ++i) {
      const ir::Datum name =
          collection->keys.empty() ? static_cast<int64_t>(i) : collection->keys[i];
      if (const auto* number = name.As<int64_t>()) {
        AddPlace(&tree, std::to_string(*number), collection->items[i]);
      } else if (const auto* text = name.As<std::string>()) {
        AddPlace(&tree, *text, collection->items[i]);
      }
    }
  }

  const ir::Datum* FindPlace(const ir::Datum* parent, const std::string& key) const {
    const auto found = places_.find({parent, key});
    return found == places_.end() ? nullptr : found->second;
  }

  // Reads `['key']`, `[0]` or `.key`. The key is empty if none of them is next.
  static std::string NextKey(Scanner& scanner) {
    if (scanner.Accept(".")) {
      return std::string(scanner.Identifier());
    }
    if (!scanner.Accept("[")) {
      return {};
    }
    const std::optional<std::string_view> quoted = scanner.Quoted();
    const std::string_view key = quoted ? *quoted : scanner.Number();
    return std::string(scanner.Accept("]") ? key : "");
  }

  // Follows the keys after `L` to a leaf of the arguments, or to null.
  const ir::Datum* NextLeaf(Scanner& scanner) const {
    const std::string name = NextKey(scanner);
    const ir::Datum* tree = FindPlace(nullptr, name);
    if (tree == nullptr) {
      // The signature has `*args` as args_0, args_1 and so on, and `**kwargs` by their own names.
      const std::string key = NextKey(scanner);
      tree = FindPlace(nullptr, IsIdentifier(key) ? key : Format("{}_{}", name, key));
    }
    while (tree != nullptr && tree->Is<ir::Collection>()) {
      tree = FindPlace(tree, NextKey(scanner));
    }
    return tree;
  }

  std::optional<std::string> NextSize(Scanner& scanner) const {
    const ir::Datum* leaf = NextLeaf(scanner);
    if (leaf != nullptr && leaf->Is<int64_t>()) {
      return std::to_string(*leaf->As<int64_t>());
    }
    if (leaf == nullptr || !leaf->Is<ir::ValueId>()) {
      return std::nullopt;
    }
    const ir::Type& type = function_.values[*leaf->As<ir::ValueId>()].type;
    if (!type.shape) {
      return type.name.empty() ? std::nullopt : TextOf(type.name);
    }
    const std::string axis = scanner.Accept(".size()") ? NextKey(scanner) : "";
    for (size_t i = 0; i < type.shape->size(); ++i) {
      if (axis == std::to_string(i)) {
        return TextOf((*type.shape)[i]);
      }
    }
    return std::nullopt;
  }

  const ir::Function& function_;
  ir::Datum flat_arguments_;
  // Each part of the arguments, by the part that holds it and its key there.
  std::map<std::pair<const ir::Datum*, std::string>, const ir::Datum*> places_;
};

}  // namespace

std::vector<std::string> ReadGuards(const Json& guards_code, const ir::Function& function,
                                    std::span<const ir::Datum> flat_arguments) {
  const Translator translator(function, flat_arguments);
  std::vector<std::string> guards;
  for (const Json& code : guards_code.Items()) {
    std::optional<std::string> guard = translator.Translate(code.String());
    if (!guard) {
      Fail(ErrorCode::kUnsupported,
           "the guard {} is not plain arithmetic on the inputs' sizes. Export with static shapes",
           Quote(code.String()));
    }
    guards.push_back(*std::move(guard));
  }
  return guards;
}

}  // namespace gconv::pt2
