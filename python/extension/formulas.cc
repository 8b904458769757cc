#include <string>
#include <vector>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "ir/formula.h"
#include "ir/guards.h"
#include "records.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;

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
  const std::optional<ir::Formula> formula = ir::ParseFormula(FromRecord<std::string>(text));
  return formula ? ToTree(*formula) : nb::none();
}

nb::tuple PlanGuards(nb::handle record, const std::vector<std::string>& input_names) {
  const ir::Guards guards(FromRecord<ir::Function>(record));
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
