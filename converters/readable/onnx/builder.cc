#include "converters/readable/onnx/builder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "converters/readable/file/fingerprint.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/onnx/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/verify.h"

namespace gconv::readable::onnx {
namespace {

void DeclareMethod(ModuleContext& module, const Definition& definition) {
  const Record record = module.weights.Take(subject::kFunction, definition.name);
  ir::OpName name{record.Get("domain"), record.Get("name"), record.Get("overload")};
  if (name.domain.size() + name.name.size() + name.overload.size() > kLongestIdentifier) {
    FailAt(definition.offset, "this method's operator has too long a name");
  }
  const bool recorded = !name.name.empty();
  if (!recorded) {
    name = {std::string(kLocalDomain), definition.name};
  }
  if (IsModuleAttribute(definition.name) ||
      !module.identifiers.emplace(name, definition.name).second) {
    FailAt(definition.offset, "the model already has a `{}`; choose another name", definition.name);
  }
  module.methods[definition.name] = {name, Items(definition.result).size(), recorded,
                                     record.GetNotes()};
}

}  // namespace

ir::Function BuildMethod(ModuleContext& module, const Definition& definition) {
  const Parameter* self = definition.parameters.empty() ? nullptr : definition.parameters.data();
  if (self == nullptr || self->name != "self" || self->default_value || self->annotation) {
    FailAt(definition.offset, "a method's first parameter must be plain `self`");
  }
  MethodContext method{module, definition.name, {.name = {.name = definition.name}}};
  if (const auto found = module.methods.find(definition.name); found != module.methods.end()) {
    const DeclaredMethod& declared = found->second;
    method.function = {.name = declared.name, .role = ir::Role::kOperator, .notes = declared.notes};
  } else {
    method.function.notes = module.weights.Take(subject::kFunction, definition.name).GetNotes();
  }
  GraphBuilder(method, definition, nullptr).Build();
  NameNewValues(method.function, method.unrecorded);
  ++module.functions;
  return std::move(method.function);
}

void AnnotateAndCheck(const std::function<void(ir::Module&)>& annotate,
                      const std::vector<TypeConstraint>& constraints, ir::Module& module) {
  try {
    annotate(module);
  } catch (const Error&) {
    // If an operation of Python's is the cause, its own error says where.
    for (const TypeConstraint& constraint : constraints) {
      const auto is_typed = [&](ir::ValueId id) {
        return module.functions[constraint.function].values[id].type.kind != ir::TypeKind::kUnknown;
      };
      if (std::ranges::all_of(constraint.values, is_typed)) {
        CheckConstraint(constraint, module);
      }
    }
    throw;
  }
  for (const TypeConstraint& constraint : constraints) {
    CheckConstraint(constraint, module);
  }
}

void AddFunctions(const Class& model, std::string_view fingerprint, WeightsReader& weights,
                  const std::function<void(ir::Module&)>& annotate, ir::Module& module) {
  if (!model.classes.empty()) {
    FailAt(model.classes[0].offset, "a model of ONNX's operators has only methods");
  }
  const std::vector<Definition>& methods = model.methods;
  const auto forward = std::ranges::find(methods, "forward", &Definition::name);
  if (forward == methods.end()) {
    FailAt(model.offset, "the model has no method called forward");
  }
  ModuleContext context{weights, module.state};
  for (const Definition& method : methods) {
    if (&method != &*forward) {
      DeclareMethod(context, method);
    }
  }
  module.functions.push_back(BuildMethod(context, *forward));
  for (const Definition& method : methods) {
    if (&method != &*forward) {
      module.functions.push_back(BuildMethod(context, method));
    }
  }
  ir::Verify(module);
  const bool edited = !fingerprint.empty() && Fingerprint(module) != fingerprint;
  if (edited || !context.constraints.empty()) {
    // Without an annotation, these came from the weights file, which knows nothing of the edit.
    for (ir::Result& result : module.functions[0].body().results) {
      result.type = forward->annotation ? result.type : ir::Type();
    }
    AnnotateAndCheck(annotate, context.constraints, module);
  }
}

}  // namespace gconv::readable::onnx
