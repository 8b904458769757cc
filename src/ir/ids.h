#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

// The parts of a module refer to each other by position, so that a module is a plain value: it
// can be copied, compared and stored with no pointers to fix up.

namespace gconv::ir {

enum class ValueId : uint32_t {};    // In Function::values.
enum class GraphId : uint32_t {};    // In Function::graphs.
enum class StorageId : uint32_t {};  // In State::storages.
enum class TensorId : uint32_t {};   // In State::tensors.
enum class EntryId : uint32_t {};    // In State::entries.

template <typename Id>
  requires std::is_enum_v<Id>
constexpr size_t Index(Id id) {
  return static_cast<size_t>(id);
}

// A vector that is indexed by one kind of id.
template <typename Id, typename Item>
class Table {
 public:
  Id Add(Item item) {
    items_.push_back(std::move(item));
    return static_cast<Id>(items_.size() - 1);
  }

  bool Contains(Id id) const { return Index(id) < items_.size(); }
  Item& operator[](Id id) { return items_[Index(id)]; }
  const Item& operator[](Id id) const { return items_[Index(id)]; }

  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  bool operator==(const Table&) const = default;

 private:
  std::vector<Item> items_;
};

}  // namespace gconv::ir
