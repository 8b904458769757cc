// Each node of the graph becomes an Expression. Elementwise and layout ops only rewrite
// expressions. An expression is stored to memory when another kind of kernel needs it, or when
// several kernels would otherwise compute it.

#include "schedule/schedule.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/dtype.h"
#include "base/ranges.h"
#include "prim/uses.h"
#include "schedule/arena.h"
#include "schedule/epilogues.h"
#include "schedule/expression.h"
#include "schedule/instructions.h"
#include "schedule/view.h"

namespace gconv::schedule {
namespace {

using prim::NodeId;

// A tensor of one repeated number, such as a norm's absent bias, becomes a constant up to this
// size.
constexpr int64_t kLargestFilledConstant = 16384;

// Finds the nodes that more than one kernel uses. A fusable node runs in its users' kernel if they
// all share one. Each operand of an unfusable op counts as used by a separate kernel, which stores
// it.
std::vector<bool> FindSharedNodes(const prim::Graph& graph) {
  using Use = std::pair<NodeId, size_t>;  // A node, and which of its operands.
  std::vector<bool> shared(graph.nodes.size());
  std::vector<std::optional<Use>> used_by(graph.nodes.size());
  const auto record_use = [&](NodeId id, Use use) {
    shared[id] = shared[id] || used_by[id].value_or(use) != use;
    used_by[id] = use;
  };
  for (const NodeId output : graph.outputs) {
    record_use(output, {output, 0});
  }
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const prim::Node& node = graph.nodes[id];
    const bool fused =
        prim::IsAnyOf<prim::Elementwise, prim::Reshape, prim::Permute, prim::Slice>(node.op);
    const bool own_kernel = !fused && !prim::IsAnyOf<prim::Concat>(node.op);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Use own = {id, own_kernel ? i : 0};
      record_use(node.operands[i], fused && !shared[id] ? used_by[id].value_or(own) : own);
    }
  }
  return shared;
}

// Returns the view with the strides that a BLAS expects, if a BLAS can read it as a batch of
// matrices.
std::optional<View> AsMatrices(View view) {
  for (const size_t inner : {2, 1}) {
    const size_t outer = 3 - inner;
    const int64_t leading = view.shape[outer] == 1 ? view.shape[inner] : view.strides[outer];
    const int64_t batch = view.shape[0] == 1 ? 0 : view.strides[0];
    if ((view.shape[inner] == 1 || view.strides[inner] == 1) && leading >= view.shape[inner] &&
        batch >= 0) {
      view.strides[0] = batch;
      view.strides[outer] = leading;
      view.strides[inner] = 1;
      return view;
    }
  }
  return std::nullopt;
}

class Scheduler {
 public:
  Scheduler(const prim::Graph& graph, const Preferences& preferences)
      : graph_(graph), preferences_(preferences), shared_(FindSharedNodes(graph)) {}

  Schedule Run() && {
    std::vector<size_t> uses = prim::CountUses(graph_);
    expressions_.reserve(graph_.nodes.size());
    schedule_.output_sizes.resize(graph_.outputs.size());
    std::unordered_map<NodeId, size_t> outputs;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      outputs.emplace(graph_.outputs[i], i);
    }
    for (const prim::Node& node : graph_.nodes) {
      const auto id = static_cast<NodeId>(expressions_.size());
      expressions_.push_back(std::visit([&](const auto& op) { return Add(op, node); }, node.op));
      // An output that is a view is made at once, or all that it is part of would live to the end.
      if (const auto output = outputs.find(id);
          output != outputs.end() && expressions_[id].AsView() != nullptr) {
        AddOutput(output->second);
      }
      // Dead expressions are freed, since each op in a chain holds a copy of the program before it.
      for (const NodeId operand : node.operands) {
        if (--uses[operand] == 0) {
          expressions_[operand] = {};
        }
      }
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (schedule_.output_sizes[i] == 0) {
        AddOutput(i);
      }
    }
    if (preferences_.takes_epilogue != nullptr) {
      FuseEpilogues(schedule_, preferences_.takes_epilogue);
    }
    LayOutArena(schedule_);
    return std::move(schedule_);
  }

 private:
  Expression Add(const prim::Input& op, const prim::Node& node) {
    return Expression::Of(
        NewBuffer(node.type, op.is_state ? Space::kState : Space::kInput, op.index));
  }

  Expression Add(const prim::Constant& op, const prim::Node& node) {
    if (ElementCount(node.type.shape) == 1) {
      return Expression::Of(op.value);
    }
    return Expression::Of(NewConstant(op.value));
  }

  Expression Add(const prim::Elementwise& op, const prim::Node& node) {
    if (preferences_.takes_epilogue != nullptr && node.operands.size() == 2) {
      FinishEarlierProduct(node.operands[0], node.operands[1]);
    }
    while (true) {
      const auto operands = MapTo<const Expression*>(
          node.operands, [&](NodeId operand) { return &Fusable(operand); });
      Expression result = Expression::Of(op.op, node.type.dtype, operands);
      if (result.program.size() <= kMaxInstructions &&
          result.inputs.size() <= kMaxElementwiseInputs) {
        if (result.error_label.empty() && CanFail(op.op, node.type.dtype)) {
          result.error_label = node.label;
        }
        return result;
      }
      StoreCompactly(*std::ranges::max_element(
          node.operands, {}, [&](NodeId id) { return expressions_[id].program.size(); }));
    }
  }

  Expression Add(const prim::Reshape&, const prim::Node& node) {
    Expression result = Fusable(node.operands[0]);
    for (View& input : result.inputs) {
      std::optional<View> reshaped = Reshaped(input, node.type.shape);
      if (!reshaped) {
        return Expression::Of(*Reshaped(Dense(node.operands[0], RowMajor), node.type.shape));
      }
      input = *std::move(reshaped);
    }
    return result;
  }

  Expression Add(const prim::Reinterpret&, const prim::Node& node) {
    const View source = Dense(node.operands[0], RowMajor);
    const auto& [dtype, shape] = node.type;
    return Expression::Of(View{source.buffer, dtype, shape, ContiguousStrides(shape),
                               source.offset * BitWidth(source.dtype) / BitWidth(dtype)});
  }

  Expression Add(const prim::Permute& op, const prim::Node& node) {
    return Restride(node, [&](const View& view) { return Permuted(view, op.order); });
  }

  Expression Add(const prim::Slice& op, const prim::Node& node) {
    return Restride(node, [&](const View& view) { return Sliced(view, op, node.type.shape); });
  }

  Expression Add(const prim::Broadcast&, const prim::Node& node) {
    StoreForReuse(node.operands[0]);
    return Restride(node, [&](const View& view) { return Broadcasted(view, node.type.shape); });
  }

  Expression Add(const prim::Concat& op, const prim::Node& node) {
    // The largest part chooses the layout, since a thin one such as padding says little about it.
    const NodeId largest = std::ranges::max(
        node.operands, {}, [&](NodeId id) { return graph_.nodes[id].type.shape[op.axis]; });
    const Layout layout = Fusable(largest).NaturalLayout(node.type.shape.size());
    const View whole = NewTensor(node.type, layout);
    View part = whole;
    for (const NodeId operand : node.operands) {
      part.shape = graph_.nodes[operand].type.shape;
      Emit(Fusable(operand), part, node.label);
      part.offset += part.shape[op.axis] * part.strides[op.axis];
    }
    return Expression::Of(whole);
  }

  Expression Add(const prim::Scatter& op, const prim::Node& node) {
    std::vector inputs = {Dense(node.operands[1], RowMajor), Dense(node.operands[2], RowMajor)};
    const View output =
        op.in_place ? Dense(node.operands[0], RowMajor) : NewTensor(node.type, RowMajor(2));
    if (!op.in_place) {
      Emit(Fusable(node.operands[0]), output, node.label);
    }
    schedule_.steps.push_back({op, std::move(inputs), output, node.label});
    return Expression::Of(output);
  }

  Expression Add(const prim::MatMul& op, const prim::Node& node) {
    const bool is_mixed = graph_.nodes[node.operands[1]].type.dtype != node.type.dtype;
    const View left = is_mixed ? Dense(node.operands[0], RowMajor) : Matrices(node.operands[0]);
    return Emit(op, {left, Matrices(node.operands[1])}, node, RowMajor);
  }

  Expression Add(const prim::QuantizedMatMul& op, const prim::Node& node) {
    std::vector inputs = {Dense(node.operands[0], RowMajor), Dense(node.operands[1], RowMajor)};
    for (const NodeId parameter : std::span(node.operands).subspan(2)) {
      const View* view = expressions_[parameter].AsView();
      inputs.push_back(view != nullptr ? *view : Dense(parameter, RowMajor));
    }
    return Emit(op, std::move(inputs), node, RowMajor);
  }

  Expression Add(const prim::IntegerMatMul& op, const prim::Node& node) {
    return Emit(op,
                {Dense(node.operands[0], RowMajor), Matrices(node.operands[1]),
                 Dense(node.operands[2], RowMajor)},
                node, RowMajor);
  }

  Expression Add(const prim::IntegerConv& op, const prim::Node& node) {
    return Emit(op,
                {Dense(node.operands[0], ChannelsLast), Dense(node.operands[1], RowMajor),
                 Dense(node.operands[2], RowMajor)},
                node, ChannelsLast);
  }

  Expression Add(const prim::Conv& op, const prim::Node& node) {
    return Emit(op, {Dense(node.operands[0], ChannelsLast), Dense(node.operands[1], RowMajor)},
                node, ChannelsLast);
  }

  Expression Add(const prim::Pool& op, const prim::Node& node) {
    return Emit(op, {Dense(node.operands[0], ChannelsLast)}, node, ChannelsLast);
  }

  // A column-major input, such as a channels-last image, is reduced without a transposing copy.
  Expression Add(const prim::Reduce& op, const prim::Node& node) {
    const bool by_columns = preferences_.column_reductions && node.type.dtype == DType::kFloat32 &&
                            op.kind != prim::Reduction::kProduct &&
                            expressions_[node.operands[0]].NaturalLayout(2) == ColumnMajor(2);
    return Emit(op, {Dense(node.operands[0], by_columns ? ColumnMajor : RowMajor)}, node, RowMajor);
  }

  // If only the norm uses the sum of its input, a bias and a residual, the norm kernel adds them.
  Expression Add(const prim::Norm& op, const prim::Node& node) {
    const NodeId x = node.operands[0];
    std::vector<View> terms = shared_[x] ? std::vector<View>() : expressions_[x].AsSum();
    if (terms.size() > 1 && !IsDense(terms[0], RowMajor(2))) {
      std::swap(terms[0], terms[1]);
    }
    const auto has_rows = [](const View& view) { return view.strides[1] == 1; };
    if (terms.size() < 2 || terms.size() > 1 + prim::Norm::kMaxAddends ||
        terms[0].dtype != node.type.dtype || !IsDense(terms[0], RowMajor(2)) ||
        !std::ranges::all_of(terms, has_rows)) {
      terms = {Dense(x, RowMajor)};
    }
    terms[0].strides = ContiguousStrides(node.type.shape);
    terms.insert(terms.begin() + 1,
                 {Dense(node.operands[1], RowMajor), Dense(node.operands[2], RowMajor)});
    return Emit(op, std::move(terms), node, RowMajor);
  }

  // A mask that is too large to store is computed for one band of queries at a time.
  Expression Add(const prim::Attention& op, const prim::Node& node) {
    constexpr size_t kQueryAxis = 2;
    constexpr int64_t kMinBand = 64;
    const int64_t queries = node.type.shape[kQueryAxis];
    int64_t band = queries;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      const bool is_mask = i >= prim::Attention::kFirstMask && i < op.end_of_masks();
      if (is_mask && expressions_[operand].ShouldRecompute()) {
        const Shape varying = expressions_[operand].VaryingShape(graph_.nodes[operand].type.shape);
        const int64_t fitting =
            kMaxStoredMaskElements * varying[kQueryAxis] / ElementCount(varying);
        band = std::min(band, std::max(fitting, kMinBand));
      } else if (expressions_[operand].AsView() == nullptr) {
        StoreCompactly(operand);
      }
    }

    // If the heads were split from one row, they will probably be merged again, so the output
    // matches.
    const Shape& strides = expressions_[node.operands[0]].AsView()->strides;
    const View output =
        NewTensor(node.type, strides[1] < strides[2] ? Layout{0, 2, 1, 3} : RowMajor(4));
    for (int64_t first = 0; first < queries; first += band) {
      const auto cut = [&](View view) {
        view.shape[kQueryAxis] = std::min(band, queries - first);
        view.offset += first * view.strides[kQueryAxis];
        return view;
      };
      std::vector<View> inputs;
      for (size_t i = 0; i < node.operands.size(); ++i) {
        Expression part = expressions_[node.operands[i]];
        if (i == 0 || i >= prim::Attention::kFirstMask) {
          std::ranges::transform(part.inputs, part.inputs.begin(), cut);
        }
        const View* view = part.AsView();
        inputs.push_back(view != nullptr ? *view : Compact(part, part.inputs[0].shape, node.label));
      }
      schedule_.steps.push_back({op, std::move(inputs), cut(output), node.label});
    }
    return Expression::Of(output);
  }

  template <typename RowMajorKernel>
  Expression Add(const RowMajorKernel& op, const prim::Node& node) {
    auto inputs =
        MapTo<View>(node.operands, [&](NodeId operand) { return Dense(operand, RowMajor); });
    return Emit(op, std::move(inputs), node, RowMajor);
  }

  void AddOutput(size_t index) {
    const NodeId id = graph_.outputs[index];
    const prim::TensorType& type = graph_.nodes[id].type;
    const size_t size = ByteCount(type.dtype, ElementCount(type.shape));
    schedule_.output_sizes[index] = size;
    const View* view = expressions_[id].AsView();
    if (view != nullptr && IsContiguous(view->shape, view->strides)) {
      Buffer& buffer = schedule_.buffers[view->buffer];
      if (buffer.space == Space::kArena && buffer.size == size) {
        buffer = {Space::kOutput, index, size};
        return;
      }
    }
    Emit(expressions_[id], NewBuffer(type, Space::kOutput, index), graph_.nodes[id].label);
  }

  template <typename Change>
  Expression Restride(const prim::Node& node, Change change) {
    Expression result = Fusable(node.operands[0]);
    std::ranges::transform(result.inputs, result.inputs.begin(), change);
    return result;
  }

  // Returns a node's expression, for a user that will fuse it into its own.
  const Expression& Fusable(NodeId id) {
    if (shared_[id]) {
      StoreForReuse(id);
    }
    return expressions_[id];
  }

  // Returns a view of a node's elements that is dense in the given order, storing them if needed.
  View Dense(NodeId id, Layout (*layout_for)(size_t rank)) {
    const Layout layout = layout_for(graph_.nodes[id].type.shape.size());
    const View* existing = expressions_[id].AsView();
    View view = existing != nullptr && IsDense(*existing, layout) ? *existing : Store(id, layout);
    view.strides = DenseStrides(view.shape, layout);
    return view;
  }

  View Matrices(NodeId id) {
    const View* existing = expressions_[id].AsView();
    if (std::optional<View> view = existing != nullptr ? AsMatrices(*existing) : std::nullopt) {
      return *std::move(view);
    }
    const bool column_major = expressions_[id].NaturalLayout(3).back() == 1;
    return *AsMatrices(Store(id, column_major ? ColumnMajor(3) : RowMajor(3)));
  }

  // The position of the step whose product an expression only adds a bias to, if it is such a sum.
  std::optional<size_t> BiasedProduct(NodeId id) const {
    const std::vector<View> terms = expressions_[id].AsSum();
    const bool is_biased =
        terms.size() == 2 && schedule_.buffers[terms[1].buffer].space == Space::kConstant;
    const auto product = is_biased ? products_.find(terms[0].buffer) : products_.end();
    return product != products_.end() ? std::optional(product->second) : std::nullopt;
  }

  // Where two products meet, as a ResNet's branches do, only the later can take what follows as its
  // epilogue. So the earlier is stored with its bias, which then becomes its own.
  void FinishEarlierProduct(NodeId first, NodeId second) {
    const std::array products = {BiasedProduct(first), BiasedProduct(second)};
    if (!products[0] || !products[1] || products[0] == products[1]) {
      return;
    }
    const prim::Node& node = graph_.nodes[products[0] < products[1] ? first : second];
    Expression& sum = expressions_[products[0] < products[1] ? first : second];
    // A sum in half precision is stored before it is widened.
    const bool is_widened = sum.inputs[0].dtype != node.type.dtype;
    if (is_widened) {
      const size_t last = sum.program.size() - 1;
      const auto& cast = std::get<Apply>(sum.program[last].action);
      if (cast.op != prim::ElementwiseOp::kCast || cast.operands[0] != last - 1) {
        return;
      }
      sum.program.pop_back();
    }
    const Expression stored = Expression::Of(Compact(sum, node.type.shape, node.label));
    sum = is_widened
              ? Expression::Of(prim::ElementwiseOp::kCast, node.type.dtype, std::array{&stored})
              : stored;
  }

  void StoreForReuse(NodeId id) {
    if (expressions_[id].computed() && !expressions_[id].ShouldRecompute()) {
      StoreCompactly(id);
    }
  }

  void StoreCompactly(NodeId id) {
    const prim::Node& node = graph_.nodes[id];
    expressions_[id] = Expression::Of(Compact(expressions_[id], node.type.shape, node.label));
  }

  // Stores only the axes along which the expression varies, and broadcasts along the others.
  View Compact(Expression expression, const Shape& shape, const std::string& label) {
    const Shape varying = expression.VaryingShape(shape);
    for (View& input : expression.inputs) {
      input.shape = varying;
    }
    const Layout layout = expression.NaturalLayout(shape.size());
    return Broadcasted(Store(std::move(expression), varying, layout, label), shape);
  }

  View Store(NodeId id, const Layout& layout) {
    const prim::Node& node = graph_.nodes[id];
    View view = Store(std::move(expressions_[id]), node.type.shape, layout, node.label);
    expressions_[id] = Expression::Of(view);
    return view;
  }

  View Store(Expression expression, const Shape& shape, const Layout& layout,
             const std::string& label) {
    const DType dtype = expression.program.back().dtype;
    const auto* literal = std::get_if<Literal>(&expression.program.back().action);
    if (literal != nullptr && ElementCount(shape) <= kLargestFilledConstant) {
      View view =
          NewConstant(GatherStrided(dtype, literal->bytes.data(), shape, Shape(shape.size())));
      view.strides = DenseStrides(shape, layout);
      return view;
    }
    View view = NewTensor({dtype, shape}, layout);
    Emit(std::move(expression), view, label);
    return view;
  }

  void Emit(Expression expression, View output, const std::string& label) {
    CoalesceAxes(output, expression.inputs);
    schedule_.steps.push_back({Elementwise{std::move(expression.program)},
                               std::move(expression.inputs), std::move(output),
                               expression.error_label.empty() ? label : expression.error_label});
  }

  Expression Emit(Kernel kernel, std::vector<View> inputs, const prim::Node& node,
                  Layout (*layout_for)(size_t rank)) {
    const View output = NewTensor(node.type, layout_for(node.type.shape.size()));
    schedule_.steps.push_back({std::move(kernel), std::move(inputs), output, node.label});
    if (IsMatMulOrConv(schedule_.steps.back())) {
      products_[output.buffer] = schedule_.steps.size();
    }
    return Expression::Of(output);
  }

  View NewBuffer(const prim::TensorType& type, Space space, size_t place) {
    const size_t size = ByteCount(type.dtype, ElementCount(type.shape));
    schedule_.buffers.push_back({space, place, size});
    return {schedule_.buffers.size() - 1, type.dtype, type.shape, ContiguousStrides(type.shape)};
  }

  View NewConstant(const Array& array) {
    const auto [known, added] = constants_.emplace(array.data.id(), constants_.size());
    if (added) {
      schedule_.constants.push_back(array.data);
    }
    return NewBuffer({array.dtype, array.shape}, Space::kConstant, known->second);
  }

  View NewTensor(const prim::TensorType& type, const Layout& layout) {
    View view = NewBuffer(type, Space::kArena, 0);
    view.strides = DenseStrides(type.shape, layout);
    return view;
  }

  const prim::Graph& graph_;
  Preferences preferences_;
  std::vector<bool> shared_;
  std::vector<Expression> expressions_;
  std::unordered_map<const void*, size_t> constants_;
  std::unordered_map<size_t, size_t>
      products_;  // The order of matmuls and convolutions, by buffer.
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const prim::Graph& graph, const Preferences& preferences) {
  return Scheduler(graph, preferences).Run();
}

}  // namespace gconv::schedule
