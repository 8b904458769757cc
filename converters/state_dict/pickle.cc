#include "converters/state_dict/pickle.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/error.h"

// The opcodes are those of Python's pickletools.

namespace gconv::state_dict {
namespace {

using Kind = Object::Kind;

enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBytes4 = 'B',
  kBytes1 = 'C',
  kFloat = 'G',
  kDecimalInteger = 'I',
  kInteger4 = 'J',
  kInteger1 = 'K',
  kInteger2 = 'M',
  kNone = 'N',
  kPersistent = 'Q',
  kReduce = 'R',
  kOldString4 = 'T',
  kOldString1 = 'U',
  kText4 = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kGet1 = 'h',
  kGet4 = 'j',
  kPut1 = 'q',
  kPut4 = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kNewObject = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kText1 = 0x8c,
  kText8 = 0x8d,
  kBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjectWithKeywords = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

constexpr size_t kLongestName = 1000;

void Require(bool holds, std::string_view problem) {
  if (!holds) {
    Fail(ErrorCode::kBadFile, "the pickle is damaged: {}", problem);
  }
}

}  // namespace

int64_t Object::Integer() const {
  Require(kind == Kind::kInteger || kind == Kind::kBool, "an integer was expected");
  return integer;
}

std::string_view Object::Text() const {
  Require(kind == Kind::kText, "a string was expected");
  return text;
}

std::string_view Object::Name() const {
  Require(kind == Kind::kName, "a name was expected");
  return text;
}

const std::vector<const Object*>& Object::Sequence() const {
  Require(kind == Kind::kTuple || kind == Kind::kList, "a tuple or a list was expected");
  return items;
}

const Object& Object::operator[](size_t position) const {
  Require(position < Sequence().size(), "a tuple or a list is too short");
  return *items[position];
}

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view& input) : pickle_(pickle), input_(input) {}

  const Object* Run() {
    for (auto opcode = Read<Opcode>(); opcode != Opcode::kStop; opcode = Read<Opcode>()) {
      if (!StepLiteral(opcode) && !StepStructure(opcode) && !StepStack(opcode)) {
        Fail(ErrorCode::kBadFile,
             "the pickle has the opcode {:#04x}, so it is damaged or older than protocol 2",
             static_cast<int>(opcode));
      }
    }
    return Pop(1)[0];
  }

 private:
  using Objects = std::vector<const Object*>;

  bool StepLiteral(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
        return Make({Kind::kNone});
      case Opcode::kTrue:
      case Opcode::kFalse:
        return Make({Kind::kBool, opcode == Opcode::kTrue ? 1 : 0});
      case Opcode::kInteger1:
        return Make({Kind::kInteger, Read<uint8_t>()});
      case Opcode::kInteger2:
        return Make({Kind::kInteger, Read<uint16_t>()});
      case Opcode::kInteger4:
        return Make({Kind::kInteger, Read<int32_t>()});
      case Opcode::kDecimalInteger:
        return Make(DecimalInteger(Line()));
      case Opcode::kLong1:
        return Make(LongInteger(Take(Read<uint8_t>())));
      case Opcode::kLong4:
        return Make(LongInteger(Take(Read<uint32_t>())));
      case Opcode::kFloat:
        return Make({Kind::kFloat, static_cast<int64_t>(__builtin_bswap64(Read<uint64_t>()))});
      case Opcode::kText1:
      case Opcode::kOldString1:
        return Make({Kind::kText, 0, Take(Read<uint8_t>())});
      case Opcode::kText4:
      case Opcode::kOldString4:
        return Make({Kind::kText, 0, Take(Read<uint32_t>())});
      case Opcode::kText8:
        return Make({Kind::kText, 0, Take(Read<uint64_t>())});
      case Opcode::kBytes1:
        return Make({Kind::kBytes, 0, Take(Read<uint8_t>())});
      case Opcode::kBytes4:
        return Make({Kind::kBytes, 0, Take(Read<uint32_t>())});
      case Opcode::kBytes8:
      case Opcode::kByteArray8:
        return Make({Kind::kBytes, 0, Take(Read<uint64_t>())});
      case Opcode::kGlobal: {
        const std::string_view module = Line();
        return MakeName(module, Line());
      }
      default:
        return false;
    }
  }

  bool StepStructure(Opcode opcode) {
    switch (opcode) {
      case Opcode::kEmptyTuple:
        return Make({Kind::kTuple});
      case Opcode::kEmptyList:
        return Make({Kind::kList});
      case Opcode::kEmptySet:
        return Make({Kind::kSet});
      case Opcode::kEmptyDict:
        return Make({Kind::kDict});
      case Opcode::kTuple1:
        return Make({.kind = Kind::kTuple, .items = Pop(1)});
      case Opcode::kTuple2:
        return Make({.kind = Kind::kTuple, .items = Pop(2)});
      case Opcode::kTuple3:
        return Make({.kind = Kind::kTuple, .items = Pop(3)});
      case Opcode::kTuple:
        return Make({.kind = Kind::kTuple, .items = PopMarked()});
      case Opcode::kFrozenSet:
        return Make({.kind = Kind::kFrozenSet, .items = PopMarked()});
      case Opcode::kNewObjectWithKeywords:
        Pop(1);
        [[fallthrough]];
      case Opcode::kReduce:
      case Opcode::kNewObject:
        return Make({.kind = Kind::kCall, .items = Pop(2)});
      case Opcode::kPersistent:
        return Make({.kind = Kind::kPersistent, .items = Pop(1)});
      case Opcode::kStackGlobal: {
        const Objects parts = Pop(2);
        return MakeName(parts[0]->Text(), parts[1]->Text());
      }
      case Opcode::kAppend:
        return Extend(Kind::kList, Pop(1));
      case Opcode::kAppends:
        return Extend(Kind::kList, PopMarked());
      case Opcode::kAddItems:
        return Extend(Kind::kSet, PopMarked());
      case Opcode::kSetItem:
        return Extend(Kind::kDict, Pop(2));
      case Opcode::kSetItems:
        return Extend(Kind::kDict, PopMarked());
      case Opcode::kBuild: {
        const Object* state = Pop(1)[0];
        Require(Top().kind == Kind::kCall && Top().state == nullptr, "a state has no object");
        Top().state = state;
        return true;
      }
      default:
        return false;
    }
  }

  bool StepStack(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProtocol:
        Take(1);
        return true;
      case Opcode::kFrame:
        Take(sizeof(uint64_t));
        return true;
      case Opcode::kMark:
        Count();
        marks_.push_back(stack_.size());
        return true;
      case Opcode::kPop:
        Pop(1);
        return true;
      case Opcode::kPopMark:
        PopMarked();
        return true;
      case Opcode::kPut1:
        return Remember(Read<uint8_t>());
      case Opcode::kPut4:
        return Remember(Read<uint32_t>());
      case Opcode::kMemoize:
        return Remember(memo_.size());
      case Opcode::kGet1:
        return PushMemoized(Read<uint8_t>());
      case Opcode::kGet4:
        return PushMemoized(Read<uint32_t>());
      default:
        return false;
    }
  }

  std::string_view Take(uint64_t count) {
    if (count > input_.size()) {
      Fail(ErrorCode::kBadFile, "the pickle ends too soon. Was a download cut short?");
    }
    return std::exchange(input_, input_.substr(count)).substr(0, count);
  }

  std::string_view Line() {
    const std::string_view line = Take(input_.find('\n'));
    Take(1);
    return line;
  }

  template <typename Number>
  Number Read() {
    Number number;
    const std::string_view bytes = Take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  static Object DecimalInteger(std::string_view digits) {
    Object number{Kind::kInteger};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number.integer);
    Require(error == std::errc() && end == digits.end(), "an integer is malformed");
    return number;
  }

  static Object LongInteger(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) {
      return {Kind::kLongInteger, 0, bytes};
    }
    int64_t number = !bytes.empty() && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    return {Kind::kInteger, number};
  }

  // Whatever takes memory is counted.
  void Count() {
    if (++count_ > kMaxObjects) {
      Fail(ErrorCode::kBadFile, "the pickle has more than {} objects", kMaxObjects);
    }
  }

  bool Make(Object object) {
    Count();
    stack_.push_back(&pickle_.objects_.emplace_back(std::move(object)));
    return true;
  }

  bool MakeName(std::string_view module, std::string_view name) {
    // Python 2's spelling, which protocol 2 still uses.
    const std::string_view modern = module == "__builtin__" ? "builtins" : module;
    const std::string& joined = pickle_.names_.emplace_back(
        Format("{}.{}", modern.substr(0, kLongestName), name.substr(0, kLongestName)));
    return Make({Kind::kName, 0, joined});
  }

  void RequireOnStack(size_t count) const {
    const size_t floor = marks_.empty() ? 0 : marks_.back();
    Require(count <= stack_.size() - floor, "it uses more objects than it has made");
  }

  Object& Top() const {
    RequireOnStack(1);
    return *stack_.back();
  }

  Objects Pop(size_t count) {
    RequireOnStack(count);
    Objects popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Objects PopMarked() {
    Require(!marks_.empty(), "a mark is missing");
    Objects popped = Pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }

  bool Extend(Kind kind, const Objects& items) {
    Object& target = Top();
    if (kind == Kind::kList && target.kind == Kind::kCall) {
      return true;
    }
    const bool keyed = kind == Kind::kDict;
    Require(target.kind == kind || (keyed && target.kind == Kind::kCall),
            "items have no container");
    Require(!keyed || items.size() % 2 == 0, "a key has no value");
    target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  bool Remember(size_t position) {
    // Python 2 starts at 1.
    Require(position <= count_, "it remembers more objects than it has made");
    memo_.resize(std::max(memo_.size(), position + 1));
    memo_[position] = &Top();
    return true;
  }

  bool PushMemoized(size_t position) {
    Require(position < memo_.size() && memo_[position] != nullptr, "it recalls an unknown object");
    Count();
    stack_.push_back(memo_[position]);
    return true;
  }

  Pickle& pickle_;
  std::string_view& input_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::vector<Object*> memo_;
  size_t count_ = 0;
};

Pickle::Pickle(std::string_view& input) : size_(input.size()) {
  root_ = Machine(*this, input).Run();
  size_ -= input.size();
}

}  // namespace gconv::state_dict
