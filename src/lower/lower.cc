#include "lower/lower.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <variant>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/methods.h"
#include "ir/verify.h"
#include "lower/emitter.h"
#include "lower/guards.h"
#include "lower/metadata.h"
#include "lower/passes/fold_vmaps.h"
#include "lower/passes/functionalize.h"
#include "lower/passes/inline_modes.h"
#include "lower/translator.h"
#include "lower/variants.h"
#include "lower/weights.h"

namespace gconv::lower {
namespace {

// A size on which the variants differ is left open.
std::vector<Value> AddInputs(std::span<const ir::Function> variants, Emitter& emitter) {
  std::vector<Value> inputs;
  const ir::Function& first = variants[0];
  for (const ir::ValueId id : first.body().inputs) {
    const ir::Value& input = first.values[id];
    WithContext([&] { return Format("input {}", Quote(input.name)); },
                [&] {
                  std::optional<infer::TensorInfo> info = RecordedInfo(input.type);
                  if (!info || FindWeight(first.body(), id) != nullptr) {
                    Fail(ErrorCode::kUnsupported,
                         "it must be a tensor or number of known type, with no default");
                  }
                  for (const ir::Function& other : variants.subspan(1)) {
                    const ir::Type& type = other.values[other.body().inputs[inputs.size()]].type;
                    info = infer::Either(*info, *RecordedInfo(type));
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

// The position of each written input, and the tensor of each written weight.
using Places = std::vector<std::variant<std::ptrdiff_t, ir::TensorId>>;

Places PlacesOf(std::span<const ir::ValueId> written, const ir::Function& function,
                const ir::State& state) {
  Places places;
  const ir::Graph& body = function.body();
  for (const ir::ValueId id : written) {
    if (const ir::Weight* weight = FindWeight(body, id)) {
      places.emplace_back(state.entries[weight->entry].tensor);
    } else {
      places.emplace_back(std::ranges::find(body.inputs, id) - body.inputs.begin());
    }
  }
  return places;
}

// Makes each variant a pure function, and returns the values that the first one writes.
std::vector<ir::ValueId> MakePure(std::span<ir::Function> variants, const ir::State& state,
                                  const Target& target) {
  std::vector<std::vector<ir::ValueId>> written;
  for (ir::Function& variant : variants) {
    passes::InlineModes(variant);
    passes::FoldVmaps(variant);
    written.push_back(passes::Functionalize(variant, state));
    AddSharedState(target.shared_state, state, variant, written.back());
    if (PlacesOf(written.back(), variant, state) != PlacesOf(written[0], variants[0], state)) {
      Fail(ErrorCode::kUnsupported, "the variants write to different tensors");
    }
  }
  return written[0];
}

// Lowers the first `count` functions. With a handler, returns nothing if any node was reported to
// it.
std::optional<Lowered> TryLower(const ir::Module& module, size_t count, const Target& target,
                                const ir::RefusalHandler& refuse) {
  const int64_t opset = target.opset;
  if (!NeedsLowering(module)) {
    Fail(ErrorCode::kInvalidInput, "the module has no PyTorch graph");
  }
  if (opset < kOldestOpset || opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "gconv writes PyTorch models at opsets {} to {}, not {}",
         kOldestOpset, kNewestOpset, opset);
  }
  const std::span<const ir::Function> chosen(module.main(), count);
  std::vector<ir::Function> sources(chosen.begin(), chosen.end());
  std::vector<std::string> result_names = ResultNames(sources[0]);
  const std::vector<ir::ValueId> written = MakePure(sources, module.state, target);

  Lowered lowered{{.state = MergeTies(module.state),
                   .notes = {module.notes.doc, module.notes.metadata},
                   .producers = module.producers}};
  Emitter emitter(lowered.module.state, opset, target.has_f16);
  auto translators = MapTo<Translator>(sources, [&](const ir::Function& source) {
    return Translator(source, module.state, emitter, refuse);
  });
  Translator& translator = translators[0];
  std::vector<Value> inputs = AddInputs(sources, emitter);
  if (target.asserts_guards && count == 1) {
    AssertGuards(sources[0], inputs, emitter);
  }
  BindWeights(translators, lowered.module.state, written);
  const std::vector<Value> results = count == 1 ? translator.Translate(ir::kBody, inputs)
                                                : TranslateFirstFitting(translators, inputs);
  if (translator.has_refused()) {
    return std::nullopt;
  }

  // Functionalize lists the inputs before the weights, which BindWeights has made the last inputs.
  for (const ir::ValueId id : written) {
    const std::vector<ir::ValueId>& own = sources[0].body().inputs;
    const auto found = std::ranges::find(own, id);
    const Value input = found != own.end() ? inputs[found - own.begin()] : translator.Lookup(id);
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
  std::ranges::move(DescribeForOnnx(module, count == 1),
                    std::back_inserter(lowered.module.notes.metadata));
  ir::Verify(lowered.module);
  return lowered;
}

}  // namespace

bool NeedsLowering(const ir::Module& module) {
  return module.main() != nullptr && module.main()->signature.has_value();
}

Lowered Lower(const ir::Module& module, const Target& target) {
  return *TryLower(module, 1, target, nullptr);
}

Lowered LowerVariants(const ir::Module& module, const Target& target) {
  const ir::Function& first = module.functions[0];
  std::vector<size_t> joined = {0};
  for (size_t i = 1; i < module.functions.size(); ++i) {
    if (TakeTheSameArguments(first, module.functions[i]) &&
        ShareAGradMode(first, module.functions[i])) {
      joined.push_back(i);
    }
  }
  for (; joined.size() > 1; joined.pop_back()) {
    try {
      return *TryLower(ir::WithFunctions(module, joined), joined.size(), target, nullptr);
    } catch (const Error& error) {
      // Without a variant, a call that needs it fails the guards of the others.
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
    }
  }
  return Lower(module, target);
}

bool DifferInArguments(const ir::Module& module) {
  return !std::ranges::all_of(
      module.functions | std::views::drop(1),
      [&](const ir::Function& other) { return TakeTheSameArguments(module.functions[0], other); });
}

std::set<ir::TensorId> WrittenWeights(const ir::Module& module) {
  std::set<ir::TensorId> tensors;
  for (ir::Function function : module.functions) {
    try {
      passes::InlineModes(function);
      passes::FoldVmaps(function);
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
  std::optional<Lowered> lowered = TryLower(module, 1, {}, refuse);
  return lowered ? std::optional(std::move(lowered->module)) : std::nullopt;
}

}  // namespace gconv::lower
