#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/sinks/sink.hpp"
#include "capture/sinks/tensorboard/event_file.hpp"

namespace stepscope {

// The tag of a phase's curve, or with "step" the tag of the step's own. Both are in milliseconds.
std::string timing_tag(std::string_view name);

// Writes metrics and timings as scalars to a TensorBoard event file.
//
// A tag has one source. A step's metric has the first claim to it, then a timing, then a display.
class TensorBoardSink final : public Sink {
 public:
  static constexpr const char* kName = "TensorBoard";

  explicit TensorBoardSink(fs::path dir) : file_(std::move(dir)) {}

  void write(const SinkRecord& record) override;
  void flush() override;

 private:
  void add_step(const SinkRecord& step);
  void add_display(const SinkRecord& display);
  void add_timing(std::string_view name, double ns);

  EventFile file_;
  std::string unflushed_;
  std::vector<Scalar> scalars_;                       // of the record at hand
  std::unordered_set<std::string_view> metric_tags_;  // that steps have used
  std::unordered_map<std::string_view, std::string> timing_tags_;
  std::unordered_map<std::string_view, std::int64_t> last_displayed_;
};

}  // namespace stepscope
