#include "lower/weights.h"

#include <unordered_map>
#include <unordered_set>

#include "lower/ops.h"

namespace gconv::lower {
namespace {

// No ONNX operator can read a complex initializer, so the graph gets its bytes again as pairs.
Complex PartsOf(Emitter& emitter, Array array) {
  array.dtype = *PartType(array.dtype);
  array.shape.push_back(2);
  const Value pairs = Constant(emitter, array);
  return {Gather(pairs, -1, Int(emitter, 0)), Gather(pairs, -1, Int(emitter, 1))};
}

}  // namespace

ir::State MergeTies(const ir::State& source) {
  ir::State merged{.storages = source.storages, .tensors = source.tensors};
  std::unordered_set<ir::TensorId> named;
  for (const ir::Entry& entry : source.entries) {
    if (named.insert(entry.tensor).second) {
      merged.entries.Add(entry);
    }
  }
  for (const ir::Submodule& submodule : source.submodules) {
    if (submodule.extra_state) {
      merged.submodules.push_back(submodule);
    }
  }
  return merged;
}

std::map<std::string, std::string> Ties(const ir::State& source) {
  std::unordered_map<ir::TensorId, std::string> names;
  std::map<std::string, std::string> ties;
  for (const ir::Entry& entry : source.entries) {
    if (const auto [first, added] = names.emplace(entry.tensor, entry.name); !added) {
      ties[entry.name] = first->second;
    }
  }
  return ties;
}

void BindWeights(std::span<Translator> variants, const ir::State& merged,
                 std::span<const ir::ValueId> written) {
  const Translator& translator = variants[0];
  Emitter& emitter = translator.emitter();
  const ir::Graph& body = translator.function().body();
  const auto tensor_of = [&](const ir::Weight& weight) {
    return translator.state().entries[weight.entry].tensor;
  };
  std::unordered_map<ir::TensorId, Value> values;
  for (const ir::ValueId id : written) {
    if (const ir::Weight* weight = FindWeight(body, id)) {
      const ir::Tensor& tensor = merged.tensors[tensor_of(*weight)];
      values.emplace(
          tensor_of(*weight),
          emitter.AddInput(translator.state().entries[weight->entry].name,
                           {tensor.dtype, Dims(tensor.sizes.begin(), tensor.sizes.end())}));
    }
  }
  for (size_t index = 0; index < merged.entries.size(); ++index) {
    const auto id = static_cast<ir::EntryId>(index);
    const ir::Entry& entry = merged.entries[id];
    if (const auto input = values.find(entry.tensor); input != values.end()) {
      emitter.SetDefault(input->second, id);
    } else if (OpsetHasDType(merged.tensors[entry.tensor].dtype, emitter.opset())) {
      values.emplace(entry.tensor,
                     emitter.AddWeight(entry.name.empty() ? "weight" : entry.name, id));
    }
  }
  for (Translator& variant : variants) {
    for (const ir::Weight& weight : variant.function().body().weights) {
      if (PartType(merged.tensors[tensor_of(weight)].dtype)) {
        variant.Bind(weight.value, PartsOf(emitter, ToArray(merged, tensor_of(weight))));
      } else if (const auto value = values.find(tensor_of(weight)); value != values.end()) {
        variant.Bind(weight.value, value->second);
      }
    }
  }
}

}  // namespace gconv::lower
