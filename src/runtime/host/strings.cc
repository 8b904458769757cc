// Operators on the text of strings.

#include <algorithm>
#include <array>
#include <locale>
#include <stdexcept>
#include <string>
#include <unordered_set>

#include "base/elements.h"
#include "base/multi_index.h"
#include "base/text.h"
#include "prim/layout.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"

namespace gconv::runtime {
namespace {

// The strides with which an array is read at each index of a larger rank.
Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides = ContiguousStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

std::vector<Slot> StringConcat(const HostCall& call) {
  const Array left = call.Input(0);
  const Array right = call.Input(1);
  const Shape shape = prim::expr::BroadcastShapes(left.shape, right.shape);
  const int64_t count = ResultCount(shape);
  const std::vector<std::string_view> heads = StringsOf(left);
  const std::vector<std::string_view> tails = StringsOf(right);
  const Shape head_strides = BroadcastStrides(left.shape, shape.size());
  const Shape tail_strides = BroadcastStrides(right.shape, shape.size());
  std::vector<std::string> joined;
  joined.reserve(count);
  ForEachIndex(shape, [&](const Shape& index) {
    joined.emplace_back(heads[Dot(index, head_strides)]).append(tails[Dot(index, tail_strides)]);
  });
  return {Slot(MakeStrings(shape, joined))};
}

// A negative limit is none.
std::vector<std::string_view> SplitAt(std::string_view text, std::string_view delimiter,
                                      int64_t limit) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; std::ssize(parts) != limit && (end = text.find(delimiter)) != text.npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> SplitAtSpaces(std::string_view text, int64_t limit) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    text.remove_prefix(text.find_first_not_of(kSpaces));
    parts.push_back(std::ssize(parts) == limit ? text
                                               : text.substr(0, text.find_first_of(kSpaces)));
    text.remove_prefix(parts.back().size());
  }
  return parts;
}

HostStep StringSplit(const HostNode& host) {
  return [delimiter = host.attributes.String("delimiter", ""),
          limit = host.attributes.Int("maxsplit", -1)](const HostCall& call) -> std::vector<Slot> {
    const Array x = call.Input(0);
    std::vector<std::vector<std::string_view>> rows;
    Shape counts;
    for (const std::string_view text : StringsOf(x)) {
      rows.push_back(delimiter.empty() ? SplitAtSpaces(text, limit)
                                       : SplitAt(text, delimiter, limit));
      counts.push_back(std::ssize(rows.back()));
    }
    Shape shape = x.shape;
    shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
    std::vector<std::string_view> padded;
    padded.reserve(ResultCount(shape));
    for (const std::vector<std::string_view>& row : rows) {
      padded.insert(padded.end(), row.begin(), row.end());
      padded.resize(padded.size() + shape.back() - row.size());
    }
    return {Slot(Array{DType::kString, shape, PackStrings(padded)}),
            Slot(MakeArray(DType::kInt64, x.shape, counts))};
  };
}

void AppendUtf8(char32_t code, std::string& text) {
  constexpr auto kLeads = std::to_array<char32_t>({0x00, 0xc0, 0xe0, 0xf0});
  const int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text.push_back(static_cast<char>(kLeads[followers] | code >> (6 * followers)));
  for (int i = followers - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3f)));
  }
}

const std::locale& UnicodeLocale() {
  try {
    static const std::locale locale("C.UTF-8");
    return locale;
  } catch (const std::runtime_error&) {
    Fail(ErrorCode::kUnsupported, "the case of letters beyond ASCII needs the locale C.UTF-8");
  }
}

// One character at a time, as in English.
std::string WithCase(std::string_view text, bool upper) {
  std::string changed;
  while (!text.empty()) {
    const std::optional<CodePoint> next = DecodeUtf8(text);
    if (!next) {
      Fail(ErrorCode::kInvalidInput, "the text from {} on is not UTF-8", Quote(text));
    }
    const std::locale& locale = next->length == 1 ? std::locale::classic() : UnicodeLocale();
    const auto letter = static_cast<wchar_t>(next->value);
    AppendUtf8(upper ? std::toupper(letter, locale) : std::tolower(letter, locale), changed);
    text.remove_prefix(next->length);
  }
  return changed;
}

HostStep StringNormalizer(const HostNode& host) {
  const std::string action = host.attributes.String("case_change_action", "NONE");
  if (action != "NONE" && action != "LOWER" && action != "UPPER") {
    Fail(ErrorCode::kUnsupported, "gconv does not know the change of case {}", Quote(action));
  }
  const std::string locale = host.attributes.String("locale", "");
  if (!locale.empty() && !locale.starts_with("en") && locale != "C.UTF-8") {
    Fail(ErrorCode::kUnsupported, "gconv changes case only as in English, not {}", Quote(locale));
  }
  const auto key = [exact = host.attributes.Flag("is_case_sensitive")](std::string_view word) {
    return exact ? std::string(word) : WithCase(word, /*upper=*/false);
  };
  std::unordered_set<std::string> stop_words;
  for (const std::string& word :
       host.attributes.Strings("stopwords").value_or(std::vector<std::string>())) {
    stop_words.insert(key(word));
  }
  return [action, key, stop_words](const HostCall& call) -> std::vector<Slot> {
    const Array x = call.Input(0);
    Shape shape = x.shape;
    if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1)) {
      Fail(ErrorCode::kInvalidInput, "it needs one row of strings, not {}", ToString(shape));
    }
    std::vector<std::string> kept;
    for (const std::string_view word : StringsOf(x)) {
      if (stop_words.empty() || !stop_words.contains(key(word))) {
        kept.push_back(action == "NONE" ? std::string(word) : WithCase(word, action == "UPPER"));
      }
    }
    kept.resize(std::max<size_t>(kept.size(), 1));
    shape.back() = std::ssize(kept);
    return {Slot(MakeStrings(shape, kept))};
  };
}

}  // namespace

const HostTable kStringSteps = {
    {"StringConcat", Plain<StringConcat>, 2},
    {"StringNormalizer", StringNormalizer, 1},
    {"StringSplit", StringSplit, 1},
};

}  // namespace gconv::runtime
