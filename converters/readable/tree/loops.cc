#include "converters/readable/tree/loops.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/ranges.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/flat_code.h"

namespace gconv::readable::tree {
namespace {

// Fewer items than this are written out, unless they are a whole list.
constexpr size_t kShortestPartialLoop = 3;

bool IsListItem(const Expression& code) {
  return code.form == Form::kSubscript && code.text == kListItem;
}

size_t IndexOf(const Expression& item) {
  return std::stoul(item.items[1].text);
}

// Calls `visit` on the outermost of those that pick a module from a list.
template <typename Tree, typename Visit>
void ForEachListItem(Tree& code, const Visit& visit) {
  if (IsListItem(code)) {
    visit(code);
    return;
  }
  for (auto& item : code.items) {
    ForEachListItem(item, visit);
  }
}

// The statement, whichever variables and items it is about.
std::string PatternOf(Statement statement) {
  ForEachPart(statement, [](Expression& part) {
    ForEachVariable(part, [](Expression& variable, size_t) { variable.text = "_"; });
    ForEachListItem(part, [](Expression& item) { item.items[1].text = "_"; });
  });
  return StatementLines({&statement, 1}, 0);
}

class IterationFinder {
 public:
  explicit IterationFinder(std::vector<Statement>& statements)
      : statements_(statements), items_(statements.size()) {
    for (size_t i = 0; i < statements.size(); ++i) {
      if (statements[i].kind != Statement::Kind::kSimple) {
        continue;
      }
      ForEachListItem(*statements[i].value, [&](const Expression& item) {
        if (!items_[i] && first_uses_.emplace(std::pair(item.offset, IndexOf(item)), i).second) {
          items_[i] = item;
        }
      });
    }
  }

  std::vector<Statement> Run() {
    for (size_t i = 0; i < statements_.size(); i = std::max(i + 1, taken_)) {
      if (items_[i]) {
        MarkFrom(i);
      }
    }
    TakeUpTo(statements_.size(), marked_);
    return std::move(marked_);
  }

 private:
  // Where the item after that of statement `i` is first used, or 0.
  size_t Next(size_t i) const {
    const auto found = first_uses_.find({items_[i]->offset, IndexOf(*items_[i]) + 1});
    return found == first_uses_.end() ? 0 : found->second;
  }

  void MarkFrom(size_t first) {
    if (Next(first) <= first) {
      return;
    }
    const size_t period = Next(first) - first;
    size_t last = first;
    while (Next(last) == last + period) {
      last += period;
    }
    // What follows the last item as it does the others ends an iteration, and the rest starts one.
    size_t ending = 0;
    while (ending < period && last + ending < statements_.size() &&
           PatternOf(statements_[last + ending]) ==
               PatternOf(statements_[last + ending - period])) {
      ++ending;
    }
    const size_t lead = period - ending;
    if (ending == 0 || first < taken_ + lead) {
      return;
    }
    TakeUpTo(first - lead, marked_);
    for (size_t i = first; i <= last; i += period) {
      marked_.push_back({.kind = Statement::Kind::kFor, .value = items_[i]});
      TakeUpTo(taken_ + period, marked_.back().block);
    }
  }

  void TakeUpTo(size_t end, std::vector<Statement>& into) {
    for (; taken_ < end; ++taken_) {
      into.push_back(std::move(statements_[taken_]));
    }
  }

  std::vector<Statement>& statements_;
  std::vector<std::optional<Expression>> items_;  // The one that each statement is first to use.
  std::map<std::pair<size_t, size_t>, size_t> first_uses_;  // By a list's id and an index.
  std::vector<Statement> marked_;
  size_t taken_ = 0;
};

// Calls `visit` on each item in the iteration that has the same index as its own.
template <typename Visit>
void ForEachCurrentItem(Statement& iteration, const Visit& visit) {
  const size_t index = IndexOf(*iteration.value);
  for (Statement& statement : iteration.block) {
    ForEachPart(statement, [&](Expression& part) {
      ForEachListItem(part, [&](Expression& item) {
        if (IndexOf(item) == index) {
          visit(item);
        }
      });
    });
  }
}

std::string IterationText(Statement iteration) {
  ForEachCurrentItem(iteration, [](Expression& item) { item.items[1].text = "_"; });
  return StatementLines(iteration.block, 0);
}

size_t CountRepeats(std::span<const Statement> statements) {
  const Expression& first = *statements[0].value;
  const std::string text = IterationText(statements[0]);
  size_t count = 1;
  while (count < statements.size() && statements[count].kind == Statement::Kind::kFor &&
         statements[count].value->offset == first.offset &&
         IndexOf(*statements[count].value) == IndexOf(first) + count &&
         IterationText(statements[count]) == text) {
    ++count;
  }
  return count;
}

// Makes the first iteration a loop over `count` items: of its list, or else of their indices.
void MakeLoop(Statement& loop, size_t count, Module& list,
              const std::function<std::string(const std::string&)>& name_for) {
  const Expression first = *loop.value;
  const auto begin = static_cast<int64_t>(IndexOf(first));
  const auto end = begin + static_cast<int64_t>(count);
  bool has_one_list = true;
  ForEachCurrentItem(loop, [&](const Expression& item) { has_one_list &= item == first; });
  const std::string& item_name = list.children.at(list.order[begin])->name;
  loop.target = NameOf(name_for(has_one_list ? item_name : "index"));
  ForEachCurrentItem(
      loop, [&](Expression& item) { (has_one_list ? item : item.items[1]) = *loop.target; });
  if (!has_one_list) {
    loop.value = CallOf(NameOf("range"), begin == 0 ? std::vector{NumberOf(end)}
                                                    : std::vector{NumberOf(begin), NumberOf(end)});
  } else if (count == list.order.size()) {
    loop.value = first.items[0];
    list.is_iterated = true;
  } else {
    const Expression none = NameOf("None");
    loop.value->items[1] = {Form::kSlice,
                            0,
                            "",
                            {begin == 0 ? none : NumberOf(begin),
                             end == std::ssize(list.order) ? none : NumberOf(end), none}};
  }
}

}  // namespace

void MarkIterations(std::vector<Statement>& statements) {
  for (Statement& statement : statements) {
    MarkIterations(statement.block);
  }
  statements = IterationFinder(statements).Run();
}

void JoinIterations(std::vector<Statement>& statements, ModuleTree& modules,
                    const std::function<std::string(const std::string&)>& name_for) {
  std::vector<Statement> joined;
  for (size_t i = 0; i < statements.size();) {
    Statement& statement = statements[i];
    if (statement.kind != Statement::Kind::kFor) {
      JoinIterations(statement.block, modules, name_for);
      joined.push_back(std::move(statements[i++]));
      continue;
    }
    Module& list = modules[statement.value->offset];
    const size_t count = CountRepeats(std::span(statements).subspan(i));
    // A slice of a subclass of nn.Sequential would be made by that class's constructor.
    const bool may_slice = count >= kShortestPartialLoop && list.kind != Module::Kind::kOwn;
    if (count == list.order.size() || may_slice) {
      MakeLoop(statement, count, list, name_for);
      joined.push_back(std::move(statement));
      i += count;
    } else {
      JoinIterations(statement.block, modules, name_for);
      std::ranges::move(statements[i++].block, std::back_inserter(joined));
    }
  }
  statements = std::move(joined);
}

}  // namespace gconv::readable::tree
