#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "converters/readable/onnx/builder.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/onnx/meaning.h"
#include "converters/readable/onnx/outline.h"
#include "converters/readable/onnx/patterns.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/reader.h"
#include "ir/verify.h"

namespace gconv::readable::onnx {
namespace {

// Returns the paths of the modules' tensors, each of which the weights file must have.
std::set<std::string> FitTensors(tree::Reader& reader, WeightsReader& weights) {
  std::set<std::string> paths;
  for (const auto& [path, instance] : reader.instances()) {
    const bool is_transposed = !path.empty() && !weights.TakeText(kTransposedSubject, path).empty();
    if (is_transposed && instance->standard_name != "Linear" &&
        instance->tensors.contains("weight")) {
      FailAt(instance->offset, "the weights file holds this weight for an nn.Linear alone");
    }
    if (is_transposed) {
      reader.SetAttribute(path, "is_transposed", NameOf("True"));
    }
    for (auto [name, placeholder] : instance->tensors) {
      const std::string& key = *paths.insert(tree::JoinPath(path, name)).first;
      const Array* stored = weights.FindArray(key);
      if (is_transposed) {
        std::ranges::reverse(placeholder.shape);
      }
      if (stored == nullptr || stored->shape != placeholder.shape) {
        FailAt(placeholder.offset, "the weights file has no tensor called {} with these sizes",
               Quote(key));
      }
    }
  }
  return paths;
}

// An output is known by its variable. Returns whether each is as it was.
bool NameOutputs(const Definition& before, const ir::Function& original, const Definition& after,
                 ir::Function& function) {
  const std::span<const Expression> earlier = Items(before.result);
  const std::span<const Expression> variables = Items(after.result);
  std::unordered_set<ir::ValueId> computed;
  for (const ir::Node& node : function.body().nodes) {
    for (const std::optional<ir::ValueId> output : node.outputs) {
      computed.insert(output.value_or(ir::ValueId{UINT32_MAX}));
    }
  }
  std::map<std::string, ir::ValueId> names;
  for (size_t i = 0; i < variables.size(); ++i) {
    const ir::ValueId id = function.body().results[i].value;
    const size_t position = std::ranges::find(earlier, variables[i]) - earlier.begin();
    if (variables[i].form == Form::kName && computed.erase(id) > 0) {
      names[position < earlier.size()
                ? original.values[original.body().results[position].value].name
                : variables[i].text] = id;
    }
  }
  std::vector<ir::ValueId> displaced;
  for (const ir::ValueId id : computed) {
    if (function.values.Contains(id) && names.contains(function.values[id].name)) {
      displaced.push_back(id);
    }
  }
  for (const auto& [name, id] : names) {
    function.values[id].name = name;
  }
  std::ranges::sort(displaced);
  NameNewValues(function, displaced);
  return std::ranges::equal(earlier, variables, [](const Expression& a, const Expression& b) {
    return a.form != Form::kName || a == b;
  });
}

// A node that is new is named for its module, as exporters do.
void NameNodes(const ir::Module& stored, ir::Function& function) {
  ir::Function original = *stored.main();
  const Outline outline = OutlineOf(stored);
  std::set<std::string> taken;
  for (size_t i = 0; i < outline.origins.size(); ++i) {
    original.body().nodes[i].module_path = outline.origins[i];
    taken.insert(original.body().nodes[i].name);
  }
  tree::KeepNotes(original, function);
  size_t count = 0;
  for (ir::Graph& graph : function.graphs) {
    for (ir::Node& node : graph.nodes) {
      std::string scope = std::exchange(node.module_path, "");
      std::ranges::replace(scope, '.', '/');
      while (!scope.empty() && node.name.empty()) {
        node.name = Format("/{}/{}_{}", scope, node.op.name, ++count);
        node.name = taken.contains(node.name) ? "" : node.name;
      }
    }
  }
}

}  // namespace

std::optional<ir::Module> ReadTree(const SourceFile& source, const ir::Module& stored,
                                   const Class& flat, size_t flat_size, const WeightsReader& used,
                                   WeightsReader weights,
                                   const std::function<void(ir::Module&)>& annotate) {
  tree::Reader reader(source, flat_size, OnnxLayers());
  const Definition* method = tree::FindMethod(reader.root_class(), "forward");
  if (method == nullptr || !HasOutline(stored)) {
    FailAt(reader.root_class().offset, "the model has no method called forward");
  }
  reader.RequireOnlyMethods({"forward"});
  ir::Module module{.notes = stored.notes, .producers = stored.producers};
  ModuleContext context{
      .weights = weights, .state = module.state, .declared = FitTensors(reader, weights)};
  Definition forward = reader.Expand(*method, {[](auto&) { return false; }});
  const std::vector<Statement>& before = flat.methods[0].body;
  forward.body.insert(forward.body.begin(), before.begin(),
                      std::ranges::find_if_not(before, IsOpset));
  ir::Function& function = module.functions.emplace_back(BuildMethod(context, forward));

  const bool keeps_outputs = NameOutputs(flat.methods[0], *stored.main(), forward, function);
  ir::Verify(module);
  if (keeps_outputs && MeaningOf(module, weights) == MeaningOf(stored, used)) {
    return std::nullopt;
  }
  NameNodes(stored, function);
  for (ir::Result& result : function.body().results) {
    result.type = {};
  }
  AnnotateAndCheck(annotate, context.constraints, module);
  return module;
}

}  // namespace gconv::readable::onnx
