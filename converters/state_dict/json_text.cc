#include "converters/state_dict/json_text.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"

namespace gconv::state_dict {
namespace {

using Json = nlohmann::json;

Json ToJson(const ir::Datum& datum);

Json ToJson(const ir::Collection& collection) {
  Json json = collection.kind == ir::CollectionKind::kDict ? Json::object() : Json::array();
  for (size_t i = 0; i < collection.items.size(); ++i) {
    if (json.is_array()) {
      json.push_back(ToJson(collection.items[i]));
    } else if (const Json key = ToJson(collection.keys[i]); key.is_string()) {
      json[key.get<std::string>()] = ToJson(collection.items[i]);
    } else {
      Fail(ErrorCode::kUnsupported, "it has a key that is not a string");
    }
  }
  return json;
}

Json ToJson(const ir::Datum& datum) {
  const auto text = [](const std::string& value) {
    if (!IsUtf8(value)) {
      Fail(ErrorCode::kUnsupported, "{} is not UTF-8, which JSON requires", Quote(value));
    }
    return Json(value);
  };
  return std::visit(
      Overloaded{text, [](ir::None) { return Json(); }, [](bool value) { return Json(value); },
                 [](int64_t value) { return Json(value); },
                 [](const ir::Collection& collection) { return ToJson(collection); },
                 [](const auto&) -> Json {
                   Fail(ErrorCode::kUnsupported, "it holds more than strings and integers");
                 }},
      datum.variant());
}

}  // namespace

void Put(ir::Collection& dict, std::string key, ir::Datum item) {
  dict.keys.emplace_back(std::move(key));
  dict.items.push_back(std::move(item));
}

std::string JsonText(const ir::Datum& datum, int indent) {
  return ToJson(datum).dump(indent);
}

}  // namespace gconv::state_dict
