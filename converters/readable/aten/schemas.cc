#include "converters/readable/aten/schemas.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/embedded.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/names.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {

std::span<const EmbeddedFile> SchemaFiles();

namespace {

// PyTorch gives these a number in place of a tensor, rather than use their overloads for numbers.
constexpr auto kArithmetic = std::to_array<std::string_view>(
    {"add", "add_", "div", "div_", "floor_divide", "mul", "mul_", "sub", "sub_"});

// Python's name for a parameter, and then the schema's.
constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"input", "self"}, {"axis", "dim"}, {"keepdims", "keepdim"}});

constexpr auto kReturns = std::to_array<std::pair<std::string_view, Returns>>({
    {"none", Returns::kNone},
    {"tensor", Returns::kTensor},
    {"number", Returns::kNumber},
    {"list", Returns::kList},
});

struct Schema {
  std::string_view exposure;
  std::vector<Overload> overloads;
};

Overload ParseOverload(std::span<const std::string_view> words) {
  Overload overload{words[0] == "default" ? "" : words[0], Returns::kTuple};
  if (words[1].starts_with('(')) {
    overload.fields = Split(words[1].substr(1, words[1].size() - 2), ',');
  } else {
    overload.returns =
        std::ranges::find(kReturns, words[1], [](auto row) { return row.first; })->second;
  }
  bool keyword_only = false;
  for (const std::string_view word : words.subspan(2)) {
    keyword_only = keyword_only || word == "*";
    const std::vector<std::string_view> sides = Split(word, '=');
    const std::vector<std::string_view> parts = Split(sides[0], ':');
    if (!word.empty() && word != "*") {
      overload.formals.push_back({parts[0], parts.size() > 1 ? parts[1] : "Tensor", keyword_only,
                                  sides.size() > 1, sides.size() > 1 ? sides[1] : ""});
    }
  }
  return overload;
}

const Schema* FindSchema(std::string_view name) {
  static const auto schemas = [] {
    std::unordered_map<std::string_view, Schema> all;
    for (const std::string_view line : Split(SchemaFiles()[0].text, '\n')) {
      const std::vector<std::string_view> parts = Split(line, '|');
      const std::vector<std::string_view> head = Split(parts[0], ' ');
      for (const std::string_view part : std::span(parts).subspan(1)) {
        Schema& schema = all[head[0]];
        schema.exposure = head[1];
        schema.overloads.push_back(ParseOverload(Split(part.substr(1), ' ')));
      }
    }
    return all;
  }();
  const auto found = schemas.find(name);
  return found == schemas.end() ? nullptr : &found->second;
}

// Matches one call to one overload.
class Binder {
 public:
  Binder(const Overload& overload, CallStyle style, bool arithmetic, const IsNumber& is_number)
      : formals_(overload.formals),
        style_(style),
        arithmetic_(arithmetic),
        is_number_(is_number),
        positions_(std::ranges::count(formals_, false, &FormalParameter::keyword_only)) {}

  std::optional<ir::Node> Bind(const ir::Node& call) const {
    std::vector<ir::Datum> inputs = Positional(call.inputs);
    if (inputs.size() > positions_) {
      return std::nullopt;
    }
    std::vector<std::optional<ir::Datum>> given(formals_.size());
    std::ranges::move(inputs, given.begin());
    for (const ir::Attribute& keyword : call.attributes) {
      const size_t position = PositionOf(keyword.name);
      if (position == formals_.size() || given[position]) {
        return std::nullopt;
      }
      given[position] = keyword.value;
    }
    ir::Node node;
    for (size_t i = 0; i < formals_.size(); ++i) {
      if (given[i] ? !Convert(*given[i], formals_[i].type) : !formals_[i].has_default) {
        return std::nullopt;
      }
      if (given[i] && i == node.inputs.size() && i < positions_) {
        node.inputs.push_back(*std::move(given[i]));
      } else if (given[i]) {
        node.attributes.push_back({std::string(formals_[i].name), *std::move(given[i])});
      }
    }
    return node;
  }

 private:
  size_t PositionOf(std::string_view keyword) const {
    auto found = std::ranges::find(formals_, keyword, &FormalParameter::name);
    for (const auto& [alias, name] : kAliases) {
      if (found == formals_.end() && keyword == alias && style_ != CallStyle::kPacket) {
        found = std::ranges::find(formals_, name, &FormalParameter::name);
      }
    }
    return found - formals_.begin();
  }

  // Puts a method's tensor in its place, and gathers sizes that are spread, as in `x.view(2, 3)`.
  std::vector<ir::Datum> Positional(std::vector<ir::Datum> inputs) const {
    const size_t receivers = style_ == CallStyle::kMethod ? 1 : 0;
    if (const size_t self = PositionOf("self"); receivers == 1 && self < inputs.size()) {
      std::rotate(inputs.begin(), inputs.begin() + 1,
                  inputs.begin() + static_cast<std::ptrdiff_t>(self) + 1);
    }
    if (style_ != CallStyle::kPacket && positions_ == receivers + 1 &&
        formals_[receivers].type == "int[]" && inputs.size() > receivers &&
        !inputs[receivers].Is<ir::Collection>()) {
      ir::Datum sizes =
          ir::MakeList({inputs.begin() + static_cast<std::ptrdiff_t>(receivers), inputs.end()});
      inputs.resize(receivers);
      inputs.push_back(std::move(sizes));
    }
    return inputs;
  }

  // Whether `datum` suits `type`, once it has been put in that type's usual form.
  bool Convert(ir::Datum& datum, std::string_view type) const {
    if (type.ends_with('?')) {
      return datum.Is<ir::None>() || Convert(datum, type.substr(0, type.size() - 1));
    }
    if (type.ends_with(']')) {
      return ConvertList(datum, type.substr(0, type.find('[')), type[type.size() - 2]);
    }
    if (const auto* text = datum.As<std::string>(); text != nullptr && type == "device") {
      const std::optional<ir::Device> device = ir::ParseDevice(*text);
      if (!device) {
        return false;
      }
      datum = *device;
    }
    const auto* value = datum.As<ir::ValueId>();
    const bool integer =
        value != nullptr ? is_number_(*value) : datum.Is<int64_t>() || datum.Is<bool>();
    const bool number = integer || datum.Is<double>() || datum.Is<std::complex<double>>();
    const auto suitable = std::to_array<std::pair<std::string_view, bool>>({
        {"Tensor", number ? arithmetic_ : value != nullptr},
        {"number", number},
        {"float", number},
        {"int", integer},
        {"bool", integer && !datum.Is<int64_t>()},
        {"str", datum.Is<std::string>()},
        {"dtype", datum.Is<DType>()},
        {"device", datum.Is<ir::Device>()},
        {"symbol", datum.Is<ir::Symbol>()},
    });
    return std::ranges::count(suitable, std::pair(type, true)) > 0;
  }

  // A list that has a `length` in the schema may be given as one item, to be repeated.
  bool ConvertList(ir::Datum& datum, std::string_view item_type, char length) const {
    const auto* given = datum.As<ir::Collection>();
    if (given != nullptr ? given->kind > ir::CollectionKind::kTuple : !IsDigit(length)) {
      return false;
    }
    std::vector<ir::Datum> items =
        given != nullptr ? given->items : std::vector<ir::Datum>(length - '0', datum);
    const bool suitable =
        std::ranges::all_of(items, [&](ir::Datum& item) { return Convert(item, item_type); });
    datum = ir::MakeList(std::move(items));
    return suitable;
  }

  const std::vector<FormalParameter>& formals_;
  CallStyle style_;
  bool arithmetic_;
  const IsNumber& is_number_;
  size_t positions_;
};

}  // namespace

bool IsExposed(std::string_view name, CallStyle style) {
  const Schema* schema = FindSchema(name);
  return schema != nullptr && (style == CallStyle::kPacket ||
                               std::ranges::count(schema->exposure, static_cast<char>(style)) > 0);
}

const Overload* FindOverload(const ir::OpName& op) {
  const Schema* schema = op.domain == ir::kAtenDomain ? FindSchema(op.name) : nullptr;
  if (schema == nullptr) {
    return nullptr;
  }
  const auto found = std::ranges::find(schema->overloads, op.overload, &Overload::name);
  return found == schema->overloads.end() ? nullptr : &*found;
}

std::vector<ir::Node> Candidates(const ir::Node& call, CallStyle style, const IsNumber& is_number) {
  std::vector<ir::Node> nodes;
  const Schema* schema = FindSchema(call.op.name);
  if (schema == nullptr) {
    return nodes;
  }
  const bool arithmetic = std::ranges::count(kArithmetic, call.op.name) > 0;
  for (const Overload& overload : schema->overloads) {
    if (arithmetic && overload.name.starts_with("Scalar")) {
      continue;
    }
    if (auto node = Binder(overload, style, arithmetic, is_number).Bind(call)) {
      node->op = {std::string(ir::kAtenDomain), call.op.name, std::string(overload.name)};
      nodes.push_back(*std::move(node));
    }
  }
  return nodes;
}

}  // namespace gconv::readable::aten
