#include "format/step_log_reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.hpp"
#include "format/file_header.hpp"
#include "format/layout.hpp"
#include "format/step_clock.hpp"

namespace stepscope::format {
namespace {

using Payload = std::span<const Word>;

template <typename T>
constexpr std::size_t kWordsIn = sizeof(T) / sizeof(Word);

template <typename T>
T load(Payload words) {
  T value;
  std::memcpy(&value, words.data(), sizeof value);
  return value;
}

// Makes `name` an index into recording.names, even if the record that defined it was lost.
void ensure_name(Recording& recording, NameId name) {
  for (std::size_t id = recording.names.size(); id <= name; ++id) {
    recording.names.push_back(id < kBuiltinNames.size() ? std::string(kBuiltinNames.at(id))
                                                        : fmt::format("(name {})", id));
  }
}

// Turns records into a Recording. Each method returns false for a record that makes no sense.
class Decoder {
 public:
  explicit Decoder(Recording& recording) : recording_(recording) {}

  void reserve(std::size_t log_bytes) {
    constexpr std::size_t kShortStepBytes = 64;
    recording_.steps.reserve(log_bytes / kShortStepBytes);
    recording_.phase_times.reserve(log_bytes / sizeof(Word));
    ordinals_.reserve(log_bytes / kShortStepBytes);
  }

  // Returns the number of words that held whole records.
  std::size_t decode_all(Payload words) {
    std::size_t at = 0;
    while (at < words.size()) {
      const auto header = load<RecordHeader>(words.subspan(at));
      if (header.words >= words.size() - at) break;
      const Payload payload = words.subspan(at + 1, header.words);
      if (header.kind == Kind{} || header.checksum != checksum(header.kind, payload)) break;
      if (!decode(header.kind, payload)) break;
      at += 1 + payload.size();
    }
    return at;
  }

  // Groups the figures by step. Of several with one name, the last holds.
  void finish() {
    auto& figures = recording_.figures;
    // Final metrics go first, so that they lose to the step's own.
    figures.insert(figures.begin(), final_metrics_.begin(), final_metrics_.end());
    if (!std::ranges::is_sorted(figures, {}, &Figure::step_index)) {
      std::ranges::stable_sort(figures, {}, &Figure::step_index);
    }
    constexpr std::size_t kKinds = Figure::kKinds;
    constexpr auto kNowhere = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> latest(recording_.names.size() * kKinds, kNowhere);
    std::uint32_t kept = 0;
    for (const Figure figure : figures) {
      std::uint32_t& place = latest[figure.name * kKinds + static_cast<std::size_t>(figure.kind)];
      if (place == kNowhere || figures[place].step_index != figure.step_index) {
        place = kept++;
        Step& step = recording_.steps[figure.step_index];
        if (step.figure_count++ == 0) step.first_figure = place;
      }
      figures[place] = figure;
    }
    figures.resize(kept);
    assign_clocks(recording_);
  }

 private:
  bool decode(Kind kind, Payload payload) {
    switch (kind) {
      case Kind::kName:
      case Kind::kFact:
      case Kind::kNote:
      case Kind::kStack:
        return decode_text(kind, payload);
      case Kind::kStep:
        return decode_step(payload);
      case Kind::kWork:
        return decode_late(Figure::Kind::kWork, payload, recording_.figures);
      case Kind::kMetrics:
        return decode_late(Figure::Kind::kMetric, payload, recording_.figures);
      case Kind::kFinalMetrics:
        return decode_late(Figure::Kind::kMetric, payload, final_metrics_);
      case Kind::kDevicePhases:
        return decode_late(Figure::Kind::kDevicePhase, payload, recording_.figures);
      case Kind::kWindow:
        if (payload.size() < kWordsIn<WindowRecord>) return false;
        recording_.windows.push_back(load<WindowRecord>(payload));
        return true;
      case Kind::kWaits:
        return decode_late(Figure::Kind::kWait, payload, recording_.figures);
      case Kind::kDeviceWaits:
        return decode_late(Figure::Kind::kDeviceWait, payload, recording_.figures);
      case Kind::kBatchSize:
        return decode_late(Figure::Kind::kBatchSize, payload, recording_.figures);
      case Kind::kUsage:
        if (payload.size() <= kWordsIn<Usage>) return false;
        if (Evidence* kept = evidence_of(payload[0])) kept->usage = load<Usage>(payload.subspan(1));
        return true;
      case Kind::kKeptSpans:
        return decode_spans(payload);
    }
    return true;  // A later stepscope knows more kinds.
  }

  bool decode_text(Kind kind, Payload payload) {
    if (payload.empty()) return false;
    const auto head = load<TextHead>(payload);
    const Payload body = payload.subspan(1);
    if (head.bytes > body.size_bytes()) return false;
    const std::string_view text(reinterpret_cast<const char*>(body.data()), head.bytes);
    if (kind == Kind::kName) {
      if (!known_name(head.tag)) return false;
      recording_.names[head.tag] = valid_utf8(text);
    } else if (kind == Kind::kFact) {
      if (head.tag > text.size()) return false;
      recording_.facts[std::string(text.substr(0, head.tag))] = text.substr(head.tag);
    } else if (kind == Kind::kNote) {
      recording_.warnings.push_back({.text = std::string(text)});
    } else if (Evidence* kept = evidence_of(head.tag)) {
      const auto lines = split(text, '\n');
      kept->stacks.push_back({std::string(lines.front()), {lines.begin() + 1, lines.end()}});
    }
    return true;
  }

  bool decode_spans(Payload payload) {
    if (payload.empty()) return false;
    Evidence* kept = evidence_of(payload[0]);
    for (payload = payload.subspan(1); payload.size() >= kWordsIn<Span>;
         payload = payload.subspan(kWordsIn<Span>)) {
      const auto span = load<Span>(payload);
      if (!known_name(span.time.name()) || !is_time_of_day(span.start_ns)) return false;
      if (kept != nullptr) kept->spans.push_back(span);
    }
    return true;
  }

  // Nothing if the step's own record was lost.
  std::optional<std::size_t> index_of(Word ordinal) const {
    // Unless records were lost, a step's ordinal is its index.
    if (ordinal < ordinals_.size() && ordinals_[ordinal] == ordinal) return ordinal;
    const auto found = std::lower_bound(ordinals_.begin(), ordinals_.end(), ordinal);
    if (found == ordinals_.end() || *found != ordinal) return std::nullopt;
    return found - ordinals_.begin();
  }

  Evidence* evidence_of(Word ordinal) {
    const auto index = index_of(ordinal);
    return index ? &recording_.evidence[static_cast<std::uint32_t>(*index)] : nullptr;
  }

  bool decode_step(Payload payload) {
    if (payload.size() < kWordsIn<StepHead>) return false;
    const auto head = load<StepHead>(payload);
    payload = payload.subspan(kWordsIn<StepHead>);
    if (head.phase_count > payload.size()) return false;
    if (!is_step_number(head.step) || !is_time_of_day(head.start_ns)) return false;
    if (!ordinals_.empty() && head.ordinal <= ordinals_.back()) return false;

    Step step{.step = head.step,
              .start_ns = head.start_ns,
              .duration_ns = 0,
              .first_phase = static_cast<std::uint32_t>(recording_.phase_times.size()),
              .first_figure = 0,
              .phase_count = head.phase_count,
              .figure_count = 0,
              .flags = head.flags};
    for (const Word word : payload.first(head.phase_count)) {
      const PhaseTime time{word};
      if (!known_name(time.name())) return false;
      recording_.phase_times.push_back(time);
      step.duration_ns += time.ns();
      if (!is_time_of_day(step.duration_ns)) return false;
    }
    recording_.steps.push_back(step);
    ordinals_.push_back(head.ordinal);
    return decode_values(Figure::Kind::kWork, ordinals_.size() - 1,
                         payload.subspan(head.phase_count), recording_.figures);
  }

  bool decode_late(Figure::Kind kind, Payload payload, std::vector<Figure>& figures) {
    if (payload.empty()) return false;
    const auto index = index_of(payload[0]);
    return !index || decode_values(kind, *index, payload.subspan(1), figures);
  }

  bool decode_values(Figure::Kind kind, std::size_t step_index, Payload words,
                     std::vector<Figure>& figures) {
    for (; words.size() >= kWordsIn<Value>; words = words.subspan(kWordsIn<Value>)) {
      const auto value = load<Value>(words);
      const bool is_time = value.number >= 0 && value.number <= double{PhaseTime::kMaxNs};
      const bool may_be_any = kind == Figure::Kind::kWork || kind == Figure::Kind::kMetric;
      if (!known_name(value.name) || !(may_be_any || is_time)) return false;
      figures.push_back({static_cast<std::uint32_t>(step_index), kind,
                         static_cast<NameId>(value.name), value.number});
    }
    return words.empty();
  }

  bool known_name(Word name) {
    if (name < recording_.names.size()) return true;
    if (name >= kMaxNames) return false;
    ensure_name(recording_, static_cast<NameId>(name));
    return true;
  }

  Recording& recording_;
  std::vector<std::uint32_t> ordinals_;
  std::vector<Figure> final_metrics_;
};

// Reads instead of mapping: the writer shortens its last segment when it closes.
void read_segment(const fs::path& path, Decoder& decoder, std::vector<Word>& words) {
  const File file(path, O_RDONLY);
  const auto header = read_header(file, kStepLogMagic);
  if (!header) return;
  const std::size_t promised = std::max<std::size_t>(header->committed, sizeof *header);
  words.resize((std::min(promised, file.size()) - sizeof *header) / sizeof(Word));
  const std::size_t bytes = file.read_at(sizeof *header, words.data(), words.size() * sizeof(Word));
  const std::size_t sound =
      sizeof *header +
      decoder.decode_all(Payload(words).first(bytes / sizeof(Word))) * sizeof(Word);
  if (sound < promised) {
    throw Error(fmt::format("{} is cut short or damaged after byte {} of {}", path.string(), sound,
                            promised));
  }
}

// A live writer may fill one segment and begin the next while they are read, which would leave a
// gap. So those that are still empty are left out first: all before the last are then complete.
std::vector<NumberedPath> segments_in_use(const fs::path& attempt_dir) {
  const auto is_unused = [](const fs::path& path) {
    try {
      const auto header = read_header(File(path, O_RDONLY), kStepLogMagic);
      return !header || header->committed <= sizeof *header;
    } catch (const Error&) {
      return false;
    }
  };
  auto segments = list_numbered(attempt_dir, kSegmentPrefix);
  while (segments.size() > 1 && is_unused(segments.back().path)) segments.pop_back();
  return segments;
}

// The writer begins the next segment only when a record finds no room.
bool is_full(const fs::path& segment) {
  constexpr std::size_t kLargeRecord = 1 << 16;
  try {
    const auto header = read_header(File(segment, O_RDONLY), kStepLogMagic);
    return header && header->committed > kSegmentBytes - kLargeRecord;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void read_log_head(const fs::path& attempt_dir, Recording& recording) {
  constexpr std::size_t kHeadBytes = 8192;
  ensure_name(recording, kBuiltinNames.size() - 1);
  try {
    const File file(numbered_path(attempt_dir, kSegmentPrefix, 0), O_RDONLY);
    if (!read_header(file, kStepLogMagic)) return;
    std::vector<Word> words(kHeadBytes / sizeof(Word));
    words.resize(file.read_at(sizeof(FileHeader), words.data(), kHeadBytes) / sizeof(Word));
    Recording head;
    head.names = std::move(recording.names);
    Decoder(head).decode_all(words);
    recording.names = std::move(head.names);
    recording.facts = std::move(head.facts);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& error) {
    recording.warnings.push_back({.kind = Warning::Kind::kUnreadable, .text = error.what()});
  }
}

void check_log_end(Recording& recording) {
  if (!recording.vitals || recording.steps.empty() || recording.lost_records > 0) return;
  const std::int64_t last = recording.steps.back().step;
  const std::int64_t reached = recording.vitals->step;
  if (reached == last || reached == last + 1) return;
  // set_step() after the last step also changes the page's number, but not the start of its step.
  const auto& pulse = recording.vitals->pulse;
  const Step& step = recording.steps.back();
  if (pulse && pulse->step_start_ns <= step.start_ns + step.duration_ns) return;
  const auto segments = segments_in_use(recording.dir);
  if (segments.empty() || is_living(recording.state) || !is_full(segments.back().path)) return;
  recording.warnings.push_back({.kind = Warning::Kind::kMissingLastSegment,
                                .file = segments.back().path,
                                .count = reached - last,
                                .step = last});
}

void read_step_log(const fs::path& attempt_dir, Recording& recording, int last_segments) {
  ensure_name(recording, kBuiltinNames.size() - 1);
  auto segments = segments_in_use(attempt_dir);
  int expected = 0;
  if (std::ssize(segments) > last_segments) {
    segments.erase(segments.begin(), segments.end() - last_segments);
    expected = segments.front().number;
  }
  std::size_t log_bytes = 0;
  for (const auto& segment : segments) {
    std::error_code error;
    const auto bytes = fs::file_size(segment.path, error);
    if (!error) log_bytes += bytes;
  }
  constexpr std::size_t kMostToReserve = std::size_t{1} << 30;
  Decoder decoder(recording);
  decoder.reserve(std::min(log_bytes, kMostToReserve));

  std::vector<Word> words;
  for (const auto& [number, path] : segments) {
    if (number != std::exchange(expected, number + 1)) {
      recording.warnings.push_back({Warning::Kind::kMissingSegment, path});
    }
    try {
      read_segment(path, decoder, words);
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      // The writer deletes its unused spare segment when it closes.
      if (!path_exists(path)) continue;
      recording.warnings.push_back({Warning::Kind::kDamagedSegment, path, error.what()});
    }
  }
  if (segments.empty()) recording.warnings.push_back({Warning::Kind::kNoStepLog});
  decoder.finish();
}

}  // namespace stepscope::format
