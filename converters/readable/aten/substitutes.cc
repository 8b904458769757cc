#include "converters/readable/aten/substitutes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::aten {
namespace {

using ir::CollectionKind;

// By CollectionKind.
constexpr auto kBases =
    std::to_array<std::string_view>({"list", "tuple", "set", "Fields", "typing.NamedTuple", ""});

bool HasFields(const ir::Collection& collection) {
  return collection.kind > CollectionKind::kDict;
}

// Part of the format: a call's keywords are matched by this.
std::string FieldName(const ir::Collection& collection, size_t position) {
  const auto* key = collection.keys[position].As<std::string>();
  const bool usable = key != nullptr && IsPlainIdentifier(*key) && !key->starts_with("field_") &&
                      (collection.kind != CollectionKind::kNamedTuple || !key->starts_with('_'));
  return usable ? *key : Format("field_{}", position);
}

std::string ClassName(std::string_view type_name) {
  std::string name = CleanName(type_name.substr(type_name.rfind('.') + 1), "Record");
  name[0] = static_cast<char>(name[0] & ~0x20);
  return IsTakenClassName(name) ? name + "Record" : name;
}

}  // namespace

std::optional<Code> SubstituteWriter::Construct(const ir::Collection& collection,
                                                const CustomPrinter& custom) {
  const bool built_in = collection.type_name.empty() || collection.type_name == "torch.Size" ||
                        collection.type_name == "collections.OrderedDict" ||
                        collection.type_name == "builtins.frozenset";
  if (!HasFields(collection) && built_in) {
    return std::nullopt;
  }
  const std::string outline = SkeletonText(
      HasFields(collection) ? collection : ir::Collection{collection.kind, collection.type_name});
  auto [known, added] = identifiers_.try_emplace(outline);
  if (added) {
    known->second = Define(collection, outline);
  }
  Code call{known->second + "(", {}, ")"};
  if (!HasFields(collection)) {
    call.items.push_back(ItemsCode(collection, custom));
  }
  for (size_t i = 0; HasFields(collection) && i < collection.items.size(); ++i) {
    call.items.push_back(
        DataCode(collection.items[i], custom).Between(FieldName(collection, i) + "="));
  }
  return call;
}

std::string SubstituteWriter::Define(const ir::Collection& collection, const std::string& outline) {
  std::string identifier = variables_.Claim(ClassName(collection.type_name));
  weights_.Put(subject::kClass, identifier, Record().Add("outline", outline));
  const std::string_view base = kBases.at(static_cast<size_t>(collection.kind));
  const std::string_view decorator = base.empty() ? "@dataclasses.dataclass\n" : "";
  std::string text =
      Format("{}class {}{}:", decorator, identifier, base.empty() ? "" : Format("({})", base));
  Names needs = Mentions(text);
  for (size_t i = 0; HasFields(collection) && i < collection.keys.size(); ++i) {
    text += Format("\n    {}: Any", FieldName(collection, i));
    needs.emplace("Any");
  }
  definitions_.push_back(
      {identifier, text + (text.ends_with(':') ? "\n    pass" : ""), std::move(needs)});
  return identifier;
}

std::optional<ir::Datum> SubstituteReader::Construct(const std::string& identifier,
                                                     const ir::Node& call, size_t offset) {
  auto [known, added] = outlines_.try_emplace(identifier);
  if (added) {
    const std::string text = weights_.Take(subject::kClass, identifier).Get("outline");
    known->second = text.empty() ? ir::Datum() : ReadStoredData(text, identifier);
  }
  if (!known->second.Is<ir::Collection>()) {
    return std::nullopt;
  }
  ir::Collection made = *known->second.As<ir::Collection>();
  if (!HasFields(made)) {
    const auto* items = call.inputs.size() == 1 ? call.inputs[0].As<ir::Collection>() : nullptr;
    if (items == nullptr || items->kind != made.kind || !call.attributes.empty()) {
      FailAt(offset, "`{}` takes one display of its items", identifier);
    }
    return ir::Collection{made.kind, made.type_name, items->keys, items->items};
  }
  if (call.inputs.size() + call.attributes.size() != made.items.size()) {
    FailAt(offset, "`{}` has {} fields", identifier, made.items.size());
  }
  for (size_t i = 0; i < made.items.size(); ++i) {
    const ir::Datum* item = FindArgument(call, i, FieldName(made, i));
    if (item == nullptr) {
      FailAt(offset, "this lacks the field `{}`", FieldName(made, i));
    }
    made.items[i] = *item;
  }
  return made;
}

}  // namespace gconv::readable::aten
