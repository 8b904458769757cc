#include "converters/readable/aten/prologue.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <span>

#include "converters/readable/aten/data.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/size_checks.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

using ir::CollectionKind;
using ir::Datum;

// An argument, or a part of one.
struct Slot {
  std::string place;  // Of its record.
  Record record;
  int depth = 0;
  std::string variable;
  const Expression* annotation = nullptr;
  std::optional<ir::Collection> container;  // Its items are in `parts`.
  std::vector<Slot*> parts;
  std::optional<Datum> constant;
  bool cleared = false;
  Datum tree;  // Once the prologue has ended.

  // Whether nothing yet says what it is.
  bool IsOpen() const {
    const bool annotated = annotation != nullptr && annotation->form == Form::kString;
    return !container && !constant && !annotated && record.Get("name").empty();
  }
};

class PrologueReader {
 public:
  PrologueReader(const Definition& forward, IrBuilder& builder, WeightsReader& weights)
      : forward_(forward), builder_(builder), weights_(weights) {}

  Prologue Run(MemoryBudget& budget) {
    const std::span<const Parameter> parameters = std::span(forward_.parameters).subspan(1);
    std::vector<Slot*> roots;
    for (const Parameter& parameter : parameters) {
      if (variables_.contains(parameter.name)) {
        FailAt(parameter.offset, "there is another parameter called `{}`", parameter.name);
      }
      Slot& slot = *roots.emplace_back(&AddSlot(parameter.name, 0));
      slot.annotation = parameter.annotation ? &*parameter.annotation : nullptr;
      Bind(parameter.name, slot);
    }
    Prologue prologue;
    for (size_t i = 0; i < forward_.body.size(); ++i) {
      const Statement& statement = forward_.body[i];
      if (statement.kind != Statement::Kind::kSimple) {
        break;
      }
      if (statement.annotation) {
        declared_[statement.target->text] = &*statement.annotation;
      }
      if (statement.value &&
          !(statement.target ? ReadAssignment(*statement.target, *statement.value)
                             : ReadCall(*statement.value))) {
        break;
      }
      prologue.length = statement.value ? i + 1 : prologue.length;
    }
    for (size_t i = 0; i < roots.size(); ++i) {
      prologue.parameters.push_back(Describe(parameters[i], *roots[i]));
    }
    for (const auto& [variable, slot] : variables_) {
      budget.SpendOnCopy(slot->tree, forward_.offset);
      prologue.variables.emplace_back(variable, slot->cleared ? ir::MakeList({}) : slot->tree);
    }
    return prologue;
  }

 private:
  Slot& AddSlot(const std::string& place, int depth) {
    Slot& slot = slots_.emplace_back(Slot{place, weights_.Take(subject::kArgument, place), depth});
    if (const std::string text = slot.record.Get("constant"); !text.empty()) {
      slot.constant = ReadStoredData(text, place);
    }
    if (const std::string text = slot.record.Get("outline"); !text.empty()) {
      const Datum outline = ReadStoredData(text, place);
      if (!outline.Is<ir::Collection>() || depth > ir::kMaxNesting) {
        FailDamaged(place);
      }
      slot.container = *outline.As<ir::Collection>();
      while (slot.parts.size() < slot.container->items.size()) {
        AddPart(slot);
      }
    }
    return slot;
  }

  Slot& AddPart(Slot& whole) {
    Slot& part = AddSlot(Format("{}.{}", whole.place, whole.parts.size()), whole.depth + 1);
    return *whole.parts.emplace_back(&part);
  }

  void Bind(const std::string& variable, Slot& slot) {
    if (const auto declared = declared_.extract(variable)) {
      slot.annotation = declared.mapped();
    }
    slot.variable = slot.variable.empty() ? variable : slot.variable;
    variables_[variable] = &slot;
  }

  // Returns whether the slot is a container. One whose kind is not known yet becomes one.
  static bool MakeContainer(Slot* slot, CollectionKind kind) {
    if (slot != nullptr && slot->IsOpen() && slot->depth < ir::kMaxNesting) {
      slot->container = {kind};
    }
    return slot != nullptr && slot->container && !slot->cleared;
  }

  // The slot that an expression such as `batch["mask"]` stands for, or null.
  Slot* Find(const Expression& expression) {
    const std::vector<Expression>& items = expression.items;
    if (expression.form == Form::kName) {
      const auto found = variables_.find(expression.text);
      return found == variables_.end() ? nullptr : found->second;
    }
    if (expression.form == Form::kMember) {
      return PartOf(Find(items[0]), expression.text);
    }
    const bool by_getattr = expression.IsCallOf("getattr") && items.size() == 3;
    if (!by_getattr && (expression.form != Form::kSubscript || items.size() != 2)) {
      return nullptr;
    }
    Slot* whole = Find(items[items.size() - 2]);
    const bool by_name = !by_getattr && items.back().form == Form::kString;
    if (whole == nullptr ||
        !(by_name ? MakeContainer(whole, CollectionKind::kDict) : whole->container.has_value())) {
      return nullptr;
    }
    const Datum key = ReadData(items.back());
    Slot* part = PartOf(whole, key);
    if (part == nullptr && whole->container->kind == CollectionKind::kDict) {
      whole->container->keys.push_back(key);
      return &AddPart(*whole);
    }
    return part;
  }

  static Slot* PartOf(Slot* whole, const Datum& key) {
    if (whole == nullptr || !whole->container || whole->cleared) {
      return nullptr;
    }
    const std::vector<Datum>& keys = whole->container->keys;
    size_t position = std::ranges::find(keys, key) - keys.begin();
    if (position == keys.size()) {
      const bool ordered = whole->container->kind != CollectionKind::kDict;
      position = ordered && key.Is<int64_t>() ? *key.As<int64_t>() : -1;
    }
    return position < whole->parts.size() ? whole->parts[position] : nullptr;
  }

  static const Expression* SoleArgument(const Expression& call, std::string_view callee) {
    return call.IsCallOf(callee) && call.items.size() == 2 ? &call.items[1] : nullptr;
  }

  bool ReadAssignment(const Expression& target, const Expression& value) {
    if (target.form == Form::kTuple || target.form == Form::kList) {
      return ReadUnpacking(target, value);
    }
    if (target.form != Form::kName) {
      return false;
    }
    // This is how PyTorch prints a call that is given a list to empty.
    if (const Expression* list = SoleArgument(value, "iter");
        list != nullptr && MakeContainer(Find(*list), CollectionKind::kList)) {
      iterators_[target.text] = {Find(*list), 0};
      return true;
    }
    Slot* slot = nullptr;
    if (const Expression* iterator = SoleArgument(value, "next");
        iterator != nullptr && iterators_.contains(iterator->text)) {
      auto& [list, next] = iterators_[iterator->text];
      slot = next < list->parts.size() ? list->parts[next] : &AddPart(*list);
      ++next;
    } else {
      slot = Find(value);
    }
    if (slot != nullptr) {
      Bind(target.text, *slot);
    }
    return slot != nullptr;
  }

  // The arguments of `fx_pytree.tree_flatten_spec(([x], {"y": y}), self._in_spec)`.
  void FindAll(const Expression& tree, std::vector<Slot*>& found) {
    if (Slot* slot = tree.form == Form::kName ? Find(tree) : nullptr) {
      found.push_back(slot);
    }
    std::ranges::for_each(tree.items, [&](const Expression& item) { FindAll(item, found); });
  }

  bool ReadUnpacking(const Expression& targets, const Expression& value) {
    std::vector<Slot*> parts;
    if (value.form == Form::kCall && value.items.size() > 1 &&
        DottedName(value.items[0]) == "fx_pytree.tree_flatten_spec") {
      FindAll(value.items[1], parts);
    } else if (Slot* whole = Find(value); MakeContainer(whole, CollectionKind::kList) &&
                                          whole->container->kind != CollectionKind::kDict) {
      // The code's count overrides that of the record, unless the items have names.
      const size_t count =
          whole->container->keys.empty() ? targets.items.size() : whole->parts.size();
      while (whole->parts.size() < count) {
        AddPart(*whole);
      }
      whole->parts.resize(count);
      parts = whole->parts;
    } else {
      return false;
    }
    if (parts.size() != targets.items.size()) {
      FailAt(targets.offset, "there are {} variables for {} items", targets.items.size(),
             parts.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (targets.items[i].form != Form::kName) {
        FailAt(targets.items[i].offset, "expected a variable");
      }
      Bind(targets.items[i].text, *parts[i]);
    }
    return true;
  }

  bool ReadCall(const Expression& call) {
    if (call.IsCallOf("check_module") ||
        (call.form == Form::kCall && call.items[0].form == Form::kName &&
         IsSizeCheck(call.items[0].text)) ||
        call.IsCallOf("expect_length")) {
      return true;
    }
    if (call.IsCallOf("expect_constant") && call.items.size() == 3) {
      Slot* slot = Find(call.items[1]);
      if (slot != nullptr) {
        slot->constant = ReadData(call.items[2]);
      }
      return slot != nullptr;
    }
    const bool clears = call.form == Form::kCall && call.items.size() == 1 &&
                        call.items[0].form == Form::kMember && call.items[0].text == "clear";
    Slot* list = clears ? Find(call.items[0].items[0]) : nullptr;
    if (list == nullptr || list->depth > 0) {
      return false;
    }
    list->cleared = true;
    return true;
  }

  ir::Parameter Describe(const Parameter& parameter, Slot& slot) {
    const Record& record = slot.record;
    ir::Parameter described{
        .name = record.GetAll("parameter").empty() ? parameter.name : record.Get("parameter"),
        .keyword_only = parameter.keyword_only,
        .donated = slot.cleared || !record.Get("donated").empty()};
    if (parameter.default_value) {
      described.default_value = ReadData(*parameter.default_value);
      slot.constant = slot.IsOpen() ? described.default_value : slot.constant;
    } else if (const std::string text = record.Get("default"); !text.empty()) {
      described.default_value = ReadStoredData(text, slot.place);
    }
    described.tree = Finish(slot);
    return described;
  }

  const Datum& Finish(Slot& slot) {
    if (slot.constant) {
      return slot.tree = *slot.constant;
    }
    if (slot.container) {
      slot.container->items.clear();
      for (Slot* part : slot.parts) {
        slot.container->items.push_back(Finish(*part));
      }
      return slot.tree = *slot.container;
    }
    ir::Type type = DeclaredType(slot.annotation, slot.record);
    const ir::ValueId id = builder_.AddInput(ir::IsNumber(type));
    builder_.Declare(id, slot.variable.empty() ? slot.place : slot.variable, slot.record,
                     std::move(type));
    return slot.tree = id;
  }

  const Definition& forward_;
  IrBuilder& builder_;
  WeightsReader& weights_;
  std::deque<Slot> slots_;
  std::map<std::string, Slot*> variables_;
  std::map<std::string, const Expression*> declared_;  // Types for the next assignment.
  std::map<std::string, std::pair<Slot*, size_t>> iterators_;
};

}  // namespace

Prologue ReadPrologue(const Definition& forward, IrBuilder& builder, WeightsReader& weights,
                      MemoryBudget& budget) {
  return PrologueReader(forward, builder, weights).Run(budget);
}

}  // namespace gconv::readable::aten
