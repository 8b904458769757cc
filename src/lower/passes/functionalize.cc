#include "lower/passes/functionalize.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "lower/passes/aliases.h"
#include "lower/passes/layout.h"
#include "lower/rules/rules.h"

namespace gconv::lower::passes {
namespace {

// A `reshape` or `contiguous` that is taken to copy, although at some sizes it returns a view.
struct AssumedCopy {
  ir::Node node;
  ir::ValueId source;
  std::vector<Shape> conditions;  // See CopyConditions.
};

// Joins the buffers on the two sides of such a copy.
struct Link {
  size_t other_buffer;
  std::shared_ptr<const AssumedCopy> copy;
};

// Memory that one or more tensors are views of.
struct Buffer {
  ir::ValueId base;             // The tensor that spans the whole buffer.
  ir::GraphId owner;            // The graph that may write to it.
  size_t alias_set;             // The buffers of one set may be the same memory.
  bool is_external = false;     // It is an input or a weight.
  bool has_zero_offset = true;  // Its base starts where its storage does.
  int64_t writes = 0;
  std::string ambiguous_write;  // The write, if any, that may or may not have reached it.
  std::vector<Link> links;
  std::vector<Link> unchecked;  // Copies to check before its next read: a write may have crossed.
};

// A tensor of the original graph.
struct Tensor {
  size_t buffer;
  std::optional<ir::ValueId> parent;     // What it is a view of.
  std::shared_ptr<const ir::Node> view;  // Null if it is its parent under another name.
  Layout layout;
  ir::ValueId current;  // The value that holds its elements.
  int64_t writes = 0;   // How many of the writes to the buffer `current` reflects.
};

ir::Datum IntList(const Shape& numbers) {
  return ir::MakeList(std::vector<ir::Datum>(numbers.begin(), numbers.end()));
}

// Turns an `out=` form into the overload that returns its result, if that has a rule.
bool RemoveOut(ir::Node& node) {
  const std::string& overload = node.op.overload;
  const std::string rest = overload.substr(0, std::max<size_t>(overload.size(), 4) - 4);
  for (const std::string& candidate : {rest, rest.empty() ? "Tensor" : "dim_" + rest}) {
    if (FindRule({node.op.domain, node.op.name, candidate}) != nullptr) {
      node.op.overload = candidate;
      std::erase_if(node.attributes, [](const ir::Attribute& each) { return each.name == "out"; });
      return true;
    }
  }
  return false;
}

class Functionalizer {
 public:
  explicit Functionalizer(ir::Function& function) : function_(function) {}

  std::vector<ir::ValueId> Run(const ir::State& state) {
    std::vector<ir::ValueId> outer = function_.body().inputs;
    for (const ir::ValueId input : outer) {
      Allocate(input, RowMajor()).is_external = true;
    }
    std::map<ir::StorageId, ir::ValueId> first_users;
    for (const auto [value, entry] : function_.body().weights) {
      const ir::Tensor& tensor = state.tensors[state.entries[entry].tensor];
      if (!tensors_.contains(value)) {
        outer.push_back(value);
        Allocate(value, LayoutOf(tensor)).is_external = true;
        BufferOf(value).has_zero_offset = tensor.offset == 0;
      }
      if (tensor.storage) {
        MarkMayAlias(value, first_users.emplace(*tensor.storage, value).first->second);
      }
    }
    Rewrite(ir::kBody);
    std::erase_if(outer, [&](ir::ValueId value) { return BufferOf(value).writes == 0; });
    for (const ir::ValueId value : outer) {
      function_.body().results.push_back({tensors_.at(value).current});
    }
    return outer;
  }

 private:
  Buffer& BufferOf(ir::ValueId value) { return buffers_[tensors_.at(value).buffer]; }
  Layout BaseLayout(ir::ValueId value) { return tensors_.at(BufferOf(value).base).layout; }
  std::string Name(ir::ValueId value) const { return Quote(function_.values[value].name); }

  Buffer& Allocate(ir::ValueId value, const Layout& layout) {
    tensors_[value] = {.buffer = buffers_.size(), .layout = layout, .current = value};
    alias_sets_.push_back({buffers_.size()});
    return buffers_.emplace_back(Buffer{value, graph_, alias_sets_.size() - 1});
  }

  // Notes that the two may share memory.
  void MarkMayAlias(ir::ValueId a, ir::ValueId b) {
    const size_t from = BufferOf(a).alias_set;
    const size_t to = BufferOf(b).alias_set;
    for (const size_t member : std::exchange(alias_sets_[from], {})) {
      buffers_[member].alias_set = to;
      alias_sets_[to].push_back(member);
    }
  }

  void Rewrite(ir::GraphId id) {
    const ir::GraphId outer_graph = std::exchange(graph_, id);
    for (ir::Node& node : std::exchange(function_.graphs[id].nodes, {})) {
      WithContext([&] { return Describe(function_, node); }, [&] { Visit(Rebased(node)); });
    }
    for (ir::Result& result : function_.graphs[id].results) {
      result.value = Read(result.value);
    }
    graph_ = outer_graph;
  }

  // `as_strided` addresses its operand's memory, so it is given the base of that operand.
  ir::Node Rebased(ir::Node node) {
    auto* operand = node.inputs.empty() ? nullptr : std::get_if<ir::ValueId>(&node.inputs[0]);
    if (node.op != ir::OpName{std::string(ir::kAtenDomain), "as_strided"} || operand == nullptr) {
      return node;
    }
    const ir::Datum* offset = FindArgument(node, 3, "storage_offset");
    const Buffer& buffer = BufferOf(*operand);
    // An offset counts from the start of the storage. Without one, the operand's own is used.
    const bool has_offset = offset != nullptr && !offset->Is<ir::None>();
    if (BaseLayout(*operand) != RowMajor() ||
        !(has_offset ? buffer.has_zero_offset : StartsAtBase(*operand))) {
      Fail(ErrorCode::kUnsupported, "the graph does not say how {} lies in memory", Name(*operand));
    }
    *operand = buffer.base;
    node.op.domain = "gconv";
    return node;
  }

  void Visit(const ir::Node& original) {
    ir::Node node = original;
    const auto* first = FirstOperand(original);
    const std::optional<ir::OpName> pure =
        first != nullptr ? OutOfPlaceVariant(node.op) : std::nullopt;
    node.op = pure.value_or(node.op);
    Aliasing aliasing = AliasingOf(function_, node);
    const bool reshapes = aliasing == Aliasing::kViewOrCopy && first != nullptr;
    if (reshapes) {
      aliasing = ResolveReshape(function_, node, tensors_.at(*first).layout, BaseLayout(*first));
    }
    EnterRegions(node);
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& value) {
      value = aliasing == Aliasing::kMetadataOnly ? value : Read(value);
    });
    const bool only_views = aliasing == Aliasing::kIdentity || aliasing == Aliasing::kReshapeView ||
                            aliasing == Aliasing::kView;
    if (pure && !only_views) {
      // The out-of-place variant may promote, so its type is not the recorded one.
      Write(*first, std::move(node), ir::Type());
      return;
    }
    if (const ir::ValueId* out = OutArgument(original); out != nullptr && RemoveOut(node)) {
      // With another dtype or shape, `out` would change how the result is computed, or be resized.
      Write(*out, std::move(node), function_.values[*out].type);
      return;
    }
    if (pure && aliasing != Aliasing::kIdentity && BufferOf(*first).is_external &&
        BufferOf(*first).base == *first) {
      Fail(ErrorCode::kUnsupported, "it changes the shape of {} in place", Name(*first));
    }
    Define(node, original, first, aliasing);
    if (reshapes && !only_views && !node.outputs.empty() && node.outputs[0]) {
      BufferOf(*node.outputs[0]).has_zero_offset =
          BufferOf(*first).has_zero_offset && StartsAtBase(*first);
      if (aliasing == Aliasing::kNone) {
        LinkCopy(node, *first);
      }
    }
    Append(std::move(node));
  }

  void LinkCopy(const ir::Node& node, ir::ValueId source) {
    const auto copy = std::make_shared<const AssumedCopy>(
        AssumedCopy{node, source, CopyConditions(function_, node, tensors_.at(source).layout)});
    const ir::ValueId result = *node.outputs[0];
    BufferOf(result).links.push_back({tensors_.at(source).buffer, copy});
    if (BufferOf(source).owner == graph_) {
      BufferOf(source).links.push_back({tensors_.at(result).buffer, copy});
    }
  }

  // Makes a run fail at the sizes at which eager PyTorch would not have copied.
  void AppendCheck(const AssumedCopy& copy) {
    ir::Node check{.op = {"gconv", "check_copy"},
                   .inputs = {copy.node.inputs[0]},
                   .module_path = copy.node.module_path,
                   .source = copy.node.source};
    std::ranges::transform(copy.conditions, std::back_inserter(check.inputs), IntList);
    if (copy.conditions.empty()) {
      check.op.name = "check_not_contiguous";
      check.inputs = {Positions(copy.source, *BaseLayout(copy.source), copy.node)};
    }
    Append(std::move(check));
  }

  // After a write to the alias set `written`, the copy at `link` is checked only if the difference
  // can be seen: if a buffer on its other side is read again, or outlives the graph.
  void CheckAcross(const Link& link, size_t written) {
    std::set<size_t> seen = {written};
    for (std::vector<Link> pending = {link}; !pending.empty();) {
      const size_t alias_set = buffers_[pending.back().other_buffer].alias_set;
      pending.pop_back();
      if (!seen.insert(alias_set).second) {
        continue;
      }
      for (const size_t member : alias_sets_[alias_set]) {
        Buffer& buffer = buffers_[member];
        if (buffer.is_external || buffer.owner != graph_) {
          AppendCheck(*link.copy);
          return;
        }
        buffer.unchecked.push_back(link);
        pending.insert(pending.end(), buffer.links.begin(), buffer.links.end());
      }
    }
  }

  void EnterRegions(const ir::Node& node) {
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      // Stale views are replayed here, since a value from inside a region is not visible after it.
      ForEachUse(function_, node, [&](ir::ValueId value) {
        if (tensors_.contains(value) && BufferOf(value).owner == graph_) {
          Read(value);
        }
      });
      const ir::Graph& graph = function_.graphs[region];
      for (const ir::ValueId input : graph.inputs) {
        Allocate(input, std::nullopt);
      }
      if (!graph.weights.empty()) {
        Fail(ErrorCode::kUnsupported, "a region has weights of its own");
      }
      Rewrite(region);
    });
  }

  void Define(const ir::Node& node, const ir::Node& original, const ir::ValueId* first,
              Aliasing aliasing) {
    ir::Node pure = original;
    pure.op = node.op;
    const Layout layout =
        ResultLayout(function_, pure, [&](ir::ValueId value) { return tensors_.at(value).layout; });
    const bool is_view = aliasing == Aliasing::kView || aliasing == Aliasing::kReshapeView;
    const auto view = is_view ? std::make_shared<const ir::Node>(node) : nullptr;
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (!output) {
        continue;
      }
      if (first != nullptr && (is_view || aliasing == Aliasing::kIdentity)) {
        tensors_[*output] = {.buffer = tensors_.at(*first).buffer,
                             .parent = *first,
                             .view = view,
                             .layout = layout,
                             .current = *output,
                             .writes = BufferOf(*first).writes};
        continue;
      }
      Allocate(*output, layout).has_zero_offset = aliasing != Aliasing::kMayAlias;
      if (aliasing == Aliasing::kMayAlias) {
        ir::ForEachArgument<ir::ValueId>(original, [&](ir::ValueId operand) {
          if (function_.values[operand].type.kind == ir::TypeKind::kTensor) {
            MarkMayAlias(*output, operand);
          }
        });
      }
    }
  }

  // The value that holds a tensor's elements now.
  ir::ValueId Read(ir::ValueId value) {
    Buffer& buffer = BufferOf(value);
    if (!buffer.ambiguous_write.empty()) {
      RefuseAmbiguousRead(value, buffer.ambiguous_write);
    }
    for (const Link& link : std::exchange(buffer.unchecked, {})) {
      AppendCheck(*link.copy);
    }
    std::vector<ir::ValueId> stale;
    for (ir::ValueId at = value; tensors_.at(at).writes != buffer.writes;
         at = *tensors_.at(at).parent) {
      stale.push_back(at);
    }
    for (const ir::ValueId each : std::views::reverse(stale)) {
      Tensor& tensor = tensors_.at(each);
      tensor.current = Replay(each, tensors_.at(*tensor.parent).current, true);
      tensor.writes = buffer.writes;
    }
    return tensors_.at(value).current;
  }

  [[noreturn]] void RefuseAmbiguousRead(ir::ValueId value, const std::string& write) const {
    Fail(ErrorCode::kUnsupported,
         "the graph does not say whether the write to {} reaches {}, with which it may share "
         "memory. Use view() to share it, or clone() not to.",
         write, Name(value));
  }

  // Applies to `source` the view operator that made `value` from its parent.
  ir::ValueId Replay(ir::ValueId value, ir::ValueId source, bool keeps_dtype) {
    if (!tensors_.at(value).view) {
      return source;
    }
    ir::Node node = *tensors_.at(value).view;
    node.inputs[0] = source;
    const ir::ValueId result = keeps_dtype ? CloneValue(value) : CloneValue(value, DType::kInt64);
    for (std::optional<ir::ValueId>& output : node.outputs) {
      output = output == value ? std::optional(result) : std::nullopt;
    }
    Append(std::move(node));
    return result;
  }

  // `node` is the out-of-place variant, with its operands already read.
  void Write(ir::ValueId target, ir::Node node, ir::Type type) {
    const std::optional<ir::ValueId> alias = node.outputs.empty() ? std::nullopt : node.outputs[0];
    const ir::ValueId old = Read(target);
    const ir::ValueId computed =
        function_.values.Add({function_.values[alias.value_or(target)].name, std::move(type)});
    node.outputs = {computed};
    Append(node);
    const ir::ValueId written = AppendCall(node, {std::string(ir::kAtenDomain), "copy"},
                                           {old, computed}, alias ? *alias : CloneValue(target));

    Buffer& buffer = BufferOf(target);
    Tensor& base = tensors_.at(buffer.base);
    if (ViewsTo(target).empty()) {
      base.current = written;
    } else {
      const ir::ValueId positions = Positions(target, *RowMajor(), node);
      base.current = AppendCall(node, {"gconv", "scatter"}, {base.current, positions, written},
                                CloneValue(buffer.base));
    }
    CountWrite(target);
    base.writes = buffer.writes;
    Tensor& tensor = tensors_.at(target);
    tensor.current = written;
    tensor.writes = buffer.writes;
    if (alias) {
      tensors_[*alias] = Tensor(tensor);
      tensors_[*alias].parent = target;
      tensors_[*alias].view = nullptr;
    }
  }

  // The views that lead from a tensor's base to it.
  std::vector<ir::ValueId> ViewsTo(ir::ValueId value) const {
    std::vector<ir::ValueId> views;
    for (; tensors_.at(value).parent; value = *tensors_.at(value).parent) {
      if (tensors_.at(value).view) {
        views.push_back(value);
      }
    }
    std::ranges::reverse(views);
    return views;
  }

  bool StartsAtBase(ir::ValueId value) const {
    return std::ranges::all_of(ViewsTo(value), [&](ir::ValueId view) {
      return TraitsOf(tensors_.at(view).view->op).keeps_offset;
    });
  }

  // Gives the position of each element of `value` among those of its base, whose axes are counted
  // through in `order`.
  ir::ValueId Positions(ir::ValueId value, const Shape& order, const ir::Node& origin) {
    const ir::ValueId base = BufferOf(value).base;
    ir::ValueId positions = AppendCall(origin, {"gconv", "positions"}, {base, IntList(order)},
                                       CloneValue(base, DType::kInt64));
    for (const ir::ValueId view : ViewsTo(value)) {
      positions = Replay(view, positions, false);
    }
    return positions;
  }

  void CountWrite(ir::ValueId target) {
    Buffer& buffer = BufferOf(target);
    for (const size_t member : alias_sets_[buffer.alias_set]) {
      Buffer& other = buffers_[member];
      if (other.owner != graph_) {
        Fail(ErrorCode::kUnsupported, "it writes to {}, which comes from outside its region",
             Name(other.base));
      }
      if (&other != &buffer) {
        other.ambiguous_write = Name(target);
        if (other.is_external) {
          RefuseAmbiguousRead(other.base, other.ambiguous_write);
        }
      }
      for (const Link& link : other.links) {
        CheckAcross(link, buffer.alias_set);
      }
    }
    ++buffer.writes;
  }

  // A new value with the name and type of `value`.
  ir::ValueId CloneValue(ir::ValueId value, std::optional<DType> dtype = std::nullopt) {
    ir::Value clone = function_.values[value];
    clone.type.dtype = dtype.value_or(clone.type.dtype);
    return function_.values.Add(std::move(clone));
  }

  // Appends a node that takes its place in the model's source from `origin`.
  ir::ValueId AppendCall(const ir::Node& origin, ir::OpName op, std::vector<ir::Datum> inputs,
                         ir::ValueId output) {
    Append({.op = std::move(op),
            .inputs = std::move(inputs),
            .outputs = {output},
            .module_path = origin.module_path,
            .source = origin.source});
    return output;
  }

  void Append(ir::Node node) { function_.graphs[graph_].nodes.push_back(std::move(node)); }

  ir::Function& function_;
  ir::GraphId graph_ = ir::kBody;
  std::vector<Buffer> buffers_;
  std::vector<std::vector<size_t>> alias_sets_;
  std::unordered_map<ir::ValueId, Tensor> tensors_;
};

}  // namespace

std::vector<ir::ValueId> Functionalize(ir::Function& function, const ir::State& state) {
  return Functionalizer(function).Run(state);
}

}  // namespace gconv::lower::passes
