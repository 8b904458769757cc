#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "ir/notes.h"

namespace gconv::onnx {

// The files beside a model that hold its tensors' bytes. Each is opened once, from where
// LocateSideFile allows.
class ExternalData {
 public:
  // Without a model's path, every location is refused.
  explicit ExternalData(std::filesystem::path model = {}) : model_(std::move(model)) {}

  // The `size` bytes at `place`, which is a tensor's `external_data`. Throws kBadFile with a
  // message that opens with `subject`.
  Storage Load(const ir::Properties& place, uint64_t size, std::string_view subject);

 private:
  const Storage& Open(const std::string& location, std::string_view subject);
  std::filesystem::path Resolve(const std::string& location, std::string_view subject) const;

  std::filesystem::path model_;
  std::map<std::filesystem::path, Storage> by_path_;
  std::map<std::string, Storage> by_location_;
};

}  // namespace gconv::onnx
