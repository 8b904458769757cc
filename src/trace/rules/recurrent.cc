// RNN, GRU and LSTM. The sequence's length is known in planning, so its steps are unrolled. All
// that does not depend on the state is done for every step at once, which leaves one
// matmul for each step.

#include "trace/rules/recurrent.h"

#include <algorithm>
#include <array>
#include <string>

#include "trace/rules/activation.h"
#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// The hidden state, then an LSTM's cell. Each is [1, batch, width].
using State = std::vector<Value>;

// Multiplies by the part of a weight that belongs to `count` gates from `first` on.
using Multiplier = std::function<Value(Value x, int64_t first, int64_t count)>;

// What one direction applies at every step. Gates lie side by side along the last axis.
struct Cell {
  int64_t width;
  Multiplier recurrence;
  std::span<const Activation> activations;
  std::optional<double> clip;
  std::optional<Value> late_bias;  // A GRU's, if it resets after the matmul.
  std::optional<Value> peepholes;  // An LSTM's.
  bool couples_gates;

  Value Gates(Value all, int64_t first, int64_t count = 1) const {
    return Slice(all, 2, first * width, count * width);
  }

  Value Activate(size_t which, Value x) const {
    return activations[which](clip ? Clamp(x, -*clip, *clip) : x);
  }
};

State RnnStep(const Cell& cell, Value input, const State& state) {
  return {cell.Activate(0, input + cell.recurrence(state[0], 0, 1))};
}

State GruStep(const Cell& cell, Value input, const State& state) {
  const Value hidden = state[0];
  const Value recurrent = cell.recurrence(hidden, 0, cell.late_bias ? 3 : 2);
  const auto gate = [&](int64_t index) {
    return cell.Activate(0, cell.Gates(input, index) + cell.Gates(recurrent, index));
  };
  const Value update = gate(0);
  const Value reset = gate(1);
  const Value kept = cell.late_bias ? reset * (cell.Gates(recurrent, 2) + *cell.late_bias)
                                    : cell.recurrence(reset * hidden, 2, 1);
  const Value candidate = cell.Activate(1, cell.Gates(input, 2) + kept);
  return {(hidden - candidate) * update + candidate};
}

State LstmStep(const Cell& cell, Value input, const State& state) {
  const Value sums = input + cell.recurrence(state[0], 0, 4);
  const auto gate = [&](int64_t index, Value memory) {
    const Value sum = cell.Gates(sums, index);
    return cell.Activate(0,
                         cell.peepholes ? sum + cell.Gates(*cell.peepholes, index) * memory : sum);
  };
  const Value admitted = gate(0, state[1]);
  const Value kept = (cell.couples_gates ? -admitted + 1 : gate(2, state[1])) * state[1];
  const Value memory = kept + admitted * cell.Activate(1, cell.Gates(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Network {
  int64_t gate_count;
  size_t state_count;
  size_t activation_count;  // Of one direction. By default only the first is not Tanh.
  std::string_view first_activation;
  State (*step)(const Cell& cell, Value input, const State& state);
};

constexpr Network kRnn = {1, 1, 1, "Tanh", RnnStep};
constexpr Network kGru = {3, 1, 2, "Sigmoid", GruStep};
constexpr Network kLstm = {4, 2, 3, "Sigmoid", LstmStep};

struct Directions {
  int64_t count;
  bool last_is_reverse;
};

constexpr auto kDirections = std::to_array<Choice<Directions>>(
    {{"forward", {1, false}}, {"reverse", {1, true}}, {"bidirectional", {2, true}}});

// A node, with its tensors in the layout that has time first.
class Layer {
 public:
  Layer(Call& call, const Network& network, WeightMatMul matmul = {})
      : call_(call),
        network_(network),
        matmul_(std::move(matmul)),
        batch_first_(call.Flag("layout")),
        directions_(Choose(call, "direction", "forward", kDirections)),
        x_(SwapLayout(Widen(call.Input(0)))),
        width_(Positive(call.Int("hidden_size", WithRank(call.Input(2), 3).shape()[2]), "width")),
        activations_(ReadActivations()),
        lengths_(ReadLengths()) {}

  // Every step's hidden state, then the last state.
  std::vector<Value> Run() const {
    std::vector<Value> results = RunDirection(0);
    if (directions_.count == 2) {
      const std::vector<Value> backward = RunDirection(1);
      for (size_t i = 0; i < results.size(); ++i) {
        results[i] = Append(results[i], backward[i], results[i].rank() - 3);
      }
    }
    for (Value& result : results) {
      result = batch_first_ ? MoveAxis(result, result.rank() - 2, 0) : result;
      result = Cast(result, call_.Input(0).dtype());
    }
    return results;
  }

 private:
  int64_t length() const { return x_.shape()[0]; }
  int64_t batch() const { return x_.shape()[1]; }

  Value SwapLayout(Value x) const {
    return Permute(x, batch_first_ ? Shape{1, 0, 2} : Shape{0, 1, 2});
  }

  // Each takes the next alpha and beta if it has a use for them.
  std::vector<Activation> ReadActivations() const {
    std::vector<std::string> usual(directions_.count * network_.activation_count, "Tanh");
    usual[0] = usual[usual.size() - network_.activation_count] = network_.first_activation;
    const std::vector<std::string> names = call_.Strings("activations").value_or(usual);
    if (names.size() < usual.size()) {
      Fail(ErrorCode::kBadFile, "it has {} activations, and needs {}", names.size(), usual.size());
    }
    std::vector<Activation> activations;
    std::ranges::transform(names, std::back_inserter(activations), FindActivation);
    const auto deal = [&](std::string_view name, size_t position, double Activation::* parameter) {
      const std::vector<double> given = call_.Floats(name).value_or(std::vector<double>());
      auto next = given.begin();
      for (Activation& activation : activations) {
        if (activation.parameter_count > position && next != given.end()) {
          activation.*parameter = *next++;
        }
      }
    };
    deal("activation_alpha", 0, &Activation::alpha);
    deal("activation_beta", 1, &Activation::beta);
    return activations;
  }

  // As [1, batch, 1], or nothing if every row is known to be whole.
  std::optional<Value> ReadLengths() const {
    const std::optional<Value> given = call_.Optional(4);
    if (!given ||
        (call_.builder().IsConstant(*given) && call_.KnownInts(4) == Shape(batch(), length()))) {
      return std::nullopt;
    }
    return CheckPositions(Reshape(*given, {1, batch(), 1}), length() + 1);
  }

  // One direction's part of a tensor, whose first axis is left with size 1. An absent one is zeros.
  Value Part(std::optional<Value> x, int64_t direction, Shape shape) const {
    shape.insert(shape.begin(), directions_.count);
    return Widen(Slice(x ? WithShape(*x, shape) : ZerosLike(x_, shape), 0, direction, 1));
  }

  Multiplier ByWeight(size_t input, int64_t direction, int64_t depth) const {
    if (matmul_) {
      return [this, input, direction](Value x, int64_t first, int64_t count) {
        return Slice(matmul_(x, input, direction), 2, first * width_, count * width_);
      };
    }
    const Value rows = Part(call_.Input(input), direction, {network_.gate_count * width_, depth});
    return
        [this, matrix = Permute(Pick(rows, 0, 0), {1, 0})](Value x, int64_t first, int64_t count) {
          return MatMul(x, Slice(matrix, 1, first * width_, count * width_));
        };
  }

  Value Row(size_t input, int64_t direction, int64_t gates) const {
    return InsertAxis(Part(call_.Optional(input), direction, {gates * width_}), 0);
  }

  State InitialState(int64_t direction) const {
    State state;
    for (size_t i = 0; i < network_.state_count; ++i) {
      const std::optional<Value> given = call_.Optional(5 + i);
      state.push_back(Part(given ? SwapLayout(*given) : given, direction, {batch(), width_}));
    }
    return state;
  }

  // The cell, and what each step adds to its gates as [length, batch, gates * width].
  std::pair<Cell, Value> Prepare(int64_t direction) const {
    const bool is_lstm = &network_ == &kLstm;
    Cell cell = {
        .width = width_,
        .recurrence = ByWeight(2, direction, width_),
        .activations = std::span(activations_).subspan(direction * network_.activation_count),
        .clip = call_.Has("clip") ? std::optional(call_.Float("clip", 0)) : std::nullopt,
        .couples_gates = is_lstm && call_.Flag("input_forget")};
    if (is_lstm && call_.Optional(7)) {
      cell.peepholes = Row(7, direction, 3);
    }
    const int64_t gates = network_.gate_count;
    const Value biases = Row(3, direction, 2 * gates);
    Value recurrent_bias = cell.Gates(biases, gates, gates);
    if (&network_ == &kGru && call_.Flag("linear_before_reset")) {
      cell.late_bias = cell.Gates(recurrent_bias, 2);
      recurrent_bias = PadWithZeros(cell.Gates(recurrent_bias, 0, 2), 2, 0, width_);
    }
    const Value products = ByWeight(1, direction, x_.shape()[2])(x_, 0, gates);
    return {cell, products + (cell.Gates(biases, 0, gates) + recurrent_bias)};
  }

  std::vector<Value> RunDirection(int64_t direction) const {
    const auto [cell, inputs] = Prepare(direction);
    const bool reverse = directions_.last_is_reverse && direction == directions_.count - 1;
    State state = InitialState(direction);
    call_.builder().Spend(length());
    std::vector outputs(length() + 1, ZerosLike(x_, {0, batch(), width_}));
    for (int64_t step = 0; step < length(); ++step) {
      const int64_t time = reverse ? length() - 1 - step : step;
      State next = network_.step(cell, Slice(inputs, 0, time, 1), state);
      // Past the end of its sequence, a row keeps its state.
      for (size_t i = 0; i < next.size() && lengths_; ++i) {
        next[i] = Select(Less(IntegerLike(*lengths_, time), *lengths_), next[i], state[i]);
      }
      outputs[time] = next[0];
      state = std::move(next);
    }

    // Past the end of its sequence, a row's output is zeros. So is an empty sequence's last state.
    const auto before_end = [&](Value x) {
      const Value times = Positions(call_.builder(), x.shape(), 0);
      return lengths_ ? Select(Less(times, *lengths_), x, ScalarLike(x, 0)) : x;
    };
    std::vector results = {InsertAxis(before_end(prim::expr::Concat(outputs, 0)), 1)};
    for (const Value last : state) {
      results.push_back(length() > 0 ? before_end(last) : ZerosLike(last, last.shape()));
    }
    return results;
  }

  Call& call_;
  const Network& network_;
  WeightMatMul matmul_;
  bool batch_first_;
  Directions directions_;
  Value x_;
  int64_t width_;
  std::vector<Activation> activations_;
  std::optional<Value> lengths_;
};

template <const Network& Kind>
Results Recurrent(Call& call) {
  return Layer(call, Kind).Run();
}

}  // namespace

Results LstmWith(Call& call, WeightMatMul matmul) {
  return Layer(call, kLstm, std::move(matmul)).Run();
}

const RuleTable kRecurrentRules = {
    {"GRU", Recurrent<kGru>},
    {"LSTM", Recurrent<kLstm>},
    {"RNN", Recurrent<kRnn>},
};

}  // namespace gconv::trace
