#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/array.h"
#include "prim/graph.h"
#include "prim/ops.h"

// What a backend is asked to run: a straight line of steps over buffers of known size. Reshapes,
// permutations, broadcasts and slices have become strides, and concatenations have become copies.

namespace gconv::schedule {

// State is an input that scatters write in place.
enum class Space : uint8_t { kInput, kOutput, kConstant, kArena, kState };

struct Buffer {
  Space space;
  // The index of the input, output or constant. In the arena, a byte offset: a multiple of 256.
  size_t place;
  size_t size;  // In bytes, and never 0.
};

// The elements at offset + index * strides of a buffer, counted in elements. No view is empty.
struct View {
  size_t buffer;
  DType dtype;
  Shape shape;
  Shape strides;  // May be zero or negative, in an input that allows any strides.
  int64_t offset = 0;

  bool operator==(const View&) const = default;
};

// The element of one of the step's inputs.
struct Load {
  size_t input;

  bool operator==(const Load&) const = default;
};

// One element, whose bytes are those of the instruction's dtype.
struct Literal {
  std::array<std::byte, 8> bytes;

  bool operator==(const Literal&) const = default;
};

struct Apply {
  prim::ElementwiseOp op;
  std::array<size_t, 3> operands;  // Earlier instructions, as many as the operation takes.

  bool operator==(const Apply&) const = default;
};

struct Instruction {
  std::variant<Load, Literal, Apply> action;
  DType dtype;  // Of the result.

  bool operator==(const Instruction&) const = default;
};

inline constexpr size_t kMaxElementwiseInputs = 12;
inline constexpr size_t kMaxInstructions = 64;

// Fused elementwise ops. The last instruction's result is stored. Values of f16 and bf16 may keep
// extra precision between instructions, except that a cast always rounds.
struct Elementwise {
  std::vector<Instruction> program;
};

using Kernel =
    std::variant<Elementwise, prim::Gather, prim::Scatter, prim::Scan, prim::ArgSort, prim::Reduce,
                 prim::ArgReduce, prim::MatMul, prim::Conv, prim::Pool, prim::Softmax, prim::Norm,
                 prim::Attention, prim::QuantizedMatMul, prim::IntegerMatMul, prim::IntegerConv>;

// Views have the shapes that prim/ops.h gives, and are row-major, except that:
//   Elementwise  All have one shape, of rank 1 or more, with any strides. Axes are merged where
//                possible, and ordered so that the output's strides are positive and decreasing.
//   MatMul       Each input matrix is row-major or column-major, with a leading dimension no less
//                than its width. Its batch stride is not negative, and may be 0.
//                In an IntegerMatMul, or one of two dtypes, that holds for the right input alone.
//   Conv, Pool   The first input and the output are dense and channels-last: in memory,
//                [batch, ..., channels]. So are those of an IntegerConv.
//   QuantizedMatMul  The scales and zero points have any strides.
//   Reduce       The input may be column-major, if the backend's Preferences allow it.
//   Scatter      Its inputs are the indices and the updates. The output already holds the data.
//   Norm         An addend may have any row stride, including 0.
//   Attention    The inputs have any strides. The output's are positive, and the last is 1.
// The output overlaps no input.
struct Step {
  Kernel kernel;
  std::vector<View> inputs;
  View output;
  std::string label;  // Names the step in runtime errors and in profiles.

  // Elementwise ops that a matmul, convolution or reduction applies to its result before storing
  // it. Load 0 reads that result, perhaps before it is rounded. Other loads read the last inputs,
  // which have ResultMatrix's shape and any strides.
  std::vector<Instruction> epilogue;
  size_t epilogue_inputs = 0;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Storage> constants;  // Not aligned, and their checksums may not be verified yet.
  std::vector<Step> steps;
  std::vector<size_t> output_sizes;  // In bytes. Outputs are row-major.
  size_t arena_size = 0;
};

// The optimisations that a backend asks for. They change results only by rounding.
struct Preferences {
  // Whether to copy weights where that saves work: to merge matmuls of one input, and to fold
  // scales into convolutions.
  bool derived_weights = true;
  // Whether the backend takes this step with its epilogue. Null means that it takes none.
  bool (*takes_epilogue)(const Step& step) = nullptr;
  // Whether the input of an f32 Reduce, other than kProduct, may be column-major.
  bool column_reductions = false;
};

// Fuses a graph, chooses its layouts and lays out its arena. No output may be empty.
Schedule MakeSchedule(const prim::Graph& graph, const Preferences& preferences = {});

}  // namespace gconv::schedule
