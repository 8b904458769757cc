#include "converters/readable/aten/interpreter.h"

#include <algorithm>
#include <utility>

#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/prologue.h"
#include "converters/readable/file/idioms.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

using Kind = Statement::Kind;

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

Interpreter::Interpreter(Assembler& assembler, WeightsReader& weights, Budget budget,
                         std::map<std::string, ir::ValueId> aliases)
    : assembler_(assembler),
      operations_(assembler),
      weights_(weights),
      budget_(budget),
      stand_ins_(weights),
      aliases_(std::move(aliases)) {}

void Interpreter::Run(const Class& model, const Definition& forward) {
  model_ = &model;
  Prologue prologue = ReadPrologue(forward, assembler_, weights_, budget_);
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
    assembler_.AddResult(id);
    id = assembler_.function().body().results.back().value;
  });
  assembler_.function().signature = {std::move(prologue.parameters), std::move(result)};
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
  RunBlock(std::span(definition.body).subspan(skipped));
  ir::Datum result = Data(definition.result);
  RequireLeft(open_calls, true);
  declared_ = std::move(outer_declared);
  environment_ = outer;
  --depth_;
  return result;
}

void Interpreter::RunBlock(std::span<const Statement> statements) {
  for (const Statement& statement : statements) {
    switch (statement.kind) {
      case Kind::kDefinition:
        environment_->variables[statement.definition[0].name] =
            Closure{statement.definition.data(), environment_};
        break;
      case Kind::kWith:
        RunWith(statement);
        break;
      case Kind::kDelete:
        Delete(*statement.target);
        break;
      case Kind::kSimple:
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
  const std::optional<NodeRef> before = assembler_.LastNode();
  Term term = Evaluate(*statement.value);
  if (const std::optional<NodeRef> last = assembler_.LastNode();
      last && last != before && !in_wrapper_ && !IsWithBlock(assembler_.node(*last))) {
    const std::string variable = FirstVariable(statement);
    ApplyRecord(*last, weights_.Take(subject::kNode,
                                     variable.empty() ? Format("call.{}", nameless_++) : variable));
  }
  if (statement.target) {
    Assign(*statement.target, std::move(term));
  } else if (statement.value->form != Form::kCall && statement.value->form != Form::kString) {
    FailAt(statement.offset, "expected an assignment or a call");
  }
}

void Interpreter::ApplyRecord(NodeRef at, const Record& record) {
  ir::Node& node = assembler_.node(at);
  node.name = record.Get("name");
  node.module_path = record.Get("module");
  node.source = record.Get("source");
  node.notes = record.GetNotes();
}

void Interpreter::Assign(const Expression& target, Term term) {
  if (IsSequence(target)) {
    Unpack(target, term);
  } else if (target.form == Form::kName && !IsKeyword(target.text == "return" ? "" : target.text)) {
    AssignVariable(target, std::move(term));
  } else if (const ir::Datum whole =
                 target.form == Form::kSubscript ? Data(target.items[0]) : ir::Datum();
             operations_.IsTensor(whole)) {
    const ir::Datum value = ToDatum(term, target.offset);
    operations_.SetItem(*whole.As<ir::ValueId>(), ReadIndex(target), value, target.offset);
  } else {
    FailAt(target.offset, "only a variable, or a part of a tensor, may be assigned to");
  }
}

void Interpreter::AssignVariable(const Expression& name, Term term) {
  const auto declared = declared_.extract(name.text);
  const Expression* annotation = declared ? declared.mapped() : nullptr;
  if (const auto* results = std::get_if<Results>(&term)) {
    const bool single =
        results->returns == Returns::kTensor || results->returns == Returns::kNumber;
    if (name.IsName("_")) {
      assembler_.node(results->node).outputs.resize(results->returns == Returns::kNone ? 0 : 1);
    } else if (single || (results->returns == Returns::kUnknown && annotation != nullptr)) {
      term = ToDatum(term, name.offset);
    }
  }
  if (auto alias = std::holds_alternative<Member>(term) ? aliases_.extract(name.text)
                                                        : decltype(aliases_)::node_type()) {
    term = ir::Datum(alias.mapped());
  }
  const auto* datum = std::get_if<ir::Datum>(&term);
  if (const auto* id = datum != nullptr ? datum->As<ir::ValueId>() : nullptr;
      id != nullptr && assembler_.IsAnonymous(*id) && !in_wrapper_ && !name.IsName("return")) {
    const Record record = weights_.Take(subject::kValue, name.text);
    assembler_.Declare(*id, name.text, record, DeclaredType(annotation, record));
  }
  environment_->variables[name.text] = name.IsName("_") ? Term() : std::move(term);
}

void Interpreter::Unpack(const Expression& targets, const Term& term) {
  const size_t count = targets.items.size();
  const auto* results = std::get_if<Results>(&term);
  const bool several = results != nullptr && (results->returns == Returns::kList ||
                                              results->returns == Returns::kUnknown);
  const bool is_tuple = results != nullptr && results->returns == Returns::kTuple;
  std::vector<Term> items;
  if (several || is_tuple) {
    const Overload* overload = FindOverload(assembler_.node(results->node).op);
    if (is_tuple && overload->fields.size() != count) {
      FailAt(targets.offset, "there are {} variables for {} results", count,
             overload->fields.size());
    }
    auto& outputs = assembler_.node(results->node).outputs;
    outputs.resize(std::max(outputs.size(), count));
  }
  if (several || is_tuple || std::holds_alternative<Sizes>(term)) {
    for (size_t i = 0; i < count; ++i) {
      const auto position = static_cast<int64_t>(i);
      items.push_back(targets.items[i].IsName("_") ? Term()
                                                   : ItemOf(term, position, targets.offset));
    }
  } else {
    const ir::Datum whole = ToDatum(term, targets.offset);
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
