// The part of torch.linalg that rests on LU, Cholesky and QR, and its functions' older names.
// They are computed in f64, and rounded once.

#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/factorizations.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Value ReadFloat64(Call& call, size_t position, std::string_view name = "A") {
  return Cast(call.Tensor(position, name), DType::kFloat64);
}

// In the dtype of the call's first argument.
Value AsResult(Call& call, Value x) {
  return Cast(x, call.Self().dtype());
}

Value TransposedIf(bool transposes, Value matrices) {
  return transposes ? SwapAxes(matrices, -2, -1) : matrices;
}

Value UpperPart(Value matrices) {
  return Where(UpperMask(matrices), matrices, ScalarLike(matrices, 0));
}

Value LeadingPart(Value x, int64_t axis, Value count) {
  return Slice(x, axis, Int(x.emitter(), 0), count);
}

// LAPACK's `info`: where each vector is first bad, counting from 1, or else 0. If `problem` is
// given, a bad one fails the run.
Value InfoOf(Value is_bad, std::string_view problem = "") {
  Emitter& emitter = is_bad.emitter();
  const Value zero = Int(emitter, 0);
  const Value bad_so_far =
      Op("CumSum", {Cast(is_bad, DType::kInt64), Int(emitter, is_bad.rank() - 1)});
  const Value good = Sum(Cast(Equal(bad_so_far, zero), DType::kInt64), {-1}, false);
  if (!problem.empty()) {
    emitter.Assert(Not(Any(is_bad, AxesFrom(is_bad), false)), problem);
  }
  return Cast(Where(Equal(good, SizeOf(is_bad, -1)), zero, good + 1), DType::kInt32);
}

// The `_ex` operators raise only if they are asked to.
bool ChecksErrors(Call& call) {
  return call.Flag(kKeyword, "check_errors", !call.op().name.ends_with("_ex"));
}

Value SingularityOf(const Lu& lu, bool fails) {
  const Value is_zero = Equal(Diagonal(lu.factors, -2, -1), ScalarLike(lu.factors, 0));
  return InfoOf(is_zero, fails ? "the matrix is singular" : "");
}

Value CheckedInverse(Value matrices) {
  const Lu lu = Lu::Factor(matrices);
  SingularityOf(lu, true);
  return lu.Solve(Identity(SizeOf(matrices, -1)));
}

// The numbers whose product is the determinant.
Value DeterminantFactors(Call& call) {
  const Lu lu = Lu::Factor(ReadFloat64(call, 0));
  const Value diagonal = Diagonal(lu.factors, -2, -1);
  return Where(Equal(lu.pivots, Iota(SizeOf(lu.pivots, -1))), diagonal, -diagonal);
}

Results Determinant(Call& call) {
  return AsResult(call, Reduce("ReduceProd", DeterminantFactors(call), {-1}, false));
}

Results SignAndLogDeterminant(Call& call) {
  const Value factors = DeterminantFactors(call);
  return std::vector{AsResult(call, Reduce("ReduceProd", Op("Sign", {factors}), {-1}, false)),
                     AsResult(call, Sum(Op("Log", {Op("Abs", {factors})}), {-1}, false))};
}

Results LogDeterminant(Call& call) {
  const std::vector<Value> parts = SignAndLogDeterminant(call).values();
  return Where(Less(parts[0], ScalarLike(parts[0], 0)), ScalarLike(parts[0], std::nan("")),
               parts[1]);
}

Results MatrixInverse(Call& call) {
  const Lu lu = Lu::Factor(ReadFloat64(call, 0));
  const Value info = SingularityOf(lu, ChecksErrors(call));
  return std::vector{AsResult(call, lu.Solve(Identity(SizeOf(lu.factors, -1)))), info};
}

// PyTorch takes `right` for a batch of vectors if it has the matrices' sizes but the last.
bool HoldsVectors(Value right, Value matrices) {
  if (right.rank() == 1 || right.rank() != matrices.rank() - 1) {
    return right.rank() == 1;
  }
  const Shape axes = AxesFrom(right);
  if (std::ranges::any_of(axes, [&](int64_t i) {
        return right.size(i) && matrices.size(i) && right.size(i) != matrices.size(i);
      })) {
    return false;
  }
  for (const int64_t axis : axes) {
    right.emitter().Assert(Equal(SizeOf(right, axis), SizeOf(matrices, axis)),
                           "the right-hand side is no batch of vectors");
  }
  return true;
}

Results SolveSystem(Call& call) {
  const Lu lu = Lu::Factor(ReadFloat64(call, 0));
  const Value info = SingularityOf(lu, ChecksErrors(call));
  const Value right = ReadFloat64(call, 1, "B");
  const bool transposes = !call.Flag(kKeyword, "left", true);
  const Value solution =
      HoldsVectors(right, lu.factors)
          ? Squeeze(lu.Solve(Unsqueeze(right, {-1}), transposes), {-1})
          : TransposedIf(transposes, lu.Solve(TransposedIf(transposes, right), transposes));
  return std::vector{AsResult(call, solution), info};
}

Results TensorInverse(Call& call) {
  const Value x = ReadFloat64(call, 0);
  const int64_t count = call.Int(1, "ind", 2);
  const Value matrix = Flatten(Flatten(x, count), 0, -2);
  std::vector<Value> sizes = SizesOf(x);
  std::ranges::rotate(sizes, sizes.begin() + Axis(count, x.rank()));
  return AsResult(call, Reshape(CheckedInverse(matrix), sizes));
}

Results TensorSolve(Call& call) {
  Value x = ReadFloat64(call, 0);
  const Value right = ReadFloat64(call, 1, "other");
  Shape order = AxesFrom(x);
  for (const int64_t axis : call.Ints(2, "dims", Shape{})) {
    std::erase(order, Axis(axis, x.rank()));
    order.push_back(Axis(axis, x.rank()));
  }
  x = Transpose(x, order);
  const Value length = Product(call.emitter(), SizesOf(right));
  const Value solution =
      Op("MatMul", {CheckedInverse(Reshape(x, {length, length})), Flatten(right)});
  return AsResult(call, Reshape(solution, SizesOf(x, AxesFrom(x, right.rank()))));
}

Results MatrixPower(Call& call) {
  const Value x = call.Self();
  int64_t exponent = call.Int(1, "n");
  Value square = exponent < 0 ? AsResult(call, CheckedInverse(ReadFloat64(call, 0))) : x;
  std::optional<Value> product;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) {
      product = product ? Op("MatMul", {product, square}) : square;
    }
    square = Op("MatMul", {square, square});
  }
  return product.value_or(Expand(AsResult(call, Identity(SizeOf(x, -1))), SizesOf(x)));
}

Results SolveTriangular(Call& call) {
  const bool transposes = !call.Flag(kKeyword, "left", true);
  const Value solution = Substitute(TransposedIf(transposes, ReadFloat64(call, 0)),
                                    TransposedIf(transposes, ReadFloat64(call, 1, "B")),
                                    call.Flag(kKeyword, "upper") != transposes,
                                    call.Flag(kKeyword, "unitriangular", false));
  return AsResult(call, TransposedIf(transposes, solution));
}

Results TriangularSolve(Call& call) {
  const bool transposes = call.Flag(3, "transpose", false);
  const Value solution =
      Substitute(TransposedIf(transposes, ReadFloat64(call, 1)), ReadFloat64(call, 0, "self"),
                 call.Flag(2, "upper", true) != transposes, call.Flag(4, "unitriangular", false));
  return std::vector{AsResult(call, solution), WithBatchOf(call.Tensor(1, "A"), solution)};
}

Results CholeskyFactor(Call& call) {
  const bool is_upper = call.Flag(1, "upper", false);
  const Value lower = Cholesky(TransposedIf(is_upper, ReadFloat64(call, 0)));
  const Value info = InfoOf(Not(Less(ScalarLike(lower, 0), Diagonal(lower, -2, -1))),
                            ChecksErrors(call) ? "the matrix is not positive definite" : "");
  return std::vector{AsResult(call, TransposedIf(is_upper, lower)), info};
}

Value SolveWithCholesky(Value factor, bool is_upper, Value right) {
  const Value lower = TransposedIf(is_upper, factor);
  return Substitute(SwapAxes(lower, -2, -1), Substitute(lower, right, false), true);
}

Results CholeskySolve(Call& call) {
  return AsResult(call,
                  SolveWithCholesky(ReadFloat64(call, 1, "input2"), call.Flag(2, "upper", false),
                                    ReadFloat64(call, 0, "self")));
}

Results CholeskyInverse(Call& call) {
  const Value factor = ReadFloat64(call, 0, "self");
  InfoOf(Equal(Diagonal(factor, -2, -1), ScalarLike(factor, 0)), "the matrix is singular");
  return AsResult(
      call, SolveWithCholesky(factor, call.Flag(1, "upper", false), Identity(SizeOf(factor, -1))));
}

Lu FactorArgument(Call& call) {
  if (!call.Flag(1, "pivot", true)) {
    Fail(ErrorCode::kUnsupported, "gconv factors only with pivoting");
  }
  return Lu::Factor(ReadFloat64(call, 0));
}

// PyTorch's pivots count from 1.
Lu ReadLu(Call& call, size_t position) {
  return {ReadFloat64(call, position, "LU"),
          Cast(call.Tensor(position + 1, "pivots"), DType::kInt64) - 1};
}

template <bool kMayFail>
Results LuFactor(Call& call) {
  const Lu lu = FactorArgument(call);
  call.Ignore(2, "check_errors");
  return std::vector{AsResult(call, lu.factors), Cast(lu.pivots + 1, DType::kInt32),
                     SingularityOf(lu, kMayFail && ChecksErrors(call))};
}

// P, L and U.
std::vector<Value> Unpacked(Call& call, const Lu& lu) {
  const Value count = SizeOf(lu.pivots, -1);
  const Value rows = Unsqueeze(Iota(SizeOf(lu.factors, -2)), {1});
  const Value lower =
      Where(UpperMask(lu.factors), Cast(DiagonalMask(lu.factors), DType::kFloat64), lu.factors);
  return {AsResult(call, Equal(rows, Unsqueeze(lu.RowOrder(), {-2}))),
          AsResult(call, LeadingPart(lower, -1, count)),
          AsResult(call, LeadingPart(UpperPart(lu.factors), -2, count))};
}

Results LuDecomposition(Call& call) {
  return Unpacked(call, FactorArgument(call));
}

// What is not asked for is an empty vector.
Results LuUnpack(Call& call) {
  std::vector<Value> parts = Unpacked(call, ReadLu(call, 0));
  const Value empty = AsResult(call, Ints(call.emitter(), {}));
  if (!call.Flag(2, "unpack_data", true)) {
    parts[1] = parts[2] = empty;
  }
  if (!call.Flag(3, "unpack_pivots", true)) {
    parts[0] = empty;
  }
  return parts;
}

Results SolveWithLu(Call& call) {
  const bool transposes = !call.Flag(kKeyword, "left", true);
  const Value right = TransposedIf(transposes, ReadFloat64(call, 2, "B"));
  const Value solution =
      ReadLu(call, 0).Solve(right, call.Flag(kKeyword, "adjoint", false) != transposes);
  return AsResult(call, TransposedIf(transposes, solution));
}

Results LuSolve(Call& call) {
  return AsResult(call, ReadLu(call, 1).Solve(ReadFloat64(call, 0, "self")));
}

Value ColumnsOfQ(const Qr& qr, Value count) {
  return qr.Apply(LeadingPart(Identity(SizeOf(qr.factors, -2)), -1, count));
}

std::vector<Value> QAndR(Call& call, bool is_reduced) {
  const Qr qr = Qr::Factor(ReadFloat64(call, 0));
  const Value count = is_reduced ? SizeOf(qr.scales, -1) : SizeOf(qr.factors, -2);
  return {AsResult(call, ColumnsOfQ(qr, count)),
          AsResult(call, LeadingPart(UpperPart(qr.factors), -2, count))};
}

Results QrInMode(Call& call) {
  const std::string mode = call.String(1, "mode", "reduced");
  const std::vector<Value> parts = QAndR(call, mode != "complete");
  return std::vector{mode == "r" ? AsResult(call, Ints(call.emitter(), {})) : parts[0], parts[1]};
}

Results QrDecomposition(Call& call) {
  return QAndR(call, call.Flag(1, "some", true));
}

Results QrReflections(Call& call) {
  const Qr qr = Qr::Factor(ReadFloat64(call, 0));
  return std::vector{AsResult(call, qr.factors), AsResult(call, qr.scales)};
}

Results HouseholderProduct(Call& call) {
  const Qr qr = {ReadFloat64(call, 0, "input"), ReadFloat64(call, 1, "tau")};
  return AsResult(call, ColumnsOfQ(qr, SizeOf(qr.factors, -1)));
}

Results MultiplyByQ(Call& call) {
  const Qr qr = {ReadFloat64(call, 0, "self"), ReadFloat64(call, 1, "input2")};
  const Value q =
      TransposedIf(call.Flag(4, "transpose", false), ColumnsOfQ(qr, SizeOf(qr.factors, -2)));
  const Value other = ReadFloat64(call, 2, "input3");
  return AsResult(call,
                  Op("MatMul", call.Flag(3, "left", true) ? Inputs{q, other} : Inputs{other, q}));
}

}  // namespace

std::vector<RuleRow> LinearAlgebraRules() {
  return {
      {"_lu_with_info", LuFactor<false>},
      {"cholesky", CholeskyFactor},
      {"cholesky_inverse", CholeskyInverse},
      {"cholesky_solve", CholeskySolve},
      {"det", Determinant},
      {"geqrf", QrReflections},
      {"inverse", MatrixInverse},
      {"linalg_cholesky", CholeskyFactor},
      {"linalg_cholesky_ex", CholeskyFactor},
      {"linalg_det", Determinant},
      {"linalg_householder_product", HouseholderProduct},
      {"linalg_inv", MatrixInverse},
      {"linalg_inv_ex", MatrixInverse},
      {"linalg_lu", LuDecomposition},
      {"linalg_lu_factor", LuFactor<true>},
      {"linalg_lu_factor_ex", LuFactor<true>},
      {"linalg_lu_solve", SolveWithLu},
      {"linalg_matrix_power", MatrixPower},
      {"linalg_qr", QrInMode},
      {"linalg_slogdet", SignAndLogDeterminant},
      {"linalg_solve", SolveSystem},
      {"linalg_solve_ex", SolveSystem},
      {"linalg_solve_triangular", SolveTriangular},
      {"linalg_tensorinv", TensorInverse},
      {"linalg_tensorsolve", TensorSolve},
      {"logdet", LogDeterminant},
      {"lu_solve", LuSolve},
      {"lu_unpack", LuUnpack},
      {"matrix_power", MatrixPower},
      {"orgqr", HouseholderProduct},
      {"ormqr", MultiplyByQ},
      {"qr", QrDecomposition},
      {"slogdet", SignAndLogDeterminant},
      {"triangular_solve", TriangularSolve},
  };
}

}  // namespace gconv::lower
