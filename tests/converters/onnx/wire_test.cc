#include "converters/onnx/wire.h"

#include <string>

#include <gmock/gmock.h>

#include "models.h"
#include "tests/support/errors.h"

namespace gconv::onnx::wire {
namespace {

using namespace std::string_literals;
using proto::TensorProto;
using test::Fails;

std::string Unchanged(Bytes tensor) {
  return std::string(AsText(tensor));
}

// A model with a tensor in every place that may hold one, outside training information.
proto::ModelProto TensorsEverywhere(const TensorProto& tensor) {
  proto::SparseTensorProto sparse;
  *sparse.mutable_values() = tensor;
  *sparse.mutable_indices() = tensor;
  proto::GraphProto graph;
  *graph.add_initializer() = tensor;
  *graph.add_sparse_initializer() = sparse;
  proto::AttributeProto attribute;
  *attribute.mutable_t() = *attribute.add_tensors() = tensor;
  *attribute.mutable_sparse_tensor() = *attribute.add_sparse_tensors() = sparse;
  *attribute.mutable_g() = *attribute.add_graphs() = graph;

  proto::ModelProto model;
  *model.mutable_graph() = graph;
  model.mutable_graph()->add_node()->set_name("holds no tensor");
  *model.mutable_graph()->add_node()->add_attribute() = attribute;
  proto::FunctionProto& function = *model.add_functions();
  *function.add_node()->add_attribute() = *function.add_attribute_proto() = attribute;
  return model;
}

TEST(Wire, ReplacesEveryTensorAndCorrectsTheLengths) {
  TensorProto small;
  TensorProto large;
  large.set_raw_data(std::string(20000, 'x'));
  const auto replaced = [](const TensorProto& from, const TensorProto& to) {
    return Rewrite(AsBytes(Serialize(TensorsEverywhere(from))), Message::kModel,
                   [&](Bytes) { return Serialize(to); });
  };
  EXPECT_TRUE(replaced(small, large) == Serialize(TensorsEverywhere(large)));
  EXPECT_TRUE(replaced(large, small) == Serialize(TensorsEverywhere(small)));
}

TEST(Wire, CountsTailsWithoutReadingThem) {
  constexpr size_t kSize = size_t{5} << 30;
  const Storage unread = Storage::Lazy(kSize, []() -> Storage { throw std::logic_error("read"); });
  const std::vector<Piece> pieces = Splice(AsBytes("\x2a\x00\x12\x01g"s), Message::kGraph,
                                           [&](Bytes) { return Piece{"", unread}; });
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(pieces[0].head, "\x2a\x80\x80\x80\x80\x14");
  EXPECT_EQ(pieces[0].tail.id(), unread.id());
  EXPECT_EQ(pieces[1].head, "\x12\x01g");
}

TEST(Wire, SplitsPackedAndUnpackedFloats) {
  const std::string tensor = "\x08\x03\x22\x08ghijklmn\x42\x01w\x25opqr";
  const auto [rest, payload] = Split(AsBytes(tensor));
  EXPECT_EQ(rest, "\x08\x03\x42\x01w");
  EXPECT_EQ(payload.field, PayloadField::kFloatData);
  ASSERT_EQ(payload.runs.size(), 2);
  EXPECT_EQ(AsText(payload.runs[0]), "ghijklmn");
  EXPECT_EQ(AsText(payload.runs[1]), "opqr");
}

TEST(Wire, RefusesTwoPayloads) {
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "twice", [] { Split(AsBytes("\x4a\x01x\x25opqr")); }));
}

TEST(Wire, TellsCutShortFromMalformed) {
  const auto scan = [](const std::string& bytes) {
    return [bytes] { Rewrite(AsBytes(bytes), Message::kModel, Unchanged); };
  };
  const std::string huge_length = "\x3a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
  for (const std::string& cut : {"\x08"s, "\x08\x80"s, "\x3a\x05xy"s, "\x0dxyz"s, huge_length}) {
    EXPECT_TRUE(Fails(ErrorCode::kBadFile, "cut short", scan(cut)));
  }
  const std::string endless_varint = "\x08" + std::string(11, '\x80');
  const std::string huge_tag = "\xba\x80\x80\x80\x10\x00"s;
  for (const std::string& bad : {"\x00\x00"s, "\x0b\x0c"s, "\x0f"s, endless_varint, huge_tag}) {
    EXPECT_TRUE(Fails(ErrorCode::kBadFile, "damaged", scan(bad)));
  }
}

TEST(Wire, LimitsDepth) {
  proto::GraphProto root;
  proto::GraphProto* graph = &root;
  for (int i = 0; i < 34; ++i) {
    graph = graph->add_node()->add_attribute()->mutable_g();
  }
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "nest more than 100 deep",
                    [&] { Rewrite(AsBytes(Serialize(root)), Message::kGraph, Unchanged); }));
}

TEST(Wire, RecognizesModelsEvenCutShort) {
  const std::string file = Serialize(AddWeight({1, 2}));
  for (size_t size = 2; size <= file.size(); ++size) {
    EXPECT_TRUE(Recognizes(Storage::Copy(AsBytes(file).first(size)))) << size;
  }
}

TEST(Wire, DoesNotRecognizeOtherFiles) {
  const std::string tensor = Serialize(AddWeight({1, 2}).graph().initializer(0));
  const std::string safetensors = "\x08\x01\0\0\0\0\0\0{"s;
  for (const std::string& file : {""s, R"("""A module.""")"s, "PK\x03\x04"s, tensor, safetensors}) {
    EXPECT_FALSE(Recognizes(Storage::Copy(AsBytes(file)))) << file;
  }
}

}  // namespace
}  // namespace gconv::onnx::wire
