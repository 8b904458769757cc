#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/embedded.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/size_checks.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {

std::span<const EmbeddedFile> WrapperFiles();

namespace {

using ir::Datum;

// A Python module whose functions are ATen's operators.
struct Namespace {
  std::string_view prefix;
  CallStyle style;
  std::string_view wrappers;  // How its functions' names start in wrappers.py.
  std::string_view stem;      // And in ATen.
};

// The first that matches holds.
constexpr auto kNamespaces = std::to_array<Namespace>({
    {"aten.", CallStyle::kPacket},
    {"torch.ops.aten.", CallStyle::kPacket},
    {"torch._C._nn.", CallStyle::kPacket},
    {"torch._C._linalg.", CallStyle::kPacket},
    {"torch.linalg.", CallStyle::kPacket, "", "linalg_"},
    {"torch.nn.functional.", CallStyle::kLayer, "layer_"},
    {"nn.functional.", CallStyle::kLayer, "layer_"},
    {"functional.", CallStyle::kLayer, "layer_"},
    {"F.", CallStyle::kLayer, "layer_"},
    {"torch.functional.", CallStyle::kFunction, "function_"},
    {"torch.", CallStyle::kFunction, "function_"},
});

// `refused_operator("domain", "name", "overload")`.
ir::OpName ReadRefused(const Expression& callee) {
  std::vector<std::string> parts;
  for (const Expression& part : std::span(callee.items).subspan(1)) {
    const Datum text = ReadData(part);
    parts.push_back(text.Is<std::string>() ? *text.As<std::string>() : "");
  }
  if (parts.size() != 3 || parts[1].empty()) {
    FailAt(callee.offset, "expected an operator's domain, name and overload");
  }
  return {parts[0], parts[1], parts[2]};
}

}  // namespace

const Definition* FindWrapper(std::string_view name) {
  static const std::vector<Definition> wrappers = [] {
    std::vector<Definition> all;
    const std::vector<Token> tokens = Tokenize(WrapperFiles()[0].text);
    for (const Tokens statement : SplitStatements(tokens)) {
      if (statement[0].text == "def") {
        all.push_back(std::move(ParseModel(statement).methods[0]));
      }
    }
    return all;
  }();
  const auto found = std::ranges::find(wrappers, name, &Definition::name);
  return found == wrappers.end() ? nullptr : &*found;
}

Object Interpreter::Call(const Expression& call) {
  const Expression& callee = call.items[0];
  if (callee.IsCallOf(kRefusedOperator)) {
    ir::Node node = Arguments(call);
    node.op = ReadRefused(callee);
    return operations_.Call(std::move(node));
  }
  const Object function = Evaluate(callee);
  if (const auto* global = std::get_if<Global>(&function)) {
    return CallGlobal(global->name, call);
  }
  if (const auto* method = std::get_if<Method>(&function)) {
    return CallMethod(*method, call);
  }
  // An exported program's module checks its inputs' sizes with this.
  if (const auto* member = std::get_if<Member>(&function);
      member != nullptr && member->name == "_guards_fn") {
    return Datum();
  }
  FailAt(callee.offset, "only PyTorch's operators may be called, not a submodule or a function");
}

ir::Node Interpreter::Arguments(const Expression& call) {
  return ReadArguments(call, [&](const Expression& argument) { return Data(argument); });
}

Object Interpreter::CallGlobal(const std::string& name, const Expression& call) {
  if (std::optional<Object> region = CallRegion(name, call)) {
    return *std::move(region);
  }
  if (std::optional<Object> builtin = CallBuiltin(name, call)) {
    return *std::move(builtin);
  }
  ir::Node node = Arguments(call);
  if (const std::optional<ir::OpName> op = ReadCallee(name)) {
    const bool on_tensors =
        std::ranges::any_of(node.inputs, [&](auto& input) { return operations_.IsTensor(input); });
    if (const Infix* infix = FindInfix(*op); infix != nullptr && on_tensors) {
      return operations_.Operate(infix->symbol, std::move(node.inputs), call.offset);
    }
    if (op->domain == ir::kPythonDomain && on_tensors) {
      return CallFunction(op->name == "abs" ? "aten.abs" : name, std::move(node), call.offset);
    }
    if (name == "math.sqrt" && node.inputs.size() == 1 && AsReal(node.inputs[0]) >= 0.0) {
      return Datum(std::sqrt(*AsReal(node.inputs[0])));
    }
    node.op = *op;
    return operations_.Call(std::move(node));
  }
  std::optional<Datum> made = Construct(name, node, call.offset);
  if (!made && IsIdentifier(name)) {
    made = substitutes_.Construct(name, node, call.offset);
    if (made) {
      budget_.SpendOnCopy(*made, call.offset);  // Its names come from the weights file.
    }
  }
  if (made) {
    return *std::move(made);
  }
  return CallFunction(name, std::move(node), call.offset);
}

std::optional<Object> Interpreter::CallBuiltin(const std::string& name, const Expression& call) {
  const std::span<const Expression> arguments = std::span(call.items).subspan(1);
  const auto is = [&](std::string_view callee, size_t count) {
    return name == callee && arguments.size() == count;
  };
  if (name == "check_module" || IsSizeCheck(name) || name == "expect_length") {
    return Datum();
  }
  if (is("expect_constant", 2)) {
    if (Data(arguments[0]) != Data(arguments[1])) {
      FailAt(call.offset, "`{}` is not the constant that it must be", arguments[0].text);
    }
    return Datum();
  }
  if (is("getattr", 2)) {
    const Object owner = Evaluate(arguments[0]);
    const Datum member = Data(arguments[1]);
    if (!member.Is<std::string>() || std::holds_alternative<Global>(owner)) {
      FailAt(call.offset, "expected a part of the model, and a name in quotes");
    }
    return MemberOf(owner, *member.As<std::string>(), call.offset);
  }
  if (is("sole_result", 1)) {
    Object result = Evaluate(arguments[0]);
    const auto* results = std::get_if<Results>(&result);
    return results != nullptr ? Object(Datum(operations_.Output(*results, 0))) : std::move(result);
  }
  // The structure of an exported program's results is not in its code.
  if (is("pytree.tree_unflatten", 2)) {
    const Datum leaves = Data(arguments[0]);
    const auto* list = leaves.As<ir::Collection>();
    return list == nullptr           ? leaves
           : list->items.size() == 1 ? list->items[0]
                                     : MakeTuple(list->items);
  }
  if (name == "torch.tensor" && call.items[0].IsMember("torch", "tensor")) {
    const ir::ValueId constant = builder_.AddConstant(*ReadTensorLiteral(call));
    return Datum(operations_.Apply("clone", {constant}, call.offset));
  }
  return std::nullopt;
}

Object Interpreter::CallFunction(const std::string& name, ir::Node arguments, size_t offset) {
  const auto* module = std::ranges::find_if(
      kNamespaces, [&](const Namespace& each) { return name.starts_with(each.prefix); });
  if (module == kNamespaces.end()) {
    FailAt(offset, "`{}` is not a function that gconv knows", name);
  }
  const std::string last = name.substr(module->prefix.size());
  if (auto wrapped = CallWrapper(Format("{}{}", module->wrappers, last), arguments, offset)) {
    return *std::move(wrapped);
  }
  arguments.op.name = Format("{}{}", module->stem, last);
  std::vector<Datum>& inputs = arguments.inputs;
  if (last == "einsum" && inputs.size() > 1 && !inputs[1].Is<ir::Collection>()) {
    inputs = {inputs[0], ir::MakeList({inputs.begin() + 1, inputs.end()})};
  }
  if (!IsExposed(arguments.op.name, last == "einsum" ? CallStyle::kPacket : module->style)) {
    FailAt(offset, "gconv does not know which operator `{}` is. Name one, as in aten.add.Tensor",
           name);
  }
  return operations_.Resolve(std::move(arguments), module->style, offset);
}

Object Interpreter::CallMethod(const Method& method, const Expression& call) {
  ir::Node node = Arguments(call);
  if (method.name == "size" && node.inputs.size() + node.attributes.size() <= 1) {
    const Datum* axis = FindArgument(node, 0, "dim");
    return axis != nullptr ? ItemOf(Sizes{method.tensor}, *axis, call.offset)
                           : Sizes{method.tensor};
  }
  // Only in Python may `to` be given a device and no dtype.
  if (method.name == "to" && node.inputs.size() == 1 &&
      (node.inputs[0].Is<std::string>() || node.inputs[0].Is<ir::Device>())) {
    node.attributes.push_back({"device", node.inputs[0]});
    node.inputs.clear();
  }
  node.inputs.insert(node.inputs.begin(), method.tensor);
  if (std::optional<Object> wrapped = CallWrapper("method_" + method.name, node, call.offset)) {
    return *std::move(wrapped);
  }
  if (!IsExposed(method.name, CallStyle::kMethod)) {
    FailAt(call.offset,
           "gconv does not know which operator the method `{}` is. Name one, as in aten.add.Tensor",
           method.name);
  }
  node.op.name = method.name;
  return operations_.Resolve(std::move(node), CallStyle::kMethod, call.offset);
}

std::optional<Object> Interpreter::CallWrapper(const std::string& name, const ir::Node& arguments,
                                               size_t offset) {
  const Definition* wrapper = FindWrapper(name);
  if (wrapper == nullptr) {
    return std::nullopt;
  }
  Environment environment;
  size_t taken = 0;
  for (const Parameter& parameter : wrapper->parameters) {
    const Datum* given = FindArgument(arguments, environment.variables.size(), parameter.name);
    if (given == nullptr && !parameter.default_value) {
      FailAt(offset, "this call lacks its `{}`", parameter.name);
    }
    taken += given != nullptr ? 1 : 0;
    environment.variables[parameter.name] =
        given != nullptr ? *given : ReadData(*parameter.default_value);
  }
  if (taken != arguments.inputs.size() + arguments.attributes.size()) {
    FailAt(offset, "gconv does not know all the arguments of this call");
  }
  Environment* const outer = std::exchange(environment_, &environment);
  const bool was_in_wrapper = std::exchange(in_wrapper_, true);
  try {
    RunBlock(wrapper->body);
    Object result = Evaluate(wrapper->result);
    environment_ = outer;
    in_wrapper_ = was_in_wrapper;
    return result;
  } catch (const SourceError& error) {
    FailAt(offset, "{}", error.what());
  }
}

}  // namespace gconv::readable::aten
