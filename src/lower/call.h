#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "lower/value.h"

namespace gconv::lower {

class Translator;

// The position of an argument that can only be given by name.
inline constexpr size_t kKeyword = std::numeric_limits<size_t>::max();

// A tensor, or a Python number as an i64, f64 or bool of rank 0.
struct Operand {
  Value value;
  bool is_number = false;
};

// An Operand whose value is complex.
struct OperandParts {
  Complex value;
  bool is_number = false;
};

// The dtype that PyTorch computes these operands in.
DType ResultType(const std::vector<Operand>& operands);

// Casts tensors to their common dtype.
std::vector<Value> PromoteTensors(std::vector<Value> tensors);

// One PyTorch node, as its rule sees it. Each argument is asked for by its position and name in
// the operator's schema, and None counts as absent. One that is missing or mistyped throws
// kBadFile, and a symbolic one where the rule needs a literal throws kUnsupported.
//
// The call notes what the rule reads, so that an argument that no rule knows is refused rather
// than ignored.
class Call {
 public:
  Call(Translator& translator, const ir::Node& node);

  Translator& translator() const { return translator_; }
  Emitter& emitter() const;
  int64_t opset() const;
  const ir::OpName& op() const { return node_.op; }
  size_t result_count() const { return node_.outputs.size(); }

  // Whether anything reads a result.
  bool Needs(size_t result) const;

  bool Has(size_t position, std::string_view name);

  // For an argument that cannot change the results.
  void Ignore(size_t position, std::string_view name) { Find(position, name); }

  // Tensors.
  Value Tensor(size_t position, std::string_view name);
  Value Self() { return Tensor(0, "self"); }
  std::optional<Value> OptionalTensor(size_t position, std::string_view name);
  std::vector<Value> Tensors(size_t position, std::string_view name);
  std::vector<std::optional<Value>> OptionalTensors(size_t position, std::string_view name);

  // A tensor or a number, literal or symbolic. An integral `fallback` is an i64.
  Operand TensorOrNumber(size_t position, std::string_view name,
                         std::optional<int64_t> fallback = std::nullopt);

  // Only this accepts a complex argument. A real one has zeros for its imaginary part.
  OperandParts ComplexOperand(size_t position, std::string_view name);
  // After this call, tensor and dtype arguments must be complex, and only this part of them is
  // read. Indices are exempt.
  void SelectPart(Value Complex::* part) { part_ = part; }

  // Integers that may be symbolic.
  Value Size(size_t position, std::string_view name,
             std::optional<int64_t> fallback = std::nullopt);
  std::vector<Value> Sizes(size_t position, std::string_view name);

  // Literals. Ints takes a lone int as a list of one.
  int64_t Int(size_t position, std::string_view name,
              std::optional<int64_t> fallback = std::nullopt);
  Shape Ints(size_t position, std::string_view name,
             const std::optional<Shape>& fallback = std::nullopt);
  double Float(size_t position, std::string_view name,
               std::optional<double> fallback = std::nullopt);
  std::vector<double> Floats(size_t position, std::string_view name);
  bool Flag(size_t position, std::string_view name, std::optional<bool> fallback = std::nullopt);
  std::string String(size_t position, std::string_view name,
                     std::optional<std::string_view> fallback = std::nullopt);
  DType ElementType(size_t position, std::string_view name,
                    std::optional<DType> fallback = std::nullopt);
  ir::GraphId Region(std::string_view name);

  // The argument as it is written, or null.
  const ir::Datum* Find(size_t position, std::string_view name);

  // Throws kUnsupported if the node has an argument that was not read.
  void RequireAllRead() const;

 private:
  const ir::Datum& Require(size_t position, std::string_view name);
  Operand Read(const ir::Datum& datum, std::string_view name) const;

  Translator& translator_;
  const ir::Node& node_;
  std::vector<const ir::Datum*> read_;
  Value Complex::* part_ = nullptr;
};

}  // namespace gconv::lower
