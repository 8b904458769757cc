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

namespace gconv::lower::passes {
namespace {

// Joins the two sides of a reshape that is taken to copy, though sizes of 1 would make it a view.
struct Link {
  size_t other;    // A buffer.
  ir::Node check;  // Fails the run at those sizes.
};

// Memory that one or more tensors are views of.
struct Buffer {
  ir::ValueId base;             // The tensor that covers it.
  ir::GraphId owner;            // The graph that may write to it.
  size_t alias_set;             // Buffers of one alias_set may be the same memory.
  bool is_external = false;     // It is an input or a weight.
  bool has_zero_offset = true;  // Nothing lies before its base.
  int64_t writes = 0;
  std::string ambiguous_write;  // The write, if any, that may or may not have reached it.
  std::vector<Link> links;
  std::vector<ir::Node> checks;  // Owed before it is read, for writes beyond its links.
};

// A tensor of the original graph.
struct Tensor {
  size_t buffer;
  std::optional<ir::ValueId> parent;     // What it is a view of.
  std::shared_ptr<const ir::Node> view;  // Null if it is its parent under another name.
  Layout layout;
  ir::ValueId current;  // What holds its elements,
  int64_t writes = 0;   // as of this many writes to the buffer.
};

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

  // `as_strided` addresses its operand's memory, so it is given the tensor that covers that.
  ir::Node Rebased(ir::Node node) {
    auto* operand = node.inputs.empty() ? nullptr : std::get_if<ir::ValueId>(&node.inputs[0]);
    if (node.op != ir::OpName{std::string(ir::kAtenDomain), "as_strided"} || operand == nullptr) {
      return node;
    }
    const ir::Datum* offset = FindArgument(node, 3, "storage_offset");
    const auto may_move = [&](ir::ValueId view) {
      return !TraitsOf(tensors_.at(view).view->op).keeps_offset;
    };
    const Buffer& buffer = BufferOf(*operand);
    if (tensors_.at(buffer.base).layout != RowMajor() || !buffer.has_zero_offset ||
        ((offset == nullptr || offset->Is<ir::None>()) &&
         std::ranges::any_of(ViewsTo(*operand), may_move))) {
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
      aliasing = ResolveReshape(function_, node, tensors_.at(*first).layout);
    }
    EnterRegions(node);
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& value) {
      value = aliasing == Aliasing::kMetadataOnly ? value : Read(value);
    });
    const bool only_views = aliasing == Aliasing::kIdentity || aliasing == Aliasing::kReshapeView ||
                            aliasing == Aliasing::kView;
    if (pure && !only_views) {
      Write(*first, std::move(node));
      return;
    }
    if (pure && aliasing != Aliasing::kIdentity && BufferOf(*first).is_external &&
        BufferOf(*first).base == *first) {
      Fail(ErrorCode::kUnsupported, "it changes the shape of {} in place", Name(*first));
    }
    Define(node, original, first, aliasing);
    if (reshapes && aliasing == Aliasing::kNone) {
      LinkCopy(node, *first);
    }
    Append(std::move(node));
  }

  void LinkCopy(const ir::Node& reshape, ir::ValueId source) {
    ir::Node check{.op = {"gconv", "check_copy"},
                   .inputs = {reshape.inputs[0]},
                   .module_path = reshape.module_path,
                   .source = reshape.source};
    for (const Shape& axes : CopyConditions(function_, reshape, tensors_.at(source).layout)) {
      check.inputs.push_back(ir::MakeList(std::vector<ir::Datum>(axes.begin(), axes.end())));
    }
    if (check.inputs.size() == 1) {
      return;
    }
    const ir::ValueId copy = *reshape.outputs[0];
    BufferOf(copy).links.push_back({tensors_.at(source).buffer, check});
    if (BufferOf(source).owner == graph_) {
      BufferOf(source).links.push_back({tensors_.at(copy).buffer, check});
    }
  }

  // A write must not reach beyond a link, if anything there is read again.
  void CheckBeyond(const Link& link, size_t written) {
    std::set<size_t> seen = {written, link.other};
    for (std::vector<size_t> pending = {link.other}; !pending.empty();) {
      Buffer& buffer = buffers_[pending.back()];
      pending.pop_back();
      if (buffer.is_external || buffer.owner != graph_) {
        Append(link.check);
        return;
      }
      buffer.checks.push_back(link.check);
      for (const Link& next : buffer.links) {
        if (seen.insert(next.other).second) {
          pending.push_back(next.other);
        }
      }
    }
  }

  void EnterRegions(const ir::Node& node) {
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      // What a region replayed would not be visible after it.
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
    for (ir::Node& check : std::exchange(buffer.checks, {})) {
      Append(std::move(check));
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

  // Takes the view of `source` that `value` is of its parent.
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

  // `node` is the pure form, with its operands already read.
  void Write(ir::ValueId target, ir::Node node) {
    const std::optional<ir::ValueId> alias = node.outputs.empty() ? std::nullopt : node.outputs[0];
    const ir::Node place{.module_path = node.module_path, .source = node.source};
    const auto call = [&](ir::OpName op, std::vector<ir::Datum> inputs, ir::ValueId output) {
      ir::Node added = place;
      added.op = std::move(op);
      added.inputs = std::move(inputs);
      added.outputs = {output};
      Append(std::move(added));
      return output;
    };
    const ir::ValueId old = Read(target);
    // The pure form may promote, so its type is not the recorded one.
    const ir::ValueId computed =
        function_.values.Add({function_.values[alias.value_or(target)].name});
    node.outputs = {computed};
    Append(std::move(node));
    const ir::ValueId written = call({std::string(ir::kAtenDomain), "copy"}, {old, computed},
                                     alias ? *alias : CloneValue(target));

    Buffer& buffer = BufferOf(target);
    Tensor& base = tensors_.at(buffer.base);
    if (const std::vector<ir::ValueId> views = ViewsTo(target); views.empty()) {
      base.current = written;
    } else {
      ir::ValueId positions =
          call({"gconv", "positions"}, {buffer.base}, CloneValue(buffer.base, DType::kInt64));
      for (const ir::ValueId view : views) {
        positions = Replay(view, positions, false);
      }
      base.current =
          call({"gconv", "scatter"}, {base.current, positions, written}, CloneValue(buffer.base));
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
    }
    for (const Link& link : buffer.links) {
      CheckBeyond(link, tensors_.at(target).buffer);
    }
    ++buffer.writes;
  }

  // A new value with the name and type of `value`.
  ir::ValueId CloneValue(ir::ValueId value, std::optional<DType> dtype = std::nullopt) {
    ir::Value clone = function_.values[value];
    clone.type.dtype = dtype.value_or(clone.type.dtype);
    return function_.values.Add(std::move(clone));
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
