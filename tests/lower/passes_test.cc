// tests/lower checks the passes against eager PyTorch. These cover graphs that an export on a
// machine with no GPU does not produce.

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "lower/op_traits.h"
#include "lower/passes/functionalize.h"
#include "lower/passes/inline_modes.h"
#include "tests/support/errors.h"

namespace gconv::lower::passes {
namespace {

using test::Fails;

// A function whose one node has a region that calls `name` on the function's input.
ir::Function CallInRegion(ir::Node outer, const std::string& name, DType dtype,
                          const std::string& device) {
  ir::Type type = ir::TensorType(dtype, {2, 2});
  type.device = {device};
  ir::Function function;
  const ir::ValueId x = function.values.Add({"x", type});
  const ir::ValueId inner = function.values.Add({"inner", type});
  const ir::ValueId y = function.values.Add({"y", type});
  function.graphs.Add({.inputs = {x}, .results = {{y}}});
  const ir::Node call{.op = {"aten", name}, .inputs = {x}, .outputs = {inner}};
  outer.attributes = {{"body", function.graphs.Add({.nodes = {call}, .results = {{inner}}})}};
  outer.outputs = {y};
  function.body().nodes = {outer};
  return function;
}

// The dtype in which `name` gets its operand, under autocast to f16 on `region_device`.
DType OperandType(const std::string& region_device, const std::string& name, DType dtype,
                  const std::string& device) {
  const ir::Node autocast{.op = {"torch", "autocast"},
                          .inputs = {region_device, DType::kFloat16, true}};
  ir::Function function = CallInRegion(autocast, name, dtype, device);
  InlineModes(function);
  const ir::Node& call = function.body().nodes.back();
  EXPECT_EQ(call.outputs[0], function.body().results[0].value);
  return function.values[std::get<ir::ValueId>(call.inputs[0])].type.dtype;
}

TEST(InlineModes, FollowsThePolicyOfTheRegionsDevice) {
  EXPECT_EQ(OperandType("cuda", "mm", DType::kFloat32, "cuda"), DType::kFloat16);
  EXPECT_EQ(OperandType("cuda", "exp", DType::kFloat16, "cuda"), DType::kFloat32);
  EXPECT_EQ(OperandType("cpu", "exp", DType::kFloat16, "cpu"), DType::kFloat16);
}

TEST(InlineModes, LeavesTensorsOfAnotherDeviceAlone) {
  EXPECT_EQ(OperandType("cuda", "mm", DType::kFloat32, "cpu"), DType::kFloat32);
}

TEST(InlineModes, RefusesADeviceWithNoPolicy) {
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "autocast works on \"xpu\"",
                    [] { OperandType("xpu", "mm", DType::kFloat32, "xpu"); }));
}

TEST(OpTraits, HoldForEveryOverloadButNotForAnotherDomain) {
  EXPECT_EQ(TraitsOf({"aten", "squeeze", "dims"}).aliasing, Aliasing::kReshapeView);
  EXPECT_EQ(TraitsOf({"gconv", "check_dtype"}).aliasing, Aliasing::kMetadataOnly);
  EXPECT_EQ(TraitsOf({"custom", "squeeze"}).aliasing, Aliasing::kNone);
  EXPECT_EQ(TraitsOf({"aten", "squeez"}).aliasing, Aliasing::kNone);
}

TEST(OpTraits, NameTheOutOfPlaceVariant) {
  EXPECT_EQ(OutOfPlaceVariant({"aten", "relu_"}), (ir::OpName{"aten", "relu"}));
  EXPECT_EQ(OutOfPlaceVariant({"aten", "__ior__", "Tensor"}),
            (ir::OpName{"aten", "__or__", "Tensor"}));
  EXPECT_EQ(OutOfPlaceVariant({"aten", "pow_", "Scalar"}),
            (ir::OpName{"aten", "pow", "Tensor_Scalar"}));
  EXPECT_EQ(OutOfPlaceVariant({"aten", "__or__", "Tensor"}), std::nullopt);
  EXPECT_EQ(OutOfPlaceVariant({"python", "or_"}), std::nullopt);
}

TEST(Functionalize, RefusesAWriteFromARegionToAnOuterTensor) {
  ir::Function function = CallInRegion({.op = {"torch", "cond"}}, "neg_", DType::kFloat32, "cpu");
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "\"x\", which comes from outside its region",
                    [&] { Functionalize(function, {}); }));
}

}  // namespace
}  // namespace gconv::lower::passes
