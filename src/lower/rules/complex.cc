// Complex numbers. ONNX does not compute with them, so each is carried as two real tensors.

#include <array>

#include "base/dtype.h"
#include "lower/ops.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Complex Self(Call& call) {
  return call.ComplexOperand(0, "self").value;
}

// The operands of a binary operator, with parts of their common dtype.
std::array<Complex, 2> PromotedComplex(Call& call) {
  const std::array operands = {call.ComplexOperand(0, "self"), call.ComplexOperand(1, "other")};
  const DType dtype = ResultType({{operands[0].value.real, operands[0].is_number},
                                  {operands[1].value.real, operands[1].is_number}});
  const auto cast = [&](const Complex& z) {
    return Complex{Cast(z.real, dtype), Cast(z.imaginary, dtype)};
  };
  return {cast(operands[0].value), cast(operands[1].value)};
}

Complex ComplexProduct(const Complex& a, const Complex& b) {
  const std::array terms = {a.real * b.real, a.imaginary * b.imaginary, a.real * b.imaginary,
                            a.imaginary * b.real};
  return {terms[0] - terms[1], terms[2] + terms[3]};
}

Complex Rotated(Value length, Value angle) {
  return {length * Op("Cos", {angle}), length * Op("Sin", {angle})};
}

Results FromPairs(Call& call) {
  const Value x = call.Self();
  return Complex{Gather(x, -1, Int(x.emitter(), 0)), Gather(x, -1, Int(x.emitter(), 1))};
}

Results FromParts(Call& call) {
  const Value real = call.Tensor(0, "real");
  const Value imaginary = call.Tensor(1, "imag");
  return Complex{Expand(real, SizesOf(imaginary)), Expand(imaginary, SizesOf(real))};
}

Results FromPolar(Call& call) {
  return Rotated(call.Tensor(0, "abs"), call.Tensor(1, "angle"));
}

Results ToPairs(Call& call) {
  const Complex z = Self(call);
  return Concat({Unsqueeze(z.real, {-1}), Unsqueeze(z.imaginary, {-1})}, -1);
}

template <Value Complex::* kPart>
Results Part(Call& call) {
  return Self(call).*kPart;
}

Results ComplexAbs(Call& call) {
  const Complex z = Self(call);
  return Hypot(z.real, z.imaginary);
}

Results Conjugate(Call& call) {
  const Complex z = Self(call);
  return Complex{z.real, -z.imaginary};
}

Results Exponential(Call& call) {
  const Complex z = Self(call);
  return Rotated(Op("Exp", {z.real}), z.imaginary);
}

template <int kSign>
Results ComplexAdd(Call& call) {
  const auto [a, b] = PromotedComplex(call);
  const double alpha = kSign * call.Float(2, "alpha", 1);
  return Complex{a.real + b.real * alpha, a.imaginary + b.imaginary * alpha};
}

Results ComplexMultiply(Call& call) {
  const auto [a, b] = PromotedComplex(call);
  return ComplexProduct(a, b);
}

Results ComplexDivide(Call& call) {
  const auto [a, b] = PromotedComplex(call);
  const Value length = Hypot(b.real, b.imaginary);
  const Complex product = ComplexProduct(a, {b.real / length, -b.imaginary / length});
  return Complex{product.real / length, product.imaginary / length};
}

// Applies the operator's ordinary rule to each part.
Results OnEachPart(Call& call) {
  const Rule rule = FindRule(call.op());
  call.SelectPart(&Complex::real);
  const Results real = rule(call);
  call.SelectPart(&Complex::imaginary);
  return {real.values(), rule(call).values()};
}

Results OfRealPart(Call& call) {
  call.SelectPart(&Complex::real);
  return FindRule(call.op())(call);
}

Results ComplexAngle(Call& call) {
  const Complex z = Self(call);
  return Atan2(z.imaginary, z.real);
}

}  // namespace

std::vector<RuleRow> ComplexRules() {
  return {
      {"complex", FromParts},         {"imag", Part<&Complex::imaginary>}, {"polar", FromPolar},
      {"view_as_complex", FromPairs}, {"view_as_real", ToPairs},
  };
}

std::vector<RuleRow> ComplexOverrides() {
  return {
      {"_conj", Conjugate},
      {"_to_copy", OnEachPart},
      {"abs", ComplexAbs},
      {"add.Tensor", ComplexAdd<1>},
      {"alias", OnEachPart},
      {"angle", ComplexAngle},
      {"cat", OnEachPart},
      {"chunk", OnEachPart},
      {"clone", OnEachPart},
      {"conj", Conjugate},
      {"conj_physical", Conjugate},
      {"constant_pad_nd", OnEachPart},
      {"contiguous", OnEachPart},
      {"detach", OnEachPart},
      {"div.Tensor", ComplexDivide},
      {"exp", Exponential},
      {"expand", OnEachPart},
      {"fft_fftshift", OnEachPart},
      {"fft_ifftshift", OnEachPart},
      {"flatten.using_ints", OnEachPart},
      {"flip", OnEachPart},
      {"index.Tensor", OnEachPart},
      {"mean.dim", OnEachPart},
      {"mul.Tensor", ComplexMultiply},
      {"narrow", OnEachPart},
      {"neg", OnEachPart},
      {"permute", OnEachPart},
      {"real", Part<&Complex::real>},
      {"repeat", OnEachPart},
      {"reshape", OnEachPart},
      {"resolve_conj", OnEachPart},
      {"roll", OnEachPart},
      {"select.int", OnEachPart},
      {"slice.Tensor", OnEachPart},
      {"split.Tensor", OnEachPart},
      {"split_with_sizes", OnEachPart},
      {"squeeze.dim", OnEachPart},
      {"squeeze.dims", OnEachPart},
      {"stack", OnEachPart},
      {"sub.Tensor", ComplexAdd<-1>},
      {"sum.dim_IntList", OnEachPart},
      {"sym_size.int", OfRealPart},
      {"to.device", OnEachPart},
      {"to.dtype", OnEachPart},
      {"to.dtype_layout", OnEachPart},
      {"transpose.int", OnEachPart},
      {"unsqueeze", OnEachPart},
      {"view", OnEachPart},
  };
}

}  // namespace gconv::lower
