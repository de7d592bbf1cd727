#include "format/reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "format/events_reader.hpp"
#include "format/file_header.hpp"
#include "format/step_log_reader.hpp"

namespace stepscope {
namespace {

using format::is_time_of_day;

// Up to the last `most` of a file's rows. One that is cut short is being written, or found the
// disk full.
template <typename Row>
std::vector<Row> read_rows(Recording& recording, std::string_view name, const format::Magic& magic,
                           std::size_t most) {
  std::vector<Row> rows;
  if (!path_exists(recording.dir / name)) return rows;
  try {
    const File file(recording.dir / name, O_RDONLY);
    if (!format::read_header(file, magic)) return rows;
    constexpr std::size_t kStart = sizeof(format::FileHeader);
    const std::size_t count = (std::max(file.size(), kStart) - kStart) / sizeof(Row);
    rows.resize(std::min(count, most));
    const std::size_t offset = kStart + (count - rows.size()) * sizeof(Row);
    rows.resize(file.read_at(offset, rows.data(), rows.size() * sizeof(Row)) / sizeof(Row));
  } catch (const format::NewerFormat&) {
    throw;
  } catch (const Error& error) {
    recording.warnings.push_back({.kind = Warning::Kind::kUnreadable, .text = error.what()});
    rows.clear();
  }
  return rows;
}

void read_memory(Recording& recording, std::size_t most) {
  recording.memory =
      read_rows<format::MemorySample>(recording, format::kMemoryFile, format::kMemoryMagic, most);
  std::erase_if(recording.memory, [](const format::MemorySample& sample) {
    return sample.time_ns == 0 || !is_time_of_day(sample.time_ns) || sample.used < 0;
  });
}

void read_fetches(Recording& recording) {
  recording.fetches =
      read_rows<format::Fetch>(recording, format::kFetchesFile, format::kFetchesMagic, SIZE_MAX);
  std::erase_if(recording.fetches, [](const format::Fetch& fetch) {
    return fetch.start_ns == 0 || !is_time_of_day(fetch.start_ns) || fetch.duration_ns < 0 ||
           fetch.duration_ns > format::PhaseTime::kMaxNs;
  });
}

// Spans that were kept with slow steps outlast the ring.
void add_kept_spans(Recording& recording) {
  auto& spans = recording.spans;
  for (const auto& [index, evidence] : recording.evidence) {
    spans.insert(spans.end(), evidence.spans.begin(), evidence.spans.end());
  }
  if (recording.evidence.empty()) return;
  const auto key = [](const format::Span& span) {
    return std::pair(span.start_ns + span.time.ns(), span.time.bits);
  };
  std::ranges::sort(spans, {}, key);
  const auto same = [&](const format::Span& a, const format::Span& b) { return key(a) == key(b); };
  spans.erase(std::unique(spans.begin(), spans.end(), same), spans.end());
}

Recording recording_in(const format::NumberedPath& attempt) {
  Recording recording;
  recording.attempt = attempt.number;
  recording.dir = attempt.path;
  return recording;
}

}  // namespace

Recording read_attempt_status(const format::NumberedPath& attempt, StatusDetail detail) {
  constexpr int kRecentSegments = 2;
  constexpr std::size_t kRecentSamples = 4096;
  Recording recording = recording_in(attempt);
  const format::Events events = format::read_events(WithSpans::kNo, recording);
  format::read_log_head(attempt.path, recording);
  const bool head_is_enough = recording.facts.contains(format::fact::kHost) &&
                              (!events.page || events.page->phase < recording.names.size());
  if (!head_is_enough) {
    format::read_step_log(attempt.path, recording);
  } else if (detail == StatusDetail::kRecentSteps) {
    format::read_step_log(attempt.path, recording, kRecentSegments);
  }
  format::apply_events(events, recording);
  if (detail == StatusDetail::kRecentSteps) read_memory(recording, kRecentSamples);
  return recording;
}

std::vector<Recording> read_rank(const fs::path& rank_dir, WithSpans with_spans) {
  std::vector<Recording> recordings;
  for (const auto& attempt : format::list_numbered(rank_dir, format::kAttemptPrefix)) {
    Recording& recording = recordings.emplace_back(recording_in(attempt));
    const format::Events events = format::read_events(with_spans, recording);
    format::read_step_log(attempt.path, recording);
    read_memory(recording, SIZE_MAX);
    read_fetches(recording);
    format::apply_events(events, recording);
    format::check_log_end(recording);
    std::erase_if(recording.spans, [&](const format::Span& span) {
      return span.time.name() >= recording.names.size() || span.start_ns == 0 ||
             !is_time_of_day(span.start_ns);
    });
    if (with_spans == WithSpans::kYes) add_kept_spans(recording);
  }
  return recordings;
}

Recording read_rank_status(const fs::path& rank_dir, StatusDetail detail) {
  const auto attempts = format::list_numbered(rank_dir, format::kAttemptPrefix);
  if (attempts.empty()) throw Error(rank_dir.string() + " was emptied while it was being read");
  return read_attempt_status(attempts.back(), detail);
}

}  // namespace stepscope
