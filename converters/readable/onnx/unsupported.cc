#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "converters/readable/onnx/printer.h"

namespace gconv::readable::onnx {
namespace {

void Refuse(bool present, std::string_view what) {
  if (present) {
    Fail(ErrorCode::kUnsupported, "readable code cannot yet hold {}. Write a .gmod instead.", what);
  }
}

// Gathers the losses, so that each kind is reported once and only if nothing is refused.
class Checker {
 public:
  explicit Checker(const ir::Module& module)
      : module_(module), bindings_(module.state.entries.size()) {}

  std::set<std::string> Run() {
    Refuse(module_.main() == nullptr, "operators without a graph");
    Refuse(module_.main()->name != ir::OpName{.name = "forward"}, "a method other than forward");
    for (const ir::Function& function : module_.functions) {
      CheckFunction(function);
    }
    CheckState();
    Lose(!module_.compile_settings.empty(), "the compile settings");
    Lose(!module_.examples.empty(), "the stored examples");
    Lose(!module_.kernels.empty(), "the compiled kernels");
    return std::move(losses_);
  }

 private:
  void Lose(bool present, std::string_view what) {
    if (present) {
      losses_.emplace(what);
    }
  }

  void CheckFunction(const ir::Function& function) {
    const bool is_main = &function == module_.main();
    Refuse(!is_main && function.role == ir::Role::kMethod, "a second method");
    Refuse(is_main && !function.attributes.empty(), "a method with attributes");
    Refuse(!is_main && !function.body().weights.empty(), "an operator with weights of its own");
    Refuse(function.signature.has_value(), "an operator with a Python signature");
    Lose(function.mode != ir::Mode::kAny, "whether the graph is for training or evaluation");
    Lose(!function.symbols.empty() || !function.guards.empty(), "the ranges and guards of sizes");
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Weight& weight : graph.weights) {
        Refuse(++bindings_[Index(weight.entry)] > 1, "a weight that is bound more than once");
      }
      std::ranges::for_each(graph.nodes, [&](const ir::Node& node) { CheckNode(node); });
    }
  }

  void CheckNode(const ir::Node& node) {
    Refuse(node.op.domain == ir::kAtenDomain, "PyTorch's operators");
    for (const ir::Datum& input : node.inputs) {
      Refuse(!input.Is<ir::ValueId>() && !input.Is<ir::None>(), "an operand that is not a value");
    }
    Lose(!node.module_path.empty() || !node.source.empty(), "the source locations of nodes");
  }

  void CheckState() {
    const ir::State& state = module_.state;
    std::set<ir::TensorId> named;
    for (size_t i = 0; i < state.entries.size(); ++i) {
      const ir::Entry& entry = state.entries[static_cast<ir::EntryId>(i)];
      if (bindings_[i] == 0) {
        losses_.insert(Format("the tensor {}, which no graph uses", Quote(entry.name)));
      }
      Lose(!named.insert(entry.tensor).second, "the ties between weights");
    }
    std::set<ir::StorageId> viewed;
    for (const ir::Tensor& tensor : state.tensors) {
      if (tensor.storage) {
        Lose(!viewed.insert(*tensor.storage).second, "the sharing of storage between tensors");
        Lose(tensor.offset != 0 || !IsContiguous(tensor.sizes, tensor.strides),
             "the strides and offsets of tensors");
      }
      Lose(tensor.device.has_value(), "the devices of tensors");
    }
    Lose(!state.submodules.empty(), "the attributes and training flags of submodules");
  }

  const ir::Module& module_;
  std::vector<int> bindings_;  // By entry.
  std::set<std::string> losses_;
};

}  // namespace

void CheckSupported(const ir::Module& module, const LossHandler& on_loss) {
  std::ranges::for_each(Checker(module).Run(), on_loss);
}

}  // namespace gconv::readable::onnx
