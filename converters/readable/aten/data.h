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

// Prints the parts of a tree whose code depends on their context. It returns nothing for the rest.
using CustomPrinter = std::function<std::optional<Code>(const ir::Datum&)>;

// Throws kUnsupported for what PyTorch has no value for.
Code DataCode(const ir::Datum& datum, const CustomPrinter& custom = {});

// A collection's items as a Python literal, without its class.
Code ItemsCode(const ir::Collection& collection, const CustomPrinter& custom);

// A dict with these keys.
ir::Datum MakeDict(const std::vector<ir::Attribute>& fields);
ir::Datum MakeTuple(std::vector<ir::Datum> items);

// The collection with None for each item, as text for a record.
std::string SkeletonText(ir::Collection collection);

// A number or a string.
ir::Datum ReadLiteral(const Expression& literal);

using ItemReader = std::function<ir::Datum(const Expression&)>;

// A list, tuple, set or dict.
ir::Datum ReadDisplay(const Expression& display, const ItemReader& read_item);

// A node with no operator, which holds the call's arguments.
ir::Node ReadArguments(const Expression& call, const ItemReader& read_item);

// Such as `None`, `math.inf` and `torch.float16`. Nothing for another name.
std::optional<ir::Datum> FindConstant(std::string_view dotted);

// Such as `torch.device("cpu")`, with `call` holding its arguments. Nothing for another callee.
std::optional<ir::Datum> Construct(std::string_view dotted, const ir::Node& call, size_t offset);

// Nothing, unless it is a literal number.
std::optional<double> AsReal(const ir::Datum& datum);
std::optional<ir::Datum> Negated(const ir::Datum& number);

// An expression that needs no variables.
ir::Datum ReadData(const Expression& expression);

// Reads such an expression from the weights file. An error is reported as damage to `what`.
ir::Datum ReadStoredData(std::string_view text, std::string_view what);

// A negative integer or a call of `from_bits`, whose number alone may not fit in 64 signed bits.
std::optional<ir::Datum> ReadWideNumber(const Expression& expression);

}  // namespace gconv::readable::aten
