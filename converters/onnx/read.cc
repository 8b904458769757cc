#include "converters/onnx/function_reader.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/opsets.h"
#include "converters/onnx/tensor_reader.h"
#include "converters/onnx/wire.h"
#include "ir/verify.h"

namespace gconv::onnx {
namespace {

using proto::ModelProto;

// Protobuf has no end marker, so a file that stops between two fields is known only by what it
// lacks.
[[noreturn]] void FailAsIncomplete(std::string_view lack) {
  Fail(ErrorCode::kBadFile, "the model has no {}. Was the download cut short?", lack);
}

std::vector<ir::Opset> TakeModelOpsets(ModelProto& model) {
  if (!model.opset_import().empty()) {
    return TakeOpsets(*model.mutable_opset_import());
  }
  if (model.ir_version() >= kFirstIrVersionWithOpsets) {
    FailAsIncomplete("opset import");
  }
  return ImpliedOpsets();
}

ir::Properties TakeProducers(ModelProto& model) {
  std::string name = TakeText(model, &ModelProto::producer_name, &ModelProto::clear_producer_name);
  std::string version =
      TakeText(model, &ModelProto::producer_version, &ModelProto::clear_producer_version);
  if (name.empty() && version.empty()) {
    return {};
  }
  return {{std::move(name), std::move(version)}};
}

}  // namespace

bool Recognizes(const Storage& file) {
  return wire::StartsLikeModel(file);
}

ir::Module Read(const Storage& file, const std::filesystem::path& path) {
  ir::Module module;
  TensorReader tensors(file, module.state, path);
  ModelProto model;
  tensors.ParseFile(wire::Message::kModel, model);
  if (!model.has_graph() || !model.has_ir_version()) {
    FailAsIncomplete(model.has_graph() ? "IR version" : "graph");
  }

  module.functions.push_back(ReadMainGraph(*model.mutable_graph(), tensors));
  module.functions[0].opsets = TakeModelOpsets(model);
  for (proto::FunctionProto& function : *model.mutable_functions()) {
    module.functions.push_back(ReadLocalFunction(function, tensors));
  }
  for (ir::Function& function : module.functions) {
    if (const std::optional<ir::OpName> op = CompleteImports(function)) {
      FailAsIncomplete(Format("opset import for the domain of {}", ToString(*op)));
    }
  }

  model.clear_graph();
  model.clear_functions();
  tensors.Inline(*model.mutable_training_info());
  module.producers = TakeProducers(model);
  module.notes = TakeNotes(model);
  ir::Verify(module);
  return module;
}

NamedArray ReadTensor(const Storage& file) {
  ir::State state;
  TensorReader tensors(file, state);
  proto::TensorProto message;
  tensors.ParseFile(wire::Message::kTensor, message);
  std::string name = message.name();
  return {std::move(name), ir::ToArray(state, tensors.Read(message))};
}

}  // namespace gconv::onnx
