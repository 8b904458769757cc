#include "converters/readable/aten/interpreter.h"

#include <algorithm>
#include <utility>

#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/prologue.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

bool IsSequence(const Expression& target) {
  return target.form == Form::kTuple || target.form == Form::kList;
}

void AddTargets(const Expression& target, Environment& environment) {
  if (target.form == Form::kName) {
    environment.variables.try_emplace(target.text);
  } else if (IsSequence(target)) {
    std::ranges::for_each(target.items, [&](auto& item) { AddTargets(item, environment); });
  }
}

void AddVariables(std::span<const Statement> statements, Environment& environment) {
  for (const Statement& statement : statements) {
    if (statement.target) {
      AddTargets(*statement.target, environment);
    }
    for (const Definition& nested : statement.definition) {
      environment.variables.try_emplace(nested.name);
    }
    AddVariables(statement.block, environment);
  }
}

// The first variable that a statement assigns to, or "".
std::string FirstVariable(const Statement& statement) {
  if (!statement.target) {
    return "";
  }
  const std::span<const Expression> targets = Items(*statement.target);
  const auto first = std::ranges::find_if(targets, [](auto& each) { return !each.IsName("_"); });
  return first == targets.end() ? "" : first->text;
}

}  // namespace

Interpreter::Interpreter(IrBuilder& builder, WeightsReader& weights, MemoryBudget& budget,
                         std::map<std::string, ir::ValueId> aliases)
    : builder_(builder),
      operations_(builder),
      weights_(weights),
      budget_(budget),
      substitutes_(weights),
      aliases_(std::move(aliases)) {}

void Interpreter::Run(const Class& model, const Definition& forward) {
  model_ = &model;
  Prologue prologue = ReadPrologue(forward, builder_, weights_, budget_);
  Environment environment;
  environment.variables["self"] = Member{"", &model};
  for (auto& [variable, tree] : prologue.variables) {
    environment.variables[variable] = std::move(tree);
  }
  ir::Datum result = RunBody(forward, prologue.length, environment);
  ir::ForEachLeaf<ir::GraphId>(result, [&](ir::GraphId) {
    FailAt(forward.result.offset, "`forward` cannot return a function");
  });
  ir::ForEachLeaf<ir::ValueId>(result, [&](ir::ValueId& id) {
    builder_.AddResult(id);
    id = builder_.function().body().results.back().value;
  });
  builder_.function().signature = {std::move(prologue.parameters), std::move(result)};
}

ir::Datum Interpreter::RunBody(const Definition& definition, size_t skipped,
                               Environment& environment) {
  if (++depth_ > ir::kMaxNesting) {
    FailAt(definition.offset, "regions nest more than {} deep", ir::kMaxNesting);
  }
  AddVariables(definition.body, environment);
  Environment* const outer = std::exchange(environment_, &environment);
  auto outer_declared = std::exchange(declared_, {});
  const size_t open_calls = open_calls_.size();
  const std::string origin = builder_.origin();
  RunBlock(std::span(definition.body).subspan(skipped));
  builder_.set_origin(origin);
  ir::Datum result = Data(definition.result);
  RequireLeft(open_calls, true);
  declared_ = std::move(outer_declared);
  environment_ = outer;
  --depth_;
  return result;
}

void Interpreter::RunBlock(std::span<const Statement> statements) {
  for (const Statement& statement : statements) {
    if (!in_wrapper_) {
      builder_.set_origin(statement.origin);
    }
    switch (statement.kind) {
      case Statement::Kind::kFor:
      case Statement::Kind::kIf:
        FailAt(statement.offset, "flat code has no `for` or `if`");
      case Statement::Kind::kDefinition:
        environment_->variables[statement.definition[0].name] =
            Closure{statement.definition.data(), environment_};
        break;
      case Statement::Kind::kWith:
        RunWith(statement);
        break;
      case Statement::Kind::kDelete:
        Delete(*statement.target);
        break;
      case Statement::Kind::kSimple:
        RunAssignment(statement);
    }
  }
}

void Interpreter::RunAssignment(const Statement& statement) {
  if (statement.annotation) {
    if (statement.target->form != Form::kName) {
      FailAt(statement.offset, "only a variable may have a type");
    }
    declared_[statement.target->text] = &*statement.annotation;
  }
  if (!statement.value) {
    return;
  }
  const std::optional<NodeRef> before = builder_.LastNode();
  Object object = Evaluate(*statement.value);
  if (const std::optional<NodeRef> last = builder_.LastNode();
      last && last != before && !in_wrapper_ && !IsWithBlock(builder_.node(*last))) {
    const std::string variable = FirstVariable(statement);
    ApplyRecord(*last, weights_.Take(subject::kNode,
                                     variable.empty() ? Format("call.{}", nameless_++) : variable));
  }
  if (statement.target) {
    Assign(*statement.target, std::move(object));
  } else if (statement.value->form != Form::kCall && statement.value->form != Form::kString) {
    FailAt(statement.offset, "expected an assignment or a call");
  }
}

void Interpreter::ApplyRecord(NodeRef at, const Record& record) {
  ir::Node& node = builder_.node(at);
  node.name = record.Get("name");
  node.module_path = node.module_path.empty() ? record.Get("module") : node.module_path;
  node.source = record.Get("source");
  node.notes = record.GetNotes();
}

void Interpreter::Assign(const Expression& target, Object object) {
  if (IsSequence(target)) {
    Unpack(target, object);
  } else if (target.form == Form::kName && !IsKeyword(target.text == "return" ? "" : target.text)) {
    AssignVariable(target, std::move(object));
  } else if (const ir::Datum whole =
                 target.form == Form::kSubscript ? Data(target.items[0]) : ir::Datum();
             operations_.IsTensor(whole)) {
    const ir::Datum value = ToDatum(object, target.offset);
    operations_.SetItem(*whole.As<ir::ValueId>(), ReadIndex(target), value, target.offset);
  } else {
    FailAt(target.offset, "only a variable, or a part of a tensor, may be assigned to");
  }
}

void Interpreter::AssignVariable(const Expression& name, Object object) {
  const auto declared = declared_.extract(name.text);
  const Expression* annotation = declared ? declared.mapped() : nullptr;
  if (const auto* results = std::get_if<Results>(&object)) {
    const bool single =
        results->returns == Returns::kTensor || results->returns == Returns::kNumber;
    if (name.IsName("_")) {
      builder_.node(results->node).outputs.resize(results->returns == Returns::kNone ? 0 : 1);
    } else if (single || (results->returns == Returns::kUnknown && annotation != nullptr)) {
      object = ToDatum(object, name.offset);
    }
  }
  if (auto alias = std::holds_alternative<Member>(object) ? aliases_.extract(name.text)
                                                          : decltype(aliases_)::node_type()) {
    object = ir::Datum(alias.mapped());
  }
  const auto* datum = std::get_if<ir::Datum>(&object);
  if (const auto* id = datum != nullptr ? datum->As<ir::ValueId>() : nullptr;
      id != nullptr && builder_.IsAnonymous(*id) && !in_wrapper_ && !name.IsName("return")) {
    const Record record = weights_.Take(subject::kValue, name.text);
    builder_.Declare(*id, name.text, record, DeclaredType(annotation, record));
  }
  environment_->variables[name.text] = name.IsName("_") ? Object() : std::move(object);
}

void Interpreter::Unpack(const Expression& targets, const Object& object) {
  const size_t count = targets.items.size();
  const auto* results = std::get_if<Results>(&object);
  const bool several = results != nullptr && (results->returns == Returns::kList ||
                                              results->returns == Returns::kUnknown);
  const bool is_tuple = results != nullptr && results->returns == Returns::kTuple;
  std::vector<Object> items;
  if (several || is_tuple) {
    const Overload* overload = FindOverload(builder_.node(results->node).op);
    if (is_tuple && overload->fields.size() != count) {
      FailAt(targets.offset, "there are {} variables for {} results of {}", count,
             overload->fields.size(), ToString(builder_.node(results->node).op));
    }
    auto& outputs = builder_.node(results->node).outputs;
    outputs.resize(std::max(outputs.size(), count));
  }
  if (several || is_tuple || std::holds_alternative<Sizes>(object)) {
    for (size_t i = 0; i < count; ++i) {
      const auto position = static_cast<int64_t>(i);
      items.push_back(targets.items[i].IsName("_") ? Object()
                                                   : ItemOf(object, position, targets.offset));
    }
  } else {
    const ir::Datum whole = ToDatum(object, targets.offset);
    const auto* sequence = whole.As<ir::Collection>();
    if (sequence == nullptr || sequence->items.size() != count ||
        sequence->kind == ir::CollectionKind::kDict || sequence->kind == ir::CollectionKind::kSet) {
      FailAt(targets.offset, "expected a list or a tuple of {} items to unpack", count);
    }
    items.assign(sequence->items.begin(), sequence->items.end());
  }
  for (size_t i = 0; i < count; ++i) {
    Assign(targets.items[i], std::move(items[i]));
  }
}

void Interpreter::Delete(const Expression& target) {
  for (const Expression& name : Items(target)) {
    if (name.form != Form::kName) {
      FailAt(name.offset, "only a variable may be deleted");
    }
    environment_->variables[name.text] = Unbound();
  }
}

}  // namespace gconv::readable::aten
