#include <algorithm>
#include <array>
#include <complex>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/pt2/graph_importer.h"
#include "converters/pt2/types.h"

namespace gconv::pt2 {
namespace {

using ir::Datum;

struct LiteralKind {
  std::string_view name;
  Datum (*read)(const Json&);
};

constexpr auto kLiterals = std::to_array<LiteralKind>({
    {"as_none", [](const Json&) { return Datum(); }},
    {"as_int", [](const Json& json) { return Datum(json.Int()); }},
    {"as_bool", [](const Json& json) { return Datum(json.Bool()); }},
    {"as_float", [](const Json& json) { return Datum(json.Float()); }},
    {"as_string", [](const Json& json) { return Datum(json.String()); }},
    {"as_scalar_type", [](const Json& json) { return Datum(ReadDType(json)); }},
    {"as_device", [](const Json& json) { return Datum(ReadDevice(json)); }},
    {"as_layout", [](const Json& json) { return Datum(ReadLayout(json)); }},
    {"as_memory_format", [](const Json& json) { return Datum(ReadMemoryFormat(json)); }},
    {"as_operator", [](const Json& json) { return Datum(ir::Symbol{json.String()}); }},
    {"as_complex",
     [](const Json& json) {
       return Datum(std::complex(json["real"].Float(), json["imag"].Float()));
     }},
});

struct ListKind {
  std::string_view name;
  std::string_view item;
};

constexpr auto kLists = std::to_array<ListKind>({
    {"as_ints", "as_int"},
    {"as_tensors", "as_tensor"},
    {"as_sym_ints", "as_sym_int"},
    {"as_bools", "as_bool"},
    {"as_floats", "as_float"},
    {"as_strings", "as_string"},
    {"as_sym_bools", "as_sym_bool"},
    {"as_sym_floats", "as_sym_float"},
    {"as_optional_tensors", "as_optional_tensor"},
    {"as_nested_tensors", "as_tensors"},
    {"as_int_lists", "as_ints"},
    {"as_float_lists", "as_floats"},
});

// Whether this kind is a further union, of a name and a literal.
bool IsUnion(std::string_view kind) {
  return kind == "as_sym_int" || kind == "as_sym_bool" || kind == "as_sym_float" ||
         kind == "as_optional_tensor";
}

const ListKind* FindList(std::string_view kind) {
  const auto* list = std::ranges::find(kLists, kind, &ListKind::name);
  return list == kLists.end() ? nullptr : list;
}

const std::string* FindName(std::string_view kind, const Json& value) {
  if (kind == "as_tensor") {
    return &value["name"].String();
  }
  return kind == "as_name" ? &value.String() : nullptr;
}

void CollectNames(std::string_view kind, const Json& value,
                  std::vector<const std::string*>& names) {
  if (IsUnion(kind)) {
    CollectNames(value.Choice().key(), value.Choice(), names);
  } else if (const ListKind* list = FindList(kind)) {
    for (const Json& item : value.Items()) {
      CollectNames(list->item, item, names);
    }
  } else {
    names.push_back(FindName(kind, value));
  }
}

}  // namespace

std::vector<const std::string*> GraphImporter::NamesIn(std::span<const Json> arguments) {
  std::vector<const std::string*> names;
  for (const Json& argument : arguments) {
    CollectNames(argument.Choice().key(), argument.Choice(), names);
  }
  return names;
}

Datum GraphImporter::ReadArgument(const Json& argument) {
  return ReadChoice(argument.Choice().key(), argument.Choice());
}

Datum GraphImporter::ReadChoice(std::string_view kind, const Json& value) {
  if (const std::string* name = FindName(kind, value)) {
    return Find(*name);
  }
  if (const auto* literal = std::ranges::find(kLiterals, kind, &LiteralKind::name);
      literal != kLiterals.end()) {
    return literal->read(value);
  }
  if (IsUnion(kind)) {
    return ReadArgument(value);
  }
  if (const ListKind* list = FindList(kind)) {
    auto items =
        MapTo<Datum>(value.Items(), [&](const Json& item) { return ReadChoice(list->item, item); });
    return ir::MakeList(std::move(items));
  }
  if (kind == "as_string_to_argument") {
    ir::Collection dict{ir::CollectionKind::kDict};
    for (const Json& member : value.Members()) {
      dict.keys.emplace_back(member.key());
      dict.items.push_back(ReadArgument(member));
    }
    return dict;
  }
  if (kind == "as_graph") {
    return ImportRegion(value, {});
  }
  Fail(ErrorCode::kUnsupported, "an argument is given {}, which gconv cannot read", Quote(kind));
}

}  // namespace gconv::pt2
