#include "converters/readable/aten/signature_printer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/syntax/literals.h"

namespace gconv::readable::aten {
namespace {

using ir::CollectionKind;

// A part of an argument.
struct Part {
  std::string code;
  std::string place;  // Of its record.
  std::string hint;   // For the names of its variables.
};

// Whether `==` can tell if an argument is this: it has no inputs, and no class of the model's.
bool IsConstant(const ir::Datum& tree) {
  const auto* collection = tree.As<ir::Collection>();
  if (collection == nullptr || collection->kind == CollectionKind::kSet) {
    return !tree.Is<ir::ValueId>();
  }
  return collection->type_name.empty() && collection->kind <= CollectionKind::kDict &&
         std::ranges::all_of(collection->items, IsConstant);
}

// Formatters leave a string alone if it has no quotes in it.
std::string StableLiteral(const std::string& text) {
  std::string literal;
  for (const std::string_view piece : Split(text, '"')) {
    const std::string quoted = StringLiteral(piece);
    literal += (literal.empty() ? "\"" : "\\x22") + quoted.substr(1, quoted.size() - 2);
  }
  return literal + "\"";
}

class SignaturePrinter {
 public:
  SignaturePrinter(const ir::Function& function, Variables& variables, WeightsWriter& weights)
      : function_(function),
        parameters_(function.signature->parameters),
        variables_(variables),
        weights_(weights) {}

  PrintedSignature Run() && {
    NameParameters();
    Code header{Format("def {}(", function_.name.name), {{"self"}}, "):"};
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].keyword_only && (i == 0 || !parameters_[i - 1].keyword_only)) {
        header.items.push_back({"*"});
      }
      header.items.push_back(PrintParameter(i));
    }
    printed_.header = Lines(header, kIndentWidth);
    PrintSizeChecks();
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (IsCleared(parameters_[i])) {
        Emit({identifiers_[i] + ".clear()"});
      }
    }
    for (const std::string& variable : containers_) {
      Emit({"del " + variable});
    }
    return std::move(printed_);
  }

 private:
  static bool IsCleared(const ir::Parameter& parameter) {
    const auto* list = parameter.tree.As<ir::Collection>();
    return parameter.donated && list != nullptr && list->kind == CollectionKind::kList;
  }

  void Emit(const Code& code) { printed_.prologue += Lines(code, kBodyIndent); }

  void NameParameters() {
    for (const ir::Parameter& parameter : parameters_) {
      identifiers_.push_back(variables_.ClaimExactly(parameter.name));
    }
    Code renamings{"{", {}, "}"};
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (const std::string& name = parameters_[i].name; identifiers_[i].empty()) {
        identifiers_[i] = variables_.Claim(name, "argument");
        if (IsUtf8(name)) {
          renamings.items.push_back({Format("{}: \"{}\"", StableLiteral(name), identifiers_[i])});
        }
      }
    }
    if (!renamings.items.empty()) {
      const std::string method = "Model." + function_.name.name;
      std::string text = Lines({method + " = accept_keywords(", {{method}, renamings}, ")"}, 0);
      text.pop_back();
      printed_.definitions.push_back({"Model", text, {"accept_keywords"}});
    }
  }

  Code PrintParameter(size_t position) {
    const ir::Parameter& parameter = parameters_[position];
    const std::string& identifier = identifiers_[position];
    // Python wants a default for every positional parameter that follows one.
    const bool shows_default =
        parameter.default_value &&
        (parameter.keyword_only ||
         std::all_of(
             parameters_.begin() + static_cast<std::ptrdiff_t>(position), parameters_.end(),
             [](const ir::Parameter& later) { return later.keyword_only || later.default_value; }));
    Record record;
    if (parameter.name != identifier) {
      record.Add("parameter", parameter.name);
    }
    if (parameter.default_value && !shows_default) {
      record.Add("default", OneLine(DataCode(*parameter.default_value)));
    }
    record.AddUnlessEmpty("donated", parameter.donated && !IsCleared(parameter) ? "1" : "");
    donated_ = parameter.donated;
    const Target target = Bind(parameter.tree, identifier, !IsCleared(parameter));
    Unpack(parameter.tree, {identifier, identifier, identifier}, record);
    if (!shows_default) {
      return {target.Text()};
    }
    return DataCode(*parameter.default_value)
        .Between(target.Text() + (target.annotation.empty() ? "=" : " = "));
  }

  // Notes that `variable` holds `tree`. A container of donated tensors must be emptied or deleted,
  // or it would keep them alive.
  Target Bind(const ir::Datum& tree, const std::string& variable, bool holds = true) {
    if (const auto* id = tree.As<ir::ValueId>()) {
      variables_.Set(*id, variable);
      return {variable, AnnotationOf(function_.values[*id].type)};
    }
    if (donated_ && holds && !IsConstant(tree)) {
      containers_.push_back(variable);
    }
    return {variable};
  }

  // If `tree` is an input, Bind has already given it its variable.
  void Unpack(const ir::Datum& tree, const Part& part, Record record = {}) {
    if (const auto* id = tree.As<ir::ValueId>()) {
      const ir::Value& value = function_.values[*id];
      record.Add("name", value.name).Add("type", TypeText(value.type)).AddNotes(value.notes);
    } else if (IsConstant(tree)) {
      Emit({"expect_constant(", {{part.code}, DataCode(tree)}, ")"});
      record.Add("constant", OneLine(DataCode(tree)));
    } else {
      const ir::Collection& collection = *tree.As<ir::Collection>();
      const bool keyed =
          collection.kind == CollectionKind::kDict || collection.kind == CollectionKind::kObject;
      keyed ? UnpackByKey(collection, part) : UnpackInOrder(collection, part);
      record.Add("outline", SkeletonText(collection));
    }
    weights_.Put(subject::kArgument, part.place, record);
  }

  static Part ItemOf(const ir::Collection& collection, const Part& whole, size_t position) {
    const auto* key =
        collection.keys.empty() ? nullptr : collection.keys[position].As<std::string>();
    return {"", Format("{}.{}", whole.place, position),
            Format("{}_{}", whole.hint, key != nullptr ? *key : std::to_string(position))};
  }

  void UnpackInOrder(const ir::Collection& collection, const Part& whole) {
    std::vector<Part> parts;
    std::vector<Target> targets;
    for (const ir::Datum& item : collection.items) {
      Part& part = parts.emplace_back(ItemOf(collection, whole, parts.size()));
      part.code = variables_.Claim(part.hint);
      targets.push_back(Bind(item, part.code));
    }
    if (!targets.empty()) {
      printed_.prologue += AssignmentLines(targets, true, {whole.code}, kBodyIndent);
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      Unpack(collection.items[i], parts[i]);
    }
  }

  void UnpackByKey(const ir::Collection& collection, const Part& whole) {
    if (collection.kind == CollectionKind::kDict) {
      Emit({Format("expect_length({}, {})", whole.code, collection.items.size())});
    }
    for (size_t i = 0; i < collection.items.size(); ++i) {
      Part part = ItemOf(collection, whole, i);
      const auto* field = collection.keys[i].As<std::string>();
      part.code = collection.kind == CollectionKind::kObject && field != nullptr
                      ? MemberCode(whole.code, *field)
                      : Format("{}[{}]", whole.code, OneLine(DataCode(collection.keys[i])));
      if (collection.items[i].Is<ir::ValueId>()) {
        const Target target = Bind(collection.items[i], variables_.Claim(part.hint));
        printed_.prologue += AssignmentLines({target}, false, {part.code}, kBodyIndent);
      }
      Unpack(collection.items[i], part);
    }
  }

  void PrintSizeChecks() {
    std::vector<std::string> inputs;
    Code call{"(", {}, ")"};
    for (const ir::ValueId input : function_.body().inputs) {
      if (variables_.Of(input).empty()) {
        Fail(ErrorCode::kUnsupported, "the graph has an input that no argument supplies");
      }
      inputs.push_back(variables_.Of(input));
      call.items.push_back({inputs.back()});
    }
    printed_.size_check = SizeCheckOf(function_, inputs);
    if (!printed_.size_check.statements.empty()) {
      Emit(std::move(call).Between(printed_.size_check.name));
    }
  }

  const ir::Function& function_;
  const std::vector<ir::Parameter>& parameters_;
  Variables& variables_;
  WeightsWriter& weights_;
  PrintedSignature printed_;
  std::vector<std::string> identifiers_;  // By parameter.
  std::vector<std::string> containers_;
  bool donated_ = false;  // Of the parameter in hand.
};

}  // namespace

PrintedSignature PrintSignature(const ir::Function& function, Variables& variables,
                                WeightsWriter& weights) {
  return SignaturePrinter(function, variables, weights).Run();
}

}  // namespace gconv::readable::aten
