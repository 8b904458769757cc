#include "converters/readable/aten/tree_builder.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "converters/readable/aten/builder.h"
#include "converters/readable/aten/edited_state.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/aten/module_tree.h"
#include "converters/readable/aten/normal_form.h"
#include "converters/readable/aten/standard_layers.h"
#include "converters/readable/aten/tree_printer.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/tree/reader.h"
#include "ir/methods.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

class TreeBuilder {
 public:
  TreeBuilder(const SourceFile& source, const ir::Module& stored, size_t flat_size,
              const WeightsReader& weights)
      : reader_(source, flat_size, StandardLayers()),
        stored_(stored),
        weights_(weights),
        budget_(reader_.code_size()),
        edited_{stored} {}

  std::optional<Edited> Run() {
    ir::Module& module = edited_.module;
    module.functions.clear();
    reader_.RequireOnlyMethods(ir::MethodNames(stored_));
    bool differs = ApplyEdits(reader_.instances(), module);
    std::vector<std::optional<ir::Function>> functions;
    for (size_t i = 0; i < stored_.functions.size(); ++i) {
      const std::optional<ir::Function>& read =
          functions.emplace_back(Build(i, TrainingFlags(stored_, i)));
      differs = !read || Differs(stored_.functions[i], *read) || differs;
    }
    if (!differs) {
      return std::nullopt;
    }
    std::vector<std::optional<size_t>> positions;
    for (size_t i = 0; i < functions.size(); ++i) {
      positions.push_back(functions[i] ? std::optional(module.functions.size()) : std::nullopt);
      if (functions[i]) {
        module.functions.push_back(*std::move(functions[i]));
        AddOtherModeAfter(i);
      }
    }
    if (module.functions.empty()) {
      FailAt(reader_.root_class().offset, "the model has no method called {}",
             stored_.functions[0].name.name);
    }
    ForgetStandardLayers(reader_.instances(), module.state);
    ReviseExamples(positions, module);
    ir::Verify(module);
    return std::move(edited_);
  }

 private:
  // Nothing, if the method has been removed.
  std::optional<ir::Function> Build(size_t position,
                                    std::function<bool(const std::string&)> flags) {
    const ir::Function& original = stored_.functions[position];
    const Definition* method = tree::FindMethod(reader_.root_class(), original.name.name);
    if (method == nullptr) {
      return std::nullopt;
    }
    WeightsReader weights = weights_;
    const auto [begin, end] = VariantsAround(stored_, position);
    tree::Path path{.is_training = std::move(flags), .variant = position - begin};
    for (size_t i = begin; i + 1 < end; ++i) {
      weights.EnterMethod(TreeRecords(i));
      path.conditions.push_back(weights.Take(subject::kFunction, "").Get("condition"));
    }
    weights.EnterMethod(TreeRecords(position));

    ir::Function function{.name = original.name, .mode = original.mode};
    IrBuilder builder(edited_.module.state, function);
    Interpreter(builder, weights, budget_, {})
        .Run(reader_.root_class(), reader_.Expand(*method, path));
    builder.Finish(true);
    function.symbols = original.symbols;
    function.guards = original.guards;
    function.notes = original.notes;
    KeepWritten(original, function);
    tree::KeepNotes(original, function);
    return function;
  }

  void KeepWritten(const ir::Function& original, ir::Function& function) const {
    for (const ir::ValueId id : original.signature->written) {
      const ir::Weight* written = FindWeight(original.body(), id);
      for (const ir::Weight& weight : function.body().weights) {
        if (written != nullptr && stored_.state.entries[written->entry].tensor ==
                                      edited_.module.state.entries[weight.entry].tensor) {
          function.signature->written.push_back(weight.value);
        }
      }
      for (const ir::ValueId input : function.body().inputs) {
        if (written == nullptr && function.values[input].name == original.values[id].name) {
          function.signature->written.push_back(input);
        }
      }
    }
  }

  bool Differs(const ir::Function& original, const ir::Function& read) {
    const auto paths = FirstDifference(original, stored_.state, read, edited_.module.state);
    for (const std::string& path : paths.value_or(std::vector<std::string>())) {
      const auto found = reader_.instances().find(path);
      if (found != reader_.instances().end() &&
          StandardLayers().Find(found->second->standard_name)) {
        edited_.suspects.insert(found->second->standard_name);
      }
    }
    return paths.has_value();
  }

  // An edit may make a method depend on the mode, as by adding a dropout.
  void AddOtherModeAfter(size_t position) {
    const auto [begin, end] = VariantsAround(stored_, position);
    const auto has_mode = [](const ir::Function& each) { return each.mode != ir::Mode::kAny; };
    if (position + 1 != end || stored_.state.submodules.empty() ||
        std::ranges::any_of(std::span(stored_.functions).subspan(begin, end - begin), has_mode)) {
      return;
    }
    ir::Module& module = edited_.module;
    const bool saved = TrainingFlags(stored_, position)("");
    const std::span<ir::Function> own = std::span(module.functions).last(end - begin);
    std::vector<ir::Function> others;
    bool differs = false;
    for (size_t i = begin; i < end; ++i) {
      const ir::Function& other = others.emplace_back(*Build(i, [&](auto&) { return !saved; }));
      differs = differs || FirstDifference(own[i - begin], module.state, other, module.state);
    }
    for (size_t i = 0; differs && i < own.size(); ++i) {
      own[i].mode = saved ? ir::Mode::kTrain : ir::Mode::kEval;
      others[i].mode = saved ? ir::Mode::kEval : ir::Mode::kTrain;
    }
    if (differs) {
      std::ranges::move(others, std::back_inserter(module.functions));
    }
  }

  tree::Reader reader_;
  const ir::Module& stored_;
  const WeightsReader& weights_;
  MemoryBudget budget_;
  Edited edited_;
};

}  // namespace

std::optional<Edited> ReadTree(const SourceFile& source, const ir::Module& stored, size_t flat_size,
                               const WeightsReader& weights) {
  return TreeBuilder(source, stored, flat_size, weights).Run();
}

}  // namespace gconv::readable::aten
