// Inputs and outputs on disk: safetensors, NumPy's files, or a folder as in ONNX's test data.

#include <algorithm>
#include <charconv>
#include <map>
#include <system_error>

#include "api/internals.h"
#include "base/ranges.h"
#include "base/stream.h"
#include "converters/numpy/numpy.h"
#include "converters/onnx/containers.h"
#include "converters/onnx/onnx.h"
#include "converters/safetensors/safetensors.h"
#include "files/output_file.h"
#include "files/output_folder.h"
#include "runtime/inputs.h"
#include "runtime/named_value.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;
using runtime::NamedArrays;
using runtime::NamedValue;

// Opens a file and calls `read` on it, naming the file in any error.
template <typename Read>
auto ReadFile(const std::filesystem::path& path, const Read& read) {
  const Storage file = OpenFile(path);
  return WithContext(Escape(path.string()), [&] { return Guarded([&] { return read(file); }); });
}

// The N of a name that is STEM_N and then the extension.
std::optional<size_t> NumberOf(std::string_view name, std::string_view stem,
                               std::string_view extension = ".pb") {
  const std::string prefix = Format("{}_", stem);
  if (!name.starts_with(prefix)) {
    return std::nullopt;
  }
  size_t number = 0;
  const char* last = name.data() + name.size();
  const auto [end, failure] = std::from_chars(name.data() + prefix.size(), last, number);
  const bool matches = failure == std::errc() && std::string_view(end, last) == extension;
  return matches ? std::optional(number) : std::nullopt;
}

// The numbers may have gaps, as when an output is not to be compared.
std::multimap<size_t, fs::path> NumberedFiles(const fs::path& folder, std::string_view stem) {
  std::multimap<size_t, fs::path> files;
  try {
    for (const fs::directory_entry& entry : ListWithUnfinished(folder)) {
      const std::optional<size_t> number = NumberOf(entry.path().filename().string(), stem);
      // A link that leads nowhere stands for no file.
      if (number && entry.exists()) {
        files.emplace(*number, entry.path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    Fail(ErrorCode::kBadFile, "cannot read {}: {}", Escape(folder.string()),
         error.code().message());
  }
  return files;
}

// A file does not say which kind of value it holds, so the declared one is assumed.
NamedValue ReadValue(const Storage& file, ir::TypeKind kind) {
  if (kind != ir::TypeKind::kList && kind != ir::TypeKind::kOptional) {
    NamedArray tensor = onnx::ReadTensor(file);
    return {.name = std::move(tensor.name), .tensors = {std::move(tensor.array)}};
  }
  const auto [name, optional, present, sequence, tensors] =
      kind == ir::TypeKind::kList ? onnx::ReadSequence(file) : onnx::ReadOptional(file);
  return {.name = name,
          .optional = optional,
          .present = present,
          .sequence = sequence,
          .tensors = tensors};
}

void WriteValue(const NamedValue& value, const fs::path& path) {
  if (value.is_tensor()) {
    onnx::WriteTensor({value.name, value.tensors[0]}, path);
  } else {
    onnx::WriteContainer({value.name, value.optional, value.present, value.sequence, value.tensors},
                         path);
  }
}

struct Expected {
  std::string name;
  ir::TypeKind kind;
};

// numpy.savez calls the arrays that it is given without names arr_0, arr_1 and so on.
NamedArrays ReadArrays(const Storage& file, const std::vector<std::string>& known,
                       const std::vector<Expected>& by_position) {
  if (numpy::RecognizesNpy(file.bytes())) {
    if (by_position.size() != 1) {
      Fail(ErrorCode::kInvalidInput,
           "it is one array with no name, and the model has {}. Name each, with numpy.savez",
           by_position.size());
    }
    return {{by_position[0].name, numpy::ReadNpy(file)}};
  }
  if (numpy::RecognizesNpz(file.bytes())) {
    NamedArrays arrays = numpy::ReadNpz(file);
    for (NamedArray& array : arrays) {
      const size_t position = NumberOf(array.name, "arr", "").value_or(by_position.size());
      if (std::ranges::count(known, array.name) == 0 && position < by_position.size()) {
        array.name = by_position[position].name;
      }
    }
    return arrays;
  }
  if (!safetensors::Recognizes(file.bytes())) {
    Fail(ErrorCode::kBadFile,
         "it is not a safetensors file, an .npy or .npz file, or a folder of .pb files");
  }
  return safetensors::Read(file).tensors;
}

// A numbered file goes by its own name if that is among `known`, and otherwise by its position.
NamedTensors ReadTensors(const fs::path& path, std::string_view stem,
                         const std::vector<std::string>& known,
                         const std::vector<Expected>& by_position) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return Internals::WrapAll(
        ReadFile(path, [&](const Storage& file) { return ReadArrays(file, known, by_position); }));
  }
  NamedArrays tensors;
  for (const auto& [i, numbered] : NumberedFiles(path, stem)) {
    const ir::TypeKind kind = i < by_position.size() ? by_position[i].kind : ir::TypeKind::kTensor;
    NamedValue value =
        ReadFile(numbered, [&](const Storage& file) { return ReadValue(file, kind); });
    if (std::ranges::count(known, value.name) == 0 && i < by_position.size()) {
      value.name = by_position[i].name;
    }
    Flatten(value, tensors);
  }
  return Internals::WrapAll(std::move(tensors));
}

// A graph may list one output twice.
NamedArrays DistinctArrays(const NamedTensors& outputs) {
  NamedArrays arrays;
  for (const auto& [name, tensor] : outputs) {
    const auto earlier = std::ranges::find(arrays, name, &NamedArray::name);
    if (earlier == arrays.end() || AsText(earlier->array.data.bytes()) != AsText(tensor.bytes())) {
      arrays.push_back({name, Internals::Of(tensor)});
    }
  }
  return arrays;
}

// The parts of the file, or nothing if the extension is not that of a file of tensors.
std::optional<std::vector<Storage>> EncodeTensorFile(const NamedTensors& outputs,
                                                     std::string_view extension) {
  if (extension == ".safetensors") {
    return safetensors::Encode({DistinctArrays(outputs)});
  }
  if (extension == ".npz") {
    return numpy::EncodeNpz(DistinctArrays(outputs));
  }
  if (extension != ".npy") {
    return std::nullopt;
  }
  const NamedArrays arrays = DistinctArrays(outputs);
  if (arrays.size() != 1) {
    Fail(ErrorCode::kInvalidInput,
         "an .npy file holds one array, and there are {} outputs. End the name with .npz",
         arrays.size());
  }
  return numpy::EncodeNpy(arrays[0].array);
}

void WriteFolder(const NamedTensors& outputs, const fs::path& folder) {
  const auto is_output = [](const std::string& name) {
    return NumberOf(name, "output").has_value();
  };
  ReplaceFiles(folder, is_output, [&](const fs::path& stage) {
    size_t number = 0;
    for (const NamedValue& value : runtime::Unflatten(Internals::ArraysOf(outputs))) {
      WriteValue(value, stage / Format("output_{}.pb", number++));
    }
  });
}

}  // namespace

NamedTensors Module::LoadInputs(const fs::path& path) const {
  const ir::Function& function = impl_->main();
  const auto all = MapTo<std::string>(function.body().inputs,
                                      [&](ir::ValueId id) { return function.values[id].name; });
  const auto required = MapTo<Expected>(
      runtime::RequiredInputs(function),
      [&](const ir::Value* input) { return Expected{input->name, input->type.kind}; });
  return ReadTensors(path, "input", all, required);
}

NamedTensors Module::LoadOutputs(const fs::path& path) const {
  const std::vector<std::string> names = ResultNames(impl_->main());
  std::vector<Expected> results;
  for (const ir::Result& result : impl_->main().body().results) {
    results.push_back({names[results.size()], result.type.kind});
  }
  NamedTensors outputs = ReadTensors(path, "output", names, results);
  if (outputs.empty() && !names.empty()) {
    Fail(ErrorCode::kInvalidInput, "{} holds no outputs", Escape(path.string()));
  }
  return outputs;
}

void SaveOutputs(const NamedTensors& outputs, const fs::path& path) {
  Guarded([&] {
    const std::optional<std::vector<Storage>> parts = WithContext(
        Escape(path.string()), [&] { return EncodeTensorFile(outputs, LowerCaseExtension(path)); });
    if (!parts) {
      WriteFolder(outputs, path);
      return;
    }
    OutputFile file(path);
    Stream(*parts, [&](Bytes bytes) { file.Append(bytes); });
    file.Commit();
  });
}

}  // namespace gconv
