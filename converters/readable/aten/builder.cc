#include "converters/readable/aten/builder.h"

#include <algorithm>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/file/fingerprint.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

// The class's methods, in the order of `names`. An edit may remove some, but adds none.
std::vector<const Definition*> FindMethods(const Class& model, std::span<const std::string> names) {
  std::map<ptrdiff_t, const Definition*> found;
  for (const Definition& method : model.methods) {
    const auto name = std::ranges::find(names, method.name);
    if (name == names.end() || !found.emplace(name - names.begin(), &method).second) {
      FailAt(method.offset, "{} {}",
             names.size() == 1 ? "a PyTorch model has one method, which is called"
                               : "this model has one of each of the methods",
             Escape(Join(names, ", ")));
    }
    if (method.parameters.empty() || method.parameters[0].name != "self") {
      FailAt(method.offset, "the first parameter of {} must be `self`", method.name);
    }
  }
  if (found.empty()) {
    FailAt(model.offset, "the model has no method called {}", Escape(names[0]));
  }
  return MapTo<const Definition*>(found, [](const auto& each) { return each.second; });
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
  if (const std::string calls = record.Get("calls"); !calls.empty()) {
    function.signature->module_calls = ReadStoredData(calls, "calls");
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

}  // namespace

void ReviseExamples(std::span<const std::optional<size_t>> positions, ir::Module& module) {
  const auto still_fits = [&](const ir::Example& example) {
    const ir::Function& function = module.functions[example.function];
    const auto fits = [&](const std::pair<std::string, ir::TensorId>& given, ir::ValueId input) {
      const ir::Value& value = function.values[input];
      return given.first == value.name && module.state.tensors.Contains(given.second) &&
             Fits(module.state.tensors[given.second], value.type);
    };
    return std::ranges::equal(example.inputs, function.body().inputs, fits);
  };
  std::erase_if(module.examples, [&](const ir::Example& example) {
    return example.function >= positions.size() || !positions[example.function];
  });
  for (ir::Example& example : module.examples) {
    example.function = *positions[example.function];
    example.outputs.clear();
  }
  std::erase_if(module.examples, std::not_fn(still_fits));
}

bool AddMethods(const Class& model, size_t code_size, const Record& record, WeightsReader& weights,
                ir::Module& module) {
  std::vector<std::string> names = record.GetAll("method");
  if (names.empty()) {
    names.emplace_back(ir::kForward);
  }
  const std::vector<const Definition*> methods = FindMethods(model, names);
  module.functions.resize(methods.size());
  std::deque<IrBuilder> builders;
  MemoryBudget budget(code_size);
  for (const Definition* method : methods) {
    ir::Function& function = module.functions[builders.size()];
    IrBuilder& builder = builders.emplace_back(module.state, function);
    function.name.name = method->name;
    weights.EnterMethod(method->name);
    Interpreter(builder, weights, budget, AddWeights(builder, weights)).Run(model, *method);
    ApplyRecord(weights.Take(subject::kFunction, ""), function);
  }
  const bool edited = Fingerprint(module) != record.Get("fingerprint");
  for (IrBuilder& builder : builders) {
    builder.Finish(edited);
    if (edited) {
      builder.function().signature->module_calls.reset();
    }
  }
  if (edited) {
    const auto position = [&](const std::string& name) {
      const auto found = std::ranges::find(methods, name, &Definition::name);
      return found == methods.end() ? std::nullopt : std::optional<size_t>(found - methods.begin());
    };
    ReviseExamples(MapTo<std::optional<size_t>>(names, position), module);
  }
  return edited;
}

}  // namespace gconv::readable::aten
