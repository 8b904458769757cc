#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/datum.h"
#include "ir/function.h"
#include "ir/notes.h"
#include "ir/state.h"

namespace gconv::ir {

// One link in the chain of wrappers around a compiler function.
struct Wrapper {
  std::string name;
  Datum state;

  bool operator==(const Wrapper&) const = default;
};

// How one submodule was given to torch.compile.
struct CompileSettings {
  std::string module_path;  // Empty for the root.
  std::string backend;
  std::string mode;
  Datum options;  // A dict, or None.
  bool fullgraph = false;
  std::optional<bool> dynamic;
  bool disabled = false;       // By torch.compiler.disable.
  std::vector<Wrapper> chain;  // Outermost first; the last is the compiler itself.

  bool operator==(const CompileSettings&) const = default;
};

struct Example {
  std::vector<std::pair<std::string, TensorId>> inputs;
  std::vector<std::pair<std::string, TensorId>> outputs;
  uint32_t function = 0;  // The position of the variant that it is for.

  bool operator==(const Example&) const = default;
};

// Machine code, which is run only if the user says that the file is trusted. It is one kernel of
// the CUDA backend, or all that Inductor built for the function whose hash is `key`.
struct Kernel {
  std::string key;
  std::string architecture;
  StorageId code;
  std::string torch;                  // The version that Inductor's code needs.
  std::vector<std::string> features;  // What that needs of the processor.

  bool from_inductor() const { return !torch.empty(); }

  bool operator==(const Kernel&) const = default;
};

// A file that travels with the model, such as its tokenizer.
struct File {
  std::string name;  // A relative path. ir/stored_files.h has the rules.
  StorageId contents;

  bool operator==(const File&) const = default;
};

// A whole model. A model with graph breaks is stored with no functions.
struct Module {
  std::vector<Function> functions;  // The main method first, if there is one.
  State state;
  std::vector<CompileSettings> compile_settings;

  // None of the rest is needed to load or run.
  Notes notes;
  Properties producers;  // Names and versions.
  std::vector<Example> examples;
  std::vector<Kernel> kernels;
  std::vector<File> files;

  const Function* main() const {
    return !functions.empty() && functions[0].role == Role::kMethod ? &functions[0] : nullptr;
  }

  bool operator==(const Module&) const = default;
};

}  // namespace gconv::ir
