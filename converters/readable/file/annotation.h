#pragma once

#include <string>
#include <string_view>

#include "converters/readable/file/record.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/type.h"

// Types as text, such as `f32[batch, 'past + length', ?, 64]` and `list[i64[...]]`. Unlike
// ir::ToString, this is a stored format. The types that PyTorch prints are read too.

namespace gconv::readable {

std::string TypeText(const ir::Type& type);

// Such as `cuda:0`, which follows the sizes in a type.
std::string DeviceText(const ir::Device& device);

bool IsKnown(const ir::Type& type);

// A type's text in a string literal.
std::string Annotation(const ir::Type& type);

// These throw SourceError.

ir::Type ParseType(std::string_view text);
ir::Type ReadAnnotation(const Expression& annotation);

// A record's field `type` is used if an annotation has been removed. Without it, the type is
// unknown. Damage throws kBadFile.
Record& AddType(Record& record, const ir::Type& type);
ir::Type RecordedType(const Record& record);

}  // namespace gconv::readable
