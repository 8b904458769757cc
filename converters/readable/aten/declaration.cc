#include "converters/readable/aten/declaration.h"

#include "converters/readable/file/annotation.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::aten {
namespace {

// A type is copied to every result that has it, and its sizes to every value that follows from it.
constexpr size_t kLongestType = 4096;

ir::Type OnSomeDevice(ir::Type type) {
  if (type.kind == ir::TypeKind::kTensor && !type.device) {
    type.device = {"cpu"};
  }
  return type;
}

ir::Type ReadDeclaration(const Expression* annotation, const Record& record) {
  ir::Type recorded = RecordedType(record);
  if (annotation == nullptr) {
    return recorded;
  }
  if (annotation->form == Form::kString) {
    const ir::Type written = OnSomeDevice(ReadAnnotation(*annotation));
    return written == OnSomeDevice(recorded) ? recorded : written;
  }
  const std::string name = DottedName(*annotation);
  if (name == "torch.SymInt") {
    return {ir::TypeKind::kInt};
  }
  return name == "int" || name == "float" || name == "bool" ? ParseType(name) : recorded;
}

}  // namespace

std::string AnnotationOf(ir::Type type) {
  if (type.device == ir::Device{"cpu"} && type.kind == ir::TypeKind::kTensor) {
    type.device.reset();
  }
  return IsKnown(type) ? Annotation(type) : "";
}

bool IsFullyAnnotated(const ir::Type& type) {
  return OnSomeDevice(type) == type;
}

ir::Type DeclaredType(const Expression* annotation, const Record& record) {
  ir::Type type = ReadDeclaration(annotation, record);
  if ((type.shape && std::ssize(*type.shape) > kMaxRank) || TypeText(type).size() > kLongestType) {
    if (annotation == nullptr) {
      FailDamaged(record.Get("type"));
    }
    FailAt(annotation->offset, "a type may have at most {} dimensions and {} characters", kMaxRank,
           kLongestType);
  }
  return type;
}

ir::Type TypeOfTensor(const ir::Tensor& tensor) {
  ir::Type type = ir::TensorType(tensor.dtype, tensor.sizes);
  type.device = tensor.device;
  return type;
}

}  // namespace gconv::readable::aten
