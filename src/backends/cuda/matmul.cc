#include "backends/cuda/matmul.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "backends/cuda/driver/blas.h"
#include "backends/cuda/epilogue.h"
#include "backends/cuda/tuning.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

// Only as much of an address is known as says how it is aligned.
Address AlignedAs(const schedule::View& view) {
  return Advance(kAlignment, view.dtype, view.offset);
}

Matrices MatricesOf(const schedule::View& view) {
  return {AlignedAs(view), view.strides[0], view.strides[1], view.strides[2]};
}

MatMulArguments MatMulOf(const schedule::Step& step) {
  const Shape& shape = step.output.shape;
  return {.left = MatricesOf(step.inputs[0]),
          .right = MatricesOf(step.inputs[1]),
          .output = MatricesOf(step.output),
          .batch = shape[0],
          .m = shape[1],
          .n = shape[2],
          .k = step.inputs[0].shape[2]};
}

MatMulArguments Located(MatMulArguments matmul, const Operands& operands) {
  matmul.left.address = operands.inputs[0];
  matmul.right.address = operands.inputs[1];
  matmul.output.address = operands.output;
  return matmul;
}

// cuBLASLt does not promise that a batch stride may be 0, so it gets such matrices one at a time.
bool RepeatsAMatrix(const MatMulArguments& matmul) {
  return matmul.batch > 1 && (matmul.left.batch_stride == 0 || matmul.right.batch_stride == 0);
}

KernelSource PlainSource(const schedule::Step& step) {
  return {"mat_mul", DefineElement(step.output.dtype)};
}

Command PreparePlainMatMul(const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(PlainSource(step));
  const Device& device = *resources.device;
  const Grid grid = device.GridForItems(ElementCount(step.output.shape));
  return {[=, &device, prototype = MatMulOf(step)](const Operands& operands) {
    device.Launch(function, grid, Located(prototype, operands));
  }};
}

Gemm GemmOf(const schedule::Step& step, const EpiloguePattern& pattern, bool tf32) {
  constexpr std::array kActivations = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU,
                                       CUBLASLT_EPILOGUE_GELU};
  const auto address = [&](std::optional<size_t> input) {
    return input ? std::optional(AlignedAs(step.inputs[*input])) : std::nullopt;
  };
  Gemm gemm = {step.output.dtype,
               MatMulOf(step),
               tf32,
               address(pattern.residual),
               address(pattern.bias),
               kActivations.at(static_cast<size_t>(pattern.activation))};
  if (RepeatsAMatrix(gemm.matmul)) {
    gemm.matmul.batch = 1;
    for (Matrices* each : {&gemm.matmul.left, &gemm.matmul.right, &gemm.matmul.output}) {
      each->address = std::gcd(each->address, Advance(0, gemm.dtype, each->batch_stride));
    }
  }
  return gemm;
}

// Returns cuBLASLt's choice of this rank, with the later ones and then `last` for successors.
Command PrepareGemm(const schedule::Step& step, bool tf32, Resources& resources, size_t rank,
                    const std::function<Command()>& last) {
  const Device& device = *resources.device;
  const Blas& blas = device.Shared<Blas>();
  const EpiloguePattern pattern = MatchEpilogue(step).value();
  const Gemm prototype = GemmOf(step, pattern, tf32);
  const std::vector<Blas::Algorithm> algorithms = blas.AlgorithmsFor(prototype);
  if (rank >= algorithms.size()) {
    return last();
  }
  const Blas::Algorithm algorithm = algorithms[rank];
  const int64_t calls = step.output.shape[0] / prototype.matmul.batch;
  const auto enqueue = [=, &blas, &device](const Operands& operands) {
    Gemm gemm = prototype;
    gemm.matmul = Located(gemm.matmul, operands);
    if (pattern.residual) {
      gemm.residual = operands.inputs[*pattern.residual];
    }
    if (pattern.bias) {
      gemm.bias = operands.inputs[*pattern.bias];
    }
    for (int64_t call = 0; call < calls; ++call) {
      blas.Enqueue(gemm, algorithm, operands.workspace, device.stream());
      for (Matrices* each : {&gemm.matmul.left, &gemm.matmul.right, &gemm.matmul.output}) {
        each->address = Advance(each->address, gemm.dtype, each->batch_stride);
      }
    }
  };
  const Command command = {
      .enqueue = enqueue, .workspace_size = algorithm.workspaceSize, .calls_library = true};
  const std::string kernel(AsText(std::as_bytes(std::span(algorithm.algo.data))));
  return OrElse(CheckedForNan(command, step, pattern, kernel, resources),
                [=, &resources] { return PrepareGemm(step, tf32, resources, rank + 1, last); });
}

}  // namespace

bool WantsBlas(const schedule::Step& step) {
  if (IsMatVec(step) || !schedule::IsAnyOf<prim::MatMul>(step)) {
    return !IsMatVec(step) && schedule::IsAnyOf<prim::QuantizedMatMul>(step);
  }
  const MatMulArguments matmul = MatMulOf(step);
  // A call is worth making only for so many products.
  constexpr double kWorthACall = 1 << 20;
  const double each = static_cast<double>(matmul.m * matmul.n) * static_cast<double>(matmul.k);
  const bool is_tiny =
      each * static_cast<double>(matmul.batch) <= static_cast<double>(tuning::kTinyMatMul());
  return Blas::Supports(step.inputs[0].dtype, matmul) && !is_tiny &&
         (!RepeatsAMatrix(matmul) || matmul.batch <= 8 || each >= kWorthACall);
}

bool MatMulTakesEpilogue(const schedule::Step& step) {
  if (IsMatVec(step)) {
    return true;
  }
  const bool is_gemm =
      schedule::IsAnyOf<prim::MatMul>(step) && step.output.shape[0] == 1 && WantsBlas(step);
  const auto pattern = is_gemm && tuning::kLibraryEpilogues() ? MatchEpilogue(step) : std::nullopt;
  // A ReLU is checked through its bias. The library's tanh need not be exact enough for f32.
  return pattern && (pattern->activation != Activation::kRelu || pattern->bias) &&
         (pattern->activation != Activation::kTanhGelu || BitWidth(step.output.dtype) == 16);
}

Command PrepareMatMul(const schedule::Step& step, bool tf32, Resources& resources) {
  if (IsMatVec(step)) {
    const Implementation kernel = ImplementMatVec(step);
    return kernel.prepare(kernel.sources, step, resources);
  }
  if (!WantsBlas(step)) {
    return PreparePlainMatMul(step, resources);
  }
  return PrepareGemm(step, tf32, resources, tuning::kMatMulRank(), [=, &resources] {
    return step.epilogue.empty()
               ? PreparePlainMatMul(step, resources)
               : ThenEpilogue(PrepareMatMul(CoreOf(step), tf32, resources), step, resources);
  });
}

Implementation Implement(const prim::MatMul& /*kernel*/, const schedule::Step& step) {
  if (IsMatVec(step)) {
    return ImplementMatVec(step);
  }
  const auto prepare = [](const Sources&, const schedule::Step& own, Resources& resources) {
    return PrepareMatMul(own, resources.options.tf32_matmuls, resources);
  };
  const Sources plain = {PlainSource(step)};
  return WantsBlas(step) ? Implementation{{}, prepare, plain + EpilogueSources(step)}
                         : Implementation{plain, prepare};
}

}  // namespace gconv::cuda
