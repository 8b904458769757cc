#include "converters/readable/aten/module_tree.h"

#include <algorithm>
#include <map>
#include <memory>

#include "converters/readable/aten/normal_form.h"
#include "converters/readable/aten/standard_layers.h"
#include "converters/readable/aten/variants.h"
#include "converters/readable/tree/printer.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

using ModuleKind = tree::Module::Kind;

void Describe(const ir::Submodule& submodule, tree::Module& module) {
  const std::string& type = submodule.type_name;
  const bool is_anonymous =
      submodule.path.empty() && (type.starts_with("torch.") || type.starts_with("gconv."));
  module.class_name = is_anonymous ? "" : type.substr(type.rfind('.') + 1);
  module.reads_mode = WasRead(submodule, "training");
  const std::string standard =
      submodule.path.empty() || !module.tensors.empty() ? "" : StandardName(submodule);
  const bool is_list = module.IsList() || module.order.empty();
  if (standard == "Sequential" && is_list) {
    module.kind = ModuleKind::kSequential;
  } else if (standard == "ModuleDict" || (standard == "ModuleList" && is_list)) {
    module.kind = standard == "ModuleDict" ? ModuleKind::kDict : ModuleKind::kList;
    module.is_inlined = true;
  } else {
    module.is_inlined = !submodule.path.empty() && !WasRead(submodule, ir::kForward);
  }
}

// The last operator that each module ran itself.
std::map<std::string_view, const ir::Node*> LastOperators(const ir::Function& function) {
  std::map<std::string_view, const ir::Node*> last;
  const Effects effects(function);
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Node& node : graph.nodes) {
      if (effects.Of(node) == Effect::kOperator && !node.module_path.empty()) {
        last[node.module_path] = &node;
      }
    }
  }
  return last;
}

}  // namespace

void AddModules(const ir::Module& module, const std::set<std::string>& distrusted,
                tree::ModuleTree& modules) {
  const ir::State& state = module.state;
  std::vector<const ir::Submodule*> originals;
  for (const ir::Submodule& submodule : state.submodules) {
    const ir::Datum* first = AttributeIn(submodule, kSameAs);
    if (first != nullptr && first->Is<std::string>() && !submodule.path.empty()) {
      modules.Share(submodule.path, modules.At(*first->As<std::string>()));
    } else {
      modules.At(originals.emplace_back(&submodule)->path);
    }
  }
  for (const ir::Entry& entry : state.entries) {
    modules.AddTensor(entry.name, state.tensors[entry.tensor].sizes, entry.kind);
  }
  const auto try_layer = [&](tree::Module& candidate,
                             const std::optional<Expression>& constructor) {
    if (constructor && &candidate != &modules.root() &&
        !distrusted.contains(constructor->items[0].text) &&
        tree::MakeLayer(candidate, *constructor, StandardLayers())) {
      candidate.is_inlined = false;
    }
  };
  for (const ir::Submodule* submodule : originals) {
    tree::Module& each = modules.At(submodule->path);
    Describe(*submodule, each);
    try_layer(each, StoredConstructor(*submodule, each));
  }
  if (state.submodules.empty()) {
    const auto last = LastOperators(module.functions[0]);
    for (const auto& [path, node] : last) {
      modules.At(path);
    }
    for (const auto& [path, node] : last) {
      try_layer(modules.At(path), GuessedConstructor(module.functions[0], *node, modules.At(path)));
    }
  }
}

std::function<bool(const std::string&)> TrainingFlags(const ir::Module& module, size_t function) {
  const bool usual = TracedMode(module.functions[function], module.state) == ir::Mode::kTrain;
  const auto flags = std::make_shared<std::map<std::string, bool>>();
  for (const ir::Submodule& submodule : module.state.submodules) {
    if (!ir::IsForOtherMode(module, function)) {
      (*flags)[submodule.path] = submodule.training;
    }
  }
  return [=](const std::string& path) {
    const auto found = flags->find(flags->contains(path) ? path : "");
    return found != flags->end() ? found->second : usual;
  };
}

}  // namespace gconv::readable::aten
