// The input is the trace files of a job, plain or gzip, separated by form feeds.
#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <cstdint>
#include <random>

#include "fuzzing.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope::fuzz {
namespace {

constexpr std::string_view kGzipStart = "\x1F\x8B";

// What the reader makes of a file, or nothing if it refuses it.
std::optional<std::string> reading_of(const fs::path& path, std::size_t chunk_bytes) {
  std::string text;
  const auto describe = [&](const TraceEvent& event) {
    text += fmt::format("{} {} {} {} {} {} {} {}\n", event.type, event.category, event.name,
                        event.pid, event.tid, event.start_ns.value_or(-1),
                        event.duration_ns.value_or(-1), event.correlation.value_or(-1));
  };
  try {
    const TraceFile file = read_trace(path, describe, {.chunk_bytes = chunk_bytes});
    return text + fmt::format("{} {}", file.members.size(), file.truncated);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_gzip(const fs::path& path, std::string_view text) {
  gzFile file = gzopen(path.c_str(), "wb0");
  gzwrite(file, text.data(), static_cast<unsigned>(text.size()));
  gzclose(file);
}

// Where chunks are cut decides which events simdjson reads as they are, and which are repaired
// first. Neither that nor compression may change what is read.
void compare_ways_to_read(std::string_view text) {
  const fs::path folder = empty_folder();
  write_bytes(folder / "plain", text);
  write_gzip(folder / "gzip", text);
  const std::size_t small = 64 + text.size() % 512;
  require(reading_of(folder / "plain", 16 * text.size()) == reading_of(folder / "gzip", small),
          "a trace reads the same in one chunk and in many");
}

void report_job(std::string_view input) {
  constexpr int kMostFiles = 4;
  const fs::path folder = empty_folder();
  for (int number = 0; number < kMostFiles && !input.empty(); ++number) {
    const std::string_view file =
        input.starts_with(kGzipStart) ? input : input.substr(0, input.find('\f'));
    write_bytes(folder / fmt::format("{}.pt.trace.json", number), file);
    input.remove_prefix(std::min(input.size(), file.size() + 1));
  }
  report_in_every_form(folder);
}

// Most changes to bytes break the JSON. These keep it, and so reach the analysis.
void change_a_number(std::string& text, std::minstd_rand& random) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::array kNumbers = {"0",
                                   "1",
                                   "2",
                                   "7",
                                   "1000",
                                   "86400000000",

                                   "2305843009213693",
                                   "4611686018427387",
                                   "9223372036854775",
                                   "4611686018427387903",
                                   "9223372036854775807",
                                   "1e300"};
  const std::size_t digit = text.find_first_of(kDigits, random() % text.size());
  if (digit == std::string::npos) return;
  const std::size_t start = text.find_last_not_of("-.0123456789", digit) + 1;
  const std::size_t end = std::min(text.find_first_not_of(kDigits, digit), text.size());
  std::string number = random() % 4 == 0 ? "-" : "";
  number += kNumbers.at(random() % kNumbers.size());
  text.replace(start, end - start, number);
}

void copy_an_event(std::string& text, std::minstd_rand& random) {
  constexpr std::string_view kStart = R"({"ph")";
  const std::size_t start = text.find(kStart, random() % text.size());
  const std::size_t place = text.find(kStart, random() % text.size());
  if (start == std::string::npos || place == std::string::npos) return;
  const std::size_t end = text.find(kStart, start + 1);
  if (end != std::string::npos) text.insert(place, text.substr(start, end - start));
}

}  // namespace
}  // namespace stepscope::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  using namespace stepscope::fuzz;
  std::minstd_rand random(seed);
  if (size == 0 || random() % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  std::string text(reinterpret_cast<const char*>(data), size);
  (random() % 4 == 0 ? copy_an_event : change_a_number)(text, random);
  return text.copy(reinterpret_cast<char*>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope::fuzz;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (!input.starts_with(kGzipStart)) compare_ways_to_read(input.substr(0, input.find('\f')));
  report_job(input);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
