#include "converters/pt2/size_expression.h"

#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace gconv::pt2 {
namespace {

// Spells out each symbol such as $a, as sympy does.
ir::Dim Parse(std::string_view shorthand) {
  std::string srepr;
  for (size_t i = 0; i < shorthand.size(); ++i) {
    if (shorthand[i] == '$') {
      srepr += std::string("Symbol('") + shorthand[++i] + "', positive=True, integer=True)";
    } else {
      srepr += shorthand[i];
    }
  }
  return ParseSize(srepr);
}

TEST(SizeExpression, BecomesPythonWithTheParenthesesThatItNeeds) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"$a", "a"},
      {"FloorDiv($a, Integer(2))", "a // 2"},
      {"Max(Integer(1), Add($a, Integer(-1)))", "max(1, a - 1)"},
      {"Add($a, Mul(Integer(-1), $b), Mul(Integer(-2), $c))", "a - b - 2 * c"},
      {"Add($a, Mul(Integer(-1), FloorDiv($b, Integer(2))))", "a - b // 2"},
      {"Add($a, FloorDiv(Integer(-3), $b))", "a + -3 // b"},
      {"Mul(Integer(2), FloorDiv($a, Integer(2)))", "2 * (a // 2)"},
      {"FloorDiv(Mul($a, $b), Mul(Integer(2), $c))", "a * b // (2 * c)"},
      {"PythonMod(Add($a, Integer(1)), Integer(8))", "(a + 1) % 8"},
      {"Pow(Pow($a, Integer(2)), Integer(3))", "(a ** 2) ** 3"},
      {"Pow(Integer(-2), $a)", "(-2) ** a"},
      {"TruncToInt(Mul(Float('2.5', precision=53), ToFloat($a)))", "int(2.5 * float(a))"},
      {"CeilToInt(IntTrueDiv($a, Integer(3)))", "math.ceil(a / 3)"},
      {"RoundToInt(RoundDecimal(OpaqueUnaryFn_sqrt(ToFloat($a)), Integer(1)))",
       "round(round(math.sqrt(float(a)), 1))"},
      {"BitwiseFn_bitwise_and(Add($a, Integer(7)), Integer(-8))", "a + 7 & -8"},
      {"ModularIndexing($a, Integer(3), Integer(2))", "a // 3 % 2"},
      {"Piecewise(ExprCondPair($a, Equality($a, $b)), ExprCondPair($b, true))",
       "a if a == b else b"},
  };
  for (const auto& [srepr, python] : cases) {
    EXPECT_EQ(Parse(srepr), ir::Dim(python)) << srepr;
  }
}

TEST(SizeExpression, AnIntegerIsFixed) {
  EXPECT_EQ(Parse("Integer(12)"), ir::Dim(12));
}

TEST(SizeExpression, AnyOtherFunctionLeavesItUnknown) {
  EXPECT_EQ(Parse("Add($a, gamma($a))"), ir::Dim());
  EXPECT_EQ(Parse("Mul(Rational(1, 2), $a)"), ir::Dim());
  EXPECT_EQ(Parse("FloorDiv($a)"), ir::Dim());
}

TEST(SizeExpression, RefusesMalformedText) {
  for (const char* text : {"", "Add(", "Add()", "Integer(x)", "Integer(1))", "Symbol('a b')",
                           "Symbol('a", "Symbol('a', integer)", "Float('1 + x')", "$a + $b"}) {
    EXPECT_TRUE(test::Fails(ErrorCode::kBadFile, "malformed", [&] { Parse(text); })) << text;
  }
}

TEST(SizeExpression, RefusesDeepNesting) {
  std::string text;
  for (int i = 0; i < 100'000; ++i) {
    text += "Abs(";
  }
  text += "$a" + std::string(100'000, ')');
  EXPECT_TRUE(test::Fails(ErrorCode::kBadFile, "nests too deeply", [&] { Parse(text); }));
}

}  // namespace
}  // namespace gconv::pt2
