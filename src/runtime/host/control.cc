// Operators that run regions.

#include <algorithm>
#include <limits>
#include <utility>

#include "base/elements.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"
#include "trace/branches.h"

namespace gconv::runtime {
namespace {

// For each stacked output, its part from each iteration.
using Stacks = std::vector<std::vector<Array>>;

// A region whose first results are carried to its next iteration, and whose others are stacked.
class LoopBody {
 public:
  LoopBody(const HostNode& host, size_t input_count, size_t carried_count)
      : function_(host.scope.function()),
        id_(trace::RegionOf(host.node, "body")),
        graph_(function_.graphs[id_]),
        carried_count_(carried_count) {
    host.attributes.Ignore("body");
    if (graph_.inputs.size() != input_count || graph_.results.size() < carried_count) {
      Fail(ErrorCode::kBadFile, "its body does not match its inputs");
    }
  }

  size_t carried_count() const { return carried_count_; }
  size_t stacked_count() const { return graph_.results.size() - carried_count_; }

  // A scalar, or a vector of one if the input at `index` is declared so.
  Slot Scalar(size_t index, DType dtype, int64_t value) const {
    const auto& declared = function_.values[graph_.inputs[index]].type.shape;
    const Shape shape = declared && declared->size() == 1 ? Shape{1} : Shape{};
    return Slot(MakeArray<int64_t>(dtype, shape, {value}));
  }

  std::vector<Slot> Run(const HostCall& call, const Slots& arguments) const {
    return call.run_region(id_, arguments);
  }

  // Puts the carried results among the arguments from `first_carried` on.
  void RunIteration(const HostCall& call, Slots& arguments, size_t first_carried,
                    Stacks& stacks) const {
    const std::vector<Slot> results = Run(call, arguments);
    for (size_t i = 0; i < carried_count_; ++i) {
      arguments[first_carried + i] = results[i].Unfolded();
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(results[carried_count_ + i].OnHost(call.backend));
    }
  }

  // If there was no iteration, a stacked result has its declared type, with dynamic sizes as 0.
  prim::TensorType DeclaredPart(size_t index) const {
    const ir::Result& result = graph_.results[carried_count_ + index];
    const ir::Type& declared =
        result.type.dtype != DType::kUndefined ? result.type : function_.values[result.value].type;
    Shape shape;
    for (const ir::Dim& dim : declared.shape.value_or(std::vector<ir::Dim>())) {
      const auto* size = std::get_if<int64_t>(&dim);
      shape.push_back(size != nullptr ? std::max<int64_t>(*size, 0) : 0);
    }
    if (declared.kind != ir::TypeKind::kTensor || declared.dtype == DType::kUndefined) {
      Fail(ErrorCode::kUnsupported,
           "it ran no iteration, and its body declares no usable output type");
    }
    return {declared.dtype, shape};
  }

  Slot Stacked(size_t index, std::vector<Array> parts, int64_t axis) const {
    if (!parts.empty()) {
      return Slot(Stack(std::move(parts), axis));
    }
    auto [dtype, shape] = DeclaredPart(index);
    shape.insert(shape.begin() + static_cast<int64_t>(trace::Axis(axis, shape.size() + 1)), 0);
    return Slot(Zeros(dtype, shape));
  }

 private:
  const ir::Function& function_;
  ir::GraphId id_;
  const ir::Graph& graph_;
  size_t carried_count_;
};

HostStep If(const HostNode& host) {
  for (const std::string_view name : {"then_branch", "else_branch"}) {
    host.attributes.Ignore(name);
    if (!host.scope.function().graphs[trace::RegionOf(host.node, name)].inputs.empty()) {
      Fail(ErrorCode::kBadFile, "its {} takes inputs", name);
    }
  }
  return [&node = host.node](const HostCall& call) {
    return call.run_region(trace::ChooseBranch(node, call.Input(0)), {});
  };
}

// The body takes (iteration, condition, carried...) and gives (condition, carried..., stacked...).
HostStep Loop(const HostNode& host) {
  const size_t count = std::max<size_t>(host.node.inputs.size(), 2);
  return [count, body = LoopBody(host, count, count - 1)](const HostCall& call) {
    const int64_t limit =
        call.Has(0) ? trace::OneInteger(call.Input(0)) : std::numeric_limits<int64_t>::max();
    Slots arguments(count);
    arguments[1] = call.Has(1) ? call.Given(1).Unfolded() : body.Scalar(1, DType::kBool, 1);
    for (size_t i = 2; i < count; ++i) {
      arguments[i] = call.Given(i).Unfolded();
    }
    const auto goes_on = [&] { return trace::OneInteger(arguments[1]->OnHost(call.backend)) != 0; };
    Stacks stacks(body.stacked_count());
    for (int64_t iteration = 0; iteration < limit && goes_on(); ++iteration) {
      arguments[0] = body.Scalar(0, DType::kInt64, iteration);
      body.RunIteration(call, arguments, 1, stacks);
    }

    std::vector<Slot> outputs;
    for (size_t i = 2; i < count; ++i) {
      outputs.push_back(*arguments[i]);
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      outputs.push_back(body.Stacked(i, std::move(stacks[i]), 0));
    }
    return outputs;
  };
}

// One number for each of a Scan's inputs or outputs. They are 0 by default.
Shape IntsOrZeros(const HostNode& host, std::string_view name, size_t count) {
  Shape values = host.attributes.Ints(name).value_or(Shape(count, 0));
  if (values.size() != count) {
    Fail(ErrorCode::kBadFile, "its {} has {} entries, and needs {}", name, values.size(), count);
  }
  return values;
}

// The body takes (state..., slices...) and gives (state..., stacked...).
class Scanner {
 public:
  Scanner(const HostNode& host, size_t input_count, std::string_view directions)
      : body_(host, input_count, input_count - ScannedCount(host, input_count)),
        reversed_(IntsOrZeros(host, directions, input_count - body_.carried_count())) {}

  const LoopBody& body() const { return body_; }
  size_t state_count() const { return body_.carried_count(); }
  size_t scanned_count() const { return reversed_.size(); }

  // Goes through the first `length` slices of each input along its axis, and updates `state`.
  Stacks Run(const HostCall& call, Slots& state, std::span<const Array> inputs,
             std::span<const size_t> axes, int64_t length) const {
    Stacks stacks(body_.stacked_count());
    state.resize(state_count() + scanned_count());
    for (int64_t iteration = 0; iteration < length; ++iteration) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const int64_t position = reversed_[i] != 0 ? length - 1 - iteration : iteration;
        state[state_count() + i] = Slot(PickOne(inputs[i], axes[i], position));
      }
      body_.RunIteration(call, state, 0, stacks);
    }
    return stacks;
  }

 private:
  static size_t ScannedCount(const HostNode& host, size_t input_count) {
    const int64_t count = host.attributes.Int("num_scan_inputs");
    if (count < 1 || std::cmp_greater(count, input_count)) {
      Fail(ErrorCode::kBadFile, "it cannot scan {} of its {} inputs", count, input_count);
    }
    return count;
  }

  LoopBody body_;
  Shape reversed_;
};

void RequireSize(const Array& array, size_t axis, int64_t size) {
  if (axis >= array.shape.size() || array.shape[axis] != size) {
    Fail(ErrorCode::kInvalidInput, "it needs a size of {} on axis {} of {}", size, axis,
         ToString(array.dtype, array.shape));
  }
}

HostStep ScanAlongAxes(const HostNode& host) {
  const Scanner scanner(host, host.node.inputs.size(), "scan_input_directions");
  const size_t stacked_count = scanner.body().stacked_count();
  return [scanner, input_axes = IntsOrZeros(host, "scan_input_axes", scanner.scanned_count()),
          output_axes = IntsOrZeros(host, "scan_output_axes", stacked_count),
          prepends =
              IntsOrZeros(host, "scan_output_directions", stacked_count)](const HostCall& call) {
    Slots state;
    for (size_t i = 0; i < scanner.state_count(); ++i) {
      state.emplace_back(call.Given(i).Unfolded());
    }
    std::vector<Array> inputs;
    std::vector<size_t> axes;
    for (size_t i = 0; i < scanner.scanned_count(); ++i) {
      inputs.push_back(call.Input(scanner.state_count() + i));
      axes.push_back(trace::Axis(input_axes[i], inputs[i].shape.size()));
      RequireSize(inputs[i], axes[i], inputs[0].shape[axes[0]]);
    }
    Stacks stacks = scanner.Run(call, state, inputs, axes, inputs[0].shape[axes[0]]);

    std::vector<Slot> outputs;
    outputs.reserve(scanner.state_count() + stacks.size());
    for (size_t i = 0; i < scanner.state_count(); ++i) {
      outputs.push_back(*state[i]);
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      if (prepends[i] != 0) {
        std::ranges::reverse(stacks[i]);
      }
      outputs.push_back(scanner.body().Stacked(i, std::move(stacks[i]), output_axes[i]));
    }
    return outputs;
  };
}

// One stacked output of each row of a batch, as [batch, longest, ...] with zeros for padding.
Array PadRows(const LoopBody& body, size_t index, std::span<const Stacks> rows, int64_t longest) {
  const auto filled =
      std::ranges::find_if(rows, [&](const Stacks& row) { return !row[index].empty(); });
  auto [dtype, shape] =
      filled == rows.end() ? body.DeclaredPart(index)
                           : prim::TensorType{(*filled)[index][0].dtype, (*filled)[index][0].shape};
  const Array padding = Zeros(dtype, shape);
  shape.insert(shape.begin(), {std::ssize(rows), longest});
  if (filled == rows.end()) {
    return Zeros(dtype, shape);
  }
  std::vector<Array> parts;
  for (const Stacks& row : rows) {
    parts.insert(parts.end(), row[index].begin(), row[index].end());
    parts.insert(parts.end(), longest - row[index].size(), padding);
  }
  return {dtype, shape, Stack(std::move(parts), 0).data};
}

// The inputs are (lengths, state..., scanned...), each with a batch axis first.
std::vector<Slot> ScanBatch(const Scanner& scanner, const HostCall& call) {
  const size_t state_count = scanner.state_count();
  const Shape leading = call.Given(1 + state_count).type().shape;
  const int64_t longest = leading[trace::Axis(1, leading.size())];
  const int64_t batch = leading[0];
  std::vector<Array> inputs;
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    RequireSize(inputs.emplace_back(call.Input(i)), 0, batch);
    if (i > state_count) {
      RequireSize(inputs.back(), 1, longest);
    }
  }
  const Shape lengths = call.Has(0) ? ToVector<int64_t>(call.Input(0)) : Shape(batch, longest);
  const auto fits = [&](int64_t length) { return length >= 0 && length <= longest; };
  if (std::ssize(lengths) != batch || !std::ranges::all_of(lengths, fits)) {
    Fail(ErrorCode::kInvalidInput, "it needs {} lengths from 0 to {}", batch, longest);
  }

  Stacks last_states(state_count);
  std::vector<Stacks> rows;
  const std::vector<size_t> axes(scanner.scanned_count(), 0);
  for (int64_t row = 0; row < batch; ++row) {
    Slots state;
    std::vector<Array> scanned;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < state_count) {
        state.emplace_back(PickOne(inputs[i], 0, row));
      } else {
        scanned.push_back(PickOne(inputs[i], 0, row));
      }
    }
    rows.push_back(scanner.Run(call, state, scanned, axes, lengths[row]));
    for (size_t i = 0; i < state_count; ++i) {
      last_states[i].push_back(state[i]->OnHost(call.backend));
    }
  }

  std::vector<Slot> outputs;
  outputs.reserve(state_count + scanner.body().stacked_count());
  for (size_t i = 0; i < state_count; ++i) {
    outputs.emplace_back(batch > 0 ? Stack(std::move(last_states[i]), 0) : inputs[i]);
  }
  for (size_t i = 0; i < scanner.body().stacked_count(); ++i) {
    outputs.emplace_back(PadRows(scanner.body(), i, rows, longest));
  }
  return outputs;
}

HostStep Scan(const HostNode& host) {
  if (host.scope.opset() >= 9) {
    return ScanAlongAxes(host);
  }
  const Scanner scanner(host, std::max<size_t>(host.node.inputs.size(), 1) - 1, "directions");
  return [scanner](const HostCall& call) { return ScanBatch(scanner, call); };
}

// The body takes an element of each sequence, and each tensor whole.
HostStep SequenceMap(const HostNode& host) {
  return [body = LoopBody(host, host.node.inputs.size(), 0)](const HostCall& call) {
    const size_t length = call.Given(0).length();
    std::vector<size_t> sequences;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.Given(i).kind() != Slot::Kind::kSequence) {
        continue;
      }
      if (call.Given(i).length() != length) {
        Fail(ErrorCode::kInvalidInput, "its sequences have the lengths {} and {}", length,
             call.Given(i).length());
      }
      sequences.push_back(i);
    }
    std::vector<Slot> outputs;
    while (outputs.size() < body.stacked_count()) {
      outputs.push_back(Slot::Sequence({}));
    }
    Slots arguments = call.inputs;
    for (size_t position = 0; position < length; ++position) {
      for (const size_t i : sequences) {
        arguments[i] = call.Given(i).Element(position);
      }
      const std::vector<Slot> results = body.Run(call, arguments);
      for (size_t i = 0; i < outputs.size(); ++i) {
        outputs[i] = outputs[i].Appended(results[i]);
      }
    }
    return outputs;
  };
}

}  // namespace

const HostTable kControlSteps = {
    {"If", If, 1},
    {"Loop", Loop, kAnyNumber},
    {"Scan", Scan, kAnyNumber},
    {"SequenceMap", SequenceMap, kAnyNumber},
};

}  // namespace gconv::runtime
