// One record of the step log, as a reader sees it.
#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "format/records.hpp"

namespace stepscope::format {

template <typename T>
inline constexpr std::size_t kWordsIn = sizeof(T) / sizeof(Word);

template <typename T>
T load(std::span<const Word> words) {
  T value;
  std::memcpy(&value, words.data(), sizeof value);
  return value;
}

// Calls visit(item) for each whole T in `words`.
template <typename T, typename Visit>
void for_each_item(std::span<const Word> words, Visit&& visit) {
  for (; words.size() >= kWordsIn<T>; words = words.subspan(kWordsIn<T>)) visit(load<T>(words));
}

// Its payload has the layout that its kind has in records.hpp, and its numbers are in range.
struct LogRecord {
  Kind kind;
  std::span<const Word> payload;
  NameId highest_name = 0;  // that it defines or uses
  Nanos duration_ns = 0;    // of a step

  // Of a name, a fact, a note or a stack.
  std::uint32_t tag() const { return load<TextHead>(payload).tag; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(payload.data() + 1), load<TextHead>(payload).bytes};
  }

  // The ordinal of the earlier step that it adds to; nothing if it stands by itself.
  std::optional<Word> amended_step() const;
};

// Takes the first record off `words`. Nothing if that is cut short or damaged.
std::optional<LogRecord> take_record(std::span<const Word>& words);

}  // namespace stepscope::format
