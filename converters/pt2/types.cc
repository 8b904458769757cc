#include "converters/pt2/types.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/shape.h"
#include "base/text.h"
#include "converters/pt2/names.h"
#include "converters/pt2/size_expression.h"

namespace gconv::pt2 {
namespace {

template <typename Meaning>
struct Code {
  int64_t number;
  Meaning meaning;
};

// torch has no number for this dtype, so the Python package gives it one.
constexpr int64_t kOwnFloat4 = 1000;

constexpr auto kDTypes = std::to_array<Code<DType>>({
    {1, DType::kUInt8},           {2, DType::kInt8},
    {3, DType::kInt16},           {4, DType::kInt32},
    {5, DType::kInt64},           {6, DType::kFloat16},
    {7, DType::kFloat32},         {8, DType::kFloat64},
    {9, DType::kComplex32},       {10, DType::kComplex64},
    {11, DType::kComplex128},     {12, DType::kBool},
    {13, DType::kBFloat16},       {28, DType::kUInt16},
    {29, DType::kFloat8E4M3FN},   {30, DType::kFloat8E5M2},
    {31, DType::kFloat8E4M3FNUZ}, {32, DType::kFloat8E5M2FNUZ},
    {33, DType::kFloat8E8M0},     {34, DType::kUInt32},
    {35, DType::kUInt64},         {kOwnFloat4, DType::kFloat4E2M1X2},
});

constexpr std::string_view kStrided = "torch.strided";

constexpr auto kLayouts = std::to_array<Code<std::string_view>>({
    {1, "torch.sparse_coo"},
    {2, "torch.sparse_csr"},
    {3, "torch.sparse_csc"},
    {4, "torch.sparse_bsr"},
    {5, "torch.sparse_bsc"},
    {7, kStrided},
});

constexpr auto kMemoryFormats = std::to_array<Code<std::string_view>>({
    {1, "torch.contiguous_format"},
    {2, "torch.channels_last"},
    {3, "torch.channels_last_3d"},
    {4, "torch.preserve_format"},
});

template <typename Table>
auto Decode(const Table& table, const Json& code, std::string_view what) {
  const auto* row = std::ranges::find(table, code.Int(), &Table::value_type::number);
  if (row == table.end()) {
    Fail(ErrorCode::kUnsupported, "this version of gconv does not know torch's {} number {}", what,
         code.Int());
  }
  return row->meaning;
}

}  // namespace

DType ReadDType(const Json& code) {
  return Decode(kDTypes, code, "dtype");
}

ir::Symbol ReadLayout(const Json& code) {
  return {std::string(Decode(kLayouts, code, "layout"))};
}

ir::Symbol ReadMemoryFormat(const Json& code) {
  return {std::string(Decode(kMemoryFormats, code, "memory format"))};
}

ir::Device ReadDevice(const Json& device) {
  const std::string& kind = device["type"].String();
  const Json* index = device.Find("index");
  if (!IsIdentifier(kind) || (index != nullptr && !std::in_range<uint16_t>(index->Int()))) {
    Fail(ErrorCode::kBadFile, "the device {} has a bad name or index", Quote(kind));
  }
  return {kind,
          index != nullptr ? std::optional(static_cast<int32_t>(index->Int())) : std::nullopt};
}

ir::Dim ReadSize(const Json& size) {
  const Json& choice = size.Choice();
  return choice.key() == "as_int" ? choice.Int() : ParseSize(choice["expr_str"].String());
}

ir::Type ReadTensorType(const Json& meta) {
  if (std::ssize(meta["sizes"].Items()) > kMaxRank) {
    Fail(ErrorCode::kBadFile, "a tensor has more than {} dimensions", kMaxRank);
  }
  auto shape =
      MapTo<ir::Dim>(meta["sizes"].Items(), [&](const Json& size) { return ReadSize(size); });
  const bool dense = ReadLayout(meta["layout"]).name == kStrided;
  return {.kind = dense ? ir::TypeKind::kTensor : ir::TypeKind::kSparseTensor,
          .dtype = ReadDType(meta["dtype"]),
          .shape = std::move(shape),
          .device = ReadDevice(meta["device"])};
}

}  // namespace gconv::pt2
