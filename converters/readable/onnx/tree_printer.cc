#include <algorithm>
#include <utility>

#include "converters/readable/onnx/buffers.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/onnx/outline.h"
#include "converters/readable/onnx/patterns.h"
#include "converters/readable/onnx/printer.h"
#include "converters/readable/onnx/support.h"
#include "converters/readable/onnx/value_types.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/printer.h"

namespace gconv::readable::onnx {
namespace {

// Forgets where the code was, and leaves out the dtype that integers have anyway.
void Simplify(Expression& code) {
  code.offset = 0;
  std::ranges::for_each(code.items, Simplify);
  if (const std::optional<Array> array = ReadTensorLiteral(code);
      array && array->dtype == DType::kInt64 && ElementCount(array->shape) > 0) {
    code.items.resize(2);
  }
}

// Takes each node's call from the flat code, and respells those that it can.
class TreePrinter {
 public:
  TreePrinter(const ir::Module& module, const Definition& flat)
      : state_(module.state),
        function_(*module.main()),
        flat_(flat),
        outline_(OutlineOf(module)),
        facts_(function_, state_),
        types_(GuessTypes(function_, state_)),
        buffers_(FindBuffers(module)),
        codes_(function_.values.size()) {}

  Sections Run(WeightsWriter& weights) {
    DescribeInterface();
    std::ranges::for_each(function_.body().weights,
                          [&](const ir::Weight& weight) { AddWeight(weight); });
    std::vector<Statement> opsets;
    size_t position = 0;
    for (const Statement& statement : flat_.body) {
      if (IsOpset(statement)) {
        opsets.push_back(statement);
      } else if (statement.value) {
        AddNode(position++, *statement.value);
      }
    }
    Expression results{Form::kTuple};
    for (const ir::Result& result : function_.body().results) {
      results.items.push_back(codes_[Index(result.value)]);
    }
    variant_.result = results.items.size() == 1 ? results.items[0] : results;
    AddLayers(weights);

    const tree::IsReserved is_reserved = [&](std::string_view word) {
      const auto names_opset = [&](const Statement& opset) { return opset.target->text == word; };
      return IsReservedGlobal(word) || std::ranges::any_of(opsets, names_opset) ||
             IsSupportName(word);
    };
    tree::WriteMethods({&variant_, 1}, modules_, is_reserved);
    Sections sections{.model = tree::PrintClasses(modules_, OnnxLayers(), is_reserved)};
    // The operators that are spelled as Python's need no helper.
    std::erase_if(helpers_, [&](auto& each) {
      return sections.model.find(each.second + "(") == std::string::npos;
    });
    Names operators;
    for (const auto& [helper, callee] : helpers_) {
      operators.insert(helper);
    }
    AddSupport(operators, Loader::kTree, sections);
    sections.support += opsets.empty() ? "" : "\n\n" + StatementLines(opsets, 0);
    return sections;
  }

 private:
  void DescribeInterface() {
    for (size_t i = 0; i < function_.values.size(); ++i) {
      codes_[i] = tree::VariableOf(i);
      variant_.variables.push_back({.kind = IsFloat(types_[i].dtype) ? "float" : ""});
    }
    const ir::Graph& body = function_.body();
    variant_.header = {flat_.name, 0, flat_.parameters};
    for (size_t i = 0; i < body.results.size(); ++i) {
      const Expression& result = Items(flat_.result)[i];
      variant_.variables[Index(body.results[i].value)].name =
          result.form == Form::kName ? result.text : "";
    }
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      variant_.variables[Index(body.inputs[i])].name = flat_.parameters[i + 1].name;
      variant_.variables[Index(body.inputs[i])].is_input = true;
    }
  }

  void AddWeight(const ir::Weight& weight) {
    const ir::TensorId id = state_.entries[weight.entry].tensor;
    const ir::Tensor& tensor = state_.tensors[id];
    if (outline_.literals.contains(weight.entry)) {
      codes_[Index(weight.value)] = ParseExpression(OneLine(*LiteralOf(state_, id)));
      return;
    }
    const bool trains =
        IsFloat(tensor.dtype) && BitWidth(tensor.dtype) > 8 && !buffers_.contains(weight.entry);
    const std::string& path = outline_.paths.at(weight.entry);
    modules_.AddTensor(path, tensor.sizes,
                       trains ? ir::EntryKind::kParameter : ir::EntryKind::kBuffer);
    variant_.variables[Index(weight.value)].paths = {path};
  }

  // A tensor that is too large for the code is a buffer.
  void AddStoredAttributes(const ir::Node& node, Expression& call) {
    for (size_t i = 0; i < node.attributes.size(); ++i) {
      Expression& value = call.items[1 + node.inputs.size() + i].items[0];
      if (const std::optional<std::string> path = ReadPath(value)) {
        modules_.AddTensor(*path,
                           state_.tensors[*node.attributes[i].value.As<ir::TensorId>()].sizes,
                           ir::EntryKind::kBuffer);
        value = tree::VariableOf(variant_.variables.size());
        variant_.variables.push_back({.hint = "constant", .paths = {*path}});
        if (!facts_.IsConstant(node)) {
          outline_.origins[&node - function_.body().nodes.data()].clear();
        }
      }
    }
  }

  void AddNode(size_t position, Expression call) {
    const ir::Node& node = function_.body().nodes[position];
    AddStoredAttributes(node, call);
    if (facts_.IsConstant(node)) {
      codes_[Index(*node.outputs[0])] = call.items[1].items[0];
      return;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (const auto* id = node.inputs[i].As<ir::ValueId>()) {
        call.items[i + 1] = codes_[Index(*id)];
      }
    }
    helpers_.emplace(HelperName(node.op), TextOf(call.items[0]));
    Statement statement{.value = AsOperation(node).value_or(call),
                        .origin = outline_.origins[position]};
    Simplify(*statement.value);
    Expression targets{Form::kTuple};
    for (const std::optional<ir::ValueId> output : node.outputs) {
      targets.items.push_back(output ? codes_[Index(*output)] : NameOf("_"));
      if (output) {
        variant_.variables[Index(*output)].hint = node.op.name;
      }
    }
    if (!targets.items.empty()) {
      statement.target = targets.items.size() == 1 ? targets.items[0] : targets;
    }
    modules_.At(statement.origin);
    variant_.steps.push_back({std::move(statement)});
  }

  // Python's operators are sure to mean the same for floats. A literal that is no scalar would stay
  // on the CPU.
  std::optional<Expression> AsOperation(const ir::Node& node) const {
    std::vector<Expression> operands;
    bool has_tensor = false;
    for (const ir::Datum& input : node.inputs) {
      const auto* id = input.As<ir::ValueId>();
      const DType dtype = id != nullptr ? types_[Index(*id)].dtype : DType::kUndefined;
      if (!IsFloat(dtype) || BitWidth(dtype) <= 8 ||
          dtype != types_[Index(*FirstOperand(node))].dtype) {
        return std::nullopt;
      }
      Expression& code = operands.emplace_back(codes_[Index(*id)]);
      has_tensor = has_tensor || code.form == Form::kName;
      if (code.form != Form::kName && (dtype != DType::kFloat32 || !ReadDouble(code.items[1]))) {
        return std::nullopt;
      }
      code = code.form == Form::kName ? code : Expression(code.items[1]);
    }
    return has_tensor && node.attributes.empty() && node.outputs.size() == 1
               ? OperationFor(node.op, OpsetVersion(function_, ir::kOnnxDomain).value_or(0),
                              std::move(operands))
               : std::nullopt;
  }

  void AddLayers(WeightsWriter& weights) {
    for (const auto& [path, name] : outline_.classes) {
      modules_.At(path).class_name = name;
    }
    for (const auto& [path, layer] : outline_.layers) {
      tree::Module& module = modules_.At(path);
      const bool is_transposed = layer.is_transposed;
      const auto transpose = [&] {
        if (!is_transposed) {
          return;
        }
        for (tree::OwnTensor& tensor : module.tensors) {
          std::ranges::reverse(tensor.shape);
        }
      };
      transpose();
      if (tree::MakeLayer(module, layer.constructor, OnnxLayers())) {
        weights.PutText(kTransposedSubject, path, is_transposed ? "1" : "");
      } else {
        transpose();
      }
    }
  }

  const ir::State& state_;
  const ir::Function& function_;
  const Definition& flat_;
  Outline outline_;
  GraphFacts facts_;
  std::vector<GuessedType> types_;
  std::unordered_set<ir::EntryId> buffers_;
  std::vector<Expression> codes_;               // By value.
  std::map<std::string, std::string> helpers_;  // And how each is called.
  tree::ModuleTree modules_;
  tree::Variant variant_;
};

}  // namespace

Sections PrintTree(const ir::Module& module, const Class& flat, WeightsWriter& weights) {
  if (!HasOutline(module)) {
    Fail(ErrorCode::kUnsupported, "only flat code has regions, functions and defaults");
  }
  const auto is_foreign = [](const ir::Node& node) {
    const std::string& domain = node.op.domain;
    return domain != ir::kOnnxDomain && domain != "com.microsoft" && !domain.starts_with("ai.onnx");
  };
  if (std::ranges::any_of(module.main()->body().nodes, is_foreign)) {
    Fail(ErrorCode::kUnsupported, "only flat code has the types that gconv could not infer again");
  }
  return TreePrinter(module, flat.methods[0]).Run(weights);
}

}  // namespace gconv::readable::onnx
