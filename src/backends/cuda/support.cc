#include "backends/cuda/cuda_backend.h"

namespace gconv::cuda {

bool Supports(const prim::Op& op, std::span<const DType> operands) {
  if (prim::IsAnyOf<prim::MatMul, prim::Attention>(op)) {
    return operands[0] == operands[1];
  }
  return !prim::IsAnyOf<prim::IntegerMatMul, prim::IntegerConv>(op);
}

}  // namespace gconv::cuda
