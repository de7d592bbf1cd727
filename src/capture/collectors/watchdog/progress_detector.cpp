#include "capture/collectors/watchdog/progress_detector.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/files.hpp"
#include "base/text.hpp"

namespace stepscope {
namespace {

// The files and lines of a stack. A comprehension's frame is no other place than its line.
std::string lines_of_stack(const std::vector<std::string>& frames) {
  std::string place;
  for (const std::string_view frame : frames) {
    const std::string_view line = frame.substr(0, frame.rfind(" in "));
    if (!place.ends_with(line)) place += line;
  }
  return place;
}

}  // namespace

ThreadActivity activity_of(pid_t thread) {
  const std::string text =
      read_small_file(fmt::format("/proc/self/task/{}/schedstat", thread)).value_or("");
  const auto fields = split(trim(text), ' ');
  if (fields.size() < 3) return {};
  const auto field = [&](std::size_t i) { return parse_integer(fields[i]).value_or(0); };
  return {field(0), field(1), field(2)};
}

bool ProgressDetector::add(Nanos now, const std::vector<std::string>& frames,
                           ThreadActivity activity) {
  constexpr std::size_t kSamplesKept = 12;
  samples_.push_back({now, lines_of_stack(frames), activity});
  if (samples_.size() > kSamplesKept) samples_.pop_front();
  return samples_.size() > 1 && (has_moved_on() || keeps_changing() || computes_between_sleeps());
}

// A loop that polls is seen outside its sleep now and then, but not twice in a row.
bool ProgressDetector::has_moved_on() {
  const std::string& place = samples_.back().place;
  if (place != samples_[samples_.size() - 2].place) return false;
  const auto before = std::exchange(held_place_, place);
  return before && before != place;
}

// One such glimpse is two changes.
bool ProgressDetector::keeps_changing() const {
  std::size_t changes = 0;
  for (std::size_t i = 1; i < samples_.size(); ++i) {
    if (samples_[i].place != samples_[i - 1].place) ++changes;
  }
  return changes > 2 || (changes == 2 && samples_.size() == 3);
}

// A stack can be read only when its thread gives up the GIL. So a loop that computes for 1 ms and
// then waits for a disk or a socket is always seen in that wait, and only its CPU time tells it
// from a loop that polls, which takes some 50 us each time. A thread that never sleeps proves
// nothing: a wait for a GPU spins.
bool ProgressDetector::computes_between_sleeps() const {
  constexpr Nanos kLeastPerWaking = 200'000;
  constexpr std::int64_t kFewestWakings = 5;
  const Sample& first = samples_.front();
  const Sample& last = samples_.back();
  const Nanos wall = last.time_ns - first.time_ns;
  const Nanos cpu = last.activity.cpu_ns - first.activity.cpu_ns;
  const Nanos awake = cpu + last.activity.queued_ns - first.activity.queued_ns;
  const std::int64_t wakings = last.activity.time_slices - first.activity.time_slices;
  return wakings >= kFewestWakings && cpu >= wakings * kLeastPerWaking && cpu >= wall / 200 &&
         awake <= wall - wall / 4;
}

}  // namespace stepscope
