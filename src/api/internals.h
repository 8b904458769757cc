#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "api/formats.h"
#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "files/input_file.h"
#include "gconv/gconv.h"
#include "ir/module.h"

namespace gconv {

namespace cuda {
struct SharedBytes;
}

namespace runtime {
struct State;
}

namespace schedule {
class Backend;
}

struct Tensor::Impl {
  Array array;  // For a tensor on a GPU, its bytes are downloaded when they are first asked for.
  std::shared_ptr<const cuda::SharedBytes> on_gpu;
};

struct Module::Impl {
  std::filesystem::path path;
  Storage file;
  const FileFormat* format;
  ir::Module module;
  std::shared_ptr<const archive::Reader> archive;  // Null unless it came from one.
  std::shared_ptr<const InputFile> input;          // Null unless it came from a local file.
  bool is_one_method = false;  // Of several, whose weights are all still in the state.

  // Throws kUnsupported if the module has no graph.
  const ir::Function& main() const;
};

// Gives gconv's own code access to what the public classes hide.
struct Internals {
  static Tensor Wrap(Array array) {
    return Tensor(std::make_shared<const Tensor::Impl>(Tensor::Impl{std::move(array)}));
  }
  static Tensor Wrap(DType dtype, Shape shape, const cuda::SharedBytes& bytes);
  // Null for a tensor on the host.
  static const cuda::SharedBytes* OnGpu(const Tensor& tensor) { return tensor.impl_->on_gpu.get(); }
  static const Array& Of(const Tensor& tensor) { return tensor.impl_->array; }
  static NamedTensors WrapAll(std::vector<NamedArray> arrays);
  static std::vector<NamedArray> ArraysOf(const NamedTensors& tensors);
  static const auto& Of(const Module& module) { return module.impl_; }
  // Runs a method, or one variant by its position among the functions. It works on `state` if that
  // is given, and on the session's own if not.
  using Entry = std::variant<size_t, std::string>;
  static NamedTensors Run(Session& session, const Entry& entry, const NamedTensors& inputs,
                          runtime::State* state);
  // Throws as Run would if that variant does not take the inputs.
  static void CheckInputs(Session& session, size_t function, const NamedTensors& inputs);
  // Calls `use` on the session's own state and on its backend, between calls.
  static void WithState(Session& session,
                        const std::function<void(runtime::State&, schedule::Backend&)>& use);
  static Module Open(const std::shared_ptr<const archive::Source>& source);
  static Module OpenDistributed(const std::shared_ptr<const archive::Source>& index);
  // For a module that comes from no file, and has been verified.
  static Module Adopt(ir::Module module) {
    return Module(std::make_shared<const Module::Impl>(
        Module::Impl{{}, {}, &ArchiveFormat(), std::move(module)}));
  }
};

// Runs the body of a public function, turning a failed allocation into an Error.
template <typename Body>
decltype(auto) Guarded(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::bad_alloc&) {
    Fail(ErrorCode::kDevice, "out of memory");
  } catch (const std::length_error&) {
    Fail(ErrorCode::kDevice, "out of memory");
  }
}

}  // namespace gconv
