#include "tests/fuzz/mutate.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace gconv::fuzz {
namespace {

constexpr auto kExtremes =
    std::to_array<int64_t>({0, 1, 2, 3, 7, 65, 255, -1, -2, INT32_MAX, INT32_MIN, UINT32_MAX,
                            int64_t{1} << 32, int64_t{1} << 55, INT64_MAX, INT64_MIN});

constexpr auto kValues = std::to_array<std::string_view>(
    {"[]", "{}", "()", "\"\"", "null", "None", "1e999", R"("\u001b")"});

struct Piece {
  size_t start = 0;
  size_t size = 0;
};

// Each finds the first piece of its kind that includes or follows a position, or an empty one.
using Finder = Piece (*)(std::string_view text, size_t position);

template <int (*kBelongs)(int)>
Piece FindRun(std::string_view text, size_t position) {
  const auto belongs = [&](size_t i) { return kBelongs(static_cast<uint8_t>(text[i])) != 0; };
  while (position < text.size() && !belongs(position)) {
    ++position;
  }
  size_t end = position;
  while (end < text.size() && belongs(end)) {
    ++end;
  }
  while (position > 0 && belongs(position - 1)) {
    --position;
  }
  return {position, end - position};
}

int IsDigit(int byte) {
  return std::isdigit(byte);
}

int IsInWord(int byte) {
  return byte == '_' ? 1 : std::isalnum(byte);
}

int IsInLine(int byte) {
  return byte == '\n' ? 0 : 1;
}

// From a position to the next comma or closing bracket outside any brackets that open on the way.
size_t ItemEnd(std::string_view text, size_t position) {
  for (int depth = 0; position < text.size(); ++position) {
    const char byte = text[position];
    depth += std::string_view("([{").find(byte) != text.npos ? 1 : 0;
    depth -= std::string_view(")]}").find(byte) != text.npos ? 1 : 0;
    if (depth < 0 || (depth == 0 && (byte == ',' || byte == '\n'))) {
      break;
    }
  }
  return position;
}

// An argument, an item of a list, or the value of a key or a variable.
Piece FindValue(std::string_view text, size_t position) {
  const size_t start = std::min(text.find_first_of("([,:=", position), text.size() - 1) + 1;
  return {start, ItemEnd(text, start) - start};
}

// An item with the comma before it.
Piece FindItem(std::string_view text, size_t position) {
  const size_t start = text.find(',', position);
  return start == text.npos ? Piece() : Piece{start, ItemEnd(text, start + 1) - start};
}

}  // namespace

void Mutate(std::string& input, std::mt19937& random) {
  if (input.empty()) {
    return;
  }
  const auto pick = [&](const auto& options) { return options[random() % options.size()]; };
  const auto find = [&](Finder finder) { return finder(input, random() % input.size()); };
  const auto put = [&](Piece piece, std::string_view text) {
    input.replace(piece.start, piece.size, std::string(text));
  };
  const auto text_of = [&](Piece piece) { return input.substr(piece.start, piece.size); };
  const Finder finder = pick(std::to_array<Finder>(
      {FindRun<IsInWord>, FindRun<IsInWord>, FindRun<IsInLine>, FindValue, FindValue, FindItem}));
  const Piece piece = find(finder);
  switch (random() % 8) {
    case 0: {
      const Piece number = find(FindRun<IsDigit>);
      put(number, std::to_string(pick(kExtremes)));
      break;
    }
    case 1: {
      const size_t width = size_t{1} << (random() % 4);
      const size_t position = random() % input.size() / width * width;
      const int64_t number = pick(kExtremes);
      std::memcpy(&input[position], &number, std::min(width, input.size() - position));
      break;
    }
    case 2: {
      const Piece value = find(FindValue);
      put(value, pick(kValues));
      break;
    }
    case 3:
      put(piece, "");
      break;
    case 4:
      put({piece.start, 0}, text_of(piece) + (finder == FindRun<IsInLine> ? "\n" : ""));
      break;
    default:
      put(piece, text_of(find(finder)));
  }
}

}  // namespace gconv::fuzz
