#include "converters/readable/aten/edited_state.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/standard_layers.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/trim.h"

namespace gconv::readable::aten {
namespace {

// Sets it, or without a value removes it.
void PutAttribute(ir::Submodule& submodule, const std::string& name,
                  std::optional<ir::Datum> value) {
  submodule.attributes =
      submodule.attributes.Is<ir::Collection>() ? submodule.attributes : MakeDict({});
  auto& [kind, type_name, keys, items] = std::get<ir::Collection>(submodule.attributes);
  if (const auto found = std::ranges::find(keys, ir::Datum(name)); found != keys.end()) {
    items.erase(items.begin() + (found - keys.begin()));
    keys.erase(found);
  }
  if (value) {
    keys.emplace_back(name);
    items.push_back(*std::move(value));
  }
}

// The attributes that the code gives it. Whether a layer has a bias shows in its tensors.
std::vector<ir::Attribute> SettingsOf(const tree::Instance& instance) {
  const std::optional<tree::Layer> layer = StandardLayers().Find(instance.standard_name);
  std::vector<ir::Attribute> settings;
  for (const auto& [name, value] : instance.attributes) {
    if (!layer ||
        (name != "bias" && std::ranges::count(layer->parameters(), name, &Parameter::name) > 0)) {
      settings.push_back({name, ReadData(value)});
    }
  }
  return settings;
}

bool Update(const tree::Instance& instance, ir::Submodule& submodule) {
  const std::vector<ir::Attribute> settings = SettingsOf(instance);
  const auto is_stored = [&](const ir::Attribute& setting) {
    const ir::Datum* stored = AttributeIn(submodule, setting.name);
    return stored == nullptr ||
           ShortestForm(setting.name, *stored) == ShortestForm(setting.name, setting.value);
  };
  const std::string& standard = instance.standard_name;
  if (!submodule.type_name.empty() && std::ranges::all_of(settings, is_stored) &&
      (standard.empty() || standard == StandardName(submodule))) {
    return false;
  }
  if (!standard.empty() || submodule.type_name.empty()) {
    submodule.type_name = standard.empty() ? instance.definition->name : "torch.nn." + standard;
    submodule.attributes = MakeDict({});
  }
  for (const ir::Attribute& setting : settings) {
    PutAttribute(submodule, setting.name, setting.value);
  }
  return true;
}

bool UpdateSubmodules(const Instances& instances, std::vector<ir::Submodule>& submodules) {
  const bool training = submodules[0].training;
  bool changed =
      std::erase_if(submodules, [&](auto& each) { return !instances.contains(each.path); }) > 0;
  std::set<std::string> paths;
  for (ir::Submodule& submodule : submodules) {
    paths.insert(submodule.path);
    const ir::Datum* first = AttributeIn(submodule, kSameAs);
    if (first != nullptr && first->Is<std::string>() &&
        !instances.contains(*first->As<std::string>())) {
      FailAt(instances.at(submodule.path)->offset, "this is the module {}, which has been removed",
             Quote(*first->As<std::string>()));
    }
    changed = (first == nullptr && Update(*instances.at(submodule.path), submodule)) || changed;
  }
  for (const auto& [path, instance] : instances) {
    if (!paths.contains(path)) {
      changed = Update(*instance, submodules.emplace_back(ir::Submodule{path, "", training}));
    }
  }
  return changed;
}

// Ids must not change, so a tensor that is no longer needed stays, with no elements.
void DropBytesOf(std::set<ir::TensorId> tensors, ir::State& state) {
  const auto keep = [&](ir::TensorId id) { tensors.erase(id); };
  for (const ir::Entry& entry : state.entries) {
    keep(entry.tensor);
  }
  for (const ir::Submodule& submodule : state.submodules) {
    ir::ForEachLeaf<ir::TensorId>(submodule.attributes, keep);
    const ir::Datum extra_state = submodule.extra_state.value_or(ir::None());
    ir::ForEachLeaf<ir::TensorId>(extra_state, keep);
  }
  for (const ir::TensorId id : tensors) {
    state.tensors[id].sizes = {0};
    state.tensors[id].strides = {1};
  }
  ir::TrimStorages(state);
}

bool UpdateEntries(const Instances& instances, ir::State& state) {
  std::map<std::string, const tree::Placeholder*> wanted;
  for (const auto& [path, instance] : instances) {
    for (const auto& [name, placeholder] : instance->tensors) {
      wanted[tree::JoinPath(path, name)] = &placeholder;
    }
  }
  std::set<ir::TensorId> dropped;
  for (const ir::Entry& entry : std::exchange(state.entries, {})) {
    const auto found = wanted.extract(entry.name);
    if (!found) {
      dropped.insert(entry.tensor);
      continue;
    }
    const Shape& sizes = state.tensors[entry.tensor].sizes;
    const bool is_parameter = entry.kind == ir::EntryKind::kParameter;
    if (found.mapped()->shape != sizes || found.mapped()->is_parameter != is_parameter) {
      FailAt(found.mapped()->offset, "the weights file has {} as a {} with sizes {}",
             Quote(entry.name), is_parameter ? "parameter" : "buffer", ToString(sizes));
    }
    state.entries.Add(entry);
  }
  if (!wanted.empty()) {
    FailAt(wanted.begin()->second->offset, "the weights file has no tensor called {}",
           Quote(wanted.begin()->first));
  }
  if (!dropped.empty()) {
    DropBytesOf(dropped, state);
  }
  return !dropped.empty();
}

}  // namespace

bool ApplyEdits(const Instances& instances, ir::Module& module) {
  ir::State& state = module.state;
  const bool changed = !state.submodules.empty() && UpdateSubmodules(instances, state.submodules);
  std::erase_if(module.compile_settings, [&](const auto& settings) {
    return changed && !instances.contains(settings.module_path);
  });
  return UpdateEntries(instances, state) || changed;
}

void ForgetStandardLayers(const Instances& instances, ir::State& state) {
  for (ir::Submodule& submodule : state.submodules) {
    if (instances.at(submodule.path)->standard_name.empty() &&
        submodule.attributes.Is<ir::Collection>()) {
      PutAttribute(submodule, "_gconv_standard", std::nullopt);
    }
  }
}

}  // namespace gconv::readable::aten
