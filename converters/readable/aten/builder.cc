#include "converters/readable/aten/builder.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/file/fingerprint.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::aten {
namespace {

const Definition& FindForward(const Class& model) {
  for (const Definition& method : model.methods) {
    if (method.name != "forward" || &method != model.methods.data()) {
      FailAt(method.offset, "a PyTorch model has one method, which is called forward");
    }
    if (method.parameters.empty() || method.parameters[0].name != "self") {
      FailAt(method.offset, "the first parameter of forward must be `self`");
    }
  }
  if (model.methods.empty()) {
    FailAt(model.offset, "the model has no method called forward");
  }
  return model.methods[0];
}

// Binds the weights in their recorded order, and returns those that have a variable of their own.
std::map<std::string, ir::ValueId> AddWeights(IrBuilder& builder, WeightsReader& weights) {
  std::map<std::string, ir::ValueId> aliases;
  for (size_t position = 0;; ++position) {
    const Record record = weights.Take(subject::kWeight, std::to_string(position));
    if (record.GetAll("entry").empty()) {
      return aliases;
    }
    const std::optional<ir::ValueId> id = builder.AddWeight(record.Get("entry"));
    if (!id) {
      FailDamaged(record.Get("entry"));
    }
    const bool typed = !record.Get("type").empty();
    builder.Declare(*id, "weight", record,
                    typed ? DeclaredType(nullptr, record) : builder.function().values[*id].type);
    if (const std::string variable = record.Get("variable"); !variable.empty()) {
      aliases[variable] = *id;
    }
  }
}

void ApplyRecord(const Record& record, ir::Function& function) {
  function.mode = static_cast<ir::Mode>(record.GetNumber("mode").value_or(0));
  function.guards = record.GetAll("guard");
  function.notes = record.GetNotes();
  const std::vector<std::string> symbols = record.GetAll("symbol");
  const ir::Properties ranges = record.GetPairs("range");
  const auto bound = [](const std::string& text) {
    return Record().Add("bound", text).GetNumber("bound");
  };
  for (size_t i = 0; i < std::min(symbols.size(), ranges.size()); ++i) {
    function.symbols.push_back({symbols[i], bound(ranges[i].first), bound(ranges[i].second)});
  }
  std::map<std::string_view, ir::ValueId> writable;
  for (const ir::ValueId id : function.body().inputs) {
    writable.emplace(function.values[id].name, id);
  }
  for (const ir::Weight& weight : function.body().weights) {
    writable.emplace(function.values[weight.value].name, weight.value);
  }
  for (const std::string& name : record.GetAll("written")) {
    if (const auto found = writable.find(name); found != writable.end()) {
      function.signature->written.push_back(found->second);
    }
  }
}

bool Fits(const ir::Tensor& tensor, const ir::Type& type) {
  const auto fits = [](const ir::Dim& dim, int64_t size) {
    return !std::holds_alternative<int64_t>(dim) || dim == ir::Dim(size);
  };
  return !type.shape ||
         (type.dtype == tensor.dtype && std::ranges::equal(*type.shape, tensor.sizes, fits));
}

// After an edit, an example's outputs are not to be expected, and its inputs may no longer fit.
void ReviseExamples(ir::Module& module) {
  const ir::Function& function = module.functions[0];
  const auto fits = [&](const std::pair<std::string, ir::TensorId>& given, ir::ValueId input) {
    const ir::Value& value = function.values[input];
    return given.first == value.name && module.state.tensors.Contains(given.second) &&
           Fits(module.state.tensors[given.second], value.type);
  };
  std::erase_if(module.examples, [&](const ir::Example& example) {
    return !std::ranges::equal(example.inputs, function.body().inputs, fits);
  });
  for (ir::Example& example : module.examples) {
    example.outputs.clear();
  }
}

}  // namespace

bool AddFunction(const Class& model, size_t code_size, std::string_view fingerprint,
                 WeightsReader& weights, ir::Module& module) {
  const Definition& forward = FindForward(model);
  ir::Function& function = module.functions.emplace_back();
  IrBuilder builder(module.state, function);

  Interpreter(builder, weights, MemoryBudget(code_size), AddWeights(builder, weights))
      .Run(model, forward);
  ApplyRecord(weights.Take(subject::kFunction, ""), function);
  const bool edited = Fingerprint(module) != fingerprint;
  builder.Finish(edited);
  if (edited) {
    ReviseExamples(module);
  }
  return edited;
}

}  // namespace gconv::readable::aten
