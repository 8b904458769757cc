#include "archive/frames.h"

#include <memory>

#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_c_literalCompressionMode.
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"

namespace gconv::archive {
namespace {

using CompressionContext = std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>;
using DecompressionContext = std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>;

void RequireMemory(bool enough) {
  if (!enough) {
    Fail(ErrorCode::kDevice, "out of memory in zstd");
  }
}

std::optional<size_t> Checked(size_t result) {
  RequireMemory(ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation);
  return ZSTD_isError(result) == 0 ? std::optional(result) : std::nullopt;
}

CompressionContext MakeEncoder(Effort effort) {
  CompressionContext encoder(ZSTD_createCCtx(), ZSTD_freeCCtx);
  RequireMemory(encoder != nullptr);
  ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_compressionLevel, 1);
  if (effort == Effort::kEntropy) {
    // The search strides over a whole block at once. Left to itself, zstd would take that as a
    // wish for speed above all, and turn Huffman coding off too.
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  }
  return encoder;
}

DecompressionContext MakeDecoder() {
  DecompressionContext decoder(ZSTD_createDCtx(), ZSTD_freeDCtx);
  RequireMemory(decoder != nullptr);
  return decoder;
}

}  // namespace

std::optional<size_t> EncodeFrame(Bytes bytes, Effort effort, std::span<std::byte> target) {
  thread_local const CompressionContext entropy = MakeEncoder(Effort::kEntropy);
  thread_local const CompressionContext matches = MakeEncoder(Effort::kMatches);
  return Checked(ZSTD_compress2((effort == Effort::kEntropy ? entropy : matches).get(),
                                target.data(), target.size(), bytes.data(), bytes.size()));
}

std::optional<size_t> DecodeFrame(Bytes stored, std::span<std::byte> target) {
  thread_local const DecompressionContext decoder = MakeDecoder();
  const std::optional<size_t> size =
      Checked(ZSTD_findFrameCompressedSize(stored.data(), stored.size()));
  const bool fills =
      size && Checked(ZSTD_decompressDCtx(decoder.get(), target.data(), target.size(),
                                          stored.data(), *size)) == target.size();
  return fills ? size : std::nullopt;
}

}  // namespace gconv::archive
