#include <algorithm>
#include <numeric>
#include <optional>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/error.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Value MatrixProduct(Value a, Value b) {
  return Op("MatMul", {a, b});
}

// Gemm reads the weight as it is stored, where MatMul would need a transposed copy.
Results Linear(Call& call) {
  const Value x = call.Tensor(0, "input");
  const Value weight = call.Tensor(1, "weight");
  const std::optional<Value> bias = call.OptionalTensor(2, "bias");
  if (x.rank() < 2 || weight.rank() != 2 || (bias && bias->rank() > 1) || !IsFloat(x.dtype())) {
    const Value product = MatrixProduct(x, SwapAxes(weight, 0, -1));
    return bias ? product + *bias : product;
  }
  std::vector<Value> sizes = SizesOf(x);
  sizes.back() = SizeOf(weight, 0);
  const Value rows = Op("Gemm", {Flatten(x, 0, -2), weight, bias}, {{"transB", 1}});
  return x.rank() == 2 ? rows : Reshape(rows, sizes);
}

Results MatMul(Call& call) {
  return MatrixProduct(call.Self(), call.Tensor(1, "other"));
}

// Whether a factor, which is 1 by default, is known to be `number`.
bool IsFactor(Call& call, std::string_view name, double number) {
  const Array* constant = call.TensorOrNumber(kKeyword, name, 1).value.AsConstant();
  return constant != nullptr && ToVector<double>(*constant) == std::vector{number};
}

// beta * self + alpha * product. A beta of 0 ignores self, even where that is NaN.
Value AddScaledProduct(Call& call, Value product) {
  const Value self = call.Self();
  const auto scaled = [&](Value x, std::string_view name) {
    return x * Cast(call.TensorOrNumber(kKeyword, name, 1).value, x.dtype());
  };
  const Value result = scaled(product, "alpha");
  return Cast(IsFactor(call, "beta", 0) ? result : result + scaled(Upcast(self), "beta"),
              self.dtype());
}

Value UpcastMatMul(Call& call) {
  return MatrixProduct(Upcast(call.Tensor(1, "mat1")), Upcast(call.Tensor(2, "mat2")));
}

Results AddMatMul(Call& call) {
  return AddScaledProduct(call, UpcastMatMul(call));
}

Results Addmm(Call& call) {
  const Value self = call.Self();
  if (IsFloat(self.dtype()) && IsFactor(call, "beta", 1) && IsFactor(call, "alpha", 1)) {
    return Op("Gemm", {call.Tensor(1, "mat1"), call.Tensor(2, "mat2"), self});
  }
  return AddMatMul(call);
}

Results Addbmm(Call& call) {
  return AddScaledProduct(call, Sum(UpcastMatMul(call), {0}, false));
}

Results Outer(Call& call) {
  const Value a = call.Self();
  const Value b = call.Tensor(1, "vec2");
  const DType dtype = ResultType({{a}, {b}});
  return Unsqueeze(Cast(a, dtype), {1}) * Cast(b, dtype);
}

Results Bilinear(Call& call) {
  const Value a = call.Tensor(0, "input1");
  const Value weight = Upcast(call.Tensor(2, "weight"));
  const Value flat = MatrixProduct(Upcast(a), Flatten(SwapAxes(weight, 0, 1), 1));
  const Value matrices = SplitAxis(flat, -1, {SizeOf(weight, 0), SizeOf(weight, 2)});
  const Value b = Unsqueeze(Upcast(call.Tensor(1, "input2")), {-1});
  const Value product = Squeeze(MatrixProduct(matrices, b), {-1});
  const std::optional<Value> bias = call.OptionalTensor(3, "bias");
  return Cast(bias ? product + Upcast(*bias) : product, a.dtype());
}

Value CrossAlong(Call& call, int64_t axis) {
  const Value a = Upcast(call.Self());
  const Value b = Upcast(call.Tensor(1, "other"));
  const auto next = [&](Value x) { return Gather(x, axis, Ints(call.emitter(), {1, 2, 0})); };
  const Value forward = a * next(b);
  return Cast(next(forward - next(a) * b), call.Self().dtype());
}

Results Cross(Call& call) {
  return CrossAlong(call, call.Int(kKeyword, "dim", -1));
}

// torch.cross takes the first axis of size 3 by default.
Results CrossOfFirstTriple(Call& call) {
  if (call.Has(2, "dim")) {
    return CrossAlong(call, call.Int(2, "dim"));
  }
  const Value x = call.Self();
  // A dynamic size is taken not to be 3.
  const Value three = Int(call.emitter(), 3);
  for (const int64_t axis : AxesFrom(x)) {
    if (x.size(axis) == 3) {
      return CrossAlong(call, axis);
    }
    call.emitter().Assert(NotEqual(SizeOf(x, axis), three), "cross needs dim at this size");
  }
  Fail(ErrorCode::kUnsupported, "its axis depends on a dynamic size; pass dim");
}

Results AddOuter(Call& call) {
  const std::vector<Value> all =
      PromoteTensors({call.Self(), call.Tensor(1, "vec1"), call.Tensor(2, "vec2")});
  return AddScaledProduct(call, Unsqueeze(Upcast(all[1]), {1}) * Upcast(all[2]));
}

Results InnerProduct(Call& call) {
  const std::vector<Value> both = PromoteTensors({call.Self(), call.Tensor(1, "other")});
  const Value a = both[0];
  const Value b = both[1];
  if (a.rank() == 0 || b.rank() < 2) {
    return a.rank() == 0 || b.rank() == 0 ? a * b : MatrixProduct(a, b);
  }
  const Value product = MatrixProduct(a, SwapAxes(Flatten(b, 0, -2), 0, 1));
  return SplitAxis(product, -1, SizesOf(b, AxisRange(0, b.rank() - 1)));
}

Results VectorDot(Call& call) {
  const Value products = Upcast(call.Tensor(0, "x")) * Upcast(call.Tensor(1, "y"));
  return Cast(Sum(products, {call.Int(kKeyword, "dim", -1)}, false), call.Self().dtype());
}

Results MultiDot(Call& call) {
  const std::vector<Value> factors = call.Tensors(0, "tensors");
  if (factors.empty()) {
    Fail(ErrorCode::kBadFile, "it has no factors");
  }
  return std::accumulate(factors.begin() + 1, factors.end(), factors[0], MatrixProduct);
}

Results Kronecker(Call& call) {
  std::vector<Value> both = PromoteTensors({call.Self(), call.Tensor(1, "other")});
  const int64_t rank = std::max(both[0].rank(), both[1].rank());
  for (Value& factor : both) {
    factor = Unsqueeze(factor, AxisRange(0, rank - factor.rank()));
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value outer = SizeOf(both[0], axis);
    const Value inner = SizeOf(both[1], axis);
    const Value positions = Iota(outer * inner);
    both = {Gather(both[0], axis, positions / inner),
            Gather(both[1], axis, Remainder(positions, inner))};
  }
  return both[0] * both[1];
}

// Each run of rows is multiplied by a matrix of its own, as in a mixture of experts. The offsets
// are where the runs end.
Results GroupedMatMul(Call& call) {
  const Value x = call.Self();
  const Value matrices = call.Tensor(1, "mat2");
  if (x.rank() == 3 && matrices.rank() == 3) {
    return MatrixProduct(x, matrices);
  }
  constexpr int64_t kMostGroups = 4096;
  const int64_t count = matrices.size(0).value_or(0);
  if (x.rank() != 2 || matrices.rank() != 3 || count < 1 || count > kMostGroups) {
    Fail(ErrorCode::kUnsupported, "gconv groups only rows, for a fixed number of matrices up to {}",
         kMostGroups);
  }
  const Value offsets = Cast(call.Tensor(2, "offs"), DType::kInt64);
  const Value zero = Int(call.emitter(), 0);
  std::vector<Value> products;
  Value start = zero;
  for (int64_t group = 0; group < count; ++group) {
    const Value index = Int(call.emitter(), group);
    const Value end = Gather(offsets, 0, index);
    products.push_back(MatrixProduct(Slice(x, 0, start, end), Gather(matrices, 0, index)));
    start = end;
  }
  return PadLast(Concat(products, 0), {zero, zero, SizeOf(x, 0) - start, zero}, ScalarLike(x, 0));
}

}  // namespace

std::vector<RuleRow> MatMulRules() {
  return {
      {"_grouped_mm", GroupedMatMul},
      {"addbmm", Addbmm},
      {"addmm", Addmm},
      {"addmv", AddMatMul},
      {"addr", AddOuter},
      {"baddbmm", AddMatMul},
      {"bilinear", Bilinear},
      {"bmm", MatMul},
      {"cross", CrossOfFirstTriple},
      {"dot", MatMul},
      {"ger", Outer},
      {"inner", InnerProduct},
      {"kron", Kronecker},
      {"linalg_cross", Cross},
      {"linalg_matmul", MatMul},
      {"linalg_multi_dot", MultiDot},
      {"linalg_vecdot", VectorDot},
      {"linear", Linear},
      {"matmul", MatMul},
      {"mm", MatMul},
      {"mv", MatMul},
      {"outer", Outer},
      {"transformers::grouped_mm_fallback", GroupedMatMul},
      {"vdot", MatMul},
  };
}

}  // namespace gconv::lower
