#include "converters/pt2/program.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/call_tree.h"
#include "converters/pt2/graph_importer.h"
#include "converters/pt2/guards.h"
#include "converters/pt2/names.h"

namespace gconv::pt2 {
namespace {

constexpr int64_t kSchemaMajor = 8;

std::optional<int64_t> ReadBound(const Json* bound) {
  return bound != nullptr ? std::optional(bound->Int()) : std::nullopt;
}

std::vector<ir::SizeSymbol> ReadSymbols(const Json& ranges) {
  std::vector<ir::SizeSymbol> symbols;
  for (const Json& range : ranges.Members()) {
    // The range of a derived size, such as "2*s0", follows from that of its symbol.
    if (!IsIdentifier(range.key())) {
      continue;
    }
    ir::SizeSymbol symbol{range.key(), ReadBound(range.Find("min_val")),
                          ReadBound(range.Find("max_val"))};
    // Torch traces as though an input's size were at least 2, and then accepts 0 and 1 as well.
    if (symbol.name.starts_with('s') && symbol.min == 2) {
      symbol.min = 0;
    }
    symbols.push_back(std::move(symbol));
  }
  return symbols;
}

// The specs of the graph signature, which pair up with the graph's inputs or outputs.
std::span<const Json> Specs(const Json& specs, const Json& arguments) {
  if (specs.Items().size() != arguments.Items().size()) {
    Fail(ErrorCode::kBadFile, "the program has {} {} for {} {}", specs.Items().size(), specs.key(),
         arguments.Items().size(), arguments.key());
  }
  return specs.Items();
}

using Targets = std::unordered_map<std::string, ir::ValueId>;

ir::ValueId FindTarget(const Targets& targets, const Json& name) {
  const auto target = targets.find(name.String());
  if (target == targets.end()) {
    Fail(ErrorCode::kBadFile, "the program writes {}, which it does not take",
         Quote(name.String()));
  }
  return target->second;
}

class ProgramReader {
 public:
  ProgramReader(const Json& program, const ir::State& state)
      : program_(program),
        graph_module_(program["graph_module"]),
        state_(state),
        importer_(graph_module_["graph"], function_, namer_, function_.graphs.Add({})) {
    for (size_t i = 0; i < state.entries.size(); ++i) {
      const auto id = static_cast<ir::EntryId>(i);
      entries_.emplace(state.entries[id].name, id);
    }
  }

  ir::Function Run() && {
    const Json& inputs = graph_module_["graph"]["inputs"];
    const auto input_specs = Specs(graph_module_["signature"]["input_specs"], inputs);
    for (size_t i = 0; i < input_specs.size(); ++i) {
      ReadInput(input_specs[i].Choice(), inputs.Items()[i]);
    }
    importer_.ImportNodes();
    const Json& outputs = graph_module_["graph"]["outputs"];
    const auto output_specs = Specs(graph_module_["signature"]["output_specs"], outputs);
    for (size_t i = 0; i < output_specs.size(); ++i) {
      ReadOutput(output_specs[i].Choice(), importer_.ReadArgument(outputs.Items()[i]));
    }
    function_.signature = ReadSignature(graph_module_, arguments_, results_);
    function_.signature->written = std::move(written_);
    function_.symbols = ReadSymbols(program_["range_constraints"]);
    if (const Json* guards = program_.Find("guards_code")) {
      function_.guards = ReadGuards(*guards, function_, arguments_);
    }
    return std::move(function_);
  }

 private:
  void ReadInput(const Json& spec, const Json& input) {
    const std::string& kind = spec.key();
    if (kind == "user_input") {
      ReadUserInput(input);
    } else if (kind == "constant_input") {
      arguments_.push_back(importer_.ReadArgument(spec["value"]));
    } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      ReadWeight(spec[kind + "_name"].String(), input);
    } else if (kind == "custom_obj") {
      Fail(ErrorCode::kUnsupported, "{} is a custom object, which only a pickle can hold",
           Quote(spec["custom_obj_name"].String()));
    } else {
      Fail(ErrorCode::kUnsupported, "the program takes a {}, which gconv cannot read", Quote(kind));
    }
  }

  void ReadUserInput(const Json& input) {
    const ir::ValueId id = importer_.DefineInput(input);
    const ir::Value& value = function_.values[id];
    if (value.type.shape && std::ranges::count(*value.type.shape, ir::Dim()) > 0) {
      Fail(ErrorCode::kUnsupported, "input {} has a size that gconv cannot express",
           Quote(value.name));
    }
    inputs_.emplace(value.name, id);
    arguments_.emplace_back(id);
  }

  void ReadWeight(const std::string& name, const Json& input) {
    const auto entry = entries_.find(name);
    if (entry == entries_.end()) {
      Fail(ErrorCode::kBadFile, "the program uses {}, which is not among its tensors", Quote(name));
    }
    const ir::ValueId id = importer_.Define(input);
    const ir::Type& type = function_.values[id].type;
    const ir::Tensor& tensor = state_.tensors[state_.entries[entry->second].tensor];
    const ir::Type stored = ir::TensorType(tensor.dtype, tensor.sizes);
    if (type.dtype != stored.dtype || type.shape != stored.shape) {
      Fail(ErrorCode::kBadFile, "the program takes {} to be {}, but it is {}", Quote(name),
           ir::ToString(type), ir::ToString(stored));
    }
    function_.body().weights.push_back({id, entry->second});
    weights_.emplace(name, id);
  }

  void ReadOutput(const Json& spec, const ir::Datum& output) {
    const std::string& kind = spec.key();
    if (kind == "user_output") {
      ir::ForEachLeaf<ir::ValueId>(output, [&](ir::ValueId id) {
        function_.body().results.push_back({id, function_.values[id].type});
      });
      results_.push_back(output);
    } else if (kind == "user_input_mutation") {
      WriteBack(FindTarget(inputs_, spec["user_input_name"]), output);
    } else if (kind == "buffer_mutation") {
      WriteBack(FindTarget(weights_, spec["buffer_name"]), output);
    } else if (kind == "parameter_mutation") {
      WriteBack(FindTarget(weights_, spec["parameter_name"]), output);
    } else {
      Fail(ErrorCode::kUnsupported, "the program returns a {}, which gconv cannot read",
           Quote(kind));
    }
  }

  // A program that was made functional returns new values, for its caller to copy into place.
  void WriteBack(ir::ValueId target, const ir::Datum& source) {
    const ir::Value& old = function_.values[target];
    const ir::ValueId copy = function_.values.Add({namer_.Claim(old.name), old.type});
    function_.body().nodes.push_back({.op = {std::string(ir::kAtenDomain), "copy_"},
                                      .inputs = {target, source},
                                      .outputs = {copy}});
    written_.push_back(target);
  }

  const Json& program_;
  const Json& graph_module_;
  const ir::State& state_;
  ir::Function function_{.name = {.name = "forward"}};
  UniqueNames namer_;
  GraphImporter importer_;
  std::unordered_map<std::string_view, ir::EntryId> entries_;
  Targets inputs_;
  Targets weights_;
  std::vector<ir::Datum> arguments_;
  std::vector<ir::Datum> results_;
  std::vector<ir::ValueId> written_;
};

}  // namespace

Json ParseProgram(std::string_view text) {
  Json program = Json::Parse(text);
  const Json& version = program["schema_version"];
  if (version["major"].Int() != kSchemaMajor) {
    Fail(ErrorCode::kUnsupported,
         "the program has schema version {}.{}, and this version of gconv reads only {}.x",
         version["major"].Int(), version["minor"].Int(), kSchemaMajor);
  }
  return program;
}

ir::Function ReadProgram(const Json& program, const ir::State& state) {
  return ProgramReader(program, state).Run();
}

}  // namespace gconv::pt2
