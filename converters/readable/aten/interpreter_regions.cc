#include <algorithm>
#include <array>
#include <utility>

#include "base/ranges.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

using ir::Datum;

constexpr std::string_view kEnterAutocast = "torch.amp.autocast_mode._enter_autocast";
constexpr std::string_view kExitAutocast = "torch.amp.autocast_mode._exit_autocast";
constexpr std::string_view kSetGradEnabled = "torch._C._set_grad_enabled";
constexpr std::string_view kWrapAutocast = "torch.ops.higher_order.wrap_with_autocast";
constexpr std::string_view kWrapGradMode = "torch.ops.higher_order.wrap_with_set_grad_enabled";

constexpr auto kAutocasts = std::to_array<std::string_view>({"torch.autocast", "torch.amp.autocast",
                                                             "torch.amp.autocast_mode.autocast",
                                                             kEnterAutocast, kWrapAutocast});
constexpr auto kConds =
    std::to_array<std::string_view>({"run_cond", "torch.cond", "torch.ops.higher_order.cond"});
constexpr auto kWhileLoops = std::to_array<std::string_view>(
    {"run_while_loop", "torch._higher_order_ops.while_loop", "torch.ops.higher_order.while_loop"});

ir::Node RegionNode(std::string name, std::vector<Datum> inputs) {
  return {{std::string(ir::kRegionDomain), std::move(name)}, std::move(inputs)};
}

ir::Node Autocast(const ir::Node& call, size_t offset) {
  constexpr std::array kNames = {"device_type", "dtype", "enabled", "cache_enabled"};
  std::vector<Datum> settings = {Datum(), Datum(), true, Datum()};
  size_t taken = 0;
  for (size_t i = 0; i < settings.size(); ++i) {
    if (const Datum* given = FindArgument(call, i, kNames.at(i))) {
      settings[i] = *given;
      ++taken;
    }
  }
  if (taken != call.inputs.size() + call.attributes.size() || !settings[0].Is<std::string>() ||
      !(settings[1].Is<DType>() || settings[1].Is<ir::None>()) || !settings[2].Is<bool>() ||
      !(settings[3].Is<bool>() || settings[3].Is<ir::None>())) {
    FailAt(offset, "autocast takes a device type, a dtype, `enabled` and `cache_enabled`");
  }
  return RegionNode("autocast", std::move(settings));
}

void RequireArguments(const Expression& call, size_t least, size_t most) {
  const size_t count = call.items.size() - 1;
  if (count < least || count > most || call.items.back().form == Form::kKeyword) {
    FailAt(call.offset, "this takes at least {} arguments and no keywords", least);
  }
}

// What a region's results have in common with another's: everything but the values.
Datum Structure(Datum tree) {
  ir::ForEachLeaf<ir::ValueId>(tree, [](ir::ValueId& id) { id = {}; });
  return tree;
}

void AddAssigned(std::span<const Statement> statements,
                 std::unordered_set<std::string_view>& names) {
  for (const Statement& statement : statements) {
    if (statement.target) {
      for (const Expression& target : Items(*statement.target)) {
        names.insert(target.text);
      }
    }
    AddAssigned(statement.block, names);
  }
}

}  // namespace

ir::Node Interpreter::ReadMode(const std::string& name, const Expression& call) {
  if (++depth_ > ir::kMaxNesting) {
    FailAt(call.offset, "regions nest more than {} deep", ir::kMaxNesting);
  }
  const ir::Node arguments = call.form == Form::kCall ? Arguments(call) : ir::Node();
  if (std::ranges::count(kAutocasts, name) > 0) {
    return Autocast(arguments, call.offset);
  }
  const size_t count = arguments.inputs.size() + arguments.attributes.size();
  if ((name == "torch.no_grad" || name == "torch.enable_grad") && count == 0) {
    return RegionNode("grad_mode", {name == "torch.enable_grad"});
  }
  if (name == "checkpointed" && count == 2 &&
      std::ranges::count_if(arguments.inputs, &Datum::Is<bool>) == 2) {
    return RegionNode("checkpoint", arguments.inputs);
  }
  const bool sets =
      name == "torch.set_grad_enabled" || name == kSetGradEnabled || name == kWrapGradMode;
  if (!sets || count != 1 || arguments.inputs.empty() || !arguments.inputs[0].Is<bool>()) {
    FailAt(call.offset, "expected torch.autocast(...), torch.no_grad() or torch.enable_grad()");
  }
  return RegionNode("grad_mode", arguments.inputs);
}

void Interpreter::RunWith(const Statement& statement) {
  const Expression& context = *statement.value;
  const Object callee = context.form == Form::kCall ? Evaluate(context.items[0]) : Object();
  const auto* global = std::get_if<Global>(&callee);
  const NodeRef mode = builder_.OpenMode(ReadMode(global != nullptr ? global->name : "", context));
  const Record record = weights_.Take(subject::kNode, Format("with.{}", modes_++));
  ApplyRecord(mode, record);
  const size_t open_calls = open_calls_.size();
  RunBlock(statement.block);
  RequireLeft(open_calls, false);
  builder_.Close();
  --depth_;
  // The record has the order of the block's outputs, and those that nothing reads.
  std::unordered_set<std::string_view> assigned;
  AddAssigned(statement.block, assigned);
  for (const auto& [variable, name] : record.GetPairs("output")) {
    if (!assigned.contains(variable)) {
      continue;
    }
    Object& object = environment_->variables[variable];
    if (const auto* member = std::get_if<Member>(&object);
        member != nullptr && builder_.HasEntry(member->name)) {
      object = ToDatum(object, statement.offset);
    }
    if (auto* datum = std::get_if<Datum>(&object); datum != nullptr && datum->Is<ir::ValueId>()) {
      const ir::ValueId output = builder_.Export(mode, *datum->As<ir::ValueId>());
      builder_.Declare(output, variable, Record().Add("name", name),
                       builder_.function().values[output].type);
      *datum = output;
    }
  }
}

// A grad mode that is never set back holds to the end of the function.
void Interpreter::RequireLeft(size_t open_calls, bool at_return) {
  while (open_calls_.size() > open_calls) {
    if (builder_.node(open_calls_.back().mode).op.name == "autocast") {
      FailAt(open_calls_.back().offset,
             "this `_enter_autocast` has no `_exit_autocast` to pair with");
    }
    if (!at_return) {
      FailAt(open_calls_.back().offset, "this grad mode is not set back within its block");
    }
    CloseCall();
  }
}

std::optional<Object> Interpreter::CallRegion(const std::string& name, const Expression& call) {
  if (name == kEnterAutocast || name == kSetGradEnabled) {
    return Enter(name, call);
  }
  if (name == kExitAutocast) {
    return Leave(call);
  }
  if (name == kWrapAutocast || name == kWrapGradMode) {
    return Wrapped(name, call);
  }
  if (std::ranges::count(kConds, name) > 0) {
    return Cond(call);
  }
  return std::ranges::count(kWhileLoops, name) > 0 ? std::optional(WhileLoop(call)) : std::nullopt;
}

Object Interpreter::Enter(const std::string& name, const Expression& call) {
  ir::Node mode = ReadMode(name, call);
  if (name == kSetGradEnabled && IsInOpenCall()) {
    const ir::Node& open = builder_.node(open_calls_.back().mode);
    if (open.op == mode.op && open.inputs[0] == Datum(false) && mode.inputs[0] == Datum(true)) {
      --depth_;
      CloseCall();
      return Datum();
    }
  }
  open_calls_.push_back({builder_.OpenMode(std::move(mode)), call.offset});
  return name == kSetGradEnabled ? Object(Datum()) : Object(Entered{open_calls_.back().mode});
}

Object Interpreter::Leave(const Expression& call) {
  RequireArguments(call, 1, 1);
  const Object argument = Evaluate(call.items[1]);
  const auto* entered = std::get_if<Entered>(&argument);
  if (entered == nullptr || !IsInOpenCall() || entered->mode != open_calls_.back().mode) {
    FailAt(call.offset, "this `_exit_autocast` does not pair with the innermost `_enter_autocast`");
  }
  CloseCall();
  return Datum();
}

bool Interpreter::IsInOpenCall() {
  return !open_calls_.empty() &&
         BlockOf(builder_.node(open_calls_.back().mode)) == builder_.current();
}

void Interpreter::CloseCall() {
  open_calls_.pop_back();
  builder_.Close();
  --depth_;
}

Closure Interpreter::FunctionAt(const Expression& expression) {
  const Object object = Evaluate(expression);
  if (!std::holds_alternative<Closure>(object)) {
    FailAt(expression.offset, "expected a function that is defined in this one");
  }
  return std::get<Closure>(object);
}

std::vector<Datum> Interpreter::Operands(const Expression& call, size_t position) {
  if (position >= call.items.size()) {
    return {};
  }
  const Datum operands = Data(call.items[position]);
  const auto* sequence = operands.As<ir::Collection>();
  if (sequence == nullptr || sequence->kind > ir::CollectionKind::kTuple) {
    FailAt(call.items[position].offset, "expected a tuple of operands");
  }
  return sequence->items;
}

Datum Interpreter::Inline(const Closure& closure, const std::vector<Datum>* like,
                          const std::vector<Datum>& captured) {
  const Definition& definition = *closure.definition;
  if (!inlined_.insert(&definition).second) {
    FailAt(definition.offset, "a function may be used only once");
  }
  Environment environment{closure.outer};
  std::span<const Parameter> parameters = definition.parameters;
  if (closure.owner != nullptr && !parameters.empty()) {
    environment.variables[parameters[0].name] = Member{"", closure.owner};
    parameters = parameters.subspan(1);
  }
  const size_t inputs = like != nullptr ? like->size() : parameters.size();
  if (parameters.size() != inputs + captured.size()) {
    FailAt(definition.offset, "this function is given {} arguments", inputs + captured.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (i >= inputs) {
      environment.variables[parameter.name] = captured[i - inputs];
      continue;
    }
    const Record record = weights_.Take(subject::kValue, parameter.name);
    ir::Type type = DeclaredType(parameter.annotation ? &*parameter.annotation : nullptr, record);
    const ir::ValueId id =
        builder_.AddInput(like != nullptr ? !operations_.IsTensor((*like)[i]) : ir::IsNumber(type));
    builder_.Declare(id, parameter.name, record, std::move(type));
    environment.variables[parameter.name] = Datum(id);
  }
  return RunBody(definition, 0, environment);
}

std::pair<ir::GraphId, Datum> Interpreter::AddRegion(const Closure& closure,
                                                     const std::vector<Datum>* like,
                                                     const std::vector<Datum>& captured) {
  const ir::GraphId id = builder_.OpenRegion();
  const Datum result = Inline(closure, like, captured);
  const auto* several = result.As<ir::Collection>();
  for (const Datum& item : several != nullptr ? std::span(several->items) : std::span(&result, 1)) {
    if (!item.Is<ir::ValueId>()) {
      FailAt(closure.definition->result.offset, "a region returns one value, or a tuple of them");
    }
    builder_.AddResult(*item.As<ir::ValueId>());
  }
  builder_.Close();
  return {id, result};
}

Datum Interpreter::OutputsLike(NodeRef node, Datum tree) {
  size_t position = 0;
  ir::ForEachLeaf<ir::ValueId>(tree, [&](ir::ValueId& id) {
    id = builder_.Output(node, position++, builder_.IsNumber(id));
  });
  return tree;
}

Object Interpreter::Cond(const Expression& call) {
  RequireArguments(call, 3, 4);
  ir::Node node = RegionNode("cond", {Data(call.items[1])});
  const std::vector<Datum> none;
  const std::vector<Datum> operands = Operands(call, 4);
  const auto [then, result] = AddRegion(FunctionAt(call.items[2]), &none, operands);
  const auto [otherwise, other] = AddRegion(FunctionAt(call.items[3]), &none, operands);
  if (Structure(result) != Structure(other)) {
    FailAt(call.offset, "the two branches must return alike");
  }
  node.attributes = {{"then", then}, {"otherwise", otherwise}};
  return OutputsLike(builder_.Append(std::move(node)), result);
}

Object Interpreter::WhileLoop(const Expression& call) {
  RequireArguments(call, 3, 4);
  ir::Node node = RegionNode("while_loop", Operands(call, 3));
  const std::vector<Datum> operands = Operands(call, 4);
  const auto [condition, flag] = AddRegion(FunctionAt(call.items[1]), &node.inputs, operands);
  const auto [body, result] = AddRegion(FunctionAt(call.items[2]), &node.inputs, operands);
  const auto* carried = result.As<ir::Collection>();
  if (builder_.function().graphs[condition].results.size() != 1 || carried == nullptr ||
      carried->items.size() != node.inputs.size()) {
    FailAt(call.offset, "the condition must return one value, and the body a tuple of {}",
           node.inputs.size());
  }
  node.attributes = {{"condition", condition}, {"body", body}};
  return OutputsLike(builder_.Append(std::move(node)), result);
}

// An exported program has the settings of a mode, a function, and then that function's arguments.
Object Interpreter::Wrapped(const std::string& name, const Expression& call) {
  const std::ptrdiff_t function = name == kWrapAutocast ? 5 : 2;
  RequireArguments(call, function, SIZE_MAX);
  const auto operands = MapTo<Datum>(std::span(call.items).subspan(function + 1),
                                     [&](const Expression& operand) { return Data(operand); });
  const Expression settings{
      Form::kCall, call.offset, "", {call.items.begin(), call.items.begin() + function}};
  builder_.OpenMode(ReadMode(name, settings));
  const std::vector<Datum> none;
  Datum result = Inline(FunctionAt(call.items[function]), &none, operands);
  builder_.Close();
  --depth_;
  return result;
}

}  // namespace gconv::readable::aten
