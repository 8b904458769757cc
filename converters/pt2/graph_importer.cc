#include "converters/pt2/graph_importer.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/names.h"
#include "converters/pt2/origin.h"
#include "converters/pt2/types.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::pt2 {
namespace {

constexpr auto kRecordTables = std::to_array<std::pair<std::string_view, ir::TypeKind>>({
    {"tensor_values", ir::TypeKind::kTensor},
    {"sym_int_values", ir::TypeKind::kInt},
    {"sym_float_values", ir::TypeKind::kFloat},
    {"sym_bool_values", ir::TypeKind::kBool},
});

constexpr int64_t kPositional = 1;
constexpr int64_t kKeyword = 2;

void ReadOrigin(const Json& metadata, ir::Node& node) {
  if (const Json* stack = metadata.Find("nn_module_stack")) {
    node.module_path = ModulePath(stack->String());
  }
  if (const Json* trace = metadata.Find("stack_trace")) {
    node.source = SourceLine(trace->String());
  }
}

}  // namespace

GraphImporter::GraphImporter(const Json& graph, ir::Function& function, UniqueNames& namer,
                             ir::GraphId target, int depth)
    : graph_(graph), function_(function), namer_(namer), target_(target), depth_(depth) {
  if (depth > ir::kMaxNesting) {
    Fail(ErrorCode::kBadFile, "regions nest more than {} deep", ir::kMaxNesting);
  }
  for (const auto& [table, kind] : kRecordTables) {
    for (const Json& description : graph[table].Members()) {
      records_.emplace(description.key(), Record{kind, &description});
    }
  }
}

ir::ValueId GraphImporter::Define(const Json& argument) {
  const std::vector<const std::string*> names = NamesIn({&argument, 1});
  if (names.size() != 1 || names[0] == nullptr) {
    Fail(ErrorCode::kUnsupported, "a graph's input is given {}, not as a tensor or a number",
         Quote(argument.Choice().key()));
  }
  return DefineName(*names[0]);
}

ir::ValueId GraphImporter::DefineInput(const Json& argument) {
  const ir::ValueId id = Define(argument);
  target().inputs.push_back(id);
  ir::Type& type = function_.values[id].type;
  if (type.kind == ir::TypeKind::kInt) {
    const ir::Dim size = ReadSize(*records_.at(*NamesIn({&argument, 1})[0]).description);
    if (const auto* symbol = std::get_if<std::string>(&size)) {
      type.name = *symbol;
    } else if (const auto* number = std::get_if<int64_t>(&size)) {
      type.name = std::to_string(*number);
    }
  }
  return id;
}

ir::ValueId GraphImporter::DefineName(const std::string& name) {
  const auto found = records_.find(name);
  if (found == records_.end()) {
    Fail(ErrorCode::kBadFile, "{} has no recorded type", Quote(name));
  }
  const Record& record = found->second;
  ir::Type type = record.kind == ir::TypeKind::kTensor ? ReadTensorType(*record.description)
                                                       : ir::Type{record.kind};
  const ir::ValueId id = function_.values.Add({namer_.Claim(name), std::move(type)});
  Bind(name, id);
  return id;
}

void GraphImporter::Bind(const std::string& name, ir::Datum meaning) {
  if (!scope_.emplace(name, std::move(meaning)).second) {
    Fail(ErrorCode::kBadFile, "{} is defined twice", Quote(name));
  }
}

const ir::Datum& GraphImporter::Find(const std::string& name) const {
  const auto found = scope_.find(name);
  if (found == scope_.end()) {
    Fail(ErrorCode::kBadFile, "{} is used where it is not defined", Quote(name));
  }
  return found->second;
}

void GraphImporter::ImportNodes() {
  const auto nodes = graph_["nodes"].Items();
  for (size_t i = 0; i < nodes.size(); ++i) {
    WithContext([&] { return Format("node {}", i); }, [&] { ImportNode(nodes[i]); });
  }
}

void GraphImporter::ImportNode(const Json& source) {
  ir::Node node{ParseTarget(source["target"].String())};
  ReadOrigin(source["metadata"], node);
  if (node.op.domain != ir::kHigherOrderDomain) {
    ReadArguments(source["inputs"].Items(), node);
  } else if (node.op.name == "invoke_subgraph") {
    Dissolve(source);
    return;
  } else {
    ImportHigherOrder(source["inputs"].Items(), node);
  }
  const std::vector<const std::string*> names = NamesIn(source["outputs"].Items());
  // A region has no result for a None, and neither has an operator that returns nothing else.
  const bool keeps_gaps = node.op.domain != ir::kRegionDomain && names.size() > 1;
  for (const std::string* name : names) {
    if (name != nullptr) {
      node.outputs.emplace_back(DefineName(*name));
    } else if (keeps_gaps) {
      node.outputs.emplace_back();
    }
  }
  if (node.op.domain == ir::kRegionDomain) {
    CheckRegions(node);
  }
  target().nodes.push_back(std::move(node));
}

void GraphImporter::ReadArguments(Arguments arguments, ir::Node& node) {
  for (const Json& argument : arguments) {
    const int64_t kind = argument["kind"].Int();
    const std::string& name = argument["name"].String();
    if (kind == kPositional && node.attributes.empty()) {
      node.inputs.push_back(ReadArgument(argument["arg"]));
    } else if (kind == kKeyword) {
      node.attributes.push_back({name, ReadArgument(argument["arg"])});
    } else {
      Fail(ErrorCode::kBadFile, "argument {} is neither in position nor a keyword", Quote(name));
    }
  }
}

}  // namespace gconv::pt2
