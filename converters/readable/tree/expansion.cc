#include "converters/readable/tree/expansion.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"
#include "ir/verify.h"

namespace gconv::readable::tree {
namespace {

using StatementKind = Statement::Kind;

// Of calls, blocks and expressions together.
constexpr int kDeepestExpansion = 8 * ir::kMaxNesting;

// Code, or else a module or one of its methods.
struct Operand {
  Expression code;
  const Instance* module = nullptr;
  const Definition* method = nullptr;
};

// The variables of one call.
struct Frame {
  const Instance* self;
  const Frame* outer = nullptr;     // Of a nested function.
  bool keeps_names = false;         // The root's method does, and the others get new ones.
  std::optional<size_t> call_site;  // Of a layer, whose own code is not in the file.
  std::unordered_map<std::string, Operand> values;
  std::unordered_map<std::string, std::string> own;  // What each is called in the flat code.
};

void AddNames(const Expression& target, std::unordered_set<std::string>& names) {
  for (const Expression& item : Items(target)) {
    item.form == Form::kTuple ? AddNames(item, names) : void(names.insert(item.text));
  }
}

void AddAssigned(const Definition& definition, std::unordered_set<std::string>& names);

void AddAssigned(std::span<const Statement> statements, std::unordered_set<std::string>& names) {
  for (const Statement& statement : statements) {
    if (statement.target) {
      AddNames(*statement.target, names);
    }
    for (const Definition& nested : statement.definition) {
      names.insert(nested.name);
      AddAssigned(nested, names);
    }
    AddAssigned(statement.block, names);
    AddAssigned(statement.otherwise, names);
  }
}

void AddAssigned(const Definition& definition, std::unordered_set<std::string>& names) {
  for (const Parameter& parameter : definition.parameters) {
    names.insert(parameter.name);
  }
  AddAssigned(definition.body, names);
}

// Whether evaluating it computes nothing.
bool IsAtom(const Expression& code) {
  return code.form == Form::kName || IsConstant(code);
}

const Instance& ItemOf(const Instance& list, int64_t index, size_t offset) {
  const auto found =
      list.children.find(std::to_string(index < 0 ? index + std::ssize(list.children) : index));
  if (!list.is_list || found == list.children.end()) {
    FailAt(offset, "{} has no such item", Quote(list.path));
  }
  return *found->second;
}

class Expander {
 public:
  Expander(const Path& path, Allowance& allowance) : path_(path), allowance_(allowance) {}

  Definition Run(const Instance& root, const Definition& method) {
    AddAssigned(method, root_names_);
    for (const std::string& name : root_names_) {
      namer_.Reserve(name);
    }
    Frame frame{.self = &root, .keeps_names = true};
    Definition flat = Function(method, frame);
    if (conditions_ != std::min(path_.variant + 1, path_.conditions.size())) {
      FailAt(method.offset, "the conditions that choose a variant of this method may not change");
    }
    return flat;
  }

 private:
  // Counts one level of recursion.
  class Level {
   public:
    Level(Expander& expander, size_t offset) : depth_(expander.depth_) {
      expander.allowance_.Spend(1, offset);
      if (++depth_ > kDeepestExpansion) {
        FailAt(offset, "calls nest too deeply here");
      }
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  size_t OffsetOf(size_t offset) const { return frame_->call_site.value_or(offset); }

  void Emit(Statement statement) {
    statement.origin = frame_->self->path;
    allowance_.Spend(statement.origin.size() / sizeof(Expression), statement.offset);
    out_->push_back(std::move(statement));
  }

  Expression Fresh(std::string_view hint, size_t offset) {
    const std::string name = CleanName(JoinPath(frame_->self->path, hint), "value");
    return {Form::kName, offset, namer_.Claim(name)};
  }

  // Computes it now, and returns a variable that keeps the value.
  Expression Keep(Expression code, std::string_view hint) {
    Expression variable = Fresh(hint, code.offset);
    Emit(AssignmentOf(variable, std::move(code)));
    return variable;
  }

  // Makes `name` a variable of the flat code.
  Expression Own(const std::string& name, size_t offset) {
    const auto [own, added] = frame_->own.try_emplace(name, name);
    if (added && !frame_->keeps_names && name != "_") {
      own->second = Fresh(name, offset).text;
    }
    return (frame_->values[name] = {{Form::kName, offset, own->second}}).code;
  }

  // A method of the root, or a nested function, which stays a function.
  Definition Function(const Definition& definition, Frame& frame) {
    Frame* const caller = std::exchange(frame_, &frame);
    Definition flat{definition.name, definition.offset, definition.parameters};
    for (Parameter& parameter : flat.parameters) {
      parameter.name = Own(parameter.name, parameter.offset).text;
    }
    if (frame.outer == nullptr) {
      frame.values["self"] = {.module = frame.self};
    }
    std::vector<Statement>* const outer = std::exchange(out_, &flat.body);
    const int modes = std::exchange(modes_, 0);
    RunBlock(definition.body);
    flat.result = Code(definition.result);
    modes_ = modes;
    out_ = outer;
    frame_ = caller;
    return flat;
  }

  void RunBlock(std::span<const Statement> statements) {
    for (const Statement& statement : statements) {
      const Level level(*this, OffsetOf(statement.offset));
      switch (statement.kind) {
        case StatementKind::kSimple:
          RunSimple(statement);
          break;
        case StatementKind::kDefinition:
          Define(statement.definition[0]);
          break;
        case StatementKind::kWith:
          RunWith(statement);
          break;
        case StatementKind::kDelete:
          Emit({StatementKind::kDelete, statement.offset, Target(*statement.target)});
          break;
        case StatementKind::kFor:
          RunFor(statement);
          break;
        case StatementKind::kIf:
          RunBlock(Takes(*statement.value) ? statement.block : statement.otherwise);
      }
    }
  }

  void RunSimple(const Statement& statement) {
    const size_t offset = OffsetOf(statement.offset);
    if (!statement.value) {
      Emit({.offset = offset,
            .target = Target(*statement.target),
            .annotation = statement.annotation});
      return;
    }
    // These only check the module, which cannot have changed while it is read.
    if (statement.value->IsCallOf("check_unchanged") || statement.value->IsCallOf("check_mode")) {
      return;
    }
    Operand value = Evaluate(*statement.value);
    if (!statement.target) {
      if (value.module == nullptr && value.code.form == Form::kCall) {
        Emit({.offset = offset, .value = std::move(value.code)});
      } else if (statement.value->form != Form::kCall && statement.value->form != Form::kString) {
        FailAt(offset, "expected an assignment or a call");
      }
      return;
    }
    const Expression& target = *statement.target;
    const bool ends_function = target.IsName(kReturned) && modes_ == 0;
    if (target.form == Form::kName && (value.module != nullptr || ends_function)) {
      frame_->values[target.text] = std::move(value);
      return;
    }
    Assign(target, RequireCode(std::move(value), offset), statement.annotation);
  }

  void Assign(const Expression& target, Expression value,
              const std::optional<Expression>& annotation) {
    if (target.form != Form::kTuple || value.form != Form::kTuple ||
        target.items.size() != value.items.size()) {
      Statement assignment = AssignmentOf(Target(target), std::move(value));
      assignment.offset = OffsetOf(target.offset);
      assignment.annotation = annotation;
      Emit(std::move(assignment));
      return;
    }
    for (Expression& item : value.items) {
      item = Keep(std::move(item), "item");
    }
    for (size_t i = 0; i < value.items.size(); ++i) {
      Assign(target.items[i], std::move(value.items[i]), std::nullopt);
    }
  }

  Expression Target(const Expression& target) {
    const size_t offset = OffsetOf(target.offset);
    if (target.form == Form::kName) {
      return Own(target.text, offset);
    }
    if (target.form == Form::kTuple || target.form == Form::kList) {
      return {target.form, offset, "",
              MapTo<Expression>(target.items, [&](const auto& item) { return Target(item); })};
    }
    if (target.form != Form::kSubscript) {
      FailAt(offset, "only a variable, or a part of a tensor, may be assigned to");
    }
    return Code(target);
  }

  // A nested function sees the variables as they are when it is called, so they must be variables.
  void Define(const Definition& nested) {
    std::map<std::string, Expression> substituted;
    for (const auto& [name, value] : frame_->values) {
      if (value.module == nullptr && !frame_->own.contains(name)) {
        substituted[name] = value.code;
      }
    }
    allowance_.Spend(frame_->values.size(), nested.offset);
    for (auto& [name, code] : substituted) {
      Emit(AssignmentOf(Own(name, nested.offset), std::move(code)));
    }
    Frame frame{frame_->self, frame_, frame_->keeps_names, frame_->call_site};
    Definition flat = Function(nested, frame);
    flat.name = Own(nested.name, nested.offset).text;
    Emit({.kind = StatementKind::kDefinition, .offset = nested.offset, .definition = {flat}});
  }

  void RunWith(const Statement& statement) {
    Statement with{
        .kind = StatementKind::kWith, .offset = statement.offset, .value = Code(*statement.value)};
    std::vector<Statement>* const outer = std::exchange(out_, &with.block);
    ++modes_;
    RunBlock(statement.block);
    --modes_;
    out_ = outer;
    Emit(std::move(with));
  }

  void RunFor(const Statement& loop) {
    const Expression& sequence = *loop.value;
    const std::span<const Expression> targets = Items(*loop.target);
    const bool counts = sequence.IsCallOf("enumerate") && sequence.items.size() == 2;
    if (targets.size() != (counts ? 2 : 1) || targets[0].form != Form::kName ||
        targets.back().form != Form::kName) {
      FailAt(loop.offset, "expected a variable, or two for `enumerate`");
    }
    int64_t count = 0;
    for (Operand& item : Sequence(counts ? sequence.items[1] : sequence)) {
      frame_->values[targets[0].text] = {NumberOf(count++)};
      frame_->values[targets.back().text] = std::move(item);
      RunBlock(loop.block);
    }
  }

  // The modules in a list or in a slice of one, or else constants.
  std::vector<Operand> Sequence(const Expression& sequence) {
    const bool is_slice = sequence.form == Form::kSubscript && sequence.items.size() == 2 &&
                          sequence.items[1].form == Form::kSlice;
    const Operand whole = Evaluate(is_slice ? sequence.items[0] : sequence);
    const bool is_display = whole.code.form == Form::kList || whole.code.form == Form::kTuple;
    if (!is_slice && is_display && IsConstant(whole.code)) {
      return MapTo<Operand>(whole.code.items, [](const Expression& item) { return Operand{item}; });
    }
    if (whole.module == nullptr || !whole.module->is_list ||
        (is_slice && !sequence.items[1].items[2].IsName("None"))) {
      FailAt(sequence.offset, "a loop goes over a list of modules, a slice of one, or a range");
    }
    const int64_t count = std::ssize(whole.module->children);
    const auto bound = [&](size_t position, int64_t otherwise) {
      const Expression given = is_slice ? Code(sequence.items[1].items[position]) : NameOf("None");
      const int64_t index = given.IsName("None") ? otherwise : Integer(given);
      return std::clamp<int64_t>(index < 0 ? index + count : index, 0, count);
    };
    std::vector<Operand> items;
    for (int64_t i = bound(0, 0), end = bound(1, count); i < end; ++i) {
      allowance_.Spend(1, sequence.offset);
      items.push_back({.module = &ItemOf(*whole.module, i, sequence.offset)});
    }
    return items;
  }

  static int64_t Integer(const Expression& code) {
    const std::optional<int64_t> integer = ReadInteger(code);
    if (!integer) {
      FailAt(code.offset, "expected a constant integer");
    }
    return *integer;
  }

  bool Takes(const Expression& condition) {
    if (frame_->keeps_names && conditions_ < path_.conditions.size() &&
        TextOf(condition) == path_.conditions[conditions_]) {
      return conditions_++ == path_.variant;
    }
    const std::optional<bool> truth = TruthOf(Code(condition));
    if (!truth) {
      FailAt(OffsetOf(condition.offset),
             "a condition may depend only on `self.training` and on what `__init__` was given. To "
             "branch on a tensor, call run_cond");
    }
    return *truth;
  }

  static Expression RequireCode(Operand operand, size_t offset) {
    if (operand.module != nullptr) {
      FailAt(offset, "expected a tensor, a number or plain data, and not a module");
    }
    return std::move(operand.code);
  }

  Expression Code(const Expression& expression) {
    return RequireCode(Evaluate(expression), OffsetOf(expression.offset));
  }

  Operand Evaluate(const Expression& expression) {
    const size_t offset = OffsetOf(expression.offset);
    const Level level(*this, offset);
    const std::vector<Expression>& items = expression.items;
    if (expression.form == Form::kName) {
      return Lookup(expression.text, offset);
    }
    if (expression.form == Form::kComprehension) {
      FailAt(offset, "only `__init__` may have a comprehension");
    }
    if (expression.form == Form::kConditional || expression.text == "and" ||
        expression.text == "or") {
      if (std::optional<Operand> chosen = Choose(expression)) {
        return *std::move(chosen);
      }
    }
    const bool is_getattr = expression.IsCallOf("getattr") && items.size() == 3;
    Operand first = items.empty() ? Operand() : Evaluate(items[is_getattr ? 1 : 0]);
    if (first.module != nullptr && (is_getattr || expression.form == Form::kMember)) {
      return MemberOf(*first.module, is_getattr ? Code(items[2]).text : expression.text, offset);
    }
    if (first.module != nullptr && expression.form == Form::kSubscript && items.size() == 2) {
      const Expression key = Code(items[1]);
      return key.form == Form::kString
                 ? MemberOf(*first.module, key.text, offset)
                 : Operand{.module = &ItemOf(*first.module, Integer(key), offset)};
    }
    Expression code{expression.form, offset, expression.text, {}, expression.bytes};
    const bool calls_module = first.module != nullptr && expression.form == Form::kCall;
    if (is_getattr) {
      code.items = {items[0]};
    }
    if (!items.empty()) {
      code.items.push_back(calls_module ? Expression() : RequireCode(first, offset));
    }
    AddItems(std::span(items).subspan(code.items.size()), code);
    code = Fold(std::move(code), allowance_);
    return {calls_module ? Call(*first.module, first.method, std::move(code)) : std::move(code)};
  }

  // Python evaluates just one of the choices, so none that is left in the code may call a module.
  std::optional<Operand> Choose(const Expression& choice) {
    const bool is_conditional = choice.form == Form::kConditional;
    if (!is_conditional && choice.form != Form::kOperation) {
      return std::nullopt;
    }
    const size_t statements = out_->size();
    Expression code{choice.form, OffsetOf(choice.offset), choice.text, choice.items};
    const Expression condition = Code(choice.items[is_conditional ? 1 : 0]);
    if (const std::optional<bool> truth = TruthOf(condition)) {
      if (is_conditional) {
        return Evaluate(choice.items[*truth ? 0 : 2]);
      }
      return *truth == (choice.text == "or") ? Operand{condition} : Evaluate(choice.items[1]);
    }
    for (size_t i = 0; i < code.items.size(); ++i) {
      code.items[i] = i == (is_conditional ? 1 : 0) ? condition : Code(choice.items[i]);
    }
    if (out_->size() != statements) {
      FailAt(code.offset, "whether a module is called may depend only on constants");
    }
    return Operand{std::move(code)};
  }

  // An inlined call becomes statements. What Python evaluates before it must then come before
  // those.
  void AddItems(std::span<const Expression> items, Expression& code) {
    size_t settled = 0;
    for (const Expression& item : items) {
      std::vector<Statement> inlined;
      std::vector<Statement>* const outer = std::exchange(out_, &inlined);
      Expression added = Code(item);
      out_ = outer;
      for (; !inlined.empty() && settled < code.items.size(); ++settled) {
        Settle(code.items[settled]);
      }
      std::ranges::move(inlined, std::back_inserter(*out_));
      code.items.push_back(std::move(added));
    }
  }

  void Settle(Expression& code) {
    const bool computes = code.form == Form::kCall || code.form == Form::kOperation ||
                          code.form == Form::kNegation || code.form == Form::kSubscript;
    if (computes && !IsConstant(code)) {
      code = Keep(std::move(code), "value");
      return;
    }
    for (Expression& item : code.items) {
      Settle(item);
    }
  }

  Operand Lookup(const std::string& name, size_t offset) {
    for (const Frame* frame = frame_; frame != nullptr; frame = frame->outer) {
      if (const auto found = frame->values.find(name); found != frame->values.end()) {
        return {allowance_.Copy(found->second.code, offset), found->second.module,
                found->second.method};
      }
    }
    if (!frame_->keeps_names && root_names_.contains(name)) {
      FailAt(offset, "`{}` is not a variable here", name);
    }
    return {{Form::kName, offset, name}};
  }

  Operand MemberOf(const Instance& owner, const std::string& name, size_t offset) {
    if (const auto child = owner.children.find(name); child != owner.children.end()) {
      return {.module = child->second.get()};
    }
    if (owner.tensors.contains(name)) {
      return {allowance_.Copy(PathFromSelf(JoinPath(owner.path, name)), offset)};
    }
    if (const auto found = owner.attributes.find(name); found != owner.attributes.end()) {
      return {allowance_.Copy(found->second, offset)};
    }
    if (name == "training") {
      return {{Form::kName, offset, path_.is_training(owner.path) ? "True" : "False"}};
    }
    const Definition* method =
        owner.definition != nullptr ? FindMethod(*owner.definition, name) : nullptr;
    if (method == nullptr || name == "__init__") {
      FailAt(offset, "`__init__` gives this module no member called {}", Quote(name));
    }
    return {.module = &owner, .method = method};
  }

  Expression Call(const Instance& module, const Definition* method, Expression call) {
    for (Expression& argument : std::span(call.items).subspan(1)) {
      Expression& value = argument.form == Form::kKeyword ? argument.items[0] : argument;
      value = IsAtom(value) ? std::move(value) : Keep(std::move(value), "value");
    }
    if (method == nullptr && module.definition != nullptr) {
      method = FindMethod(*module.definition, "forward");
    }
    if (method != nullptr) {
      return Inline(module, *method, call);
    }
    if (!module.is_list || module.standard_name == "ModuleList" || call.items.size() != 2) {
      FailAt(call.offset, "this module has no `forward` that takes these arguments");
    }
    const Level level(*this, call.offset);
    for (int64_t i = 0; i < std::ssize(module.children); ++i) {
      call.items[1] = Call(ItemOf(module, i, call.offset), nullptr, call);
    }
    return call.items[1];
  }

  Expression Inline(const Instance& module, const Definition& method, const Expression& call) {
    Frame frame{.self = &module};
    frame.call_site = module.standard_name.empty() ? std::nullopt : std::optional(call.offset);
    for (auto& [name, value] : BindArguments(method, call)) {
      frame.values[name] = {std::move(value)};
    }
    frame.values["self"] = {.module = &module};
    Frame* const caller = std::exchange(frame_, &frame);
    const int modes = std::exchange(modes_, 0);
    RunBlock(method.body);
    Expression result = Code(method.result);
    for (Expression& item : result.form == Form::kTuple ? result.items : std::span(&result, 1)) {
      item = IsAtom(item) ? std::move(item) : Keep(std::move(item), "");
    }
    modes_ = modes;
    frame_ = caller;
    return allowance_.Copy(result, call.offset);
  }

  const Path& path_;
  Allowance& allowance_;
  Namer namer_;
  std::unordered_set<std::string> root_names_;
  Frame* frame_ = nullptr;
  std::vector<Statement>* out_ = nullptr;
  size_t conditions_ = 0;  // How many of the path's have been met.
  int modes_ = 0;          // The `with` blocks that are open in this function.
  int depth_ = 0;
};

}  // namespace

Definition Expand(const Instance& root, const Definition& method, const Path& path,
                  Allowance& allowance) {
  if (method.parameters.empty() || method.parameters[0].name != "self") {
    FailAt(method.offset, "the first parameter of {} must be `self`", method.name);
  }
  return Expander(path, allowance).Run(root, method);
}

Expression PathFromSelf(std::string_view path) {
  Expression code = NameOf("self");
  for (const std::string_view part : Split(path, '.')) {
    const std::string name(part);
    code = IsIndex(part) && !code.IsName("self")
               ? Expression{Form::kSubscript, 0, "", {std::move(code), {Form::kNumber, 0, name}}}
               : AttributeOf(std::move(code), name);
  }
  return code;
}

}  // namespace gconv::readable::tree
