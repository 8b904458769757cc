#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>

#include "base/elements.h"
#include "base/error.h"
#include "prim/interpreter.h"
#include "rewrites/rewrites.h"
#include "tests/backends/cases.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

double Tolerance(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return 1e-12;
    case DType::kFloat32:
      return 1e-5;
    case DType::kFloat16:
      return 2e-3;
    default:
      return 2e-2;
  }
}

}  // namespace

void ExpectClose(const Array& actual, const Array& expected) {
  if (!IsFloat(expected.dtype)) {
    EXPECT_EQ(ToVector<int64_t>(actual), ToVector<int64_t>(expected));
    return;
  }
  const std::vector<double> got = ToVector<double>(actual);
  const std::vector<double> wanted = ToVector<double>(expected);
  // Cancellation leaves an error in proportion to the typical element, not to the one at hand.
  std::vector<double> sizes;
  sizes.reserve(wanted.size());
  for (const double value : wanted) {
    sizes.push_back(std::isfinite(value) ? std::fabs(value) : 0);
  }
  std::ranges::sort(sizes);
  const double typical = sizes[sizes.size() / 2];
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double allowed = Tolerance(expected.dtype) * (std::fabs(wanted[i]) + typical) + 1e-37;
    const bool close = std::isfinite(wanted[i])
                           ? std::fabs(got[i] - wanted[i]) <= allowed
                           : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    ASSERT_TRUE(close) << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

Sketch::Value Sketch::Input(const Shape& shape, DType dtype, double low, double high) {
  return Given(Random(shape, dtype, low, high));
}

Sketch::Value Sketch::Given(Array array) {
  inputs_.push_back(array);
  return builder_.Input({array.dtype, std::move(array.shape)});
}

Sketch::Value Sketch::Weight(const Shape& shape, DType dtype) {
  const Array array = Random(shape, dtype, -1, 1);
  const Storage shifted = Storage::Copy(AsBytes("x" + std::string(AsText(array.data.bytes()))));
  return builder_.Constant({dtype, shape, shifted.Slice(1, array.data.size())});
}

Array Sketch::Random(const Shape& shape, DType dtype, double low, double high) {
  std::uniform_real_distribution distribution(low, high);
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    value = IsFloat(dtype) ? distribution(random_) : std::floor(distribution(random_));
  }
  return MakeArray(dtype, shape, values);
}

std::vector<Array> Interpret(const prim::Graph& graph, std::span<const Array> inputs) {
  std::vector<Array> values;
  const auto collect = [&](const std::vector<prim::NodeId>& ids) {
    std::vector<Array> arrays;
    arrays.reserve(ids.size());
    for (const prim::NodeId id : ids) {
      arrays.push_back(values[id]);
    }
    return arrays;
  };
  for (const prim::Node& node : graph.nodes) {
    if (const auto* input = std::get_if<prim::Input>(&node.op)) {
      values.push_back(inputs[input->index]);
    } else {
      values.push_back(WithContext(
          node.label, [&] { return prim::Evaluate(node.op, collect(node.operands), node.type); }));
    }
  }
  return collect(graph.outputs);
}

void CheckCase(schedule::Backend& backend, const Case& test_case) {
  Sketch sketch;
  sketch.builder().SetLabel("the node");
  const prim::Graph graph = sketch.builder().Finish(test_case.build(sketch));
  rewrites::WeightCache weights;
  const schedule::Preferences preferences = backend.preferences();
  const prim::Supports supports = std::bind_front(&schedule::Backend::Supports, &backend);
  const auto executable = backend.Compile(
      MakeSchedule(Rewrite(graph, preferences, supports, weights).graph, preferences));
  std::vector<schedule::Memory> inputs;
  for (const Array& input : sketch.inputs()) {
    inputs.push_back(input.data.size() > 0 ? backend.Upload(input.data) : nullptr);
  }

  // A backend may prepare on its first or second run what it uses from then on.
  constexpr int kRuns = 3;
  if (!test_case.error.empty()) {
    const std::string message = "the node: " + test_case.error;
    EXPECT_TRUE(
        Fails(ErrorCode::kInvalidInput, message, [&] { Interpret(graph, sketch.inputs()); }));
    for (int run = 0; run < kRuns; ++run) {
      EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, message, [&] { executable->Run(inputs); }));
    }
    return;
  }
  const std::vector<Array> expected = Interpret(graph, sketch.inputs());
  std::vector<std::vector<schedule::Memory>> runs(kRuns);
  std::ranges::generate(runs, [&] { return executable->Run(inputs); });
  for (size_t run = 0; run < runs.size(); ++run) {
    ASSERT_EQ(runs[run].size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "run " << run << ", output " << i);
      const Storage bytes = backend.Download(runs[run][i], expected[i].data.size());
      ExpectClose({expected[i].dtype, expected[i].shape, bytes}, expected[i]);
    }
  }
}

}  // namespace gconv::test
