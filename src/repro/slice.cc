#include "repro/slice.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/format.h"
#include "base/unique_names.h"
#include "converters/readable/syntax/lexer.h"
#include "ir/verify.h"
#include "lower/passes/renumber.h"
#include "repro/modes.h"

namespace gconv::repro {
namespace {

// Copies the parts of a state that are asked for, each once.
class StateCopier {
 public:
  StateCopier(const ir::State& source, ir::State& target) : source_(source), target_(target) {}

  void CopyWhatIsUsed(ir::Function& function) {
    const auto copy = [&](ir::TensorId& id) { id = Copy(id); };
    for (ir::Attribute& attribute : function.attributes) {
      ir::ForEachLeaf<ir::TensorId>(attribute.value, copy);
    }
    for (ir::Graph& graph : function.graphs) {
      for (ir::Weight& weight : graph.weights) {
        weight.entry = Copy(weight.entry);
      }
      for (ir::Node& node : graph.nodes) {
        ir::ForEachArgument<ir::TensorId>(node, copy);
      }
    }
  }

 private:
  ir::EntryId Copy(ir::EntryId id) {
    if (!entries_.contains(id)) {
      ir::Entry entry = source_.entries[id];
      entry.tensor = Copy(entry.tensor);
      entries_[id] = target_.entries.Add(std::move(entry));
    }
    return entries_[id];
  }

  ir::TensorId Copy(ir::TensorId id) {
    if (!tensors_.contains(id)) {
      ir::Tensor tensor = source_.tensors[id];
      if (tensor.sparse) {
        tensor.sparse = {Copy(tensor.sparse->values), Copy(tensor.sparse->indices)};
      }
      if (tensor.storage) {
        tensor.storage = Copy(*tensor.storage);
      }
      tensors_[id] = target_.tensors.Add(std::move(tensor));
    }
    return tensors_[id];
  }

  ir::StorageId Copy(ir::StorageId id) {
    if (!storages_.contains(id)) {
      storages_[id] = target_.storages.Add(source_.storages[id]);
    }
    return storages_[id];
  }

  const ir::State& source_;
  ir::State& target_;
  std::unordered_map<ir::EntryId, ir::EntryId> entries_;
  std::unordered_map<ir::TensorId, ir::TensorId> tensors_;
  std::unordered_map<ir::StorageId, ir::StorageId> storages_;
};

// `main`, with the local functions and the state that it reaches in `source`.
ir::Module ModuleAround(ir::Function main, const ir::Module& source) {
  std::map<ir::OpName, const ir::Function*> uncalled;
  for (const ir::Function& function : source.functions) {
    if (function.role == ir::Role::kOperator) {
      uncalled.emplace(function.name, &function);
    }
  }
  ir::Module module{.notes = {.onnx_residue = source.notes.onnx_residue}};
  module.functions.push_back(std::move(main));
  StateCopier copier(source.state, module.state);
  for (size_t i = 0; i < module.functions.size(); ++i) {
    copier.CopyWhatIsUsed(module.functions[i]);
    std::vector<ir::Function> called;
    for (const ir::Graph& graph : module.functions[i].graphs) {
      for (const ir::Node& node : graph.nodes) {
        if (const auto found = uncalled.extract(node.op)) {
          called.push_back(*found.mapped());
        }
      }
    }
    std::ranges::move(called, std::back_inserter(module.functions));
  }
  return module;
}

// The type of a value that has this placeholder. A size stays symbolic only if it is a bare symbol,
// since the inputs that would give meaning to a formula may be gone.
ir::Type TypeFor(ir::Type type, const Input& placeholder) {
  if (type.kind != ir::TypeKind::kUnknown && type.kind != ir::TypeKind::kTensor) {
    type.name = readable::IsIdentifier(type.name) ? type.name : "";
    return type;
  }
  std::vector<ir::Dim> shape(placeholder.shape.begin(), placeholder.shape.end());
  for (size_t axis = 0; type.shape && axis < std::min(shape.size(), type.shape->size()); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*type.shape)[axis]);
    if (symbol != nullptr && readable::IsIdentifier(*symbol)) {
      shape[axis] = *symbol;
    }
  }
  return {ir::TypeKind::kTensor, placeholder.dtype, std::move(shape), type.device};
}

// One parameter an input, and the results bare or in a tuple.
ir::Signature FlatSignature(const ir::Function& function) {
  ir::Signature signature;
  for (const ir::ValueId id : function.body().inputs) {
    signature.parameters.push_back({function.values[id].name, id});
  }
  ir::Collection results{ir::CollectionKind::kTuple};
  for (const ir::Result& result : function.body().results) {
    results.items.emplace_back(result.value);
  }
  signature.result = results.items.size() == 1 ? results.items[0] : ir::Datum(results);
  return signature;
}

class Slicer {
 public:
  Slicer(const DependencyGraph& whole, const Selection& selection,
         std::span<const ir::ValueId> results)
      : whole_(whole),
        source_(whole.function()),
        from_pytorch_(whole.module().main()->signature.has_value()),
        kept_(selection.begin(), selection.end()),
        results_(results.begin(), results.end()),
        function_{.name = source_.name,
                  .mode = source_.mode,
                  .opsets = source_.opsets,
                  .values = source_.values,
                  .notes = source_.notes} {
    for (const size_t part : selection) {
      read_.insert(whole.parts()[part].reads.begin(), whole.parts()[part].reads.end());
    }
    for (const ir::Value& value : function_.values) {
      names_.Reserve(value.name);
    }
  }

  Case Run(ResultTime time) && {
    if (from_pytorch_ && time == ResultTime::kWhenDefined) {
      to_clone_.insert(results_.begin(), results_.end());
    }
    function_.graphs.Add({});
    ir::Graph body{.name = source_.body().name};
    AddNodes(ir::kBody, body);
    std::vector<Input> inputs = AddInputs(body);
    for (const ir::ValueId id : results_) {
      AddResult(id, body);
    }
    function_.body() = std::move(body);
    CloseModes(function_);
    lower::passes::Renumber(function_);
    if (from_pytorch_) {
      function_.signature = FlatSignature(function_);
    }
    Case slice{ModuleAround(std::move(function_), whole_.module()), std::move(inputs)};
    ir::Verify(slice.module);
    return slice;
  }

 private:
  void AddNodes(ir::GraphId from, ir::Graph& target) {
    std::ranges::copy_if(source_.graphs[from].weights, std::back_inserter(target.weights),
                         [&](const ir::Weight& weight) { return read_.contains(weight.value); });
    for (const size_t part : whole_.PartsOf(from)) {
      const ir::Node& original = *whole_.parts()[part].node;
      if (!kept_.contains(part)) {
        ir::ForEachArgument<ir::GraphId>(original, [&](ir::GraphId id) { AddNodes(id, target); });
        continue;
      }
      ir::Node node = original;
      ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId& id) { id = CopyRegion(id); });
      target.nodes.push_back(std::move(node));
      for (const std::optional<ir::ValueId> output : original.outputs) {
        if (output && to_clone_.contains(*output)) {
          AddClone(*output, target);
        }
      }
    }
  }

  ir::GraphId CopyRegion(ir::GraphId id) {
    const ir::Graph& original = source_.graphs[id];
    ir::Graph region{.name = original.name, .inputs = original.inputs, .results = original.results};
    AddNodes(id, region);
    return function_.graphs.Add(std::move(region));
  }

  void AddClone(ir::ValueId id, ir::Graph& target) {
    const ir::Value& value = source_.values[id];
    if (value.type.kind == ir::TypeKind::kTensor) {
      clones_[id] = function_.values.Add({names_.Claim(value.name), value.type});
      target.nodes.push_back({.op = {std::string(ir::kAtenDomain), "clone"},
                              .inputs = {id},
                              .outputs = {clones_[id]}});
    }
  }

  std::vector<Input> AddInputs(ir::Graph& body) {
    std::ranges::copy_if(source_.body().inputs, std::back_inserter(body.inputs),
                         [&](ir::ValueId id) { return read_.contains(id); });
    std::ranges::copy_if(read_, std::back_inserter(body.inputs), [&](ir::ValueId id) {
      const std::optional<size_t> producer = whole_[id].producer;
      return producer && !kept_.contains(*producer);
    });
    std::vector<Input> inputs;
    for (const ir::ValueId id : body.inputs) {
      ir::Value& value = function_.values[id];
      if (whole_[id].producer || (from_pytorch_ && !readable::IsIdentifier(value.name))) {
        value = {names_.Claim(Format("input_{}", inputs.size())), value.type};
      }
      if (const std::optional<Input>& placeholder = whole_[id].placeholder) {
        value.type = TypeFor(value.type, *placeholder);
        inputs.push_back(*placeholder);
        inputs.back().name = value.name;
      }
    }
    return inputs;
  }

  void AddResult(ir::ValueId id, ir::Graph& body) {
    ir::Type type = function_.values[id].type;
    if (const std::optional<Input>& placeholder = whole_[id].placeholder;
        placeholder && !from_pytorch_) {
      type = TypeFor(type, *placeholder);
    }
    body.results.push_back({clones_.contains(id) ? clones_[id] : id, std::move(type)});
  }

  const DependencyGraph& whole_;
  const ir::Function& source_;
  bool from_pytorch_;
  std::unordered_set<size_t> kept_;
  std::vector<ir::ValueId> results_;
  ir::Function function_;
  std::set<ir::ValueId> read_;
  UniqueNames names_;
  std::unordered_set<ir::ValueId> to_clone_;
  std::unordered_map<ir::ValueId, ir::ValueId> clones_;
};

}  // namespace

Case Slice(const DependencyGraph& whole, const Selection& selection,
           std::span<const ir::ValueId> results, ResultTime time) {
  return Slicer(whole, selection, results).Run(time);
}

}  // namespace gconv::repro
