#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/syntax/layout.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/graph.h"

// PyTorch's plain data as Python expressions, and back. Readers throw SourceError.

namespace gconv::readable::aten {

// Gives the code for a part of a tree that depends on its context, and else nothing.
using Speller = std::function<std::optional<Code>(const ir::Datum&)>;

// Throws kUnsupported for what PyTorch has no value for.
Code DataCode(const ir::Datum& datum, const Speller& special = {});

// The display of a collection's items, with no word of its class.
Code ItemsCode(const ir::Collection& collection, const Speller& special);

// A dict with these keys.
ir::Datum MakeDict(const std::vector<ir::Attribute>& fields);
ir::Datum MakeTuple(std::vector<ir::Datum> items);

// The collection with None for each item, as text for a record.
std::string OutlineText(ir::Collection collection);

// A number or a string.
ir::Datum ReadLiteral(const Expression& literal);

// A list, tuple, set or dict.
ir::Datum ReadDisplay(const Expression& display,
                      const std::function<ir::Datum(const Expression&)>& read_item);

// Such as `None`, `math.inf` and `torch.float16`. Nothing for another name.
std::optional<ir::Datum> FindConstant(std::string_view dotted);

// Such as `torch.device("cpu")`, with `call` holding its arguments. Nothing for another callee.
std::optional<ir::Datum> Construct(std::string_view dotted, const ir::Node& call, size_t offset);

// Nothing, unless it is a literal number.
std::optional<double> AsReal(const ir::Datum& datum);
std::optional<ir::Datum> Negated(const ir::Datum& number);

// An expression that needs no variables.
ir::Datum ReadData(const Expression& expression);

// The same from the weights file, where a fault is damage to `what`.
ir::Datum ReadStoredData(std::string_view text, std::string_view what);

// A negative integer or a call of `from_bits`, whose number alone may not fit in 64 signed bits.
std::optional<ir::Datum> ReadWideNumber(const Expression& expression);

}  // namespace gconv::readable::aten
