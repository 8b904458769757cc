#include "converters/readable/tree/modules.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/unparser.h"
#include "ir/verify.h"

namespace gconv::readable::tree {
namespace {

std::string ItemName(const Module& list) {
  const std::string& name = list.name;
  return name.size() > 3 && name.ends_with('s') ? name.substr(0, name.size() - 1) : "layer";
}

}  // namespace

bool Module::IsList() const {
  if (kind != Kind::kOwn) {
    return kind == Kind::kSequential || kind == Kind::kList;
  }
  size_t next = 0;
  return !order.empty() &&
         std::ranges::all_of(order, [&](auto& child) { return child == std::to_string(next++); });
}

ModuleTree::ModuleTree() : modules_(1) {}

Module& ModuleTree::AddChild(Module& parent, std::string_view name) {
  Module& child = modules_.emplace_back(
      Module{modules_.size(), IsIndex(name) ? ItemName(parent) : std::string(name)});
  parent.children.emplace(parent.order.emplace_back(name), &child);
  return child;
}

Module& ModuleTree::At(std::string_view path) {
  const std::vector<std::string_view> parts = Split(path, '.');
  if (std::ssize(parts) >= ir::kMaxNesting) {
    Fail(ErrorCode::kUnsupported, "modules nest more than {} deep", ir::kMaxNesting);
  }
  Module* module = &root();
  for (const std::string_view name : std::span(parts).first(path.empty() ? 0 : parts.size())) {
    const auto found = module->children.find(name);
    module = found != module->children.end() ? found->second : &AddChild(*module, name);
  }
  return *module;
}

void ModuleTree::Share(std::string_view path, Module& module) {
  Module& parent = At(ParentPath(path));
  const std::string name(path.substr(path.rfind('.') + 1));
  if (parent.children.emplace(name, &module).second) {
    parent.order.push_back(name);
  }
}

void ModuleTree::AddTensor(std::string_view path, Shape shape, ir::EntryKind kind) {
  Module& owner = At(ParentPath(path));
  const std::string name(path.substr(path.rfind('.') + 1));
  // A module that has two paths is told its tensors under both.
  if (tensor_names_.emplace(owner.id, name).second) {
    owner.tensors.push_back({name, std::move(shape), kind});
  }
}

void ModuleTree::GuessLists() {
  for (Module* module : ChildrenFirst()) {
    std::erase_if(module->order, [&](const std::string& name) {
      const Module& child = *module->children.at(name);
      return child.is_inlined && child.class_name.empty() && child.tensors.empty() &&
             child.order.empty() && module->children.erase(name) > 0;
    });
    size_t count = 0;
    for (const std::string& name : module->order) {
      count = IsIndex(name) ? std::max<size_t>(count, std::stoul(name) + 1) : SIZE_MAX;
    }
    if (!module->class_name.empty() || count == 0 || count > 4 * module->order.size() + 4) {
      continue;
    }
    if (module->kind == Module::Kind::kOwn && module->tensors.empty() && module != &root()) {
      // Layers follow each other in a Sequential, and a model's own blocks in a loop.
      module->is_inlined = std::ranges::none_of(module->children, [](const auto& child) {
        return child.second->kind == Module::Kind::kLayer;
      });
      module->kind = module->is_inlined ? Module::Kind::kList : Module::Kind::kSequential;
    }
    for (size_t i = 0; i < count; ++i) {
      if (!module->children.contains(std::to_string(i))) {
        Module& gap = AddChild(*module, std::to_string(i));
        gap.kind = Module::Kind::kLayer;
        gap.constructor = CallOf(AttributeOf(NameOf("nn"), "Identity"), {});
      }
    }
    std::ranges::sort(module->order, {}, [](const auto& name) { return std::stoul(name); });
  }
}

std::vector<Module*> ModuleTree::ChildrenFirst() {
  std::vector<Module*> ordered;
  std::vector<bool> seen(modules_.size());
  const std::function<void(Module*, int)> visit = [&](Module* module, int depth) {
    if (depth > ir::kMaxNesting) {
      Fail(ErrorCode::kUnsupported, "a module contains itself");
    }
    if (seen[module->id]) {
      return;
    }
    for (const std::string& name : module->order) {
      visit(module->children.at(name), depth + 1);
    }
    seen[module->id] = true;
    ordered.push_back(module);
  };
  visit(&root(), 0);
  return ordered;
}

Expression MemberAt(const Module& module, std::string_view path) {
  Expression code = NameOf("self");
  const Module* owner = &module;
  for (const std::string_view part : Split(path, '.')) {
    const std::string name(part);
    const auto child = owner->children.find(name);
    const bool is_child = child != owner->children.end();
    code = is_child && owner->IsList() ? Expression{Form::kSubscript,
                                                    owner->id,
                                                    std::string(kListItem),
                                                    {std::move(code), {Form::kNumber, 0, name}}}
                                       : AttributeOf(std::move(code), name);
    owner = is_child ? child->second : owner;
  }
  return code;
}

std::optional<std::string_view> PathWithin(std::string_view ancestor, std::string_view path) {
  const size_t start = ancestor.empty() ? 0 : ancestor.size() + 1;
  const bool is_below =
      path.size() > start && path.starts_with(ancestor) && (start == 0 || path[start - 1] == '.');
  return is_below ? std::optional(path.substr(start)) : std::nullopt;
}

std::string_view ParentPath(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == path.npos ? 0 : dot);
}

std::string CommonPath(std::string_view a, std::string_view b) {
  while (!a.empty() && a != b && !PathWithin(a, b)) {
    a = ParentPath(a);
  }
  return std::string(a);
}

}  // namespace gconv::readable::tree
