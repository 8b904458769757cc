#include <optional>

#include "base/dtype.h"
#include "base/elements.h"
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

Results Cross(Call& call) {
  const int64_t axis = call.Int(kKeyword, "dim", -1);
  const Value a = Upcast(call.Self());
  const Value b = Upcast(call.Tensor(1, "other"));
  const auto next = [&](Value x) { return Gather(x, axis, Ints(call.emitter(), {1, 2, 0})); };
  const Value forward = a * next(b);
  return Cast(next(forward - next(a) * b), call.Self().dtype());
}

}  // namespace

std::vector<RuleRow> MatMulRules() {
  return {
      {"addbmm", Addbmm},      {"addmm", Addmm},
      {"addmv", AddMatMul},    {"baddbmm", AddMatMul},
      {"bilinear", Bilinear},  {"bmm", MatMul},
      {"dot", MatMul},         {"ger", Outer},
      {"linalg_cross", Cross}, {"linalg_matmul", MatMul},
      {"linear", Linear},      {"matmul", MatMul},
      {"mm", MatMul},          {"mv", MatMul},
      {"outer", Outer},        {"vdot", MatMul},
  };
}

}  // namespace gconv::lower
