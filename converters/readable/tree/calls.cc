#include "converters/readable/tree/calls.h"

#include <algorithm>
#include <unordered_set>

#include "converters/readable/syntax/names.h"
#include "converters/readable/tree/instances.h"

namespace gconv::readable::tree {
namespace {

// A block belongs to the module that all of its steps are in.
std::string OriginOf(const Step& step) {
  std::string origin = step.block.empty() ? step.statement.origin : OriginOf(step.block[0]);
  for (const Step& inner : step.block) {
    origin = &inner == step.block.data() ? origin : CommonPath(origin, OriginOf(inner));
  }
  return origin;
}

const CallStart* FindStart(const Step& step, const std::string& path) {
  const auto found = std::ranges::find(step.starts, path, &CallStart::path);
  if (found != step.starts.end()) {
    return &*found;
  }
  return step.block.empty() ? nullptr : FindStart(step.block[0], path);
}

class CallFinder {
 public:
  explicit CallFinder(const Variant& variant)
      : variant_(variant), first_(variant.variables.size()), last_(variant.variables.size()) {}

  Call Run(Module& root) {
    mentions_.emplace_back();  // The inputs and weights come before any step.
    Count(variant_.steps);
    ForEachVariable(variant_.result, [&](auto&, size_t number) { last_[number] = SIZE_MAX; });
    Call call{&variant_, &root};
    call.items = Group(variant_.steps, call);
    return call;
  }

 private:
  void Count(std::span<const Step> steps) {
    for (const Step& step : steps) {
      std::vector<size_t>& mentioned = mentions_.emplace_back();
      const auto mention = [&](size_t number) {
        const Variable& variable = variant_.variables[number];
        const bool is_new = first_[number] == 0 && !variable.is_input && variable.paths.empty();
        last_[number] = mentions_.size() - 1;
        first_[number] = is_new ? last_[number] : first_[number];
        mentioned.push_back(number);
      };
      ForEachPart(step.statement, [&](const Expression& part) {
        ForEachVariable(part, [&](auto&, size_t number) { mention(number); });
      });
      Count(step.block);
    }
  }

  // The first module below the caller that is called to get to the step. Its module may be null.
  static Call CalleeOf(const Step& step, const Call& caller) {
    const std::string origin = OriginOf(step);
    Call callee{caller.variant, caller.module, caller.path};
    for (const std::string_view name : Split(PathWithin(caller.path, origin).value_or(""), '.')) {
      const auto child = callee.module->children.find(name);
      if (child == callee.module->children.end() ||
          (child->second->kind == Module::Kind::kLayer && !step.block.empty())) {
        break;
      }
      callee.module = child->second;
      callee.path = JoinPath(callee.path, name);
      if (!callee.module->is_inlined) {
        return callee;
      }
    }
    return {};
  }

  std::vector<Item> Group(std::span<const Step> steps, const Call& caller) {
    std::vector<Item> items;
    for (size_t i = 0, end = 1; i < steps.size(); i = end++) {
      Call callee = CalleeOf(steps[i], caller);
      if (callee.module == nullptr) {
        ++position_;
        items.push_back({&steps[i], Group(steps[i].block, caller)});
        continue;
      }
      while (end < steps.size() && CalleeOf(steps[end], caller).path == callee.path &&
             FindStart(steps[end], callee.path) == nullptr) {
        ++end;
      }
      const size_t begin = position_;
      callee.items = Group(steps.subspan(i, end - i), callee);
      FindInterface(begin, FindStart(steps[i], callee.path), callee);
      items.push_back({.call = std::make_unique<Call>(std::move(callee))});
    }
    return items;
  }

  void FindInterface(size_t begin, const CallStart* start, Call& call) const {
    std::unordered_set<size_t> seen;
    for (size_t position = begin; position < position_; ++position) {
      for (const size_t number : mentions_[position]) {
        const auto is_own = [&](const auto& path) {
          return PathWithin(call.path, path).has_value();
        };
        if (!seen.insert(number).second ||
            std::ranges::any_of(variant_.variables[number].paths, is_own)) {
          continue;
        }
        if (first_[number] < begin) {
          call.arguments.push_back({number});
        } else if (last_[number] >= position_) {
          call.results.push_back(number);
        }
      }
    }
    // Those that the model's own call had come first.
    auto named = call.arguments.begin();
    for (const Argument& given : start != nullptr ? start->arguments : std::vector<Argument>()) {
      const auto found =
          std::ranges::find(named, call.arguments.end(), given.variable, &Argument::variable);
      if (found != call.arguments.end()) {
        std::rotate(named, found, found + 1);
        *named++ = given;
      }
    }
  }

  const Variant& variant_;
  std::vector<std::vector<size_t>> mentions_;  // By the position of a step.
  std::vector<size_t> first_;                  // By variable: where it is assigned,
  std::vector<size_t> last_;                   // and where it is last read.
  size_t position_ = 1;
};

}  // namespace

Call FindCalls(const Variant& variant, Module& root) {
  return CallFinder(variant).Run(root);
}

void ListCalls(std::vector<Item>& items, std::map<size_t, std::vector<Call*>>& calls) {
  for (Item& item : items) {
    if (item.call) {
      calls[item.call->module->id].push_back(item.call.get());
    }
    ListCalls(item.call ? item.call->items : item.block, calls);
  }
}

bool IsChain(const Call& call) {
  if (call.arguments.size() != 1 || call.items.size() != call.module->order.size()) {
    return false;
  }
  size_t value = call.arguments[0].variable;
  for (size_t i = 0; i < call.items.size(); ++i) {
    const Call* inner = call.items[i].call.get();
    if (inner == nullptr || inner->path != JoinPath(call.path, call.module->order[i]) ||
        inner->method != "forward" || inner->arguments.size() != 1 ||
        inner->arguments[0].variable != value || inner->results.size() != 1) {
      return false;
    }
    value = inner->results[0];
  }
  return call.results == std::vector{value};
}

}  // namespace gconv::readable::tree
