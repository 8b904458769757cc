#include "ir/formula.h"

#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace gconv::ir {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

std::string ValueOf(std::string_view text) {
  const SizeBindings bindings = {{"n", 7}, {"order", 2}, {"big", (int64_t{1} << 53) + 1}};
  const std::optional<Number> value = Evaluate(ParseFormula(text).value(), bindings);
  return value ? ToString(*value) : "raises";
}

// The expected values are Python's.
TEST(Formula, FollowsPython) {
  const Cases cases = {
      {"2*n + 1 - 3 - 4", "8"},
      {"-n // 2", "-4"},
      {"-n % 4", "1"},
      {"-2 ** 2 ** 3", "-256"},
      {"2 ** -1 * 6", "3.0"},
      {"1 // 0.1", "9.0"},
      {"-n % 2.5", "0.5"},
      {"max(1, n - 9, -3) + int(n / 2) + math.ceil(0.5*n)", "8"},
      {"math.trunc(-0.5*torch.sym_float(n)) + math.floor(-0.5*n)", "-7"},
      {"round(n / 2) + round(order + 0.5)", "6"},
      {"round(2.675, 2)", "2.67"},
      {"round(250, -order) + round(-350, -2)", "-200"},
      {"1 << n >> order ^ 5 | 2 & n", "39"},
      {"-n >> 200", "-1"},
      {"torch._sym_sqrt(n + 9) + math.log2(8)", "7.0"},
      {"1 < n < 5", "0"},
      {"not n == 3 and order >= 2 or False", "1"},
      {"(n > 9) | (n != 7) ", "0"},
      {"4 if n % 2 == 0 else 5 if n else 6", "5"},
      {"n < int_oo and math.nan != math.nan", "1"},
      {"order == 2 or 1 // 0", "1"},
  };
  for (const auto& [text, value] : cases) {
    EXPECT_EQ(ValueOf(text), value) << text;
  }
}

TEST(Formula, KeepsIntegersExact) {
  const Cases cases = {
      {"big % 2", "1"},
      {"big * big", "81129638414606699710187514626049"},
      {"big == float(big)", "0"},
      {"big > 9007199254740992.0", "1"},
      {"int(big / 3)", "3002399751580331"},
      {"9223372036854775807 + 1 > 9223372036854775807", "1"},
  };
  for (const auto& [text, value] : cases) {
    EXPECT_EQ(ValueOf(text), value) << text;
  }
  EXPECT_TRUE(test::Fails(ErrorCode::kUnsupported, "127 bits", [] { ValueOf("n ** big"); }));
  EXPECT_EQ(EvaluateSize("9 ** 9 ** 9", {}), std::nullopt);
}

TEST(Formula, HasNoValueWherePythonRaises) {
  for (const char* text :
       {"n // 0", "n % 0.0", "n / 0", "0 ** -1", "(-n) ** 0.5", "10.0 ** 400", "1 << -n", "0.5 & 1",
        "math.sqrt(-n)", "math.log(0)", "int(math.inf)", "round(n, 0.5)", "unbound + 1"}) {
    EXPECT_EQ(ValueOf(text), "raises") << text;
  }
}

TEST(Formula, PrintsTheParenthesesThatItNeeds) {
  const Cases cases = {
      {"((a)+(b*c))", "a + b * c"},
      {"a - (b - c) - d", "a - (b - c) - d"},
      {"(a // 2)*(b % 3)", "a // 2 * (b % 3)"},
      {"(-a)**(b**c)", "(-a) ** (b ** c)"},
      {"(a < b) == c", "(a < b) == c"},
      {"1 <= a <= 9 or not (b)", "1 <= a and a <= 9 or not b"},
      {"(a if b else c) if d else e", "(a if b else c) if d else e"},
      {"math.trunc(0.29999999999999999*torch.sym_float(a)) + 2.0", "int(0.3 * float(a)) + 2.0"},
      {"Max(1, CeilToInt(IntTrueDiv(a, 4)))", "max(1, math.ceil(a / 4))"},
  };
  for (const auto& [text, printed] : cases) {
    EXPECT_EQ(ToString(ParseFormula(text).value()), printed);
  }
}

std::string Repeated(std::string_view text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) {
    repeated += text;
  }
  return repeated;
}

TEST(Formula, RefusesAllButArithmetic) {
  for (const char* text : {"", "exit(1)", "1 +", "(1", "x[0]", "x.real", "max(1)", "1 + not 2",
                           "1 2", "1 if 2", "'a'", "#0", "1e999"}) {
    EXPECT_FALSE(ParseFormula(text)) << text;
  }
}

TEST(Formula, LimitsDepthButNotLength) {
  EXPECT_FALSE(ParseFormula(Repeated("(", 100'000)));
  EXPECT_FALSE(ParseFormula("1" + Repeated(" + 1 - 1", 100'000)));
  EXPECT_FALSE(ParseFormula(Repeated("0 < (", 50) + "1" + Repeated(") < 2", 50)));
  EXPECT_EQ(EvaluateSize("0" + Repeated(" + 1", 1000), {}), 1000);
}

TEST(Formula, SolvesWhatIsLinear) {
  const Cases cases = {
      {"n", "size"},
      {"2*n + 1", "(size - 1) // 2"},
      {"3*(n - 2) - n", "(size + 6) // 2"},
      {"past + n + m // 2", "size - past - m // 2"},
      {"10 - n", "(size - 10) // -1"},
      {"n * n", ""},
      {"n * m", ""},
      {"n // 2", ""},
      {"0.5 * n", ""},
      {"n - n", ""},
  };
  for (const auto& [text, expected] : cases) {
    const auto solution = Solve(ParseFormula(text).value(), "n", Formula::Symbol("size"));
    EXPECT_EQ(solution ? ToString(*solution) : "", expected) << text;
  }
}

}  // namespace
}  // namespace gconv::ir
