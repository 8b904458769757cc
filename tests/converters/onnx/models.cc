#include "models.h"

#include <stdexcept>

#include <onnx/checker.h>
#include <onnx/defs/parser.h>

#include "files/input_file.h"
#include "tests/support/files.h"

namespace gconv::onnx {

proto::ModelProto ParseModel(std::string_view text) {
  const std::string source =
      Format(R"(<ir_version: 10, opset_import: ["" : 18, "local" : 1]> {})", text);
  proto::ModelProto model;
  const auto status = proto::OnnxParser::Parse(model, source.c_str());
  if (!status.IsOK()) {
    throw std::invalid_argument(status.ErrorMessage());
  }
  return model;
}

proto::ModelProto AddWeight(const std::vector<float>& elements) {
  proto::ModelProto model = ParseModel("g (float[n] x) => (float[n] y) { y = Add(x, w) }");
  proto::TensorProto& weight = *model.mutable_graph()->add_initializer();
  weight.set_name("w");
  weight.set_data_type(proto::TensorProto::FLOAT);
  weight.add_dims(std::ssize(elements));
  weight.set_raw_data(RawData(elements));
  return model;
}

std::string RawData(const std::vector<float>& elements) {
  return std::string(AsText(std::as_bytes(std::span(elements))));
}

ir::Module ReadModel(const proto::ModelProto& model) {
  return Read(Storage::Copy(AsBytes(model.SerializeAsString())), "model.onnx");
}

ir::Module ReadFile(const std::filesystem::path& path) {
  return Read(OpenFile(path), path);
}

proto::ModelProto Written(const ir::Module& module) {
  const test::ScratchFolder folder;
  Write(module, folder / "model.onnx",
        [](const std::string& what) { throw std::logic_error("lost " + what); });
  return Parse<proto::ModelProto>(OpenFile(folder / "model.onnx").bytes(), "the written model");
}

void Check(const proto::ModelProto& model) {
  proto::checker::check_model(model, /*full_check=*/true);
}

ir::Value& FindValue(ir::Function& function, std::string_view name) {
  for (ir::Value& value : function.values) {
    if (value.name == name) {
      return value;
    }
  }
  throw std::out_of_range(std::string(name));
}

}  // namespace gconv::onnx
