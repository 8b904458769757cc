#include "converters/readable/tree/classes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/format.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/file/source_file.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::tree {
namespace {

Expression KeywordOf(std::string name, Expression value) {
  return {Form::kKeyword, 0, std::move(name), {std::move(value)}};
}

Expression CallInNn(const std::string& name, std::vector<Expression> arguments) {
  return CallOf(AttributeOf(NameOf("nn"), name), std::move(arguments));
}

Statement CallOnSelf(const std::string& method, std::vector<Expression> arguments) {
  return {.value = CallOf(AttributeOf(NameOf("self"), method), std::move(arguments))};
}

Statement MemberStatement(const std::string& adder, const std::string& name, Expression value) {
  return IsPlainIdentifier(name) ? AssignmentOf(AttributeOf(NameOf("self"), name), std::move(value))
                                 : CallOnSelf(adder, {StringOf(name), std::move(value)});
}

Statement TensorStatement(const OwnTensor& tensor) {
  // The keywords only name the parameters that may come of the sizes.
  std::vector<Expression> sizes = MapTo<Expression>(
      tensor.shape, [](int64_t size) { return KeywordOf("size", NumberOf(size)); });
  const Expression empty = CallOf(AttributeOf(NameOf("torch"), "empty"),
                                  sizes.empty() ? std::vector<Expression>{{Form::kTuple}} : sizes);
  if (tensor.kind == ir::EntryKind::kParameter) {
    return MemberStatement("register_parameter", tensor.name, CallInNn("Parameter", {empty}));
  }
  if (tensor.kind == ir::EntryKind::kAttribute && IsPlainIdentifier(tensor.name)) {
    return MemberStatement("", tensor.name, empty);
  }
  Statement buffer = CallOnSelf("register_buffer", {StringOf(tensor.name), empty});
  if (tensor.kind != ir::EntryKind::kBuffer) {
    buffer.value->items.push_back(KeywordOf("persistent", NameOf("False")));
  }
  return buffer;
}

// Writes each run of equal items as a comprehension.
void JoinEqualItems(std::vector<Expression>& items, size_t first) {
  std::vector<Expression> joined(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(first));
  for (size_t i = first, end = i; i < items.size(); i = end) {
    while (end < items.size() && items[end] == items[i]) {
      ++end;
    }
    const Expression range = CallOf(NameOf("range"), {NumberOf(static_cast<int64_t>(end - i))});
    const Expression all{Form::kComprehension, 0, "_", {items[i], range}};
    joined.push_back(end == i + 1 ? items[i] : Expression{Form::kStarred, 0, "*", {all}});
  }
  items = std::move(joined);
}

// Leaves out what a person would: default arguments, and the keywords of required ones.
void Abbreviate(Expression& code, const Layers& layers) {
  for (Expression& item : code.items) {
    Abbreviate(item, layers);
  }
  if (code.form == Form::kList) {
    JoinEqualItems(code.items, 0);
    if (code.items.size() == 1 && code.items[0].form == Form::kStarred) {
      code = Expression(code.items[0].items[0]);
    }
  }
  if (code.form != Form::kCall || code.items[0].IsMember("self", code.items[0].text)) {
    return;
  }
  const Expression callee = code.items[0];
  const std::optional<Layer> layer =
      callee.IsMember("nn", callee.text) ? layers.Find(callee.text) : std::nullopt;
  std::vector<Expression> arguments = {callee};
  for (size_t i = 1; i < code.items.size(); ++i) {
    const Expression& argument = code.items[i];
    const auto usual = layer ? layer->parameters()[i - 1].default_value : std::nullopt;
    if (argument.form != Form::kKeyword || (usual && *usual != argument.items[0])) {
      arguments.push_back(argument);
    } else if (!usual) {
      arguments.push_back(argument.items[0]);
    }
  }
  code.items = std::move(arguments);
  if (callee.text == "Sequential" || callee.text == "__init__") {
    JoinEqualItems(code.items, 1);
  }
}

// The modules of one class.
struct Family {
  std::string name;
  std::vector<Module*> members;
};

class ClassPrinter {
 public:
  ClassPrinter(ModuleTree& modules, const Layers& layers, const IsReserved& is_reserved)
      : modules_(modules), layers_(layers), is_reserved_(is_reserved) {}

  std::string Run() {
    names_.Reserve(std::string(kModelClass));
    for (Module* module : modules_.ChildrenFirst()) {
      if (module->kind == Module::Kind::kOwn) {
        Classify(*module);
      }
    }
    std::vector<std::string> classes =
        MapTo<std::string>(families_, [&](const Family& family) { return Print(family); });
    if (families_.back().name != kModelClass) {
      classes.push_back(Format("{} = {}\n", kModelClass, families_.back().name));
    }
    return Join(classes, "\n\n");
  }

 private:
  static std::string MethodsText(const Module& module) {
    return Join(MapTo<std::string>(
                    module.methods,
                    [](const auto& method) { return DefinitionLines(method, kIndentWidth); }),
                "\n");
  }

  static void DropArguments(Expression& code) {
    if (code.form == Form::kKeyword) {
      code.items[0] = NameOf("_");
    }
    std::ranges::for_each(code.items, DropArguments);
  }

  std::string NameFor(const Module& module) {
    const bool is_root = &module == &modules_.root();
    if (is_root && (module.class_name.empty() || module.class_name == kModelClass)) {
      return std::string(kModelClass);
    }
    std::string base;
    const std::string words =
        CleanName(module.class_name.empty() ? module.name : module.class_name, "Module");
    for (const std::string_view word : Split(words, '_')) {
      base += Format("{}{}", static_cast<char>(IsLetter(word[0]) ? word[0] & ~0x20 : word[0]),
                     word.substr(1));
    }
    base += is_reserved_(base) || IsKeyword(base) || base.size() == 1 ? "Module" : "";
    std::string name = base;
    while (!names_.Reserve(name)) {
      name = Format("{}{}{}", base, IsDigit(base.back()) ? "_" : "", ++suffixes_[base] + 1);
    }
    return name;
  }

  void Classify(Module& module) {
    std::vector<Statement> members = Members(module);
    for (Statement& statement : members) {
      DropArguments(*statement.value);
    }
    const bool is_root = &module == &modules_.root();
    const std::string key = Format("{} {}\n{}{}", is_root, module.class_name,
                                   StatementLines(members, 0), MethodsText(module));
    const auto [known, added] = positions_.emplace(key, families_.size());
    if (added) {
      families_.push_back({NameFor(module)});
    }
    families_[known->second].members.push_back(&module);
    module.constructor = CallOf(NameOf(families_[known->second].name), {});
  }

  static std::vector<Expression> ItemsOf(const Module& module) {
    return MapTo<Expression>(module.order,
                             [&](auto& name) { return ConstructorOf(*module.children.at(name)); });
  }

  static Expression ConstructorOf(const Module& module) {
    switch (module.kind) {
      case Module::Kind::kOwn:
      case Module::Kind::kLayer:
        return module.constructor;
      case Module::Kind::kSequential:
        return CallInNn("Sequential", ItemsOf(module));
      case Module::Kind::kList:
        return CallInNn("ModuleList", {{Form::kList, 0, "", ItemsOf(module)}});
      case Module::Kind::kDict:
        break;
    }
    Expression dict{Form::kDict};
    for (const std::string& name : module.order) {
      dict.items.insert(dict.items.end(),
                        {StringOf(name), ConstructorOf(*module.children.at(name))});
    }
    return CallInNn("ModuleDict", {dict});
  }

  // The body of `__init__`. Whatever may differ within a class is a keyword argument.
  static std::vector<Statement> Members(const Module& module) {
    const Expression base = {Form::kMember, 0, "__init__", {CallOf(NameOf("super"), {})}};
    std::vector<Statement> body = {
        {.value = CallOf(base, module.IsList() ? ItemsOf(module) : std::vector<Expression>())}};
    std::ranges::transform(module.tensors, std::back_inserter(body), TensorStatement);
    for (const std::string& name : module.IsList() ? std::vector<std::string>() : module.order) {
      body.push_back(MemberStatement("add_module", name, ConstructorOf(*module.children.at(name))));
    }
    return body;
  }

  // What a class's `__init__` takes.
  struct Parameters {
    const Family& family;
    Definition& method;
    Namer namer;
    std::map<std::string, std::string> names;  // By the text of every member's argument.
  };

  // Puts a parameter into the first of these wherever they differ.
  static void Generalize(const std::vector<Expression*>& each, Parameters& parameters) {
    Expression& first = *each[0];
    const auto items_at = [&](size_t i) {
      return MapTo<Expression*>(each, [&](Expression* code) { return &code->items[i]; });
    };
    if (first.form != Form::kKeyword) {
      for (size_t i = 0; i < first.items.size(); ++i) {
        Generalize(items_at(i), parameters);
      }
      return;
    }
    if (std::ranges::all_of(each, [&](const Expression* code) { return *code == first; })) {
      return;
    }
    const auto texts = MapTo<std::string>(items_at(0), [](auto* code) { return TextOf(*code); });
    const auto [name, added] = parameters.names.try_emplace(Join(texts, "\n"));
    if (added) {
      name->second = parameters.namer.Claim(first.text);
      parameters.method.parameters.push_back({name->second});
      for (size_t i = 0; i < each.size(); ++i) {
        parameters.family.members[i]->constructor.items.push_back(
            KeywordOf(name->second, each[i]->items[0]));
      }
    }
    first.items[0] = NameOf(name->second);
  }

  std::string Print(const Family& family) {
    auto bodies =
        MapTo<std::vector<Statement>>(family.members, [](auto* each) { return Members(*each); });
    Definition method{.name = "__init__", .parameters = {{"self"}}};
    Parameters parameters{family, method};
    for (size_t i = 0; i < bodies[0].size(); ++i) {
      Generalize(MapTo<Expression*>(bodies, [&](auto& body) { return &*body[i].value; }),
                 parameters);
      Abbreviate(*bodies[0][i].value, layers_);
    }
    method.body = std::move(bodies[0]);

    const Module& module = *family.members[0];
    std::vector<std::string> parts;
    if (!module.order.empty() || !module.tensors.empty() || module.methods.empty()) {
      parts.push_back(DefinitionLines(method, kIndentWidth));
    }
    if (!module.methods.empty()) {
      parts.push_back(MethodsText(module));
    }
    return Format("class {}(nn.{}):\n{}", family.name, module.IsList() ? "Sequential" : "Module",
                  Join(parts, "\n"));
  }

  ModuleTree& modules_;
  const Layers& layers_;
  const IsReserved& is_reserved_;
  Namer names_;
  std::map<std::string, size_t> suffixes_;
  std::vector<Family> families_;             // Each comes after those of its members' children.
  std::map<std::string, size_t> positions_;  // By what the modules of a class have in common.
};

}  // namespace

std::string PrintClasses(ModuleTree& modules, const Layers& layers, const IsReserved& is_reserved) {
  return ClassPrinter(modules, layers, is_reserved).Run();
}

}  // namespace gconv::readable::tree
