#include "ir/pytorch.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace gconv::ir {
namespace {

struct Spelling {
  DType dtype;
  std::string_view name;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {DType::kBool, "torch.bool"},
    {DType::kInt8, "torch.int8"},
    {DType::kInt16, "torch.int16"},
    {DType::kInt32, "torch.int32"},
    {DType::kInt64, "torch.int64"},
    {DType::kUInt8, "torch.uint8"},
    {DType::kUInt16, "torch.uint16"},
    {DType::kUInt32, "torch.uint32"},
    {DType::kUInt64, "torch.uint64"},
    {DType::kFloat16, "torch.float16"},
    {DType::kBFloat16, "torch.bfloat16"},
    {DType::kFloat32, "torch.float32"},
    {DType::kFloat64, "torch.float64"},
    {DType::kComplex32, "torch.complex32"},
    {DType::kComplex64, "torch.complex64"},
    {DType::kComplex128, "torch.complex128"},
    {DType::kFloat8E4M3FN, "torch.float8_e4m3fn"},
    {DType::kFloat8E4M3FNUZ, "torch.float8_e4m3fnuz"},
    {DType::kFloat8E5M2, "torch.float8_e5m2"},
    {DType::kFloat8E5M2FNUZ, "torch.float8_e5m2fnuz"},
    {DType::kFloat8E8M0, "torch.float8_e8m0fnu"},
    {DType::kFloat4E2M1X2, "torch.float4_e2m1fn_x2"},
});

bool IsDeviceKind(std::string_view word) {
  constexpr size_t kLongest = 64;
  const auto belongs = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_');
  };
  return !word.empty() && word.size() <= kLongest && std::ranges::all_of(word, belongs) &&
         std::isdigit(word[0]) == 0;
}

}  // namespace

bool IsCheckpoint(const State& state) {
  return !state.submodules.empty() && state.submodules[0].type_name == "gconv.checkpoint";
}

bool IsMode(const Node& node) {
  return node.op.domain == kRegionDomain &&
         (node.op.name == "autocast" || node.op.name == "grad_mode" ||
          node.op.name == "checkpoint");
}

bool HasBackward(const Node& node) {
  return node.op.domain == "gconv" && node.op.name == "with_backward";
}

bool IsNumber(const Type& type) {
  return type.kind == TypeKind::kInt || type.kind == TypeKind::kFloat ||
         type.kind == TypeKind::kBool;
}

std::optional<std::string_view> TorchName(DType dtype) {
  const auto* row = std::ranges::find(kSpellings, dtype, &Spelling::dtype);
  return row == kSpellings.end() ? std::nullopt : std::optional(row->name);
}

std::optional<DType> DTypeFromTorchName(std::string_view name) {
  const auto* row = std::ranges::find(kSpellings, name, &Spelling::name);
  return row == kSpellings.end() ? std::nullopt : std::optional(row->dtype);
}

std::optional<Device> ParseDevice(std::string_view text) {
  const std::string_view kind = text.substr(0, text.find(':'));
  if (!IsDeviceKind(kind)) {
    return std::nullopt;
  }
  Device device{std::string(kind)};
  if (kind.size() < text.size()) {
    const std::string_view digits = text.substr(kind.size() + 1);
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), device.index.emplace());
    if (error != std::errc() || end != digits.end() || *device.index < 0) {
      return std::nullopt;
    }
  }
  return device;
}

}  // namespace gconv::ir
