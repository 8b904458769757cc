#include "converters/onnx/attributes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "base/overloaded.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/onnx/types.h"

namespace gconv::onnx {
namespace {

using Proto = proto::AttributeProto;
using AttributeType = Proto::AttributeType;

// The two fields for one kind of item: a single one, and a list.
struct Kind {
  AttributeType single;
  AttributeType list;
  bool (Proto::*has_single)() const;
  int (Proto::*list_size)() const;
  void (Proto::*clear_single)();
  void (Proto::*clear_list)();
};

constexpr auto kKinds = std::to_array<Kind>({
    {Proto::FLOAT, Proto::FLOATS, &Proto::has_f, &Proto::floats_size, &Proto::clear_f,
     &Proto::clear_floats},
    {Proto::INT, Proto::INTS, &Proto::has_i, &Proto::ints_size, &Proto::clear_i,
     &Proto::clear_ints},
    {Proto::STRING, Proto::STRINGS, &Proto::has_s, &Proto::strings_size, &Proto::clear_s,
     &Proto::clear_strings},
    {Proto::TENSOR, Proto::TENSORS, &Proto::has_t, &Proto::tensors_size, &Proto::clear_t,
     &Proto::clear_tensors},
    {Proto::SPARSE_TENSOR, Proto::SPARSE_TENSORS, &Proto::has_sparse_tensor,
     &Proto::sparse_tensors_size, &Proto::clear_sparse_tensor, &Proto::clear_sparse_tensors},
    {Proto::GRAPH, Proto::GRAPHS, &Proto::has_g, &Proto::graphs_size, &Proto::clear_g,
     &Proto::clear_graphs},
    {Proto::TYPE_PROTO, Proto::TYPE_PROTOS, &Proto::has_tp, &Proto::type_protos_size,
     &Proto::clear_tp, &Proto::clear_type_protos},
});

// The type of each field that holds something.
std::vector<AttributeType> HeldTypes(const Proto& message) {
  std::vector<AttributeType> types;
  for (const Kind& kind : kKinds) {
    if ((message.*kind.has_single)()) {
      types.push_back(kind.single);
    }
    if ((message.*kind.list_size)() > 0) {
      types.push_back(kind.list);
    }
  }
  return types;
}

void ClearValue(Proto& message) {
  for (const Kind& kind : kKinds) {
    (message.*kind.clear_single)();
    (message.*kind.clear_list)();
  }
}

// What an attribute of this type means if it holds nothing.
std::optional<ir::Datum> ImpliedValue(AttributeType type) {
  switch (type) {
    case Proto::FLOAT:
      return 0.0;
    case Proto::INT:
      return int64_t{0};
    case Proto::STRING:
      return std::string();
    default:
      const bool list = std::ranges::find(kKinds, type, &Kind::list) != kKinds.end();
      return list ? std::optional(ir::MakeList({})) : std::nullopt;
  }
}

// A cast would make a signalling NaN quiet, so a NaN's bits are moved instead.
constexpr int kExtraFractionBits = 29;
constexpr uint32_t kFloatFraction = 0x007fffff;

double ToDouble(float value) {
  if (!std::isnan(value)) {
    return value;
  }
  const uint64_t fraction = std::bit_cast<uint32_t>(value) & kFloatFraction;
  const double infinity = std::signbit(value) ? -HUGE_VAL : HUGE_VAL;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(infinity) | fraction << kExtraFractionBits);
}

float ToFloat(double value) {
  const auto fraction =
      static_cast<uint32_t>(std::bit_cast<uint64_t>(value) >> kExtraFractionBits) & kFloatFraction;
  if (!std::isnan(value) || fraction == 0) {
    return static_cast<float>(value);
  }
  const float infinity = std::signbit(value) ? -HUGE_VALF : HUGE_VALF;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(infinity) | fraction);
}

template <typename Items, typename ReadItem>
ir::Datum ReadList(Items& items, const ReadItem& read_item) {
  return ir::MakeList(MapTo<ir::Datum>(items, read_item));
}

// The value of an attribute that holds types, or None.
ir::Datum ReadTypes(const Proto& message) {
  if (message.has_tp()) {
    return ReadType(message.tp());
  }
  return message.type_protos().empty() ? ir::Datum() : ReadList(message.type_protos(), ReadType);
}

ir::Datum ReadValue(Proto& message, AttributeType type, TensorReader& tensors,
                    const RegionReader& read_region) {
  const auto read_tensor = [&](auto& tensor) { return tensors.Read(tensor); };
  switch (type) {
    case Proto::FLOAT:
      return ToDouble(message.f());
    case Proto::FLOATS:
      return ReadList(message.floats(), ToDouble);
    case Proto::INT:
      return message.i();
    case Proto::INTS:
      return ReadList(message.ints(), std::identity());
    case Proto::STRING:
      return message.s();
    case Proto::STRINGS:
      return ReadList(message.strings(), std::identity());
    case Proto::TENSOR:
      return read_tensor(*message.mutable_t());
    case Proto::TENSORS:
      return ReadList(*message.mutable_tensors(), read_tensor);
    case Proto::SPARSE_TENSOR:
      return read_tensor(*message.mutable_sparse_tensor());
    case Proto::SPARSE_TENSORS:
      return ReadList(*message.mutable_sparse_tensors(), read_tensor);
    case Proto::GRAPH:
      return read_region(*message.mutable_g());
    case Proto::GRAPHS:
      return ReadList(*message.mutable_graphs(), read_region);
    default:
      return ReadTypes(message);
  }
}

ir::Datum TakeValue(Proto& message, TensorReader& tensors, const RegionReader& read_region) {
  const std::vector<AttributeType> held = HeldTypes(message);
  const AttributeType type = message.type();
  message.set_type(type);
  std::string reference = TakeText(message, &Proto::ref_attr_name, &Proto::clear_ref_attr_name);
  if (held.size() > (reference.empty() ? 1 : 0)) {
    Fail(ErrorCode::kBadFile, "it has more than one value");
  }
  if (!reference.empty()) {
    return ir::AttributeRef{std::move(reference)};
  }
  if (held.empty()) {
    std::optional<ir::Datum> implied = ImpliedValue(type);
    if (!implied) {
      Fail(ErrorCode::kBadFile, "it has no value");
    }
    if (type == Proto::INTS) {
      message.clear_type();
    }
    return *std::move(implied);
  }
  if (type == held[0]) {
    message.clear_type();
  } else if (type != Proto::UNDEFINED) {
    Fail(ErrorCode::kBadFile, "its type is {}, but its value is {}",
         Proto::AttributeType_Name(type), Proto::AttributeType_Name(held[0]));
  }
  ir::Datum value = ReadValue(message, held[0], tensors, read_region);
  const auto& types = message.type_protos();
  if (IsCanonical(message.tp()) && std::all_of(types.begin(), types.end(), IsCanonical)) {
    ClearValue(message);
  }
  return value;
}

// Sets the single field for this kind of item, or adds to its list.
void PutItem(Proto& message, const ir::Datum& item, bool list, TensorWriter& tensors,
             const RegionWriter& write_region) {
  const auto put_tensor = [&](ir::TensorId id) {
    if (tensors.state().tensors[id].sparse) {
      *(list ? message.add_sparse_tensors() : message.mutable_sparse_tensor()) =
          tensors.WriteSparse(id);
    } else {
      *(list ? message.add_tensors() : message.mutable_t()) = tensors.WriteDense(id);
    }
  };
  std::visit(
      Overloaded{
          [&](double real) {
            list ? message.add_floats(ToFloat(real)) : message.set_f(ToFloat(real));
          },
          [&](int64_t integer) { list ? message.add_ints(integer) : message.set_i(integer); },
          [&](const std::string& text) { list ? message.add_strings(text) : message.set_s(text); },
          put_tensor,
          [&](ir::GraphId id) {
            *(list ? message.add_graphs() : message.mutable_g()) = write_region(id);
          },
          [&](const ir::Type& type) {
            *(list ? message.add_type_protos() : message.mutable_tp()) = WriteType(type);
          },
          [](const auto&) {
            Fail(ErrorCode::kUnsupported,
                 "ONNX takes only a number, string, tensor, graph or type, or a list of one kind");
          }},
      item.variant());
}

void PutValue(Proto& message, const ir::Datum& value, TensorWriter& tensors,
              const RegionWriter& write_region) {
  const bool untyped = message.has_type() && message.type() == Proto::UNDEFINED;
  const auto* reference = value.As<ir::AttributeRef>();
  PutText(message, &Proto::ref_attr_name, &Proto::mutable_ref_attr_name,
          reference ? reference->name : "");
  const bool keeps_types =
      HeldTypes(message).size() == 1 && !value.Is<ir::None>() && ReadTypes(message) == value;
  if (!keeps_types) {
    ClearValue(message);
  }

  if (reference) {
    if (!message.has_type()) {
      Fail(ErrorCode::kUnsupported, "ONNX needs the type of a reference, and none is recorded");
    }
  } else if (ImpliedValue(message.type()) != value) {
    const auto* list = value.As<ir::Collection>();
    const bool is_list = list && list->kind == ir::CollectionKind::kList;
    if (!keeps_types) {
      for (const ir::Datum& item : is_list ? std::span(list->items) : std::span(&value, 1)) {
        PutItem(message, item, is_list, tensors, write_region);
      }
    }
    const std::vector<AttributeType> held = HeldTypes(message);
    if (held.size() > 1) {
      Fail(ErrorCode::kUnsupported, "ONNX needs a list's items to be of one kind");
    }
    message.set_type(held.empty() ? Proto::INTS : held[0]);
  }
  if (untyped) {
    message.clear_type();
  }
}

}  // namespace

ir::Attribute ReadAttribute(Proto& message, TensorReader& tensors,
                            const RegionReader& read_region) {
  ir::Attribute attribute{.name = TakeName(message)};
  attribute.value = WithContext([&] { return Format("attribute {}", Quote(attribute.name)); },
                                [&] { return TakeValue(message, tensors, read_region); });
  attribute.notes = TakeNotes(message);
  return attribute;
}

Proto WriteAttribute(const ir::Attribute& attribute, TensorWriter& tensors,
                     const RegionWriter& write_region) {
  const auto write = [&] {
    auto message = Restore<Proto>(attribute.notes);
    PutName(message, attribute.name);
    PutValue(message, attribute.value, tensors, write_region);
    return message;
  };
  return WithContext([&] { return Format("attribute {}", Quote(attribute.name)); }, write);
}

}  // namespace gconv::onnx
