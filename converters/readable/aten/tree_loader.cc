#include "converters/readable/aten/tree_loader.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/module_tree.h"
#include "converters/readable/aten/standard_layers.h"
#include "converters/readable/aten/variants.h"
#include "converters/readable/tree/instances.h"
#include "ir/methods.h"

namespace gconv::readable::aten {

std::span<const EmbeddedFile> PlainLoaderFiles();

namespace {

constexpr std::array kHooks = {"_backward_hooks", "_backward_pre_hooks", "_forward_hooks",
                               "_forward_pre_hooks"};

// Whether ast.literal_eval reads its code.
bool IsPythonLiteral(const ir::Datum& datum) {
  if (const auto* collection = datum.As<ir::Collection>()) {
    return collection->type_name.empty() && collection->kind <= ir::CollectionKind::kDict &&
           std::ranges::all_of(collection->keys, IsPythonLiteral) &&
           std::ranges::all_of(collection->items, IsPythonLiteral);
  }
  return datum.Is<ir::None>() || datum.Is<bool>() || datum.Is<int64_t>() ||
         (datum.Is<double>() && std::isfinite(*datum.As<double>())) ||
         (datum.Is<std::string>() && IsUtf8(*datum.As<std::string>()));
}

// Without gconv's notes.
ir::Collection OwnAttributes(const ir::Submodule& submodule) {
  ir::Collection own{ir::CollectionKind::kDict};
  const auto* all = submodule.attributes.As<ir::Collection>();
  for (size_t i = 0; all != nullptr && i < all->keys.size(); ++i) {
    if (const auto* name = all->keys[i].As<std::string>();
        name != nullptr && !name->starts_with(kNotePrefix)) {
      own.keys.emplace_back(*name);
      own.items.push_back(all->items[i]);
    }
  }
  return own;
}

// Whether `load_state_dict` and Python's literals are enough to restore it.
bool IsPlain(const ir::State& state, const safetensors::Contents& stored) {
  std::map<std::string_view, const Array*> arrays;
  for (const NamedArray& each : stored.tensors) {
    arrays[each.name] = &each.array;
  }
  std::set<std::optional<ir::StorageId>> storages;
  const auto is_plain_entry = [&](const ir::Entry& entry) {
    const ir::Tensor& tensor = state.tensors[entry.tensor];
    return arrays.contains(entry.name) && storages.insert(tensor.storage).second &&
           entry.kind <= ir::EntryKind::kBuffer &&
           tensor.requires_grad == (entry.kind == ir::EntryKind::kParameter) &&
           tensor.device.value_or(ir::Device{"cpu"}).kind == "cpu";
  };
  const auto is_plain_module = [&](const ir::Submodule& submodule) {
    const ir::Datum* shared = AttributeIn(submodule, "_gconv_shared");
    const auto is_read = [&](const ir::Datum& name) {
      return !name.Is<std::string>() || WasRead(submodule, *name.As<std::string>());
    };
    return !submodule.extra_state && submodule.training == state.submodules[0].training &&
           AttributeIn(submodule, kSameAs) == nullptr &&
           IsPythonLiteral(OwnAttributes(submodule)) &&
           (shared == nullptr ||
            (shared->Is<ir::Collection>() &&
             std::ranges::none_of(shared->As<ir::Collection>()->keys, is_read)));
  };
  return !arrays.empty() && std::ranges::all_of(state.entries, is_plain_entry) &&
         std::ranges::all_of(state.submodules, is_plain_module);
}

// The members of a module whose change the printed code would ignore.
class BuiltIns {
 public:
  BuiltIns(const ir::Module& module, tree::ModuleTree& modules) {
    const ir::State& state = module.state;
    for (const ir::Submodule& submodule : state.submodules) {
      if (AttributeIn(submodule, kSameAs) == nullptr) {
        Add(submodule, modules.At(submodule.path));
      }
    }
    // Nothing says which modules read the mode, or which weights' sizes the trace read.
    const bool has_mode = TracedMode(module.functions[0], state) != ir::Mode::kAny;
    for (const ir::Entry& entry : state.entries) {
      const std::string path(tree::ParentPath(entry.name));
      if (modules.At(path).kind == tree::Module::Kind::kOwn) {
        names_[path].insert(entry.name.substr(entry.name.rfind('.') + 1));
      }
    }
    for (const ir::Graph& graph : module.functions[0].graphs) {
      for (const ir::Node& node : graph.nodes) {
        if (has_mode && state.submodules.empty() && !node.module_path.empty() &&
            TrainingFlag(node) && modules.At(node.module_path).kind == tree::Module::Kind::kOwn) {
          names_[node.module_path].insert("training");
        }
      }
    }
  }

  std::map<std::string, std::set<std::string>> Take() && { return std::move(names_); }

 private:
  void Add(const ir::Submodule& submodule, const tree::Module& module) {
    const std::string& path = submodule.path;
    for (const ir::Datum& key : OwnAttributes(submodule).keys) {
      const std::string& name = *key.As<std::string>();
      if (module.kind != tree::Module::Kind::kLayer && WasRead(submodule, name)) {
        names_[path].insert(name);
      }
    }
    const bool says_reads = !WasRead(submodule, kNotePrefix);
    if (says_reads && WasRead(submodule, "_modules") && !module.is_iterated) {
      names_[path].insert("_modules");
    }
    const bool is_holder =
        module.kind == tree::Module::Kind::kList || module.kind == tree::Module::Kind::kDict;
    if (!path.empty() && !is_holder && !module.is_called && WasRead(submodule, ir::kForward)) {
      names_[path].insert(kHooks.begin(), kHooks.end());
      names_[std::string(tree::ParentPath(path))].insert(path.substr(path.rfind('.') + 1));
    }
  }

  std::map<std::string, std::set<std::string>> names_;  // By path.
};

}  // namespace

TreeLoader LoaderFor(const ir::Module& module, tree::ModuleTree& modules, WeightsWriter& weights) {
  const ir::State& state = module.state;
  const bool is_plain = IsPlain(state, weights.contents());
  std::map<std::string, std::set<std::string>> built_in = BuiltIns(module, modules).Take();
  const bool needs_check = !built_in.empty();

  std::map<std::string, ir::Datum> attributes;
  for (const ir::Submodule& submodule :
       is_plain ? std::span(state.submodules) : std::span<ir::Submodule>()) {
    attributes[submodule.path] = OwnAttributes(submodule);
    built_in[submodule.path];
  }
  std::vector<ir::Attribute> rows;
  for (const auto& [path, names] : built_in) {
    const ir::Datum own = attributes.contains(path) ? attributes[path] : MakeDict({});
    rows.push_back({path, MakeTuple({own, ir::MakeList({names.begin(), names.end()})})});
  }
  weights.PutText(subject::kState, "members", OneLine(DataCode(MakeDict(rows))));

  const std::string mode = TrainingFlags(module, 0)("") ? "train()" : "eval()";
  if (is_plain) {
    SupportDefinition load = SplitDefinitions(PlainLoaderFiles())[0];
    load.text.replace(load.text.rfind("eval()"), std::string::npos, mode);
    return {load, needs_check};
  }
  std::string result = Format("rebuild(model.{}, *read_weights(WEIGHTS))", mode);
  if (weights.contents().tensors.empty()) {
    result = state.submodules.empty() && !needs_check
                 ? "model." + mode
                 : Format("rebuild(model.{}, {{}}, METADATA)", mode);
  }
  const std::string text = Format(
      "def load() -> nn.Module:\n"
      "    with torch.device(\"meta\"):\n"
      "        model = Model()\n"
      "    return {}",
      result);
  return {{"load", text, Mentions(text)}, needs_check};
}

}  // namespace gconv::readable::aten
