#include "lower/special.h"

#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "lower/ops.h"
#include "lower/reduce.h"

namespace gconv::lower {
namespace {

using std::numbers::pi;

// B(2), B(4) and so on, which the asymptotic series of the gamma functions are made of.
constexpr std::array kBernoulli = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                   5. / 66, -691. / 2730, 7. / 6};

// A recurrence moves the argument up by this much, to where those series are accurate.
constexpr int kShift = 16;

// A vector of `count` constants. Against `Unsqueeze(x, {-1})`, it gives the terms of a sum.
Value Tabulate(Value x, int count, const std::function<double(int)>& entry) {
  std::vector<double> entries(count);
  for (int i = 0; i < count; ++i) {
    entries[i] = entry(i);
  }
  return Constant(x.emitter(), MakeArray(DType::kFloat64, {count}, entries));
}

// The coefficients start with the constant one.
Value Horner(Value x, const std::vector<double>& coefficients) {
  Value sum = ScalarLike(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) {
    sum = sum * x + coefficients[i];
  }
  return sum;
}

Value BelowZero(Value x) {
  return Less(x, ScalarLike(x, 0));
}

Value RaisedTo(Value x, double exponent) {
  return Op("Pow", {x, ScalarLike(x, exponent)});
}

// The midpoint rule on erfcx's integral, with a term for the integrand's pole. For x >= 0.
Value ErfcxOfPositive(Value x) {
  constexpr int kPoints = 13;
  constexpr double kStep = 0.5;
  const auto square = [](int i) { return std::pow((i + 0.5) * kStep, 2); };
  const Value weights = Tabulate(x, kPoints, [&](int i) { return std::exp(-square(i)); });
  const Value each = Unsqueeze(x, {-1});
  const Value sum = Sum(weights / (Tabulate(x, kPoints, square) / each + each), {-1}, false);
  const Value pole = Op("Exp", {x * x}) * 2 / (Op("Exp", {x * (2 * pi / kStep)}) + 1);
  return sum * (2 * kStep / pi) + Where(Less(x, ScalarLike(x, pi / kStep)), pole, ScalarLike(x, 0));
}

// x, x + 1 and so on up to the shift, along a new last axis.
Value ShiftedArguments(Value x) {
  return Unsqueeze(x, {-1}) + Tabulate(x, kShift, [](int i) { return i; });
}

// The sum of B(2k) factor(2k) / x^(2k).
Value BernoulliSeries(Value x, const std::function<double(double)>& factor) {
  std::vector<double> coefficients = {0};
  for (const double number : kBernoulli) {
    coefficients.push_back(number * factor(2 * static_cast<double>(coefficients.size())));
  }
  return Horner(1 / (x * x), coefficients);
}

// Stirling's series. For x >= 0.
Value LogGammaOfPositive(Value x) {
  const Value z = x + kShift;
  const Value series = z * BernoulliSeries(z, [](double k) { return 1 / (k * (k - 1)); });
  const Value shifted = (z - 0.5) * Op("Log", {z}) - z + std::log(2 * pi) / 2 + series;
  return shifted - Sum(Op("Log", {ShiftedArguments(x)}), {-1}, false);
}

Value DigammaOfPositive(Value x) {
  const Value z = x + kShift;
  const Value shifted =
      Op("Log", {z}) - 0.5 / z - BernoulliSeries(z, [](double k) { return 1 / k; });
  return shifted - Sum(1 / ShiftedArguments(x), {-1}, false);
}

// By the Euler-Maclaurin formula. For s > 1 and x >= 0.
Value HurwitzZeta(double s, Value x) {
  const Value z = x + kShift;
  const Value series = BernoulliSeries(
      z, [&](double k) { return std::tgamma(s + k - 1) / std::tgamma(s) / std::tgamma(k + 1); });
  return Sum(RaisedTo(ShiftedArguments(x), -s), {-1}, false) +
         RaisedTo(z, 1 - s) * (0.5 / z + series + 1 / (s - 1));
}

// pi times the distance from the nearest whole number, which loses no digits for a large x.
Value ReducedAngle(Value x) {
  return (x - Op("Round", {x})) * pi;
}

// A derivative of pi cot(pi x). Each is a polynomial in the cotangent.
Value CotangentDerivative(int64_t order, Value x) {
  std::vector<double> coefficients = {0, pi};
  for (int64_t i = 0; i < order; ++i) {
    std::vector<double> next(coefficients.size() + 1);
    for (size_t power = 1; power < coefficients.size(); ++power) {
      const double term = -pi * static_cast<double>(power) * coefficients[power];
      next[power - 1] += term;
      next[power + 1] += term;
    }
    coefficients = next;
  }
  const Value angle = ReducedAngle(x);
  return Horner(Op("Sin", {pi / 2 - Op("Abs", {angle})}) / Op("Sin", {angle}), coefficients);
}

}  // namespace

Value Erfc(Value x) {
  const Value tail = Op("Exp", {-(x * x)}) * ErfcxOfPositive(Op("Abs", {x}));
  return Where(BelowZero(x), 2 - tail, tail);
}

Value Erfcx(Value x) {
  const Value positive = ErfcxOfPositive(Op("Abs", {x}));
  return Where(BelowZero(x), Op("Exp", {x * x}) * 2 - positive, positive);
}

// Newton's method on log(erfc(x)), which is concave, from a start that is never too small.
Value ErfcInverse(Value p) {
  constexpr int kSteps = 6;
  const Value tail = Min(p, 2 - p);
  const Value wanted = Op("Log", {tail});
  Value x = Op("Sqrt", {-wanted});
  for (int step = 0; step < kSteps; ++step) {
    const Value scaled = ErfcxOfPositive(Op("Abs", {x}));
    x = x + (Op("Log", {scaled}) - x * x - wanted) * scaled * (std::sqrt(pi) / 2);
  }
  x = Where(Equal(tail, ScalarLike(p, 0)), ScalarLike(p, HUGE_VAL), x);
  return x * Op("Sign", {1 - p});
}

Value LogGamma(Value x) {
  const Value magnitude = Op("Abs", {x});
  const Value positive = LogGammaOfPositive(magnitude);
  const Value sine = Op("Abs", {Op("Sin", {ReducedAngle(x)})});
  const Value result =
      Where(BelowZero(x), Op("Log", {pi / (magnitude * sine)}) - positive, positive);
  const Value is_root = Equal(Op("Abs", {x - 1.5}), ScalarLike(x, 0.5));
  return Where(Equal(magnitude, ScalarLike(x, HUGE_VAL)), magnitude,
               Where(is_root, ScalarLike(x, 0), result));
}

Value Polygamma(int64_t order, Value x) {
  const double s = static_cast<double>(order) + 1;
  const double sign = order % 2 == 0 ? 1 : -1;
  const Value z = Where(BelowZero(x), 1 - x, x);
  const Value positive =
      order == 0 ? DigammaOfPositive(z) : HurwitzZeta(s, z) * (-sign * std::tgamma(s));
  const Value reflected =
      Where(Equal(x, Op("Floor", {x})), ScalarLike(x, order == 0 ? std::nan("") : -sign * HUGE_VAL),
            positive * sign - CotangentDerivative(order, x));
  const Value result = Where(BelowZero(x), reflected, positive);
  return order == 0 ? Where(Equal(x, ScalarLike(x, 0)), -1 / x, result) : result;
}

// The midpoint rule on Poisson's integral, and the asymptotic series for a large x.
Value ScaledBesselI(int order, Value x) {
  constexpr int kPoints = 24;
  constexpr int kTerms = 12;
  constexpr double kLarge = 30;
  const auto angle = [](int i) { return (i + 0.5) * pi / kPoints; };
  const Value rates = Tabulate(x, kPoints, [&](int i) { return std::cos(angle(i)) - 1; });
  const Value weights = Tabulate(
      x, kPoints, [&](int i) { return std::pow(std::sin(angle(i)), 2 * order) / kPoints; });
  const Value size = Op("Abs", {x});
  const Value integral = Sum(Op("Exp", {Unsqueeze(size, {-1}) * rates}) * weights, {-1}, false);

  std::vector<double> coefficients = {1};
  for (int k = 1; k < kTerms; ++k) {
    coefficients.push_back(coefficients.back() * (std::pow(2 * k - 1, 2) - 4 * order) / (8 * k));
  }
  const Value series = Horner(1 / size, coefficients) / Op("Sqrt", {size * (2 * pi)});
  const Value is_small = Less(size, ScalarLike(x, kLarge));
  return order == 0 ? Where(is_small, integral, series)
                    : Where(is_small, integral * x, series * Op("Sign", {x}));
}

}  // namespace gconv::lower
