#include "capture/sinks/sink_queue.hpp"

#include <fmt/format.h>

#include "base/units.hpp"

namespace stepscope {

SinkQueue::SinkQueue(std::string name, std::unique_ptr<Sink> sink,
                     std::shared_ptr<Diagnostics> diagnostics)
    : name_(std::move(name)),
      diagnostics_(std::move(diagnostics)),
      sink_(std::move(sink)),
      thread_(std::chrono::milliseconds(500), [this] { write_batch(); }) {
  thread_.start();
}

void SinkQueue::add(SinkRecord::Kind kind, const Info& info) {
  const Entry entry{
      {.kind = kind, .step = info.step, .wall_ns = wall_ns(), .duration_ns = info.duration_ns},
      info.metrics.size(),
      info.phases.size()};
  std::unique_lock lock(mutex_);
  auto& numbers = waiting_.numbers;
  const std::size_t before = waiting_.entries.size() + numbers.size();
  if (before > kMostNumbers) {
    ++dropped_;
    return;
  }
  waiting_.entries.push_back(entry);
  numbers.insert(numbers.end(), info.metrics.begin(), info.metrics.end());
  for (const auto& [name, ns] : info.phases) numbers.emplace_back(name, static_cast<double>(ns));
  constexpr std::size_t kWakeAt = kMostNumbers / 16;
  const bool wake = before < kWakeAt && waiting_.entries.size() + numbers.size() >= kWakeAt;
  lock.unlock();
  if (wake) thread_.wake();
}

// A sink that cannot flush gets no more records, so that it need not bound its own memory.
void SinkQueue::write_batch() {
  try {
    flush();
    writing_.entries.clear();
    writing_.numbers.clear();
    std::unique_lock lock(mutex_);
    std::swap(waiting_, writing_);
    lock.unlock();
    needs_flush_ = !writing_.entries.empty();
    std::span<const Scalar> numbers = writing_.numbers;
    for (auto& [record, metrics, phases] : writing_.entries) {
      record.metrics = numbers.first(metrics);
      record.phases_ns = numbers.subspan(metrics, phases);
      numbers = numbers.subspan(metrics + phases);
      sink_->write(record);
    }
    flush();
  } catch (const std::exception& error) {
    diagnostics_->warn_and_record(
        kDiskTopic,
        fmt::format("{}'s curves have a gap: {}. Training goes on, and writing is tried again.",
                    name_, error.what()));
    failed_ = true;
  }
}

void SinkQueue::flush() {
  if (needs_flush_) sink_->flush();
  needs_flush_ = false;
}

void SinkQueue::finish() {
  thread_.stop();
  write_batch();
  if (failed_) write_batch();  // The sink may recover at once, as from a deleted file.
  if (dropped_ == 0 || failed_) return;
  diagnostics_->warn_and_record(
      name_, fmt::format("{}'s curves lack {}: the disk was too slow. Raise `every`.", name_,
                         counted(dropped_, "step")));
}

}  // namespace stepscope
