#pragma once

#include <cstdint>
#include <cstdlib>

// Choices that only a GPU can settle. Each has a variable of the environment, by which
// scripts/gpu-check times the other candidates.

namespace gconv::cuda::tuning {

struct Choice {
  const char* variable;
  int64_t usual;

  int64_t operator()() const {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::strtoll(text, nullptr, 10) : usual;
  }
};

// How many of the libraries' own first choices are passed over.
inline constexpr Choice kMatMulRank = {"GCONV_CUDA_MATMUL_RANK", 0};
inline constexpr Choice kConvolutionRank = {"GCONV_CUDA_CONVOLUTION_RANK", 0};
// Whether epilogues go into the libraries' calls.
inline constexpr Choice kLibraryEpilogues = {"GCONV_CUDA_LIBRARY_EPILOGUES", 1};
// The most rows for the matrix-vector kernel, and the most products for the plain one.
inline constexpr Choice kMatVecRows = {"GCONV_CUDA_MAT_VEC_ROWS", 8};
inline constexpr Choice kTinyMatMul = {"GCONV_CUDA_TINY_MATMUL", 32768};
// Attention splits its keys until each processor has about so many blocks.
inline constexpr Choice kAttentionBlocks = {"GCONV_CUDA_ATTENTION_BLOCKS", 2};
// A plan turns to cuDNN's attention once its own has done so many billions of operations. The
// usual number takes about as long as cuDNN does to compile its kernel.
inline constexpr Choice kUpgradeAfter = {"GCONV_CUDA_UPGRADE_AFTER", 100000};

}  // namespace gconv::cuda::tuning
