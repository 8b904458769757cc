#include "tests/fuzz/round_trips.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "api/formats.h"
#include "archive/codec.h"
#include "archive/content_id.h"
#include "base/error.h"
#include "base/text.h"
#include "files/input_file.h"
#include "ir/formula.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

void Expect(bool holds, std::string_view finding) {
  if (!holds) {
    throw std::logic_error(std::string(finding));
  }
}

// What `work` returns, or nothing if gconv refuses it.
template <typename Work>
auto UnlessRefused(Work work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool HaveSameValue(const ir::Formula& a, const ir::Formula& b, const ir::SizeBindings& sizes) {
  const auto x = UnlessRefused([&] { return Evaluate(a, sizes); });
  const auto y = UnlessRefused([&] { return Evaluate(b, sizes); });
  const auto is_nan = [](const auto& value) {
    return value && *value && std::isnan(ir::ToDouble(**value));
  };
  return x == y || (is_nan(x) && is_nan(y));
}

std::vector<std::byte> ChunkBase(size_t size) {
  std::vector<std::byte> base(size);
  for (size_t i = 0; i < size; ++i) {
    base[i] = static_cast<std::byte>(i * i % 251);
  }
  return base;
}

// The encoding, unless that would be no smaller.
std::optional<std::vector<std::byte>> EncodeChunk(std::vector<std::byte> chunk, DType dtype) {
  const size_t size = archive::Compress(chunk, dtype, ChunkBase(chunk.size()));
  // A block of just this size, so that the sanitizer sees a read of one byte too many.
  return size < chunk.size() ? std::optional(std::vector(chunk.data(), &chunk[size]))
                             : std::nullopt;
}

}  // namespace

void RoundTripFormula(std::string_view text) {
  const std::optional<ir::Formula> formula = ir::ParseFormula(text);
  if (!formula) {
    Fail(ErrorCode::kBadFile, "it is not a formula");
  }
  const std::string printed = ToString(*formula);
  const std::optional<ir::Formula> again = ir::ParseFormula(printed);
  Expect(again && ToString(*again) == printed, "the printed formula parses as another");
  for (int64_t size : {int64_t{0}, int64_t{7}, int64_t{1} << 62}) {
    ir::SizeBindings sizes;
    for (const std::string& symbol : SymbolsOf(*formula)) {
      sizes[symbol] = size++;
    }
    Expect(HaveSameValue(*formula, *again, sizes), "the printed formula has another value");
    const std::optional<int64_t> value = ir::EvaluateSize(printed, sizes);
    if (value && size < 100 && !sizes.empty()) {
      const auto& [symbol, expected] = *sizes.begin();
      const auto solution = Solve(*formula, symbol, ir::Formula::Literal(ir::Integer{*value}));
      const auto found = solution ? Evaluate(*solution, sizes) : std::nullopt;
      // Floats round, so only a solution in integers is exact.
      Expect(!found || std::holds_alternative<double>(*found) || ir::ToInt64(*found) == expected,
             "the solution is wrong");
    }
  }
}

void RoundTripChunk(std::string_view input) {
  uint16_t size = 0;
  const size_t start = input.copy(reinterpret_cast<char*>(&size), sizeof size);
  const Bytes rest = AsBytes(input.substr(start));
  std::vector<std::byte> chunk = ChunkBase(size);
  if (size == 0 || !archive::Decompress(std::vector(rest.begin(), rest.end()), true, chunk)) {
    Fail(ErrorCode::kBadFile, "it is not a chunk");
  }
  for (const DType dtype : {DType::kUInt8, DType::kBFloat16, DType::kFloat32, DType::kInt64}) {
    const std::optional<std::vector<std::byte>> encoding = EncodeChunk(chunk, dtype);
    std::vector<std::byte> decoded = ChunkBase(size);
    Expect(!encoding || (archive::Decompress(*encoding, true, decoded) && decoded == chunk),
           "the chunk decodes as another");
  }
}

std::vector<std::string> ChunkInputs(Bytes bytes) {
  constexpr uint16_t kSize = 2048;
  constexpr size_t kGap = 40;
  std::vector<std::byte> dense = ChunkBase(kSize);
  std::vector<std::byte> sparse = dense;
  std::copy_n(bytes.begin(), std::min<size_t>(bytes.size(), kSize), dense.begin());
  for (size_t i = 0; i < std::min(bytes.size(), kSize / kGap); ++i) {
    sparse[i * kGap] = bytes[i];
  }
  std::vector<std::string> inputs;
  for (const std::vector<std::byte>& chunk : {dense, sparse}) {
    for (const DType dtype : {DType::kUInt8, DType::kFloat32}) {
      if (const auto encoding = EncodeChunk(chunk, dtype)) {
        inputs.emplace_back(reinterpret_cast<const char*>(&kSize), sizeof kSize)
            .append(AsText(*encoding));
      }
    }
  }
  return inputs;
}

void RoundTripModule(const ir::Module& module) {
  const test::ScratchFolder folder;
  for (const char* name : {"model.onnx", "model.py", "model.safetensors", "model.gmod"}) {
    const std::filesystem::path path = folder / name;
    const FileFormat& format = FormatByExtension(path);
    const bool is_archive = &format == &ArchiveFormat();
    try {
      format.write(module, path, {is_archive, 0, [](const std::string& /*loss*/) {}});
    } catch (const Error&) {
      if (is_archive) {
        throw;
      }
      continue;
    }
    try {
      const ir::Module again = format.read(OpenFile(path), path);
      Expect(!is_archive || archive::ContentId(again) == archive::ContentId(module),
             "the archive holds another model");
    } catch (const Error& error) {
      Expect(false, Format("gconv cannot read the {} that it wrote: {}", name, error.what()));
    }
  }
}

}  // namespace gconv::fuzz
