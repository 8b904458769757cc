#include "records.h"

#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <nanobind/stl/complex.h>

namespace gconv::extension {
namespace {

namespace nb = nanobind;

// A class of gconv/_ir.py, and the members that its fields stand for, in their order.
template <typename... Members>
struct Class {
  constexpr explicit Class(const char* class_name, Members... list)
      : name(class_name), members(list...) {}

  const char* name;
  std::tuple<Members...> members;
};

template <typename T>
constexpr auto kClass = nullptr;

// clang-format off
using namespace ir;  // NOLINT(google-build-using-namespace): the table is all about it.
template <> constexpr Class kClass<DType>{"DType"};
template <> constexpr Class kClass<CollectionKind>{"CollectionKind"};
template <> constexpr Class kClass<EntryKind>{"EntryKind"};
template <> constexpr Class kClass<Mode>{"Mode"};
template <> constexpr Class kClass<Role>{"Role"};
template <> constexpr Class kClass<TypeKind>{"TypeKind"};
template <> constexpr Class kClass<EntryId>{"EntryId"};
template <> constexpr Class kClass<GraphId>{"GraphId"};
template <> constexpr Class kClass<StorageId>{"StorageId"};
template <> constexpr Class kClass<TensorId>{"TensorId"};
template <> constexpr Class kClass<ValueId>{"ValueId"};
template <> constexpr Class kClass<Blob>{"Blob", &Blob::bytes};
template <> constexpr Class kClass<Symbol>{"Symbol", &Symbol::name};
template <> constexpr Class kClass<AttributeRef>{"AttributeRef", &AttributeRef::name};
template <> constexpr Class kClass<Device>{"Device", &Device::kind, &Device::index};
template <> constexpr Class kClass<Collection>{"Collection",
    &Collection::kind, &Collection::items, &Collection::keys, &Collection::type_name};
template <> constexpr Class kClass<Type>{"Type",
    &Type::kind, &Type::dtype, &Type::shape, &Type::device, &Type::element, &Type::name};
template <> constexpr Class kClass<OpName>{"OpName",
    &OpName::domain, &OpName::name, &OpName::overload};
template <> constexpr Class kClass<Value>{"Value", &Value::name, &Value::type};
template <> constexpr Class kClass<Attribute>{"Attribute", &Attribute::name, &Attribute::value};
template <> constexpr Class kClass<Node>{"Node",
    &Node::op, &Node::inputs, &Node::attributes, &Node::outputs, &Node::name, &Node::module_path,
    &Node::source};
template <> constexpr Class kClass<Weight>{"Weight", &Weight::value, &Weight::entry};
template <> constexpr Class kClass<Result>{"Result", &Result::value, &Result::type};
template <> constexpr Class kClass<Graph>{"Graph",
    &Graph::name, &Graph::inputs, &Graph::weights, &Graph::nodes, &Graph::results};
template <> constexpr Class kClass<SizeSymbol>{"SizeSymbol",
    &SizeSymbol::name, &SizeSymbol::min, &SizeSymbol::max};
template <> constexpr Class kClass<Parameter>{"Parameter",
    &Parameter::name, &Parameter::tree, &Parameter::default_value, &Parameter::keyword_only,
    &Parameter::donated};
template <> constexpr Class kClass<Signature>{"Signature",
    &Signature::parameters, &Signature::result, &Signature::written, &Signature::module_calls};
template <> constexpr Class kClass<Opset>{"Opset", &Opset::domain, &Opset::version};
template <> constexpr Class kClass<Function>{"Function",
    &Function::name, &Function::role, &Function::mode, &Function::values, &Function::graphs,
    &Function::symbols, &Function::guards, &Function::signature, &Function::opsets,
    &Function::attributes};
template <> constexpr Class kClass<Tensor>{"Tensor",
    &Tensor::dtype, &Tensor::sizes, &Tensor::strides, &Tensor::offset, &Tensor::storage,
    &Tensor::requires_grad, &Tensor::device};
template <> constexpr Class kClass<Entry>{"Entry", &Entry::name, &Entry::tensor, &Entry::kind};
template <> constexpr Class kClass<Submodule>{"Submodule",
    &Submodule::path, &Submodule::type_name, &Submodule::training, &Submodule::attributes,
    &Submodule::extra_state};
template <> constexpr Class kClass<State>{"State",
    &State::storages, &State::tensors, &State::entries, &State::submodules};
template <> constexpr Class kClass<Wrapper>{"Wrapper", &Wrapper::name, &Wrapper::state};
template <> constexpr Class kClass<CompileSettings>{"CompileSettings",
    &CompileSettings::module_path, &CompileSettings::backend, &CompileSettings::mode,
    &CompileSettings::options, &CompileSettings::fullgraph, &CompileSettings::dynamic,
    &CompileSettings::disabled, &CompileSettings::chain};
template <> constexpr Class kClass<Notes>{"Notes", &Notes::doc, &Notes::metadata};
template <> constexpr Class kClass<Example>{"Example",
    &Example::inputs, &Example::outputs, &Example::function};
template <> constexpr Class kClass<Kernel>{"Kernel",
    &Kernel::key, &Kernel::architecture, &Kernel::code, &Kernel::torch, &Kernel::features};
template <> constexpr Class kClass<File>{"File", &File::name, &File::contents};
template <> constexpr Class kClass<Module>{"Module",
    &Module::functions, &Module::state, &Module::compile_settings, &Module::notes,
    &Module::producers, &Module::examples, &Module::files, &Module::kernels};
// clang-format on

template <typename T>
concept HasClass = !std::is_null_pointer_v<decltype(kClass<T>)>;

template <typename T>
concept Sequence = requires(T items) { items.begin(); } && !std::is_same_v<T, std::string>;

// Bytes that are not UTF-8 cross as lone surrogates, as they do in Python's own file names.
constexpr const char* kTextErrors = "surrogateescape";

nb::object Checked(PyObject* result) {
  if (result == nullptr) {
    nb::raise_python_error();
  }
  return nb::steal(result);
}

class Converter {
 public:
  template <typename T>
  nb::object Write(const T& value) const {
    if constexpr (std::is_enum_v<T>) {
      return ClassOf<T>()(static_cast<int64_t>(value));
    } else if constexpr (HasClass<T>) {
      return std::apply([&](auto... member) { return ClassOf<T>()(Write(value.*member)...); },
                        kClass<T>.members);
    } else if constexpr (Sequence<T>) {
      nb::list items;
      for (const auto& item : value) {
        items.append(Write(item));
      }
      return items;
    } else {
      return nb::cast(value);
    }
  }

  nb::object Write(None) const { return nb::none(); }
  nb::object Write(const Datum& datum) const { return Write(datum.variant()); }

  nb::object Write(const std::string& text) const {
    return Checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kTextErrors));
  }

  template <typename T>
  nb::object Write(const std::optional<T>& value) const {
    return value ? Write(*value) : Absent<T>();
  }

  template <typename T>
  nb::object Write(const std::pair<std::string, T>& pair) const {
    return nb::make_tuple(Write(pair.first), Write(pair.second));
  }

  template <typename... Ts>
  nb::object Write(const std::variant<Ts...>& variant) const {
    return std::visit([&](const auto& value) { return Write(value); }, variant);
  }

  template <typename T>
  void Read(nb::handle source, T& value) const {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(nb::cast<int64_t>(nb::int_(source)));
    } else if constexpr (HasClass<T>) {
      const nb::object fields = source.attr("__match_args__");
      size_t i = 0;
      std::apply(
          [&](auto... member) { (Read(nb::getattr(source, fields[i++]), value.*member), ...); },
          kClass<T>.members);
    } else {
      value = nb::cast<T>(source);
    }
  }

  void Read(nb::handle /*source*/, None& /*value*/) const {}
  void Read(nb::handle source, Datum& datum) const {
    Read(source, static_cast<DatumVariant&>(datum));
  }

  void Read(nb::handle source, std::string& text) const {
    const nb::bytes bytes(Checked(PyUnicode_AsEncodedString(source.ptr(), "utf-8", kTextErrors)));
    text.assign(bytes.c_str(), bytes.size());
  }

  template <typename T>
  void Read(nb::handle source, std::optional<T>& value) const {
    if (!source.is(Absent<T>())) {
      Read(source, value.emplace());
    }
  }

  template <typename T>
  void Read(nb::handle source, std::pair<std::string, T>& pair) const {
    Read(source[0], pair.first);
    Read(source[1], pair.second);
  }

  template <typename T>
  void Read(nb::handle source, std::vector<T>& items) const {
    for (const nb::handle item : source) {
      Read(item, items.emplace_back());
    }
  }

  template <typename Id, typename T>
  void Read(nb::handle source, Table<Id, T>& table) const {
    for (const nb::handle item : source) {
      Read(item, table[table.Add(T())]);
    }
  }

  template <typename... Ts>
  void Read(nb::handle source, std::variant<Ts...>& variant) const {
    const auto read_as = [&]<typename T>(std::type_identity<T>) {
      const bool matches = source.type().is(ClassOf<T>());
      if (matches) {
        Read(source, variant.template emplace<T>());
      }
      return matches;
    };
    if (!(read_as(std::type_identity<Ts>()) || ...)) {
      nb::raise_type_error("the IR has no place for a %s", nb::inst_name(source).c_str());
    }
  }

 private:
  template <typename T>
  nb::object ClassOf() const {
    if constexpr (HasClass<T>) {
      return classes_.attr(kClass<T>.name);
    } else {
      return nb::borrow(Write(T()).type());
    }
  }

  // None is itself a Datum, so a missing one is written as an ellipsis.
  template <typename T>
  static nb::object Absent() {
    return std::is_same_v<T, Datum> ? nb::borrow(Py_Ellipsis) : nb::none();
  }

  nb::module_ classes_ = nb::module_::import_("gconv._ir");
};

}  // namespace

template <typename T>
nb::object ToRecord(const T& value) {
  return Converter().Write(value);
}

template <typename T>
T FromRecord(nb::handle record) {
  T value;
  Converter().Read(record, value);
  return value;
}

template nb::object ToRecord(const ir::Module&);
template nb::object ToRecord(const std::vector<ir::Function>&);
template nb::object ToRecord(const ir::Function&);
template nb::object ToRecord(const std::vector<std::string>&);
template ir::Module FromRecord(nb::handle);
template ir::Function FromRecord(nb::handle);
template std::string FromRecord(nb::handle);

}  // namespace gconv::extension
