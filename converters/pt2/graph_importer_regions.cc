#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/pt2/graph_importer.h"
#include "converters/pt2/names.h"
#include "ir/pytorch.h"

namespace gconv::pt2 {
namespace {

using ir::Datum;

// These wrap an operator that has effects, in a program that has been made functional.
constexpr auto kEffectWrappers = std::to_array<std::string_view>(
    {"with_effects", "auto_functionalized", "auto_functionalized_v2"});

void RequireArguments(std::span<const Json> arguments, size_t least) {
  if (arguments.size() < least) {
    Fail(ErrorCode::kBadFile, "it has {} arguments, and needs {}", arguments.size(), least);
  }
}

const Json& GraphOf(const Json& named_argument) {
  return named_argument["arg"]["as_graph"];
}

// `setting`, which must be one of the given types.
template <typename... Types>
Datum Checked(Datum setting) {
  if (!(setting.Is<Types>() || ...)) {
    Fail(ErrorCode::kBadFile, "a setting or an operand of the region has the wrong type");
  }
  return setting;
}

}  // namespace

void GraphImporter::ImportHigherOrder(Arguments arguments, ir::Node& node) {
  struct Region {
    std::string_view target;
    std::string_view name;
    size_t least_arguments;
    void (GraphImporter::*read)(Arguments, ir::Node&);
  };
  static constexpr auto kRegions = std::to_array<Region>({
      {"wrap_with_autocast", "autocast", 5, &GraphImporter::ImportAutocast},
      {"wrap_with_set_grad_enabled", "grad_mode", 2, &GraphImporter::ImportGradMode},
      {"cond", "cond", 4, &GraphImporter::ImportCond},
      {"while_loop", "while_loop", 4, &GraphImporter::ImportWhileLoop},
  });
  if (std::ranges::count(kEffectWrappers, node.op.name) > 0) {
    Fail(ErrorCode::kUnsupported,
         "gconv cannot read {}. Save the program as exported, before run_decompositions",
         Quote(node.op.name));
  }
  const auto* region = std::ranges::find(kRegions, node.op.name, &Region::target);
  if (region == kRegions.end()) {
    ReadArguments(arguments, node);
    return;
  }
  RequireArguments(arguments, region->least_arguments);
  node.op = {std::string(ir::kRegionDomain), std::string(region->name)};
  (this->*region->read)(arguments, node);
}

void GraphImporter::ImportAutocast(Arguments arguments, ir::Node& node) {
  node.inputs = {Checked<std::string>(ReadArgument(arguments[0]["arg"])),
                 Checked<DType, ir::None>(ReadArgument(arguments[1]["arg"])),
                 Checked<bool>(ReadArgument(arguments[2]["arg"])),
                 Checked<bool, ir::None>(ReadArgument(arguments[3]["arg"]))};
  const std::vector<Datum> captured = ReadOperands(arguments.subspan(5));
  node.attributes = {{"body", ImportRegion(GraphOf(arguments[4]), captured)}};
}

void GraphImporter::ImportGradMode(Arguments arguments, ir::Node& node) {
  node.inputs = {Checked<bool>(ReadArgument(arguments[0]["arg"]))};
  const std::vector<Datum> captured = ReadOperands(arguments.subspan(2));
  node.attributes = {{"body", ImportRegion(GraphOf(arguments[1]), captured)}};
}

void GraphImporter::ImportCond(Arguments arguments, ir::Node& node) {
  node.inputs = {Checked<ir::ValueId, bool>(ReadArgument(arguments[0]["arg"]))};
  const std::vector<Datum> captured = ReadOperands(arguments.subspan(3));
  node.attributes = {{"then", ImportRegion(GraphOf(arguments[1]), captured)},
                     {"otherwise", ImportRegion(GraphOf(arguments[2]), captured)}};
}

void GraphImporter::ImportWhileLoop(Arguments arguments, ir::Node& node) {
  node.inputs = ReadOperands(arguments.subspan(2, 1));
  const std::vector<Datum> captured = ReadOperands(arguments.subspan(3));
  node.attributes = {{"condition", ImportRegion(GraphOf(arguments[0]), captured)},
                     {"body", ImportRegion(GraphOf(arguments[1]), captured)}};
}

void GraphImporter::CheckRegions(const ir::Node& node) const {
  const size_t inputs = node.op.name == "while_loop" ? node.inputs.size() : 0;
  for (const ir::Attribute& attribute : node.attributes) {
    const ir::Graph& region = function_.graphs[*attribute.value.As<ir::GraphId>()];
    const size_t results = attribute.name == "condition" ? 1 : node.outputs.size();
    if (region.inputs.size() != inputs || region.results.size() != results) {
      Fail(ErrorCode::kBadFile, "region {} has {} inputs and {} results, and should have {} and {}",
           Quote(attribute.name), region.inputs.size(), region.results.size(), inputs, results);
    }
  }
}

// The arguments of invoke_subgraph are a graph, a label and the operands.
void GraphImporter::Dissolve(const Json& source) {
  const Arguments arguments = source["inputs"].Items();
  RequireArguments(arguments, 2);
  const std::vector<Datum> operands = ReadOperands(arguments.subspan(2));
  const Json& graph = GraphOf(arguments[0])["graph"];
  const std::vector<const std::string*> names = NamesIn(source["outputs"].Items());
  if (graph["inputs"].Items().size() != operands.size() ||
      graph["outputs"].Items().size() != names.size()) {
    Fail(ErrorCode::kBadFile, "its graph does not match its operands and outputs");
  }
  const std::vector<Datum> results =
      GraphImporter(graph, function_, namer_, target_, depth_ + 1).ImportWith(operands);
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != nullptr) {
      Bind(*names[i], Checked<ir::ValueId, int64_t, double, bool, ir::None>(results[i]));
    }
  }
}

std::vector<Datum> GraphImporter::ReadOperands(Arguments arguments) {
  std::vector<Datum> operands;
  for (const Json& argument : arguments) {
    const Datum operand = ReadArgument(argument["arg"]);
    const auto* list = operand.As<ir::Collection>();
    for (const Datum& item : list != nullptr ? std::span(list->items) : std::span(&operand, 1)) {
      operands.push_back(Checked<ir::ValueId, int64_t, double, bool, ir::None>(item));
    }
  }
  return operands;
}

ir::GraphId GraphImporter::ImportRegion(const Json& graph_argument,
                                        std::span<const Datum> captured) {
  const ir::GraphId id = function_.graphs.Add({});
  GraphImporter inner(graph_argument["graph"], function_, namer_, id, depth_ + 1);
  for (const Datum& result : inner.ImportWith(captured)) {
    inner.AddResult(result);
  }
  return id;
}

std::vector<Datum> GraphImporter::ImportWith(std::span<const Datum> captured) {
  const auto inputs = graph_["inputs"].Items();
  if (inputs.size() < captured.size()) {
    Fail(ErrorCode::kBadFile, "a graph of {} inputs is handed {}", inputs.size(), captured.size());
  }
  const size_t own = inputs.size() - captured.size();
  for (const Json& input : inputs.first(own)) {
    DefineInput(input);
  }
  for (size_t i = 0; i < captured.size(); ++i) {
    for (const std::string* name : NamesIn(inputs.subspan(own + i, 1))) {
      if (name != nullptr) {
        Bind(*name, captured[i]);
      }
    }
  }
  ImportNodes();
  return MapTo<Datum>(graph_["outputs"].Items(),
                      [&](const Json& output) { return ReadArgument(output); });
}

void GraphImporter::AddResult(const Datum& result) {
  if (const auto* id = result.As<ir::ValueId>()) {
    target().results.push_back({*id, function_.values[*id].type});
  } else if (result.Is<int64_t>()) {
    // Only a value can be a result, so the constant n is returned as n + 0.
    const ir::ValueId sum = function_.values.Add({namer_.Claim("constant"), {ir::TypeKind::kInt}});
    target().nodes.push_back({.op = {std::string(ir::kPythonDomain), "add"},
                              .inputs = {result, int64_t{0}},
                              .outputs = {sum}});
    AddResult(sum);
  } else if (!result.Is<ir::None>()) {
    Fail(ErrorCode::kUnsupported, "a region returns a list, or a constant that is not an integer");
  }
}

}  // namespace gconv::pt2
