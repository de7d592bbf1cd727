#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/record/background_thread.hpp"
#include "capture/session/troubles.hpp"
#include "capture/sinks/tensorboard/event_file.hpp"
#include "capture/sinks/tensorboard/event_records.hpp"
#include "stepscope/observer.hpp"

namespace stepscope {

// The tag of a phase's curve, or with "step" of the step's own. Both are in milliseconds.
std::string timing_tag(std::string_view name);

// Turns what observers are told into curves. The caller only copies numbers; tags, messages and
// the file are the work of a background thread. The names in an Info must outlive finish().
class CurveWriter {
 public:
  CurveWriter(fs::path dir, std::shared_ptr<Troubles> troubles);

  // Earlier attempts' points from this step on are superseded.
  void restart_at(std::int64_t step) { add(Kind::kRestart, {.step = step}); }
  void add_step(const Info& info) { add(Kind::kStep, info); }
  void add_display(const Info& info) { add(Kind::kDisplay, info); }

  void finish();

 private:
  enum class Kind { kRestart, kStep, kDisplay };

  struct Entry {
    Kind kind;
    std::int64_t step;
    Nanos wall;
    std::size_t metrics;  // the next so many of the batch's numbers
    std::size_t times;    // and then these
  };

  struct Batch {
    std::vector<Entry> entries;
    std::vector<Scalar> numbers;
  };

  void add(Kind kind, const Info& info);
  void write_batch();
  void encode(const Entry& entry, std::span<const Scalar> numbers);
  std::string_view tag_of_time(std::string_view name);

  std::shared_ptr<Troubles> troubles_;
  std::mutex mutex_;  // guards the two below
  Batch waiting_;
  std::uint64_t dropped_ = 0;

  // The background thread's.
  EventFile file_;
  Batch writing_;
  std::string records_;  // that are not in the file yet
  bool failed_ = false;
  std::vector<Scalar> scalars_;
  std::unordered_set<std::string_view> metric_tags_;  // that steps have used
  std::unordered_map<std::string_view, std::string> timing_tags_;
  std::unordered_map<std::string_view, std::int64_t> last_displayed_;
  BackgroundThread thread_;
};

}  // namespace stepscope
