#include "backends/cuda/kernel_source.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/dtype.h"
#include "base/embedded.h"
#include "base/error.h"

namespace gconv::cuda {

std::span<const EmbeddedFile> KernelFiles();

namespace {

// The #line lets NVRTC's messages name the file.
std::string FileText(std::string_view name) {
  const auto file = std::ranges::find(KernelFiles(), name, &EmbeddedFile::name);
  return Format("#line 1 \"{}\"\n{}", name, file->text);
}

void RequireArithmetic(DType dtype) {
  if (!IsArithmetic(dtype)) {
    Fail(ErrorCode::kUnsupported, "the CUDA backend cannot compute with {}", DTypeName(dtype));
  }
}

}  // namespace

std::string TextOf(const KernelSource& source) {
  std::string text;
  for (const char* shared :
       {"arguments.h", "elements.cuh", "operations.cuh", "loops.cuh", "packs.cuh", "rows.cuh",
        "fragments.cuh", "tiles.cuh", "weights.cuh", "epilogue.cuh"}) {
    text += FileText(shared);
  }
  return text + "#line 1 \"definitions\"\n" + source.definitions + FileText(source.name + ".cu");
}

std::string DeviceName(std::string_view name) {
  std::string result;
  bool starts_word = true;
  for (const char letter : name) {
    if (letter != '_') {
      result += starts_word ? static_cast<char>(letter - 'a' + 'A') : letter;
    }
    starts_word = letter == '_';
  }
  return result;
}

std::string DeviceType(DType dtype) {
  RequireArithmetic(dtype);
  return DeviceName(DTypeName(dtype));
}

std::string DefineType(std::string_view name, DType dtype) {
  return Format("using {} = {};\n", name, DeviceType(dtype));
}

std::string DefineElement(DType dtype) {
  return DefineType("Element", dtype);
}

std::string DefineOpaqueElement(DType dtype) {
  RequireArithmetic(dtype);
  return Format("using Element = U{};\n", BitWidth(dtype));
}

std::string DefineReduction(prim::Reduction kind, std::string_view type) {
  static constexpr std::array kClasses = {"Sum", "Product", "Minimum", "Maximum"};
  return Format("using Reduction = {}<Value<{}>>;\n", kClasses.at(static_cast<size_t>(kind)), type);
}

std::string DefineNumber(std::string_view name, int64_t value) {
  return Format("constexpr int {} = {};\n", name, value);
}

std::string DefineFlag(std::string_view name, bool value) {
  return Format("constexpr bool {} = {};\n", name, value);
}

}  // namespace gconv::cuda
