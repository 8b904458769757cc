#include "converters/readable/tree/methods.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::tree {
namespace {

using Statements = std::vector<Statement>;

struct Body {
  Definition definition;
  std::optional<bool> mode;  // The `training` that it is for, unless it is for both.
  std::vector<Call*> calls;
};

std::string HeaderText(const Definition& definition) {
  return DefinitionLines({.parameters = definition.parameters}, 0);
}

Statement IfOf(Expression condition, Statements block, Statements otherwise) {
  return {.kind = Statement::Kind::kIf,
          .value = std::move(condition),
          .block = std::move(block),
          .otherwise = std::move(otherwise)};
}

Statement IfTraining(std::span<const Statement> training, std::span<const Statement> evaluating) {
  const Expression flag = AttributeOf(NameOf("self"), "training");
  if (training.empty()) {
    return IfOf({Form::kOperation, 0, "not", {flag}}, {evaluating.begin(), evaluating.end()}, {});
  }
  return IfOf(flag, {training.begin(), training.end()}, {evaluating.begin(), evaluating.end()});
}

// Puts only the statements that differ under `if self.training`.
Statements MergeModes(std::span<const Statement> training, std::span<const Statement> evaluating) {
  const auto is_same = [](const Statement& a, const Statement& b) {
    return StatementLines({&a, 1}, 0) == StatementLines({&b, 1}, 0);
  };
  Statements merged;
  while (!training.empty() || !evaluating.empty()) {
    if (!training.empty() && !evaluating.empty() && is_same(training[0], evaluating[0])) {
      merged.push_back(training[0]);
      training = training.subspan(1);
      evaluating = evaluating.subspan(1);
      continue;
    }
    // What is left is lined up by its end, up to the first statement that is the same.
    size_t rest = std::min(training.size(), evaluating.size());
    while (rest > 0 && !is_same(training.last(rest)[0], evaluating.last(rest)[0])) {
      --rest;
    }
    merged.push_back(IfTraining(training.first(training.size() - rest),
                                evaluating.first(evaluating.size() - rest)));
    training = training.last(rest);
    evaluating = evaluating.last(rest);
  }
  return merged;
}

// Joins each body that is for one mode with the first like it for the other. The rest check theirs.
void JoinModes(std::vector<Body>& bodies) {
  for (auto body = bodies.begin(); body != bodies.end(); ++body) {
    if (!body->mode) {
      continue;
    }
    Statements& own = body->definition.body;
    const auto other = std::find_if(body + 1, bodies.end(), [&](const Body& each) {
      return each.mode == !*body->mode && each.definition.name == body->definition.name &&
             HeaderText(each.definition) == HeaderText(body->definition);
    });
    if (other == bodies.end()) {
      const Expression flag{
          Form::kKeyword, 0, "training", {NameOf(*body->mode ? "True" : "False")}};
      own.insert(own.begin(), {.value = CallOf(NameOf("check_mode"), {NameOf("self"), flag})});
      continue;
    }
    own = *body->mode ? MergeModes(own, other->definition.body)
                      : MergeModes(other->definition.body, own);
    body->calls.insert(body->calls.end(), other->calls.begin(), other->calls.end());
    bodies.erase(other);
  }
}

// Annotations that the variants of a method disagree on are left to their checks.
void AgreeOnAnnotations(std::span<Body> bodies) {
  std::map<std::pair<std::string, std::string>, std::optional<Expression>> agreed;
  for (const bool writes : {false, true}) {
    for (Body& body : bodies) {
      for (Parameter& parameter : body.definition.parameters) {
        auto& annotation =
            agreed.try_emplace({body.definition.name, parameter.name}, parameter.annotation)
                .first->second;
        annotation = annotation == parameter.annotation ? annotation : std::nullopt;
        parameter.annotation = writes ? annotation : parameter.annotation;
      }
    }
  }
}

}  // namespace

void WriteChildMethods(Module& module, std::span<Call* const> calls, ModuleTree& modules,
                       const IsReserved& is_reserved) {
  std::vector<Body> bodies;
  std::map<std::string, size_t> positions;
  for (Call* call : calls) {
    std::optional<bool> mode;
    if (module.reads_mode && call->variant->mode) {
      mode = call->variant->is_training(call->path);
    }
    Definition definition = BodyOf(*call, modules, is_reserved);
    const auto [position, added] = positions.emplace(DefinitionLines(definition, 0), bodies.size());
    Body& body =
        added ? bodies.emplace_back(Body{std::move(definition), mode}) : bodies[position->second];
    body.mode = body.mode == mode ? mode : std::nullopt;
    body.calls.push_back(call);
  }
  JoinModes(bodies);

  Namer namer;
  for (const std::string& name : module.order) {
    namer.Reserve(name);
  }
  for (Body& body : bodies) {
    body.definition.name = namer.Claim("forward");
    for (Call* call : body.calls) {
      call->method = body.definition.name;
    }
    module.methods.push_back(std::move(body.definition));
  }
}

void WriteRootMethods(std::span<const Call> calls, ModuleTree& modules,
                      const IsReserved& is_reserved) {
  std::vector<Body> bodies = MapTo<Body>(calls, [&](const Call& call) {
    return Body{BodyOf(call, modules, is_reserved), call.variant->mode};
  });
  AgreeOnAnnotations(bodies);
  for (size_t i = bodies.size(); i-- > 0;) {
    if (const std::optional<Expression>& condition = calls[i].variant->condition) {
      if (HeaderText(bodies[i].definition) != HeaderText(bodies[i + 1].definition)) {
        Fail(ErrorCode::kUnsupported, "the variants of a method have different parameters");
      }
      Statements& own = bodies[i].definition.body;
      own = {IfOf(*condition, std::move(own), std::move(bodies[i + 1].definition.body))};
      bodies[i].mode = bodies[i].mode ? bodies[i].mode : bodies[i + 1].mode;
      bodies.erase(bodies.begin() + static_cast<std::ptrdiff_t>(i) + 1);
    }
  }
  JoinModes(bodies);
  for (Body& body : bodies) {
    modules.root().methods.push_back(std::move(body.definition));
  }
}

}  // namespace gconv::readable::tree
