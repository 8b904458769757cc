#include "converters/readable/aten/budget.h"

#include <string>
#include <variant>

#include "base/overloaded.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/graph.h"
#include "ir/verify.h"

namespace gconv::readable::aten {
namespace {

constexpr size_t kLeastBytes = size_t{32} << 20;
constexpr size_t kBytesPerCharacter = 64;

// The bytes of text in the datum, apart from its items. Code cannot write a type or a reference to
// an attribute.
size_t TextSize(const ir::Datum& datum) {
  return std::visit(Overloaded{[](const std::string& text) { return text.size(); },
                               [](const ir::Blob& blob) { return blob.bytes.size(); },
                               [](const ir::Symbol& symbol) { return symbol.name.size(); },
                               [](const ir::Device& device) { return device.kind.size(); },
                               [](const ir::Collection& items) { return items.type_name.size(); },
                               [](const auto&) { return size_t{0}; }},
                    datum.variant());
}

}  // namespace

MemoryBudget::MemoryBudget(size_t code_size)
    : left_(kLeastBytes + kBytesPerCharacter * code_size) {}

void MemoryBudget::Spend(size_t bytes, size_t offset) {
  if (bytes > left_) {
    FailAt(offset, "the lists and strings in this code are too large, over all their uses");
  }
  left_ -= bytes;
}

void MemoryBudget::SpendOnValues(size_t count, size_t offset) {
  Spend(count * (sizeof(ir::Value) + sizeof(ir::Node)), offset);
}

void MemoryBudget::SpendOnCopy(const ir::Datum& datum, size_t offset, int depth) {
  Spend(TextSize(datum), offset);
  const auto* collection = datum.As<ir::Collection>();
  if (collection == nullptr) {
    return;
  }
  if (depth > ir::kMaxNesting) {
    FailAt(offset, "this nests more than {} deep", ir::kMaxNesting);
  }
  for (const auto* parts : {&collection->keys, &collection->items}) {
    Spend(parts->size() * sizeof(ir::Datum), offset);
    for (const ir::Datum& part : *parts) {
      SpendOnCopy(part, offset, depth + 1);
    }
  }
}

}  // namespace gconv::readable::aten
