#include "converters/readable/onnx/printer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "converters/readable/onnx/buffers.h"
#include "converters/readable/onnx/method_printer.h"
#include "converters/readable/onnx/outline.h"
#include "converters/readable/onnx/support.h"

namespace gconv::readable::onnx {
namespace {

void NameMethods(const ir::Module& module, PrintContext& context) {
  for (const ir::Function& function : module.functions) {
    if (function.role == ir::Role::kOperator) {
      context.methods[function.name] = {context.paths.ClaimMethod(function.name.name),
                                        function.body().results.size()};
    }
  }
  for (const ir::Function& function : module.functions) {
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Node& node : graph.nodes) {
        if (const auto method = context.methods.find(node.op); method != context.methods.end()) {
          size_t& fewest = method->second.fewest_operands;
          fewest = std::min(fewest, node.inputs.size());
        }
      }
    }
  }
}

}  // namespace

Sections Print(const ir::Module& module, WeightsWriter& weights) {
  PrintContext context{module.state, weights, FindBuffers(module)};
  if (HasOutline(module)) {
    Outline outline = OutlineOf(module);
    context.paths = std::move(outline.namer);
    context.given_paths = std::move(outline.paths);
  }
  NameMethods(module, context);
  context.code = "class Model(torch.nn.Module):\n";
  MethodPrinter(context, *module.main(), "forward").Print();
  for (const ir::Function& function : std::span(module.functions).subspan(1)) {
    context.code += "\n";
    MethodPrinter(context, function, context.methods[function.name].identifier).Print();
  }
  Sections sections{.model = std::move(context.code)};
  AddSupport(context.operators, Loader::kFlat, sections);
  return sections;
}

}  // namespace gconv::readable::onnx
