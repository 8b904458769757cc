#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "base/text.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::aten {
namespace {

using ir::Datum;

constexpr int64_t kMostResults = 100'000;

// The key in a subscript of one item, or else None.
Datum KeyIn(const std::vector<IndexPart>& index) {
  const bool one_item = index.size() == 1 && index[0].kind == IndexPart::Kind::kItem;
  return one_item ? index[0].items[0] : Datum();
}

const Datum& FindItem(const Datum& whole, const Datum& key, size_t offset) {
  const auto* collection = whole.As<ir::Collection>();
  if (collection == nullptr || collection->kind == ir::CollectionKind::kSet) {
    FailAt(offset, "this has no items");
  }
  const int64_t count = std::ssize(collection->items);
  int64_t found = std::ranges::find(collection->keys, key) - collection->keys.begin();
  if (found == std::ssize(collection->keys)) {
    const auto* position = key.As<int64_t>();
    const bool ordered = position != nullptr && collection->kind != ir::CollectionKind::kDict;
    found = !ordered ? count : *position < 0 ? *position + count : *position;
  }
  if (found < 0 || found >= count) {
    FailAt(offset, "there is no such item");
  }
  return collection->items[found];
}

std::optional<Closure> FindNestedClass(const Class& owner, std::string_view name) {
  const auto nested = std::ranges::find(owner.classes, name, &Class::name);
  if (nested == owner.classes.end() || nested->methods.size() != 1) {
    return std::nullopt;
  }
  return Closure{nested->methods.data(), nullptr, &*nested};
}

}  // namespace

Object Interpreter::Evaluate(const Expression& expression) {
  const std::vector<Expression>& items = expression.items;
  const auto data = [&](const Expression& item) { return Data(item); };
  if (std::optional<Datum> number = ReadWideNumber(expression)) {
    return *std::move(number);
  }
  switch (expression.form) {
    case Form::kName:
      return Lookup(expression);
    case Form::kNumber:
    case Form::kString:
      return ReadLiteral(expression);
    case Form::kNegation:
    case Form::kOperation: {
      std::vector<Datum> operands;
      std::ranges::transform(items, std::back_inserter(operands), data);
      return operations_.Operate(expression.text, std::move(operands), expression.offset);
    }
    case Form::kConditional:
      return Evaluate(items[IsTrue(items[1]) ? 0 : 2]);
    case Form::kMember:
      return MemberOf(Evaluate(items[0]), expression.text, expression.offset);
    case Form::kSubscript:
      return Subscript(expression);
    case Form::kCall:
      return Call(expression);
    case Form::kList:
    case Form::kTuple:
    case Form::kSet:
    case Form::kDict:
      return ReadDisplay(expression, data);
    default:
      FailAt(expression.offset, "gconv does not read this kind of expression here");
  }
}

Datum Interpreter::Data(const Expression& expression) {
  return ToDatum(Evaluate(expression), expression.offset);
}

Datum Interpreter::ToDatum(const Object& object, size_t offset) {
  return std::visit(
      Overloaded{
          [](const Datum& datum) { return datum; },
          [&](const Results& results) { return ResultsToDatum(results, offset); },
          [&](const Global& global) {
            const std::optional<Datum> constant = FindConstant(global.name);
            if (!constant) {
              FailAt(offset, "`{}` is not a variable here, nor a constant that gconv knows",
                     global.name);
            }
            return *constant;
          },
          [&](const Member& member) {
            const auto weight =
                member.owner == model_ ? builder_.FindWeight(member.name) : std::nullopt;
            if (!weight) {
              FailAt(offset, "the model's weights have no tensor called {}", Quote(member.name));
            }
            return Datum(*weight);
          },
          [&](const Closure& closure) { return Datum(AddRegion(closure, nullptr, {}).first); },
          [&](const Sizes& sizes) {
            const size_t rank = TrustedType(sizes.tensor, offset).shape->size();
            budget_.SpendOnValues(rank, offset);
            std::vector<Datum> items;
            while (items.size() < rank) {
              items.push_back(ToDatum(ItemOf(sizes, std::ssize(items), offset), offset));
            }
            return MakeTuple(std::move(items));
          },
          [&](const auto&) -> Datum {
            FailAt(offset, "expected a tensor, a number or plain data");
          }},
      object);
}

Datum Interpreter::ResultsToDatum(const Results& results, size_t offset) {
  if (results.returns == Returns::kNone) {
    return {};
  }
  if (results.returns == Returns::kList) {
    FailAt(offset, "gconv cannot tell how many tensors this gives; unpack it, as in `a, b = ...`");
  }
  if (results.returns != Returns::kTuple) {
    return operations_.Output(results, 0);
  }
  std::vector<Datum> items;
  while (items.size() < FindOverload(builder_.node(results.node).op)->fields.size()) {
    items.emplace_back(operations_.Output(results, items.size()));
  }
  return MakeTuple(std::move(items));
}

const Object* Interpreter::FindVariable(const Expression& name) const {
  for (const Environment* scope = environment_; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->variables.find(name.text); found != scope->variables.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

Object Interpreter::Lookup(const Expression& name) {
  const Object* variable = FindVariable(name);
  if (variable == nullptr) {
    return Global{name.text};
  }
  std::visit(Overloaded{[&](Unbound) {
                          FailAt(name.offset,
                                 "`{}` is read before it is assigned, or after it is deleted",
                                 name.text);
                        },
                        [&](const Datum& datum) { budget_.SpendOnCopy(datum, name.offset); },
                        [&](const auto& other) {
                          if constexpr (requires { other.name; }) {
                            budget_.Spend(other.name.size(), name.offset);
                          }
                        }},
             *variable);
  return *variable;
}

Object Interpreter::MemberOf(const Object& owner, const std::string& name, size_t offset) {
  if (const auto* global = std::get_if<Global>(&owner)) {
    return Global{Format("{}.{}", global->name, name)};
  }
  if (const auto* member = std::get_if<Member>(&owner)) {
    if (member->name.empty()) {
      const std::optional<Closure> nested = FindNestedClass(*member->owner, name);
      return nested ? Object(*nested) : Object(Member{name, member->owner});
    }
    if (!builder_.HasEntry(member->name) || builder_.HasEntry(member->name + "." + name)) {
      return Member{Format("{}.{}", member->name, name), member->owner};
    }
  }
  if (const auto* results = std::get_if<Results>(&owner);
      results != nullptr && results->returns == Returns::kTuple) {
    const auto& fields = FindOverload(builder_.node(results->node).op)->fields;
    return ItemOf(owner, int64_t{std::ranges::find(fields, name) - fields.begin()}, offset);
  }
  const Datum datum = ToDatum(owner, offset);
  if (operations_.IsTensor(datum)) {
    return TensorMember(*datum.As<ir::ValueId>(), name, offset);
  }
  const auto* record = datum.As<ir::Collection>();
  if (record == nullptr || record->kind <= ir::CollectionKind::kDict) {
    FailAt(offset, "gconv knows no `{}` of this", name);
  }
  return ItemOf(datum, name, offset);
}

Object Interpreter::TensorMember(ir::ValueId tensor, const std::string& name, size_t offset) {
  if (name == "shape") {
    return Sizes{tensor};
  }
  if (name == "T" || name == "mT") {
    return Datum(operations_.Apply(name == "T" ? "numpy_T" : "mT", {tensor}, offset));
  }
  if (name == "dtype") {
    return Datum(TrustedType(tensor, offset).dtype);
  }
  if (name == "ndim") {
    return Datum(int64_t{std::ssize(*TrustedType(tensor, offset).shape)});
  }
  if (name == "device") {
    return Datum(TrustedType(tensor, offset).device.value_or(ir::Device{"cpu"}));
  }
  return Method{tensor, name};
}

const ir::Type& Interpreter::TrustedType(ir::ValueId tensor, size_t offset) {
  const ir::Type* type = builder_.TrustedType(tensor);
  if (type == nullptr || !type->shape) {
    FailAt(offset, "while it reads, gconv knows this only of weights and of inputs with a type");
  }
  return *type;
}

Object Interpreter::ItemOf(const Object& whole, const Datum& key, size_t offset) {
  const auto* position = key.As<int64_t>();
  if (const auto* sizes = std::get_if<Sizes>(&whole)) {
    return Datum(operations_.Apply("sym_size", {sizes->tensor, key}, offset));
  }
  if (const auto* results = std::get_if<Results>(&whole)) {
    const int64_t count = results->returns == Returns::kTuple
                              ? std::ssize(FindOverload(builder_.node(results->node).op)->fields)
                              : kMostResults;
    if (position == nullptr || *position < 0 || *position >= count) {
      FailAt(offset, "expected the position of one of the call's results, from 0");
    }
    // A call that gives a tuple has all of its outputs, taken or not.
    auto& outputs = builder_.node(results->node).outputs;
    budget_.SpendOnValues(std::max<int64_t>(*position - std::ssize(outputs), 0), offset);
    outputs.resize(results->returns == Returns::kTuple ? count : outputs.size());
    return Datum(operations_.Output(*results, *position));
  }
  return FindItem(ToDatum(whole, offset), key, offset);
}

Object Interpreter::Subscript(const Expression& expression) {
  // PyTorch takes a region's results one by one, which must not cost a copy of them all each time.
  const Expression& owner = expression.items[0];
  if (const auto* held =
          std::get_if<Datum>(owner.form == Form::kName ? FindVariable(owner) : nullptr);
      held != nullptr && held->Is<ir::Collection>()) {
    const Datum key = KeyIn(ReadIndex(expression));
    const Datum& item = FindItem(*held, key, expression.offset);
    budget_.SpendOnCopy(item, expression.offset);
    return item;
  }

  const Object whole = Evaluate(owner);
  const std::vector<IndexPart> index = ReadIndex(expression);
  const Datum key = KeyIn(index);
  if (const auto* member = std::get_if<Member>(&whole);
      member != nullptr && key.Is<int64_t>() && !member->name.empty()) {
    const std::string name = Format("{}.{}", member->name, *key.As<int64_t>());
    if (!builder_.HasEntry(member->name) || builder_.HasEntry(name)) {
      return Member{name, member->owner};
    }
  }
  const auto* results = std::get_if<Results>(&whole);
  if (std::holds_alternative<Sizes>(whole) ||
      (results != nullptr && results->returns != Returns::kTensor)) {
    return ItemOf(whole, key, expression.offset);
  }
  const Datum datum = ToDatum(whole, expression.offset);
  if (!operations_.IsTensor(datum)) {
    return ItemOf(datum, key, expression.offset);
  }
  return Datum(operations_.Subscript(*datum.As<ir::ValueId>(), index, expression.offset));
}

std::vector<IndexPart> Interpreter::ReadIndex(const Expression& subscript) {
  std::span<const Expression> parts = std::span(subscript.items).subspan(1);
  if (parts.size() == 1 && parts[0].form == Form::kTuple) {
    parts = parts[0].items;
  }
  if (parts.empty()) {
    FailAt(subscript.offset, "this subscript is empty");
  }
  std::vector<IndexPart> index;
  for (const Expression& part : parts) {
    if (part.IsName("...") || part.IsName("Ellipsis")) {
      index.push_back({IndexPart::Kind::kEllipsis});
    } else if (part.form == Form::kSlice || (part.IsCallOf("slice") && part.items.size() == 4)) {
      IndexPart slice{IndexPart::Kind::kSlice};
      for (const Expression& bound : std::span(part.items).last(3)) {
        slice.items.push_back(Data(bound));
      }
      index.push_back(std::move(slice));
    } else {
      index.push_back({IndexPart::Kind::kItem, {Data(part)}});
    }
  }
  return index;
}

bool Interpreter::IsTrue(const Expression& condition) {
  const Datum datum = Data(condition);
  if (datum.Is<ir::ValueId>() || datum.Is<std::string>() || datum.Is<ir::Blob>() ||
      datum.Is<std::complex<double>>()) {
    FailAt(condition.offset, "a condition must be a constant flag; to branch, call run_cond");
  }
  const auto* collection = datum.As<ir::Collection>();
  return !datum.Is<ir::None>() && datum != Datum(false) && AsReal(datum) != 0.0 &&
         (collection == nullptr || !collection->items.empty());
}

}  // namespace gconv::readable::aten
