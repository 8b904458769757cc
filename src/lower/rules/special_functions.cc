// torch.special, and its functions' other names. They are computed in f64, and rounded once.

#include <cmath>
#include <numbers>
#include <vector>

#include "base/error.h"
#include "lower/loops.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"
#include "lower/special.h"

namespace gconv::lower {
namespace {

// Factorials of more than this, and their series, would overflow.
constexpr int64_t kHighestGammaOrder = 64;

template <Value (*kFunction)(Value)>
Results InFloat64(Call& call) {
  const Value x = ToFloat(call.Self());
  return Cast(kFunction(Cast(x, DType::kFloat64)), x.dtype());
}

// Near 0, where 1 - x would lose the digits of x, two terms of the series are exact.
Value ErfInverse(Value x) {
  const Value series = x * (x * x * (std::numbers::pi / 12) + 1) / (2 * std::numbers::inv_sqrtpi);
  return Where(Less(Op("Abs", {x}), ScalarLike(x, 1e-4)), series,
               ErfcInverse(1 - Op("Abs", {x})) * Op("Sign", {x}));
}

Value NormalCdf(Value x) {
  return Erfc(x / -std::numbers::sqrt2) / 2;
}

Value LogNormalCdf(Value x) {
  const Value t = x / std::numbers::sqrt2;
  return Where(Less(x, ScalarLike(x, 0)), Op("Log", {Erfcx(-t) / 2}) - t * t, Log1p(Erfc(t) / -2));
}

Value NormalQuantile(Value p) {
  return ErfcInverse(p * 2) * -std::numbers::sqrt2;
}

Value Entropy(Value x) {
  const Value zero = ScalarLike(x, 0);
  return Where(Less(x, zero), ScalarLike(x, -HUGE_VAL),
               Where(Equal(x, zero), zero, -x * Op("Log", {x})));
}

Value Digamma(Value x) {
  return Polygamma(0, x);
}

template <int kOrder>
Value ScaledBessel(Value x) {
  return ScaledBesselI(kOrder, x);
}

template <int kOrder>
Value ModifiedBessel(Value x) {
  return ScaledBesselI(kOrder, x) * Op("Exp", {Op("Abs", {x})});
}

Value SphericalBessel(Value x) {
  const Value value = Where(Equal(x, ScalarLike(x, 0)), ScalarLike(x, 1), Op("Sin", {x}) / x);
  return Where(Equal(Op("Abs", {x}), ScalarLike(x, HUGE_VAL)), ScalarLike(x, 0), value);
}

int64_t ReadGammaOrder(Call& call, size_t position, std::string_view name) {
  const int64_t order = call.Int(position, name);
  if (order < 0 || order > kHighestGammaOrder) {
    Fail(ErrorCode::kUnsupported, "{} is {}, and must be from 0 to {}", name, order,
         kHighestGammaOrder);
  }
  return order;
}

Results PolygammaOfOrder(Call& call) {
  const Value x = ToFloat(call.Tensor(1, "self"));
  return Cast(Polygamma(ReadGammaOrder(call, 0, "n"), Cast(x, DType::kFloat64)), x.dtype());
}

Results MultivariateLogGamma(Call& call) {
  const Value x = ToFloat(call.Self());
  const int64_t count = ReadGammaOrder(call, 1, "p");
  const Value halves = Cast(Iota(Int(call.emitter(), count)), DType::kFloat64) / 2;
  const Value terms = LogGamma(Unsqueeze(Cast(x, DType::kFloat64), {-1}) - halves);
  const double constant = static_cast<double>(count * (count - 1)) * std::log(std::numbers::pi) / 4;
  return Cast(Sum(terms, {-1}, false) + constant, x.dtype());
}

// A family of orthogonal polynomials, each made from the two before it. That of degree 0 is 1.
struct Polynomials {
  double slope;  // That of degree 1 is slope * x + intercept.
  double intercept;
  Value (*next)(Value x, Value degree, Value current, Value previous);
};

Value NextChebyshev(Value x, Value /*degree*/, Value current, Value previous) {
  return x * 2 * current - previous;
}

Value NextHermite(Value x, Value degree, Value current, Value previous) {
  return x * current - degree * previous;
}

Value NextPhysicistsHermite(Value x, Value degree, Value current, Value previous) {
  return NextHermite(x, degree, current, previous) * 2;
}

Value NextLaguerre(Value x, Value degree, Value current, Value previous) {
  return ((degree * 2 + 1 - x) * current - degree * previous) / (degree + 1);
}

Value NextLegendre(Value x, Value degree, Value current, Value previous) {
  return ((degree * 2 + 1) * x * current - degree * previous) / (degree + 1);
}

constexpr Polynomials kChebyshevT = {1, 0, NextChebyshev};
constexpr Polynomials kChebyshevU = {2, 0, NextChebyshev};
constexpr Polynomials kChebyshevV = {2, -1, NextChebyshev};
constexpr Polynomials kChebyshevW = {2, 1, NextChebyshev};
constexpr Polynomials kHermiteH = {2, 0, NextPhysicistsHermite};
constexpr Polynomials kHermiteHe = {1, 0, NextHermite};
constexpr Polynomials kLaguerre = {-1, 1, NextLaguerre};
constexpr Polynomials kLegendre = {1, 0, NextLegendre};

// Each element has a degree of its own. A negative one gives 0.
template <const Polynomials& kFamily, bool kIsShifted = false>
Results Polynomial(Call& call) {
  const Operand argument = call.TensorOrNumber(0, "x");
  const Operand order = call.TensorOrNumber(1, "n");
  const Value degrees = Expand(Cast(order.value, DType::kInt64), SizesOf(argument.value));
  const Value given = Expand(Cast(argument.value, DType::kFloat64), SizesOf(degrees));
  const Value x = kIsShifted ? given * 2 - 1 : given;
  const Value zero = Int(call.emitter(), 0);
  const Value highest = Max(Reduce("ReduceMax", degrees, AxesFrom(degrees), false), zero);
  const Value ones = Expand(ScalarLike(x, 1), SizesOf(x));
  const std::vector<Value> initial = {Cast(Equal(degrees, zero), x.dtype()),
                                      x * kFamily.slope + kFamily.intercept, ones};
  const Value result = Repeat(highest, initial, [&](Value step, const std::vector<Value>& carried) {
    const Value degree = step + 1;
    return std::vector{Where(Equal(degrees, degree), carried[1], carried[0]),
                       kFamily.next(x, Cast(degree, x.dtype()), carried[1], carried[2]),
                       carried[1]};
  })[0];
  return Cast(result, FloatDType(ResultType({argument, order})));
}

}  // namespace

std::vector<RuleRow> SpecialFunctionRules() {
  return {
      {"digamma", InFloat64<Digamma>},
      {"erfc", InFloat64<Erfc>},
      {"erfinv", InFloat64<ErfInverse>},
      {"i0", InFloat64<ModifiedBessel<0>>},
      {"lgamma", InFloat64<LogGamma>},
      {"mvlgamma", MultivariateLogGamma},
      {"polygamma", PolygammaOfOrder},
      {"special_chebyshev_polynomial_t", Polynomial<kChebyshevT>},
      {"special_chebyshev_polynomial_u", Polynomial<kChebyshevU>},
      {"special_chebyshev_polynomial_v", Polynomial<kChebyshevV>},
      {"special_chebyshev_polynomial_w", Polynomial<kChebyshevW>},
      {"special_digamma", InFloat64<Digamma>},
      {"special_entr", InFloat64<Entropy>},
      {"special_erfc", InFloat64<Erfc>},
      {"special_erfcx", InFloat64<Erfcx>},
      {"special_erfinv", InFloat64<ErfInverse>},
      {"special_gammaln", InFloat64<LogGamma>},
      {"special_hermite_polynomial_h", Polynomial<kHermiteH>},
      {"special_hermite_polynomial_he", Polynomial<kHermiteHe>},
      {"special_i0", InFloat64<ModifiedBessel<0>>},
      {"special_i0e", InFloat64<ScaledBessel<0>>},
      {"special_i1", InFloat64<ModifiedBessel<1>>},
      {"special_i1e", InFloat64<ScaledBessel<1>>},
      {"special_laguerre_polynomial_l", Polynomial<kLaguerre>},
      {"special_legendre_polynomial_p", Polynomial<kLegendre>},
      {"special_log_ndtr", InFloat64<LogNormalCdf>},
      {"special_modified_bessel_i0", InFloat64<ModifiedBessel<0>>},
      {"special_modified_bessel_i1", InFloat64<ModifiedBessel<1>>},
      {"special_multigammaln", MultivariateLogGamma},
      {"special_ndtr", InFloat64<NormalCdf>},
      {"special_ndtri", InFloat64<NormalQuantile>},
      {"special_polygamma", PolygammaOfOrder},
      {"special_psi", InFloat64<Digamma>},
      {"special_shifted_chebyshev_polynomial_t", Polynomial<kChebyshevT, true>},
      {"special_shifted_chebyshev_polynomial_u", Polynomial<kChebyshevU, true>},
      {"special_shifted_chebyshev_polynomial_v", Polynomial<kChebyshevV, true>},
      {"special_shifted_chebyshev_polynomial_w", Polynomial<kChebyshevW, true>},
      {"special_spherical_bessel_j0", InFloat64<SphericalBessel>},
  };
}

}  // namespace gconv::lower
