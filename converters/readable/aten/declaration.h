#pragma once

#include <string>

#include "converters/readable/file/record.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/state.h"

// A value's type is written twice. Its annotation leaves out the device if that is the CPU. Its
// record is used if the annotation has been removed.

namespace gconv::readable::aten {

// Empty if nothing is known of the type.
std::string AnnotationOf(ir::Type type);

// Whether the annotation alone gives the type back.
bool IsFullyAnnotated(const ir::Type& type);

// `annotation` may be null. One that is not a string says at most that a value is a number.
ir::Type DeclaredType(const Expression* annotation, const Record& record);

ir::Type TypeOfTensor(const ir::Tensor& tensor);

}  // namespace gconv::readable::aten
