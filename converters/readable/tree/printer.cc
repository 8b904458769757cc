#include "converters/readable/tree/printer.h"

#include <algorithm>

#include "base/ranges.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/tree/classes.h"
#include "converters/readable/tree/instances.h"
#include "converters/readable/tree/methods.h"

namespace gconv::readable::tree {
namespace {

// Writes the module's methods. If its calls do not suit it, this changes it and returns false.
bool Fit(Module& module, std::span<Call* const> calls, size_t variants, ModuleTree& modules,
         const IsReserved& is_reserved) {
  module.methods.clear();
  module.is_called = !calls.empty();
  if (module.kind == Module::Kind::kLayer) {
    const bool fits = std::ranges::all_of(calls, [](const Call* call) {
      return call->arguments.size() == 1 && call->results.size() <= 1;
    });
    module.kind = fits ? module.kind : Module::Kind::kOwn;
    return fits;
  }
  if (module.kind == Module::Kind::kSequential) {
    if (std::ranges::all_of(calls, [](const Call* call) { return IsChain(*call); })) {
      module.is_iterated = module.is_iterated || module.is_called;
      return true;
    }
    module.kind = module.class_name.empty() ? Module::Kind::kList : module.kind;
    module.is_inlined = true;
    return false;
  }
  WriteChildMethods(module, calls, modules, is_reserved);
  module.is_called = module.methods.size() == 1;
  // Either its operators are scattered among others, or it is too small to be worth a class.
  const bool is_trivial = module.class_name.empty() && module.tensors.empty() &&
                          module.order.empty() && !calls.empty() && calls[0]->items.size() == 1;
  if (module.methods.size() > variants + 1 || is_trivial) {
    module.is_inlined = true;
    return false;
  }
  return true;
}

}  // namespace

void WriteMethods(std::span<const Variant> variants, ModuleTree& modules,
                  const IsReserved& is_reserved) {
  for (;;) {
    modules.GuessLists();
    std::vector<Call> roots = MapTo<Call>(
        variants, [&](const Variant& variant) { return FindCalls(variant, modules.root()); });
    std::map<size_t, std::vector<Call*>> calls;
    for (Call& root : roots) {
      ListCalls(root.items, calls);
    }
    bool fits = true;
    for (Module* module : modules.ChildrenFirst()) {
      if (module != &modules.root()) {
        fits = Fit(*module, calls[module->id], variants.size(), modules, is_reserved) && fits;
      }
    }
    if (fits) {
      WriteRootMethods(roots, modules, is_reserved);
      return;
    }
  }
}

bool MakeLayer(Module& module, const Expression& constructor, const Layers& layers) {
  Instance layer;
  try {
    Allowance allowance(0);
    layer = Instantiate(constructor, {}, layers, allowance);
  } catch (const SourceError&) {
    return false;
  }
  const auto has = [&](const OwnTensor& tensor) {
    const auto found = layer.tensors.find(tensor.name);
    return found != layer.tensors.end() && found->second.shape == tensor.shape &&
           found->second.is_parameter == (tensor.kind == ir::EntryKind::kParameter);
  };
  if (!module.order.empty() || layer.tensors.size() != module.tensors.size() ||
      !std::ranges::all_of(module.tensors, has)) {
    return false;
  }
  module.kind = Module::Kind::kLayer;
  module.constructor = constructor;
  return true;
}

}  // namespace gconv::readable::tree
