#pragma once

#include <functional>
#include <limits>
#include <ostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "base/array.h"
#include "prim/builder.h"
#include "schedule/backend.h"

// The one table of cases that every backend is checked on, against the interpreter.

namespace gconv::test {

inline constexpr DType kF32 = DType::kFloat32;
inline constexpr DType kI64 = DType::kInt64;
inline constexpr int64_t kMebibyte = 1 << 20;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// What a case builds its graph in. The random values are seeded.
class Sketch {  // NOLINT(bugprone-random-generator-seed)
 public:
  using Value = prim::expr::Value;

  // Floats are uniform in [low, high); integers are those floats rounded down.
  Value Input(const Shape& shape, DType dtype = DType::kFloat32, double low = -1, double high = 1);
  Value Given(Array array);

  // A constant whose bytes are misaligned, as they may be in an ONNX file.
  Value Weight(const Shape& shape, DType dtype = DType::kFloat32);

  prim::expr::Builder& builder() { return builder_; }
  const std::vector<Array>& inputs() const { return inputs_; }

 private:
  Array Random(const Shape& shape, DType dtype, double low, double high);

  prim::expr::Builder builder_;
  std::vector<Array> inputs_;
  std::mt19937 random_;
};

struct Case {
  std::string name;
  std::function<std::vector<prim::expr::Value>(Sketch&)> build;
  std::string error;  // If not empty, running must throw kInvalidInput with this in its message.
};

// Also serves GoogleTest's PrintToStringParamName.
inline std::ostream& operator<<(std::ostream& stream, const Case& test_case) {
  return stream << test_case.name;
}

const std::vector<Case>& BackendCases();

// Those among them for narrow weights, and for attention over a KV cache.
std::vector<Case> DecoderCases();

// Evaluates a graph node by node, with the reference implementation of each primitive.
std::vector<Array> Interpret(const prim::Graph& graph, std::span<const Array> inputs);

// Adds a test failure unless the elements agree as closely as their dtype allows.
void ExpectClose(const Array& actual, const Array& expected);

// Rewrites the case as the backend prefers. Runs it three times, and adds a test failure for each
// result unlike the interpreter's on the graph as it was.
void CheckCase(schedule::Backend& backend, const Case& test_case);

}  // namespace gconv::test
