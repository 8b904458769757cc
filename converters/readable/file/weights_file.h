#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>

#include "converters/readable/file/record.h"
#include "converters/readable/syntax/syntax.h"
#include "converters/safetensors/safetensors.h"
#include "ir/state.h"

// The weights file holds the tensors, each under its path from `self`, and a Record for each part
// of the model that has more to it than the code shows. A record's key is its subject and a place
// made of the code's identifiers, such as "gconv.value forward.hidden", so that an edit to one
// statement leaves the records of the rest in force.

namespace gconv::readable {

// The names are stored.
namespace subject {
inline constexpr std::string_view kModule = "module";
inline constexpr std::string_view kSupport = "support";
inline constexpr std::string_view kFunction = "function";    // At the method.
inline constexpr std::string_view kGraph = "graph";          // At method, or method/nested.
inline constexpr std::string_view kValue = "value";          // At graph.variable.
inline constexpr std::string_view kResult = "result";        // At graph.position.
inline constexpr std::string_view kNode = "node";            // At its first variable.
inline constexpr std::string_view kAttribute = "attribute";  // At node.keyword.
inline constexpr std::string_view kWeight = "weight";        // At the path.
inline constexpr std::string_view kEntry = "entry";          // At the path.
inline constexpr std::string_view kTensor = "tensor";        // At the path, or the attribute.
inline constexpr std::string_view kArgument = "argument";    // At parameter.position...
inline constexpr std::string_view kClass = "class";          // At its identifier.
inline constexpr std::string_view kState = "state";          // At the name of a table. No Record.
}  // namespace subject

inline constexpr std::string_view kWeightsExtension = ".safetensors";

// Opens the file in `folder` that a setting names, and throws SourceError if it names none. A name
// that ends in a hash, as those that gconv gives do, must match the content.
safetensors::Contents OpenSafetensors(const Expression& setting,
                                      const std::filesystem::path& folder);

// Whether both safetensors and PyTorch have the dtype, with one number an element.
bool IsStoredAsItself(DType dtype);

[[noreturn]] void FailDamaged(std::string_view what);

class WeightsWriter {
 public:
  explicit WeightsWriter(const ir::State& state) : state_(state) {}

  // Until the next call, places are within this method. An empty name is the whole model.
  void EnterMethod(std::string_view name) { method_ = name; }

  // An empty record takes no room.
  void Put(std::string_view subject, std::string_view place, const Record& record);
  void PutText(std::string_view subject, std::string_view place, std::string text);
  void PutArray(std::string key, Array array);

  // A tensor that cannot be stored as itself goes under other keys: "path:bytes" for the dtype, and
  // "path:values" and "path:indices" for a sparse one. Its record ends with its type.
  void PutTensor(const std::string& path, ir::TensorId id);

  const safetensors::Contents& contents() const { return contents_; }

 private:
  const ir::State& state_;
  std::string method_;
  safetensors::Contents contents_{.metadata = {{"format", "pt"}}};
};

// `contents` must outlive this. Damage throws kBadFile.
class WeightsReader {
 public:
  explicit WeightsReader(const safetensors::Contents& contents);

  void EnterMethod(std::string_view name) { method_ = name; }

  // Returns an empty record if there is none or it has been taken. Each is given out once, even if
  // an edit repeats its identifier.
  Record Take(std::string_view subject, std::string_view place);
  std::string_view TakeText(std::string_view subject, std::string_view place);

  // Null if there is none.
  const Array* FindArray(std::string_view key) const;

  bool HasTensor(const std::string& path) const;

  // Adds the tensor to `state` the first time that it is asked for.
  ir::TensorId GetTensor(const std::string& path, ir::State& state);
  // Those that GetTensor has added, by path.
  const std::unordered_map<std::string, ir::TensorId>& added() const { return added_; }

 private:
  ir::TensorId AddDense(const std::string& path, ir::State& state);

  std::string method_;
  std::unordered_map<std::string_view, std::string_view> metadata_;
  std::unordered_map<std::string_view, const Array*> arrays_;
  std::unordered_map<std::string, ir::TensorId> added_;
};

}  // namespace gconv::readable
