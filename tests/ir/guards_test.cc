#include "ir/guards.h"

#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace gconv::ir {
namespace {

using test::Fails;

Function Taking(std::vector<Dim> x, std::vector<Dim> y) {
  Function function;
  const auto input = [&](const char* name, std::vector<Dim> shape) {
    return function.values.Add({name, {TypeKind::kTensor, DType::kFloat32, std::move(shape)}});
  };
  function.graphs.Add({.inputs = {input("x", std::move(x)), input("y", std::move(y))}});
  return function;
}

void Check(const Function& function, const std::vector<Shape>& shapes) {
  Guards(function).Check(function, shapes);
}

auto Refuses(const Function& function, std::string_view message, const std::vector<Shape>& shapes) {
  return Fails(ErrorCode::kInvalidInput, message, [&] { Check(function, shapes); });
}

TEST(Guards, NameWhatFails) {
  Function function = Taking({"2*s1 + 1", "s17"}, {"s17"});
  function.symbols = {{"s1", 2, 10}, {"s17"}};
  function.guards = {"s17 % 4 == 0"};
  EXPECT_NO_THROW(Check(function, {{7, 8}, {8}}));
  EXPECT_TRUE(
      Refuses(function, "x.shape[0] == 2 * s1 + 1 fails for x.shape[0] = 6", {{6, 8}, {8}}));
  EXPECT_TRUE(Refuses(function, "y.shape[0] == s17 fails", {{7, 8}, {1}}));
  EXPECT_TRUE(Refuses(function, "s1 >= 2 fails", {{3, 8}, {8}}));
  EXPECT_TRUE(Refuses(function, "s1 <= 10 fails", {{23, 8}, {8}}));
  EXPECT_TRUE(Refuses(function, "s17 % 4 == 0 fails for s17 = 6", {{7, 6}, {6}}));
}

TEST(Guards, FindASymbolFromOneThatComesLater) {
  Function function = Taking({"past + length"}, {"past"});
  function.symbols = {{"past", 0}, {"length", 0}};
  EXPECT_NO_THROW(Check(function, {{5}, {5}}));
  EXPECT_TRUE(Refuses(function, "length >= 0 fails for length = -1", {{4}, {5}}));
}

TEST(Guards, AskThatASizeWhichCannotBeSolvedBeTheSameThroughout) {
  const Function function = Taking({"a * b"}, {"a*b"});
  EXPECT_NO_THROW(Check(function, {{6}, {6}}));
  EXPECT_TRUE(Refuses(function, "y.shape[0] == x.shape[0] fails", {{6}, {4}}));
}

TEST(Guards, FailWherePythonRaises) {
  Function function = Taking({"a"}, {"b"});
  function.guards = {"a % b != 1"};
  EXPECT_TRUE(Refuses(function, "a % b != 1 fails", {{6}, {0}}));
}

TEST(Guards, HaveNoStepsIfNothingIsAssumed) {
  Function function = Taking({"a", 3}, {"b"});
  function.symbols = {{"a", 0}, {"b", 0}, {"computed", 1, 4}};
  EXPECT_TRUE(Guards(function).conditions.empty());
  EXPECT_TRUE(Guards(function).definitions.empty());
}

TEST(Guards, RefuseWhatTheInputsDoNotDecide) {
  Function function = Taking({"a"}, {"b"});
  for (const char* guard : {"c > 1", "a.real"}) {
    function.guards = {guard};
    EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "not a size expression",
                      [&] { Check(function, {{1}, {1}}); }));
  }
}

}  // namespace
}  // namespace gconv::ir
