#include "lower/metadata.h"

#include <cmath>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/overloaded.h"
#include "ir/text.h"
#include "lower/weights.h"

namespace gconv::lower {
namespace {

using Json = nlohmann::ordered_json;

std::string Text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// What JSON has no form for becomes an object that says what it is.
Json Tagged(const char* kind, Json value) {
  return Json::object({{kind, std::move(value)}});
}

Json RealToJson(double real) {
  return std::isfinite(real) ? Json(real) : Tagged("float", Format("{}", real));
}

Json BytesToJson(std::string_view bytes) {
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

Json TensorToJson(const Array& array) {
  return {{"dtype", DTypeName(array.dtype)},
          {"shape", array.shape},
          {"bytes", BytesToJson(AsText(array.data.bytes()))}};
}

Json ToJson(const ir::State& state, const ir::Datum& datum);

Json CollectionToJson(const ir::State& state, const ir::Collection& collection) {
  Json json = collection.keys.empty() && collection.kind != ir::CollectionKind::kDict
                  ? Json::array()
                  : Json::object();
  for (size_t i = 0; i < collection.items.size(); ++i) {
    if (json.is_array()) {
      json.push_back(ToJson(state, collection.items[i]));
    } else {
      const auto* key = collection.keys[i].As<std::string>();
      json[key != nullptr ? *key : Text(ToJson(state, collection.keys[i]))] =
          ToJson(state, collection.items[i]);
    }
  }
  return json;
}

Json ToJson(const ir::State& state, const ir::Datum& datum) {
  return std::visit(
      Overloaded{
          [](ir::None) { return Json(); }, [](bool flag) { return Json(flag); },
          [](int64_t number) { return Json(number); }, [](double real) { return RealToJson(real); },
          [](const std::string& text) { return Json(text); },
          [](const ir::Blob& blob) { return Tagged("bytes", BytesToJson(blob.bytes)); },
          [](const ir::Symbol& symbol) { return Tagged("symbol", symbol.name); },
          [](DType dtype) { return Tagged("dtype", DTypeName(dtype)); },
          [](const ir::Device& device) { return Tagged("device", ToString(device)); },
          [&](const ir::Collection& collection) { return CollectionToJson(state, collection); },
          [](std::complex<double> z) {
            return Tagged("complex", {RealToJson(z.real()), RealToJson(z.imag())});
          },
          [&](ir::TensorId id) { return Tagged("tensor", TensorToJson(ToArray(state, id))); },
          [](const auto&) -> Json {
            Fail(ErrorCode::kBadFile, "the compile settings hold more than plain data");
          }},
      datum.variant());
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json SettingsToJson(const ir::State& state, const ir::CompileSettings& settings) {
  Json chain = Json::array();
  for (const ir::Wrapper& wrapper : settings.chain) {
    chain.push_back({{"name", wrapper.name}, {"state", ToJson(state, wrapper.state)}});
  }
  return {{"module", settings.module_path},  {"backend", settings.backend},
          {"mode", settings.mode},           {"options", ToJson(state, settings.options)},
          {"fullgraph", settings.fullgraph}, {"dynamic", OrNull(settings.dynamic)},
          {"disabled", settings.disabled},   {"chain", std::move(chain)}};
}

Json SettingsToJson(const ir::Module& module) {
  Json list = Json::array();
  for (const ir::CompileSettings& settings : module.compile_settings) {
    list.push_back(SettingsToJson(module.state, settings));
  }
  return list;
}

}  // namespace

std::string CompileSettingsJson(const ir::Module& module) {
  return Text(SettingsToJson(module));
}

ir::Properties DescribeForOnnx(const ir::Module& source, bool with_guards) {
  ir::Properties properties;
  const auto put = [&](const char* key, const Json& json) {
    if (!json.empty()) {
      properties.emplace_back(key, Text(json));
    }
  };
  Json symbols;
  for (const ir::SizeSymbol& symbol : source.main()->symbols) {
    symbols[symbol.name] = {{"min", OrNull(symbol.min)}, {"max", OrNull(symbol.max)}};
  }
  put("gconv.compile_settings", SettingsToJson(source));
  if (with_guards) {
    put("gconv.symbols", symbols);
    put("gconv.guards", source.main()->guards);
  }
  put("gconv.ties", Ties(source.state));
  return properties;
}

}  // namespace gconv::lower
