#include "converters/readable/aten/variables.h"

#include <algorithm>
#include <ranges>

#include "base/format.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/support.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/syntax/lexer.h"

namespace gconv::readable::aten {
namespace {

// Whether PyTorch made the name up from the operator and a count.
bool IsAutomatic(std::string_view name, const ir::OpName& op) {
  const std::string bare = CleanName(name.substr(0, name.find_last_not_of("_0123456789") + 1), "");
  const std::string_view whole = op.name;
  const std::string stem =
      CleanName(whole.substr(0, whole.find_last_not_of("_0123456789") + 1), "");
  const std::string overload = Lowercase(op.overload.empty() ? "default" : op.overload);
  return bare == "getitem" || bare == stem || bare == CleanName(op.name + "_" + overload, "");
}

// "layer_3_query" for "encoder.layer.3.attention.query": the parts with an index, and the last.
std::string Abbreviate(std::string_view path) {
  const std::vector<std::string_view> parts = Split(path, '.');
  std::string brief;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i + 1 == parts.size() || IsIndex(parts[i]) || IsIndex(parts[i + 1])) {
      brief += Format("{}_", parts[i]);
    }
  }
  return brief;
}

}  // namespace

Variables::Variables(const ir::Function& function, const ir::State& state)
    : function_(function),
      state_(state),
      code_(function.values.size()),
      used_(function.values.size()) {
  for (const ir::Value& value : function.values) {
    ++name_counts_[value.name];
  }
  for (const ir::Result& result : function.body().results) {
    used_[Index(result.value)] = true;
  }
  FindUses(ir::kBody);
  namer_.Reserve("_");
}

// Nodes are visited last first, since a block's result is used only if a later node reads its
// output.
void Variables::FindUses(ir::GraphId id) {
  for (const ir::Node& node : std::views::reverse(function_.graphs[id].nodes)) {
    node_counts_[node.module_path] += node.outputs.empty() ? 0 : 1;
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId value) { used_[Index(value)] = true; });
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      const std::vector<ir::Result>& results = function_.graphs[region].results;
      for (size_t i = 0; i < results.size(); ++i) {
        const bool unused = IsWithBlock(node) && i < node.outputs.size() && node.outputs[i] &&
                            !IsUsed(*node.outputs[i]);
        used_[Index(results[i].value)] = IsUsed(results[i].value) || !unused;
      }
      FindUses(region);
    });
  }
}

std::string Variables::Claim(std::string_view hint, std::string_view fallback) {
  const std::string clean = CleanName(hint, fallback);
  // Linters take these three for digits.
  const bool unfit = IsGlobal(clean) || clean == "l" || clean == "I" || clean == "O";
  return namer_.Claim(unfit ? clean + "_" : clean);
}

std::string Variables::ClaimExactly(const std::string& name) {
  return IsPlainIdentifier(name) && !IsGlobal(name) && namer_.Reserve(name) ? name : "";
}

void Variables::Name(ir::ValueId id, std::string_view hint) {
  // Linters ask that a variable which is never read start with an underscore.
  Set(id, IsUsed(id) ? Claim(hint) : namer_.Claim("_" + CleanName(hint, "value")));
}

void Variables::NameRest() {
  std::unordered_set<ir::EntryId> bound;
  for (const ir::Weight& weight : function_.body().weights) {
    if (bound.insert(weight.entry).second) {
      Set(weight.value, EntryCode(state_.entries[weight.entry].name));
    } else {
      Name(weight.value, function_.values[weight.value].name);
    }
  }
  NameGraph(ir::kBody);
}

void Variables::NameGraph(ir::GraphId id) {
  for (const ir::Node& node : function_.graphs[id].nodes) {
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      for (const ir::ValueId input : function_.graphs[region].inputs) {
        Set(input, Claim(function_.values[input].name));
      }
      NameGraph(region);
    });
    if (IsWithBlock(node)) {
      ShareResults(node);
    }
    NameOutputs(node);
  }
}

// A variable outlasts its `with` block, so it serves for the block's output too.
void Variables::ShareResults(const ir::Node& mode) {
  const ir::Graph& body = function_.graphs[BlockOf(mode)];
  std::unordered_set<std::optional<ir::ValueId>> unshared;
  for (const ir::Node& node : body.nodes) {
    unshared.insert(node.outputs.begin(), node.outputs.end());
  }
  for (size_t i = 0; i < std::min(mode.outputs.size(), body.results.size()); ++i) {
    if (mode.outputs[i] && unshared.erase(body.results[i].value) > 0) {
      Set(*mode.outputs[i], Of(body.results[i].value));
    }
  }
}

std::string Variables::StemOf(const ir::Node& node) {
  const std::string op = CleanName(node.op.name, "value");
  const std::string& path = node.module_path;
  // Between the layers of a list, the root's own operators are counted from the last layer.
  if (path.empty()) {
    return last_layer_ + op;
  }
  const std::string module = Abbreviate(path);
  last_layer_ = std::ranges::any_of(Split(path, '.'), IsIndex) ? module : "";
  if (node_counts_[path] > 1) {
    return CleanName(module + op, "layer");
  }
  return CleanName(module, op);
}

void Variables::NameOutputs(const ir::Node& node) {
  const std::string stem = StemOf(node);
  const Overload* overload = FindOverload(node.op);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i] || !Of(*node.outputs[i]).empty()) {
      continue;
    }
    const std::string& name = function_.values[*node.outputs[i]].name;
    const bool has_field = overload != nullptr && i < overload->fields.size();
    const std::string usual = has_field ? Format("{}_{}", stem, overload->fields[i]) : stem;
    Name(*node.outputs[i], IsAutomatic(name, node.op) ? CleanName(usual, "layer") : name);
  }
}

Record Variables::RecordOf(ir::ValueId id) const {
  const ir::Value& value = function_.values[id];
  Record record;
  if (value.name != Of(id) || name_counts_.at(value.name) > 1) {
    record.Add("name", value.name);
  }
  // Without a weights file the records are in the code, which is better for being short.
  if (IsKnown(value.type) && (!state_.storages.empty() || !IsFullyAnnotated(value.type))) {
    record.Add("type", TypeText(value.type));
  }
  return record.AddNotes(value.notes);
}

std::string MemberCode(const std::string& owner, std::string_view name) {
  return IsPlainIdentifier(name)
             ? Format("{}.{}", owner, name)
             : Format("getattr({}, {})", owner, OneLine(DataCode(std::string(name))));
}

std::string EntryCode(std::string_view name) {
  std::string code = "self";
  for (const std::string_view part : Split(name, '.')) {
    code = IsIndex(part) && code != "self" ? Format("{}[{}]", code, part) : MemberCode(code, part);
  }
  return code;
}

}  // namespace gconv::readable::aten
