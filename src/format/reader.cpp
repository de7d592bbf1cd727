#include "format/reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/host.hpp"
#include "format/file_header.hpp"
#include "format/step_log_reader.hpp"

namespace stepscope {
namespace {

using format::Outcome;
using format::Span;
using format::StatusPage;

// Generous, because it is compared across hosts and seen through a network file system's cache.
constexpr Nanos kHeartbeatPatience = 30 * kSecond;

template <std::size_t Size>
std::string text_of(const std::array<char, Size>& field) {
  return {field.data(), ::strnlen(field.data(), Size)};
}

std::vector<Span> read_spans(const File& file, const StatusPage& page) {
  const std::uint64_t written = page.header.committed;
  std::vector<Span> ring((std::max(file.size(), sizeof page) - sizeof page) / sizeof(Span));
  file.read_at(sizeof page, ring.data(), ring.size() * sizeof(Span));
  // Leave out the slots that a live writer has reused meanwhile, and the one it may be filling.
  const auto now = format::read_header(file, format::kEventsMagic).value_or(page.header);
  const std::uint64_t reached = std::max(now.committed, written);
  const std::uint64_t oldest =
      reached < format::kRingCapacity ? 0 : reached - format::kRingCapacity + 1;
  std::vector<Span> spans;
  for (std::uint64_t n = oldest; n < written; ++n) {
    if (n % format::kRingCapacity < ring.size()) spans.push_back(ring[n % format::kRingCapacity]);
  }
  return spans;
}

std::optional<StatusPage> read_events(const fs::path& attempt_dir, WithSpans with_spans,
                                      Recording& recording) {
  try {
    const File file(attempt_dir / format::kEventsFile, O_RDONLY);
    StatusPage page{};
    if (!format::read_header(file, format::kEventsMagic) ||
        file.read_at(0, &page, sizeof page) < sizeof page) {
      throw Error(file.path().string() + " is cut short");
    }
    if (with_spans == WithSpans::kYes) recording.spans = read_spans(file, page);
    return page;
  } catch (const format::NewerFormat&) {
    throw;
  } catch (const Error& error) {
    recording.warnings.push_back(fmt::format("{}, so how it ended is not known", error.what()));
    return std::nullopt;
  }
}

// A sample that is cut short is one that is being written, or that found the disk full.
void read_memory(const fs::path& attempt_dir, Recording& recording) {
  if (!path_exists(attempt_dir / format::kMemoryFile)) return;
  try {
    const File file(attempt_dir / format::kMemoryFile, O_RDONLY);
    if (!format::read_header(file, format::kMemoryMagic)) return;
    constexpr std::size_t kStart = sizeof(format::FileHeader);
    constexpr std::size_t kEach = sizeof(format::MemorySample);
    auto& samples = recording.memory;
    samples.resize((std::max(file.size(), kStart) - kStart) / kEach);
    samples.resize(file.read_at(kStart, samples.data(), samples.size() * kEach) / kEach);
    std::erase_if(samples,
                  [](const auto& sample) { return sample.time_ns <= 0 || sample.used < 0; });
  } catch (const format::NewerFormat&) {
    throw;
  } catch (const Error& error) {
    recording.warnings.push_back(fmt::format("{}, so its memory is not known", error.what()));
  }
}

State judge_state(const StatusPage& page, std::optional<bool> alive, const Facts& facts) {
  if (page.outcome == Outcome::kFailed) return State::kFailed;
  if (page.outcome != Outcome::kOpen) return State::kFinished;
  if (alive.value_or(false)) return State::kRunning;
  // A lock may not be visible from another host.
  const bool here = facts.text(format::fact::kHost) == host_name();
  if (here && alive.has_value()) return State::kKilled;
  if (page.heartbeat_wall_ns > wall_ns() - kHeartbeatPatience) return State::kRunning;
  return here ? State::kKilled : State::kUnreachable;
}

void apply_status(const StatusPage& page, std::optional<bool> alive, Recording& recording) {
  recording.state = judge_state(page, alive, recording.facts);
  recording.replaced = page.outcome == Outcome::kReplaced;
  recording.lost_records = page.lost_records;
  if (page.trouble[0] != '\0') recording.warnings.push_back(text_of(page.trouble));
  if (recording.state == State::kFinished || recording.state == State::kRunning) return;

  Failure failure{std::string(to_string(recording.state)), page.step, {}, {}};
  if (page.phase < recording.names.size()) failure.phase = recording.names[page.phase];
  if (recording.state == State::kFailed) {
    failure.kind = text_of(page.failure_kind);
    failure.message = text_of(page.failure_message);
  }
  recording.failure = std::move(failure);
}

}  // namespace

std::vector<Recording> read_rank(const fs::path& rank_dir, WithSpans with_spans) {
  std::vector<Recording> recordings;
  for (const auto& [attempt, dir] : format::list_numbered(rank_dir, format::kAttemptPrefix)) {
    Recording recording;
    recording.attempt = attempt;
    recording.dir = dir;
    // In this order, a process that finishes meanwhile is never taken for killed, and the steps
    // are at least as recent as the status.
    const auto alive = format::is_alive(dir);
    const auto page = read_events(dir, with_spans, recording);
    format::read_step_log(dir, recording);
    read_memory(dir, recording);
    if (page) {
      apply_status(*page, alive, recording);
    } else if (alive.value_or(false)) {
      recording.state = State::kRunning;
      if (recording.steps.empty()) recording.warnings.clear();  // It is creating its files.
    }
    std::erase_if(recording.spans, [&](const Span& span) {
      return span.time.name() >= recording.names.size() || span.start_ns <= 0;
    });
    recordings.push_back(std::move(recording));
  }
  return recordings;
}

}  // namespace stepscope
