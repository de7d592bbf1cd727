#include "capture/sinks/tensorboard/curve_writer.hpp"

#include <fmt/format.h>

#include "base/units.hpp"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kWriteInterval{500};

// What may wait for a disk that is slow or full.
constexpr std::size_t kMostNumbersWaiting = std::size_t{1} << 20U;
constexpr std::size_t kMostBytesWaiting = std::size_t{16} << 20U;

constexpr double kNanosPerMs = 1e6;

}  // namespace

std::string timing_tag(std::string_view name) { return fmt::format("timing/{}_ms", name); }

CurveWriter::CurveWriter(fs::path dir, std::shared_ptr<Troubles> troubles)
    : troubles_(std::move(troubles)),
      file_(std::move(dir)),
      thread_(kWriteInterval, [this] { write_batch(); }) {
  thread_.start();
}

void CurveWriter::add(Kind kind, const Info& info) {
  const std::size_t times = kind == Kind::kStep ? 1 + info.phases.size() : 0;
  const Entry entry{kind, info.step, wall_ns(), info.metrics.size(), times};
  std::unique_lock lock(mutex_);
  auto& numbers = waiting_.numbers;
  const std::size_t before = numbers.size();
  if (before > kMostNumbersWaiting) {
    ++dropped_;
    return;
  }
  waiting_.entries.push_back(entry);
  numbers.insert(numbers.end(), info.metrics.begin(), info.metrics.end());
  if (times > 0) numbers.emplace_back("step", static_cast<double>(info.duration_ns) / kNanosPerMs);
  for (const auto& [name, ns] : info.phases) {
    numbers.emplace_back(name, static_cast<double>(ns) / kNanosPerMs);
  }
  constexpr std::size_t kEnough = kMostNumbersWaiting / 16;
  const bool wake = before < kEnough && numbers.size() >= kEnough;
  lock.unlock();
  if (wake) thread_.wake();
}

std::string_view CurveWriter::tag_of_time(std::string_view name) {
  const auto [found, added] = timing_tags_.try_emplace(name);
  if (added) found->second = timing_tag(name);
  return found->second;
}

// A tag has one owner: a step's metric, else a timing, else a display.
void CurveWriter::encode(const Entry& entry, std::span<const Scalar> numbers) {
  if (entry.kind == Kind::kRestart) {
    last_displayed_.clear();
    return append_restart(records_, entry.wall, entry.step);
  }
  scalars_.clear();
  for (const auto& [tag, number] : numbers.first(entry.metrics)) {
    if (entry.kind == Kind::kStep) {
      metric_tags_.insert(tag);
    } else {
      const auto is_timing = [tag = tag](const auto& known) { return known.second == tag; };
      if (tag.starts_with("train/") || tag == "learning_rate" || metric_tags_.contains(tag) ||
          std::ranges::any_of(timing_tags_, is_timing)) {
        continue;
      }
      const auto [last, added] = last_displayed_.try_emplace(tag, entry.step);
      if (!added && std::exchange(last->second, entry.step) == entry.step) continue;
    }
    scalars_.emplace_back(tag, number);
  }
  for (const Scalar& time : numbers.subspan(entry.metrics)) {
    // A phase of the user's that is called "step" must not double the step's own curve.
    const bool clashes = time.first == "step" && &time != &numbers[entry.metrics];
    const std::string_view tag = tag_of_time(clashes ? "step_phase" : time.first);
    if (!metric_tags_.contains(tag)) scalars_.emplace_back(tag, time.second);
  }
  if (!scalars_.empty()) append_scalars(records_, entry.wall, entry.step, scalars_);
}

void CurveWriter::write_batch() {
  try {
    if (records_.size() < kMostBytesWaiting) {
      writing_.entries.clear();
      writing_.numbers.clear();
      std::unique_lock lock(mutex_);
      std::swap(waiting_, writing_);
      lock.unlock();
      std::span<const Scalar> numbers = writing_.numbers;
      for (const Entry& entry : writing_.entries) {
        encode(entry, numbers.first(entry.metrics + entry.times));
        numbers = numbers.subspan(entry.metrics + entry.times);
      }
    }
    if (records_.empty()) return;
    file_.append(records_);
    records_.clear();
  } catch (const std::exception& error) {
    const std::string message = fmt::format(
        "TensorBoard's curves have a gap: {}. Training goes on, and writing is tried again.",
        error.what());
    troubles_->note(kDiskTopic, message);
    failed_ = true;
  }
}

void CurveWriter::finish() {
  thread_.stop();
  write_batch();
  if (failed_) write_batch();  // into a new file, if the old one has just turned out to be gone
  if (dropped_ == 0 || failed_) return;
  troubles_->note("tensorboard", fmt::format("TensorBoard's curves lack {}: the disk was too slow. "
                                             "Raise `every`.",
                                             counted(static_cast<std::int64_t>(dropped_), "step")));
}

}  // namespace stepscope
