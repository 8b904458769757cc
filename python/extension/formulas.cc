#include "formulas.h"

#include <string>
#include <vector>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ir/formula.h"
#include "ir/guards.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;

// Bytes that are not UTF-8 cross as lone surrogates, as in records.
std::string TextOf(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

nb::object ToTree(const ir::Formula& formula) {
  if (const ir::Number* number = formula.number()) {
    if (const auto* real = std::get_if<double>(number)) {
      return nb::float_(*real);
    }
    return nb::int_(nb::cast(ir::ToString(*number)));
  }
  if (const std::string* symbol = formula.symbol()) {
    return nb::cast(*symbol);
  }
  nb::list parts;
  parts.append(formula.op()->spelling);
  for (const ir::Formula& operand : formula.operands()) {
    parts.append(ToTree(operand));
  }
  return nb::tuple(parts);
}

nb::object ParseFormula(const nb::str& text) {
  const std::optional<ir::Formula> formula = ir::ParseFormula(TextOf(text));
  return formula ? ToTree(*formula) : nb::none();
}

// Only the symbolic sizes, which are all that guards concern.
ir::Type SymbolicType(nb::handle record) {
  ir::Type type{.kind = static_cast<ir::TypeKind>(nb::cast<int>(record.attr("kind"))),
                .name = TextOf(record.attr("name"))};
  if (const nb::object shape = record.attr("shape"); !shape.is_none()) {
    type.shape.emplace();
    for (const nb::handle size : shape) {
      type.shape->push_back(nb::isinstance<nb::str>(size) ? ir::Dim(TextOf(size)) : ir::Dim());
    }
  }
  return type;
}

ir::Function Interface(nb::handle record) {
  ir::Function function;
  function.graphs.Add({});
  for (const nb::handle id : record.attr("body").attr("inputs")) {
    const ir::Type type = SymbolicType(record.attr("values")[id].attr("type"));
    function.body().inputs.push_back(function.values.Add({.type = type}));
  }
  for (const nb::handle symbol : record.attr("symbols")) {
    function.symbols.push_back({TextOf(symbol.attr("name")),
                                nb::cast<std::optional<int64_t>>(symbol.attr("min")),
                                nb::cast<std::optional<int64_t>>(symbol.attr("max"))});
  }
  for (const nb::handle guard : record.attr("guards")) {
    function.guards.push_back(TextOf(guard));
  }
  return function;
}

nb::tuple PlanGuards(nb::handle record, const std::vector<std::string>& input_names) {
  const ir::Guards guards(Interface(record));
  nb::list sizes;
  for (const ir::Guards::Size& size : guards.sizes) {
    sizes.append(nb::make_tuple(size.symbol, size.input, size.axis));
  }
  nb::list definitions;
  for (const auto& [symbol, value, size] : guards.definitions) {
    definitions.append(nb::make_tuple(symbol, ToTree(value), guards.sizes[size].symbol));
  }
  nb::list conditions;
  for (const ir::Formula& condition : guards.conditions) {
    conditions.append(nb::make_tuple(guards.Describe(condition, input_names), ToTree(condition)));
  }
  return nb::make_tuple(sizes, definitions, conditions);
}

}  // namespace

void BindFormulas(nb::module_& scope) {
  scope.def("parse_formula", ParseFormula);
  scope.def("plan_guards", PlanGuards);
}

}  // namespace gconv::extension
