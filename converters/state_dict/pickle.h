#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

// Python's pickle, protocols 2 to 5, as inert data. Where Python would import a name or call it,
// the result only says so.

namespace gconv::state_dict {

// Objects may be shared, and may hold themselves.
struct Object {
  enum class Kind : uint8_t {
    kNone,
    kBool,         // `integer`.
    kInteger,      // `integer`.
    kLongInteger,  // More than 64 bits: `text` has its bytes.
    kFloat,        // `integer` has its bits.
    kText,         // `text`.
    kBytes,        // `text`.
    kTuple,        // `items`, as for the next three.
    kList,
    kSet,
    kFrozenSet,
    kDict,  // In `items`, keys and values take turns.
    kName,  // `text`, such as "collections.OrderedDict".
    // `items` has the callee, a tuple of arguments, then keys and values as for a dict. Keyword
    // arguments and appended items are left out, since no class that gconv reads takes any.
    kCall,
    kPersistent,  // `items` has the id of something that is stored outside the pickle.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string_view text;
  std::vector<const Object*> items;
  const Object* state = nullptr;  // What the result of a call is given afterwards.

  // These throw kBadFile unless the object is of the kind asked for.
  int64_t Integer() const;  // Also of a bool.
  std::string_view Text() const;
  std::string_view Name() const;
  const std::vector<const Object*>& Sequence() const;  // Of a tuple or a list.
  const Object& operator[](size_t position) const;     // Within such a sequence.
};

class Pickle {
 public:
  // Far more than a checkpoint needs, at about 20 for each tensor.
  static constexpr size_t kMaxObjects = size_t{1} << 22;

  // Reads one pickle from the front of `input`, which is advanced, and whose bytes must outlive
  // this.
  explicit Pickle(std::string_view& input);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }
  const std::deque<Object>& objects() const { return objects_; }
  size_t size() const { return size_; }  // In bytes.

 private:
  class Machine;

  std::deque<Object> objects_;
  std::deque<std::string> names_;
  const Object* root_ = nullptr;
  size_t size_ = 0;
};

}  // namespace gconv::state_dict
