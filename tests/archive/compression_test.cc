#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "archive/codec.h"
#include "archive/reader.h"
#include "base/dtype.h"
#include "modules.h"

namespace gconv::archive {
namespace {

double Ratio(const Array& array) {
  const ir::Module module = StateOf({{"w", array}});
  const std::string file = Save(module, true);
  EXPECT_TRUE(Load(file) == module) << DTypeName(array.dtype);
  const Archive archive = Open(LocalSource(Storage::Copy(AsBytes(file)), "model.gmod"));
  return static_cast<double>(archive.reader->layout().placements[0].stored_size()) /
         static_cast<double>(array.data.size());
}

// The entropy of Gaussian weights is 65.5% of their size in bf16, and 82.7% in f32. Huffman coding
// of the exponent alone would give 66.2% and 83.1%.
TEST(Compression, ComesNearTheEntropyOfGaussianWeights) {
  EXPECT_LT(Ratio(Gaussian(DType::kBFloat16, 700'003)), 0.661);
  EXPECT_LT(Ratio(Gaussian(DType::kFloat32, 400'005)), 0.8305);
}

TEST(Compression, KeepsWeightsOfEveryMagnitude) {
  EXPECT_LT(Ratio(Gaussian(DType::kBFloat16, 50'000, 1)), 0.67);
  EXPECT_LT(Ratio(Gaussian(DType::kFloat32, 50'000, 1e20)), 0.84);
}

TEST(Compression, FindsRowsThatRepeat) {
  const Array row = Gaussian(DType::kFloat32, 1001);
  std::string rows;
  for (int i = 0; i < 100; ++i) {
    rows += AsText(row.data.bytes());
  }
  EXPECT_LT(Ratio({DType::kFloat32, {100, 1001}, Storage::Copy(AsBytes(rows))}), 0.05);
}

// Such a chunk has a hash that matches only if it was made on purpose.
TEST(Compression, AnyChangedEncodingDecodesWithinBoundsOrIsRefused) {
  const Array weights = Gaussian(DType::kFloat32, 301);
  std::vector<std::byte> stored(weights.data.bytes().begin(), weights.data.bytes().end());
  std::vector<std::byte> chunk(stored.size());
  stored.resize(Compress(stored, DType::kFloat32));
  ASSERT_TRUE(Decompress(stored, false, chunk));
  for (size_t size = 0; size < stored.size(); ++size) {
    const std::vector<std::byte> cut(stored.begin(), stored.begin() + static_cast<int64_t>(size));
    EXPECT_FALSE(Decompress(cut, false, chunk)) << size;
    std::vector<std::byte> changed = stored;
    changed[size] ^= static_cast<std::byte>(1 << size % 8);
    Decompress(changed, size % 2 == 0, chunk);
  }
}

TEST(Compression, KeepsEveryDType) {
  std::string pattern;
  for (int i = 0; i < 4096; ++i) {
    pattern += static_cast<char>(i % 48 * 5);
  }
  for (int code = 1; DTypeFromCode(code); ++code) {
    // The second size is a multiple of no width.
    for (const size_t size : {pattern.size(), pattern.size() - 1}) {
      EXPECT_LT(Ratio({*DTypeFromCode(code), {1}, Storage::Copy(AsBytes(pattern).first(size))}),
                0.5);
    }
  }
}

TEST(Compression, MixesRawAndCompressedChunks) {
  const Array noise = RandomBytes(1 << 20);
  const std::string bytes = std::string(1 << 20, '\0').append(AsText(noise.data.bytes())) + "end";
  const Array array = {DType::kUInt8, {std::ssize(bytes)}, Storage::Copy(AsBytes(bytes))};
  EXPECT_NEAR(Ratio(array), 0.5, 0.01);
  EXPECT_NE(Find(Save(StateOf({{"w", array}}), true), noise), std::string::npos);
}

TEST(Compression, IsRequiredOnlyWhereItPaid) {
  const ir::Module noise = StateOf({{"w", RandomBytes(5000)}});
  const auto features = [](const std::string& file) {
    return Open(LocalSource(Storage::Copy(AsBytes(file)), "model.gmod")).reader->layout().features;
  };
  EXPECT_THAT(features(Save(noise, true)), testing::IsEmpty());
  EXPECT_THAT(features(Save(EveryField(), false)), testing::ElementsAre("files"));
  EXPECT_THAT(features(Save(EveryField(), true)), testing::ElementsAre("files", "zstd-planes"));
}

}  // namespace
}  // namespace gconv::archive
