#include "gconv/repro.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>
#include <vector>

#include "api/internals.h"
#include "base/ranges.h"
#include "files/signal_block.h"
#include "files/temporary_path.h"
#include "ir/methods.h"
#include "repro/minimize.h"
#include "repro/script.h"
#include "runtime/inputs.h"
#include "runtime/samples.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

NamedTensors ReproducerTensors(std::span<const repro::Input> inputs) {
  NamedTensors tensors;
  tensors.reserve(inputs.size());
  for (const repro::Input& input : inputs) {
    tensors.push_back({input.name, Internals::Wrap(Elements(input))});
  }
  return tensors;
}

void CopyLayouts(const ir::Module& module, std::vector<repro::Input>& inputs) {
  for (const auto& [name, id] : module.examples[0].inputs) {
    repro::Input& input = *std::ranges::find(inputs, name, &repro::Input::name);
    input.strides = module.state.tensors[id].strides;
    input.requires_grad = module.state.tensors[id].requires_grad;
  }
}

std::vector<repro::Input> ChooseInputs(const Module& module, const ReproOptions& options) {
  const auto& source = *Internals::Of(module);
  if (auto own = options.inputs ? std::nullopt : repro::ReadInputs(source.file, source.path)) {
    return *std::move(own);
  }
  const ir::Function& function = source.main();
  const auto& examples = source.module.examples;
  const bool real =
      options.inputs || (!examples.empty() && !runtime::IsMadeUp(source.module.state, examples[0]));
  const std::vector<std::optional<Array>> arrays = runtime::MatchInputs(
      function, Internals::ArraysOf(options.inputs ? *options.inputs : module.SampleInputs()));
  std::vector<repro::Input> inputs;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const ir::Value& value = function.values[function.body().inputs[i]];
    if (const std::optional<Array>& array = arrays[i]) {
      inputs.push_back(real || value.type.kind != ir::TypeKind::kTensor
                           ? repro::RealInput(value.name, *array)
                           : repro::RandomInput(value.name, array->dtype, array->shape,
                                                static_cast<uint32_t>(i)));
      inputs.back().device = value.type.device;
    }
  }
  if (real && !options.inputs) {
    CopyLayouts(source.module, inputs);
  }
  return inputs;
}

std::vector<Array> RunCase(const repro::Case& slice) {
  const NamedTensors inputs = ReproducerTensors(slice.inputs);
  return MapTo<Array>(Session(Internals::Adopt(slice.module)).Run(inputs),
                      [&](const NamedTensor& output) { return Internals::Of(output.tensor); });
}

// A name that Python can import, and that hides none of its own modules.
std::string ScriptName(const fs::path& model, std::string_view suffix) {
  std::string stem = model.stem();
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return Format("{}_{}.py", stem, suffix);
}

// Tries candidates, each in a new folder so that nothing cached from one is taken for the next.
class Trials {
 public:
  Trials(fs::path script, const ReproOptions& options)
      : script_(std::move(script)), options_(options) {}

  bool Fails(const repro::Case& candidate) {
    const TemporaryPath scratch = MakeScratchFolder(script_.parent_path());
    const fs::path path = scratch.path() / script_.filename();
    try {
      repro::WriteScript(candidate, path);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnsupported && !is_first_) {
        return false;  // Some other cut may have a readable form.
      }
      throw;
    }
    is_first_ = false;
    size_t nodes = 0;
    for (const ir::Graph& graph : candidate.module.main()->graphs) {
      nodes += graph.nodes.size();
    }
    if (!options_.fails(path, nodes)) {
      return false;
    }
    // The smallest so far is always in place, should the search be interrupted. It is written anew,
    // since the command may have changed or removed the files that it was given.
    repro::WriteScript(candidate, script_);
    return true;
  }

 private:
  static TemporaryPath MakeScratchFolder(const fs::path& parent) {
    fs::create_directories(parent);
    std::string name = parent / "candidate.XXXXXX";
    const SignalBlock block;
    if (mkdtemp(name.data()) == nullptr) {
      throw fs::filesystem_error("", parent, std::error_code(errno, std::generic_category()));
    }
    return TemporaryPath(name);
  }

  fs::path script_;
  const ReproOptions& options_;
  bool is_first_ = true;
};

void WriteMinimal(const repro::Case& whole, const fs::path& script, const ReproOptions& options) {
  try {
    Trials trials(script, options);
    if (!trials.Fails(whole)) {
      Fail(ErrorCode::kInvalidInput,
           "the command succeeds on the whole graph, so there is no failure to narrow down");
    }
    repro::Minimize(whole, RunCase, [&](const repro::Case& cut) { return trials.Fails(cut); });
  } catch (const fs::filesystem_error& error) {
    Fail(ErrorCode::kBadFile, "cannot write in {}: {}", Escape(script.parent_path().string()),
         error.code().message());
  }
}

}  // namespace

NamedTensors Module::SampleInputs() const {
  return Guarded([&] {
    if (const auto own = repro::ReadInputs(impl_->file, impl_->path)) {
      return ReproducerTensors(*own);
    }
    const ir::Module& module = impl_->module;
    return Internals::WrapAll(
        module.examples.empty() || module.examples[0].function != 0
            ? runtime::RandomInputs(impl_->main())
            : runtime::ExampleArrays(module.state, module.examples[0].inputs));
  });
}

fs::path SaveReproducer(const Module& module, const fs::path& folder, const ReproOptions& options) {
  if (folder.empty()) {
    Fail(ErrorCode::kInvalidInput, "the folder for the reproducer has no name");
  }
  return Guarded([&] {
    const auto& source = *Internals::Of(module);
    if (ir::HasMethods(source.module)) {
      const size_t variant = runtime::ChooseVariant(
          source.module, source.main().name.name,
          Internals::ArraysOf(options.inputs ? *options.inputs : module.SampleInputs()));
      return SaveReproducer(Internals::Adopt(ir::AsForward(source.module, {&variant, 1})), folder,
                            options);
    }
    repro::Case whole{source.module, ChooseInputs(module, options)};
    fs::path script = folder / ScriptName(source.path, options.fails ? "minimal" : "repro");
    if (options.fails) {
      WriteMinimal(whole, script, options);
    } else {
      repro::WriteScript(std::move(whole), script);
    }
    return script;
  });
}

}  // namespace gconv
