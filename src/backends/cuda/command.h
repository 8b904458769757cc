#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "backends/cuda/resources.h"
#include "base/dtype.h"
#include "schedule/schedule.h"

namespace gconv::cuda {

// The device addresses for one run of a step. Buffers and the workspace are aligned to 256 bytes.
struct Operands {
  std::vector<Address> inputs;  // Of each view's first element.
  Address output;
  Address workspace;
  Address fault;  // Of the Fault in which a kernel records a runtime error.
  int64_t step;   // The step's index, to be recorded with the error.
};

// A step that is ready to run. Everything that is slow or can be refused has been done, so
// `enqueue` only puts work on the stream, and never allocates, compiles or waits.
struct Command {
  std::function<void(const Operands&)> enqueue;
  size_t workspace_size = 0;
  bool can_fail = false;
  // If set, this copies the step's weight (input 1) into another order, and `enqueue` must be given
  // that copy instead. Its own operands are the weight and the copy.
  std::function<void(const Operands&)> pack_weight;
  // Otherwise `enqueue` makes only the calls that BuildGraph allows.
  bool calls_library = false;
  // If set, it makes the command that takes over for good if `enqueue` throws.
  std::function<Command()> successor;
  // If set, it may find a faster command. That takes long, and so waits until this one has done
  // many of its `operations`.
  std::function<std::optional<Command>()> upgrade;
  double operations = 0;
};

// Returns `first` if there is one, with `rest` for its successor.
Command OrElse(std::optional<Command> first, const std::function<Command()>& rest);

// Returns a command that `wrap` has built around `inner`, and likewise around each successor.
Command Wrap(const Command& inner, const std::function<Command(Command)>& wrap);

inline int64_t CountPacks(int64_t elements) {
  return (elements + kPackSize - 1) / kPackSize;
}

// Whether a view's last axis divides into aligned vectors (packs) of `size` elements.
inline bool HasWholePacks(const schedule::View& view, int64_t size) {
  const auto is_multiple = [&](int64_t count) { return count % size == 0; };
  return view.strides.back() == 1 && is_multiple(view.shape.back()) && is_multiple(view.offset) &&
         std::all_of(view.strides.begin(), view.strides.end() - 1, is_multiple);
}

// The reciprocal is rounded up to 64 bits, which is exact for any dividend of up to 63 bits.
inline Divisor DivisorOf(int64_t value) {
  const int shift = static_cast<int>(std::bit_width(static_cast<U64>(value - 1)));
  const __uint128_t scaled = __uint128_t{1} << (63 + shift);
  return {value, static_cast<U64>(scaled / static_cast<U64>(value)) + 1, shift};
}

inline Address Advance(Address address, DType dtype, int64_t elements) {
  return address + static_cast<Address>(elements * ByteWidth(dtype));
}

using Sources = std::vector<KernelSource>;

// How the backend runs one step. Choosing this needs no device, so that kernels can be precompiled.
struct Implementation {
  Sources sources;  // The kernels that `prepare` loads.
  // It is given `sources`. The resources must outlive the command.
  Command (*prepare)(const Sources& sources, const schedule::Step& step, Resources& resources);
  Sources spares;  // Those that it loads only if a library is missing, declines or fails.
};

inline Sources operator+(Sources first, const Sources& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// There is one overload for each schedule::Kernel that the backend supports.
Implementation Implement(const schedule::Elementwise& kernel, const schedule::Step& step);
Implementation Implement(const prim::Gather& kernel, const schedule::Step& step);
Implementation Implement(const prim::Scatter& kernel, const schedule::Step& step);
Implementation Implement(const prim::Scan& kernel, const schedule::Step& step);
Implementation Implement(const prim::ArgSort& kernel, const schedule::Step& step);
Implementation Implement(const prim::Reduce& kernel, const schedule::Step& step);
Implementation Implement(const prim::ArgReduce& kernel, const schedule::Step& step);
Implementation Implement(const prim::Softmax& kernel, const schedule::Step& step);
Implementation Implement(const prim::Norm& kernel, const schedule::Step& step);
Implementation Implement(const prim::Attention& kernel, const schedule::Step& step);
Implementation Implement(const prim::MatMul& kernel, const schedule::Step& step);
Implementation Implement(const prim::QuantizedMatMul& kernel, const schedule::Step& step);
Implementation Implement(const prim::Conv& kernel, const schedule::Step& step);
Implementation Implement(const prim::Pool& kernel, const schedule::Step& step);

Implementation Implement(const schedule::Step& step);
Command Prepare(const schedule::Step& step, Resources& resources);

// Lists the kernels that running the schedule loads, and then those that it may fall back on. It
// needs no device. Throws kUnsupported for a step that the backend cannot run.
Sources SourcesOf(const schedule::Schedule& schedule);
Sources SparesOf(const schedule::Schedule& schedule);

}  // namespace gconv::cuda
