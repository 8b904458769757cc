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

namespace gconv::plan {

enum class Space : uint8_t { kInput, kOutput, kConstant, kArena };

struct Buffer {
  Space space;
  // Which input, output or constant it is; in the arena, its offset in bytes, a multiple of 256.
  size_t place;
  size_t size;  // In bytes, and never 0.
};

// The elements at offset + index * strides of a buffer, counted in elements. No view is empty.
struct View {
  size_t buffer;
  DType dtype;
  Shape shape;
  Shape strides;  // May be zero or negative, where a step's input may have any.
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
  prim::MapOp op;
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

// Fused maps. The last instruction's result is stored. Results of f16 and bf16 may keep more
// precision between instructions, except that a cast rounds.
struct Elementwise {
  std::vector<Instruction> program;
};

using Kernel = std::variant<Elementwise, prim::Gather, prim::Scatter, prim::Scan, prim::ArgSort,
                            prim::Reduce, prim::ArgReduce, prim::MatMul, prim::Conv, prim::Pool,
                            prim::Softmax, prim::Norm, prim::Attention>;

// Views have the shapes that prim/ops.h gives, and are row-major, except that:
//   Elementwise  All have one shape, of rank 1 or more, with any strides. Axes are merged where
//                possible, and ordered so that the output's strides, all positive, fall.
//   MatMul       Each input matrix is row-major or column-major, with a leading dimension no less
//                than its width. Its batch stride is not negative, and may be 0.
//   Conv, Pool   The first input and the output are dense and channels-last: in memory,
//                [batch, ..., channels].
//   Reduce       The input may be column-major, if the backend's Preferences allow it.
//   Scatter      Its inputs are the indices and the updates. The output already holds the data.
//   Norm         The rows of an addend are any distance apart, or all the same one.
//   Attention    The inputs have any strides. The output's are positive, and the last is 1.
// The output overlaps no input.
struct Step {
  Kernel kernel;
  std::vector<View> inputs;
  View output;
  std::string label;  // Begins the message of a fault, and names the step in traces.

  // For an f32 MatMul or Conv, maps that its result goes through before it is stored. Load 0 is the
  // result. The others read inputs from 2 on, which have the shape of ResultMatrix and any strides.
  std::vector<Instruction> epilogue;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Storage> constants;  // Perhaps unchecked as yet, and with no particular alignment.
  std::vector<Step> steps;
  std::vector<size_t> output_sizes;  // In bytes. Outputs are row-major.
  size_t arena_size = 0;
};

// What suits a backend. Results do not depend on it, beyond rounding.
struct Preferences {
  // Whether to copy weights where that saves work: to join products of one input, and to fold
  // scales into convolutions.
  bool derived_weights = true;
  // Whether steps other than Elementwise may compute on f16 and bf16. If not, they get f32.
  bool narrow_kernels = true;
  // Whether steps may have epilogues.
  bool epilogues = false;
  // Whether the input of an f32 Reduce, other than a product, may be column-major.
  bool column_reductions = false;
};

// Fuses a graph, chooses its layouts and lays out its arena. No output may be empty.
Schedule MakeSchedule(const prim::Graph& graph, const Preferences& preferences = {});

}  // namespace gconv::plan
