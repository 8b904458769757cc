#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

struct RnnKind {
  std::string_view op;
  std::array<int64_t, 4> gates;  // PyTorch's position of each of ONNX's gates.
  int64_t gate_count;
  std::string_view activation;  // Of a plain network.
};

constexpr RnnKind kLstm = {"LSTM", {0, 3, 1, 2}, 4, ""};
constexpr RnnKind kGru = {"GRU", {1, 0, 2}, 3, ""};
constexpr RnnKind kTanh = {"RNN", {0}, 1, "Tanh"};
constexpr RnnKind kRelu = {"RNN", {0}, 1, "Relu"};

// One parameter of each direction, stacked and with its gates in ONNX's order.
Value StackDirections(const RnnKind& kind, std::span<const Value> layer, size_t index,
                      size_t stride) {
  Emitter& emitter = layer[0].emitter();
  const Value order =
      Ints(emitter, Shape(kind.gates.begin(), kind.gates.begin() + kind.gate_count));
  std::vector<Value> directions;
  for (size_t i = index; i < layer.size(); i += stride) {
    const Value count = Int(emitter, kind.gate_count);
    const Value gates = SplitAxis(layer[i], 0, {count, SizeOf(layer[i], 0) / count});
    directions.push_back(Unsqueeze(Flatten(Gather(gates, 0, order), 0, 1), {0}));
  }
  return Concat(directions, 0);
}

Attributes RnnAttributes(const RnnKind& kind, Value recurrence, int64_t directions) {
  const std::optional<int64_t> width = recurrence.size(-1);
  if (!width) {
    Fail(ErrorCode::kUnsupported, "its weights must have fixed sizes");
  }
  Attributes attributes = {{"direction", directions == 2 ? "bidirectional" : "forward"},
                           {"hidden_size", *width}};
  if (kind.op == "GRU") {
    attributes.emplace_back("linear_before_reset", 1);
  } else if (kind.op == "RNN") {
    const std::vector<ir::Datum> names(directions, std::string(kind.activation));
    attributes.emplace_back("activations", 0).value = ir::MakeList(names);
  }
  return attributes;
}

// A layer's results are its outputs as [time, direction, batch, width], and then its last states.
std::vector<Value> PlainLayer(const RnnKind& kind, Value x, std::span<const Value> parameters,
                              const std::vector<Value>& states, int64_t directions) {
  const size_t stride = parameters.size() / directions;
  const auto stack = [&](size_t index) { return StackDirections(kind, parameters, index, stride); };
  Inputs inputs = {x, stack(0), stack(1), std::nullopt, std::nullopt};
  if (stride == 4) {
    inputs[3] = Concat({stack(2), stack(3)}, 1);
  }
  inputs.insert(inputs.end(), states.begin(), states.end());
  return Op(1 + states.size(), kind.op, inputs, RnnAttributes(kind, parameters[1], directions));
}

// The output and the new cell, from the sums of the gates.
std::vector<Value> LstmStep(Value sums, Value cell) {
  const Value width = SizeOf(cell, 1);
  const auto gate = [&](std::string_view activation, double index) {
    return Op(activation, {Slice(sums, 1, width * index, width * (index + 1))});
  };
  const Value kept = gate("Sigmoid", 1) * cell;
  const Value input_gate = gate("Sigmoid", 0);
  cell = kept + input_gate * gate("Tanh", 2);
  const Value output_gate = gate("Sigmoid", 3);
  return {output_gate * Op("Tanh", {cell}), cell};
}

// ONNX's LSTM cannot project its hidden state, so this is a Loop over time.
std::vector<Value> ProjectedDirection(Value x, std::span<const Value> parameters, Value hidden,
                                      Value cell, bool reverse) {
  const auto apply = [](Value weight, Value to) {
    return Op("MatMul", {to, SwapAxes(weight, 0, 1)});
  };
  const auto in_order = [&](Value steps) {
    return reverse ? Slice(steps, 0, -1, INT64_MIN, -1) : steps;
  };
  Value sums = apply(parameters[0], in_order(x));
  sums = parameters.size() == 5 ? sums + (parameters[2] + parameters[3]) : sums;

  std::vector<infer::TensorInfo> types = {{x.dtype(), hidden.dims()}, {x.dtype(), cell.dims()}};
  const Region body =
      x.emitter().AddRegion({{DType::kInt64}, {DType::kBool}, types[0], types[1]},
                            [&](const std::vector<Value>& carried) {
                              const Value from_hidden = apply(parameters[1], carried[2]);
                              const std::vector<Value> next =
                                  LstmStep(Gather(sums, 0, carried[0]) + from_hidden, carried[3]);
                              const Value projected = apply(parameters.back(), next[0]);
                              return std::vector{carried[1], projected, next[1], projected};
                            });
  types.push_back({x.dtype(), {x.dims()[0], hidden.dims()[0], hidden.dims()[1]}});
  const Inputs inputs = {SizeOf(x, 0), Scalar(x.emitter(), DType::kBool, 1), hidden, cell};
  const std::vector<Value> results = Op(types, "Loop", inputs, {{"body", body.id}});
  return {in_order(results[2]), results[0], results[1]};
}

std::vector<Value> ProjectedLayer(Value x, std::span<const Value> parameters,
                                  const std::vector<Value>& states, int64_t directions) {
  const size_t stride = parameters.size() / directions;
  std::array<std::vector<Value>, 3> parts;
  for (int64_t i = 0; i < directions; ++i) {
    const Value hidden = Gather(states[0], 0, Int(x.emitter(), i));
    const Value cell = Gather(states[1], 0, Int(x.emitter(), i));
    const std::vector<Value> results =
        ProjectedDirection(x, parameters.subspan(i * stride, stride), hidden, cell, i == 1);
    for (size_t j = 0; j < parts.size(); ++j) {
      parts[j].push_back(Unsqueeze(results[j], {-3}));
    }
  }
  return {Concat(parts[0], -3), Concat(parts[1], -3), Concat(parts[2], -3)};
}

Results Layers(Call& call, const RnnKind& kind) {
  const bool is_lstm = kind.op == "LSTM";
  const std::vector<Value> states = call.Tensors(1, "hx");
  const std::vector<Value> parameters = call.Tensors(2, "params");
  const int64_t layer_count = call.Int(4, "num_layers");
  const double dropout = call.Float(5, "dropout");
  if (call.Flag(6, "train") && dropout != 0 && layer_count > 1) {
    Fail(ErrorCode::kUnsupported, "dropout is random in training; export in eval mode");
  }
  const int64_t directions = call.Flag(7, "bidirectional") ? 2 : 1;
  // A projection is the odd one among a direction's parameters.
  const bool projects =
      is_lstm && layer_count > 0 && std::ssize(parameters) / layer_count / directions % 2 == 1;
  const int64_t per_layer =
      directions * ((call.Flag(3, "has_biases") ? 4 : 2) + (projects ? 1 : 0));
  if (states.size() != (is_lstm ? 2 : 1) || parameters.empty() ||
      std::ssize(parameters) % per_layer != 0 ||
      std::ssize(parameters) / per_layer != layer_count) {
    Fail(ErrorCode::kBadFile, "its states and parameters are not those of {} layers", layer_count);
  }
  const int64_t time_axis = call.Flag(8, "batch_first") ? 1 : 0;

  Value x = SwapAxes(call.Tensor(0, "input"), 0, time_axis);
  std::vector<std::vector<Value>> last_states(states.size());
  for (int64_t i = 0; i < layer_count; ++i) {
    const auto layer = std::span(parameters).subspan(i * per_layer, per_layer);
    std::vector<Value> initial = states;
    for (Value& state : initial) {
      state = Slice(state, 0, i * directions, (i + 1) * directions);
    }
    const std::vector<Value> results = projects ? ProjectedLayer(x, layer, initial, directions)
                                                : PlainLayer(kind, x, layer, initial, directions);
    x = Flatten(SwapAxes(results[0], 1, 2), 2);
    for (size_t j = 0; j < states.size(); ++j) {
      last_states[j].push_back(results[1 + j]);
    }
  }
  std::vector<Value> results = {SwapAxes(x, 0, time_axis)};
  for (const std::vector<Value>& parts : last_states) {
    results.push_back(Concat(parts, 0));
  }
  return results;
}

template <const RnnKind& kWhich>
Results Recurrent(Call& call) {
  return Layers(call, kWhich);
}

// What a cell's input and its hidden state each give to the gates.
struct Gates {
  Gates(Call& call, Value hidden)
      : of_input(
            Op("Gemm",
               {call.Tensor(0, "input"), call.Tensor(2, "w_ih"), call.OptionalTensor(4, "b_ih")},
               {{"transB", 1}})),
        of_hidden(Op("Gemm", {hidden, call.Tensor(3, "w_hh"), call.OptionalTensor(5, "b_hh")},
                     {{"transB", 1}})),
        width(SizeOf(hidden, 1)) {}

  Value Part(Value all, double gate) const {
    return Slice(all, 1, width * gate, width * (gate + 1));
  }
  Value Apply(std::string_view activation, double gate) const {
    return Op(activation, {Part(of_input, gate) + Part(of_hidden, gate)});
  }

  Value of_input;
  Value of_hidden;
  Value width;
};

Results LstmCell(Call& call) {
  const std::vector<Value> states = call.Tensors(1, "hx");
  if (states.size() != 2) {
    Fail(ErrorCode::kBadFile, "it has {} states, and needs 2", states.size());
  }
  const Gates gates(call, states[0]);
  return LstmStep(gates.of_input + gates.of_hidden, states[1]);
}

Results GruCell(Call& call) {
  const Value hidden = call.Tensor(1, "hx");
  const Gates gates(call, hidden);
  const Value from_hidden = gates.Apply("Sigmoid", 0) * gates.Part(gates.of_hidden, 2);
  const Value candidate = Op("Tanh", {gates.Part(gates.of_input, 2) + from_hidden});
  return (hidden - candidate) * gates.Apply("Sigmoid", 1) + candidate;
}

template <const RnnKind& kWhich>
Results PlainCell(Call& call) {
  return Gates(call, call.Tensor(1, "hx")).Apply(kWhich.activation, 0);
}

}  // namespace

std::vector<RuleRow> RecurrentRules() {
  return {
      {"gru.input", Recurrent<kGru>},       {"gru_cell", GruCell},
      {"lstm.input", Recurrent<kLstm>},     {"lstm_cell", LstmCell},
      {"rnn_relu.input", Recurrent<kRelu>}, {"rnn_relu_cell", PlainCell<kRelu>},
      {"rnn_tanh.input", Recurrent<kTanh>}, {"rnn_tanh_cell", PlainCell<kTanh>},
  };
}

}  // namespace gconv::lower
