#include "lower/lower.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "ir/verify.h"
#include "lower/emitter.h"
#include "lower/guards.h"
#include "lower/metadata.h"
#include "lower/passes/functionalize.h"
#include "lower/passes/inline_modes.h"
#include "lower/translator.h"
#include "lower/weights.h"

namespace gconv::lower {
namespace {

std::vector<Value> AddInputs(const ir::Function& function, Emitter& emitter) {
  std::vector<Value> inputs;
  for (const ir::ValueId id : function.body().inputs) {
    const ir::Value& input = function.values[id];
    WithContext([&] { return Format("input {}", Quote(input.name)); },
                [&] {
                  const std::optional<infer::TensorInfo> info = RecordedInfo(input.type);
                  if (!info || FindWeight(function.body(), id) != nullptr) {
                    Fail(ErrorCode::kUnsupported,
                         "it must be a tensor or number of known type, with no default");
                  }
                  inputs.push_back(emitter.AddInput(input.name, *info));
                });
  }
  return inputs;
}

// The tensors of those values that are weights.
std::set<ir::TensorId> TensorsOf(std::span<const ir::ValueId> values, const ir::Function& function,
                                 const ir::State& state) {
  std::set<ir::TensorId> tensors;
  for (const ir::ValueId value : values) {
    if (const ir::Weight* weight = FindWeight(function.body(), value)) {
      tensors.insert(state.entries[weight->entry].tensor);
    }
  }
  return tensors;
}

// Makes the function return the shared weights that it only reads, as it does those that it writes.
void AddSharedState(const std::set<ir::TensorId>& shared, const ir::State& state,
                    ir::Function& function, std::vector<ir::ValueId>& written) {
  std::map<std::optional<ir::StorageId>, size_t> sharers;
  for (const ir::TensorId id : shared) {
    ++sharers[state.tensors[id].storage];
  }
  std::set<ir::TensorId> returned = TensorsOf(written, function, state);
  for (const auto [value, entry] : function.body().weights) {
    const ir::TensorId id = state.entries[entry].tensor;
    if (sharers[state.tensors[id].storage] > shared.count(id)) {
      Fail(ErrorCode::kUnsupported, "{} shares its memory with a buffer that a method writes",
           Quote(state.entries[entry].name));
    }
    if (shared.contains(id) && returned.insert(id).second) {
      written.push_back(value);
      function.body().results.push_back({value});
    }
  }
}

// With a handler, returns nothing if any node was reported to it.
std::optional<Lowered> TryLower(const ir::Module& module, const Target& target,
                                const ir::RefusalHandler& refuse) {
  const int64_t opset = target.opset;
  if (!NeedsLowering(module)) {
    Fail(ErrorCode::kInvalidInput, "the module has no PyTorch graph");
  }
  if (opset < kOldestOpset || opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "gconv writes PyTorch models at opsets {} to {}, not {}",
         kOldestOpset, kNewestOpset, opset);
  }
  ir::Function source = *module.main();
  std::vector<std::string> result_names = ResultNames(source);
  passes::InlineModes(source);
  std::vector<ir::ValueId> written = passes::Functionalize(source, module.state);
  AddSharedState(target.shared_state, module.state, source, written);

  Lowered lowered{{.state = MergeTies(module.state),
                   .notes = {module.notes.doc, module.notes.metadata},
                   .producers = module.producers}};
  Emitter emitter(lowered.module.state, opset, target.has_f16);
  Translator translator(source, module.state, emitter, refuse);
  std::vector<Value> inputs = AddInputs(source, emitter);
  if (target.asserts_guards) {
    AssertGuards(source, inputs, emitter);
  }
  BindWeights(translator, lowered.module.state, written);
  const std::vector<Value> results = translator.Translate(ir::kBody, inputs);
  if (translator.has_refused()) {
    return std::nullopt;
  }

  // Functionalize lists the inputs before the weights, which BindWeights has made the last inputs.
  for (const ir::ValueId id : written) {
    const Value input = translator.Lookup(id);
    lowered.written.push_back(std::ranges::find(inputs, input) - inputs.begin());
    if (lowered.written.back() == inputs.size()) {
      inputs.push_back(input);
    }
    result_names.push_back("new_" + emitter.name(input.id()));
  }
  emitter.set_origin({});
  for (size_t i = 0; i < results.size(); ++i) {
    emitter.AddResult(results[i], result_names[i]);
  }
  lowered.module.functions.push_back(std::move(emitter).Finish());
  std::ranges::move(DescribeForOnnx(module), std::back_inserter(lowered.module.notes.metadata));
  ir::Verify(lowered.module);
  return lowered;
}

}  // namespace

bool NeedsLowering(const ir::Module& module) {
  return module.main() != nullptr && module.main()->signature.has_value();
}

Lowered Lower(const ir::Module& module, const Target& target) {
  return *TryLower(module, target, nullptr);
}

std::set<ir::TensorId> WrittenWeights(const ir::Module& module) {
  std::set<ir::TensorId> tensors;
  for (ir::Function function : module.functions) {
    try {
      passes::InlineModes(function);
      tensors.merge(
          TensorsOf(passes::Functionalize(function, module.state), function, module.state));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
    }
  }
  return tensors;
}

std::optional<ir::Module> FindUnsupported(const ir::Module& module,
                                          const ir::RefusalHandler& refuse) {
  std::optional<Lowered> lowered = TryLower(module, {}, refuse);
  return lowered ? std::optional(std::move(lowered->module)) : std::nullopt;
}

}  // namespace gconv::lower
