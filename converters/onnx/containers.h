#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/array.h"
#include "base/storage.h"

// Files that hold one SequenceProto or OptionalProto, as in ONNX's test data.

namespace gconv::onnx {

// A sequence of tensors, or an optional of a tensor or of such a sequence.
struct Container {
  std::string name;
  bool optional = false;
  bool present = true;
  bool sequence = false;
  std::vector<Array> tensors;
};

// A file does not say which message it holds, so the caller must.
Container ReadSequence(const Storage& file);
Container ReadOptional(const Storage& file);

void WriteContainer(const Container& container, const std::filesystem::path& path);

}  // namespace gconv::onnx
