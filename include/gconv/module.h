#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gconv/tensor.h"

namespace gconv {

// Is told what share of the weights has been read, from 0 to 1. The calls come one at a time, on
// any thread.
using Progress = std::function<void(double fraction)>;

// Like every struct of options, it grows at its end, and each field has a default.
struct SaveOptions {
  bool compress = false;    // Only an archive can be compressed.
  bool allow_loss = false;  // Drop what the format has no place for, rather than refuse.
  int opset = 0;  // For a PyTorch model written as ONNX: 18 or more. 0 is gconv's choice, now 21.
  // An archive for the new one to be a difference from. It is hard-linked into the hidden folder
  // .gconv-bases beside the new one, so that it may then be deleted, renamed or saved over.
  std::optional<std::filesystem::path> base = std::nullopt;
  Progress progress = nullptr;
};

enum class ReportFormat { kText, kJson };

struct Report {
  bool passed = false;  // Everything is supported, or nothing differs.
  std::string text;
};

struct Verification {
  // 64 hexadecimal digits, which depend on the model but not on how it is stored or on its extras.
  std::string content_id;
  bool passed = true;                 // No stored example gave other outputs than its own.
  std::vector<std::string> examples;  // A sentence on how each one fared.
  std::string digest;                 // As the content id, but it covers the stored kernels too.
};

// A model: its graph and its state. It is immutable, copies are cheap, and any thread may use one.
// Its weights are read on demand. If the file is changed in place first, that throws kBadFile.
class Module {
 public:
  // Opens a .gmod archive, an ONNX file, a .pt2 file, readable Python or a file of weights, told
  // apart by content. Nothing in the file is ever executed. An archive's tensors are each checked
  // when they are first used, and its base is looked for then.
  static Module Load(const std::filesystem::path& path);

  // Writes the format that the extension names: .gmod, .onnx, .py, .safetensors or
  // .safetensors.index.json. The file appears whole or not at all. Returns a sentence for each
  // thing that `allow_loss` dropped.
  std::vector<std::string> Save(const std::filesystem::path& path,
                                const SaveOptions& options = {}) const;

  // A copy that holds the GPU kernels which a call with such inputs needs on `architecture`, such
  // as "sm_90", in place of any that it had for it. It needs NVRTC, but no GPU or driver. Only an
  // archive keeps them, and only SessionOptions::trust_kernels uses them.
  Module WithKernels(const std::string& architecture, const NamedTensors& inputs) const;

  // Checks every byte of the archive that the module came from, and of its bases, then reruns its
  // stored examples on the CPU. Throws kBadFile if any byte is damaged, or if the file is not an
  // archive.
  Verification Verify(const Progress& progress = {}) const;

  // The names of the entry points. The first is the main one: `forward`, if the model has that.
  std::vector<std::string> Methods() const;

  // A model with the same state, and only this method, as its `forward`. Throws kInvalidInput if
  // there is none of that name.
  Module Method(std::string_view name) const;

  // Every named tensor, such as the parameters and buffers. A sparse one throws kUnsupported.
  NamedTensors State() const;

  // The names of the files that an archive carries, such as a tokenizer.
  std::vector<std::string> Files() const;

  // The bytes of one of those. Throws kInvalidInput if there is none of that name.
  std::string ReadFile(std::string_view name) const;

  // Writes them all below `folder`. It replaces nothing: if a place holds anything but the same
  // bytes, it throws kBadFile before it writes any.
  void Extract(const std::filesystem::path& folder) const;

  // The signature, operators, weights and metadata. No tensor is read.
  std::string Inspect(ReportFormat format = ReportFormat::kText) const;

  // The graph, in Graphviz's DOT language. Throws kUnsupported if there is none.
  std::string Draw() const;

  // Every operator that `target` cannot take: "cpu", "cuda", "onnx" or "python". It needs no
  // device.
  Report Examine(std::string_view target = "cpu", ReportFormat format = ReportFormat::kText) const;

  // Where the graph, state, compile settings, files and metadata differ from those of `other`.
  Report Diff(const Module& other, ReportFormat format = ReportFormat::kText) const;

  // Read a safetensors, .npz or .npy file, or a folder of input_N.pb or output_N.pb files.
  NamedTensors LoadInputs(const std::filesystem::path& path) const;
  NamedTensors LoadOutputs(const std::filesystem::path& path) const;

  // A reproducer's own inputs, else those of the stored example, else seeded random ones.
  NamedTensors SampleInputs() const;

 private:
  friend struct Internals;
  struct Impl;
  explicit Module(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace gconv
