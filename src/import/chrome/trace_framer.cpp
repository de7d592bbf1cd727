#include "import/chrome/trace_framer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "import/chrome/json_repair.hpp"
#include "import/chrome/trace_header.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kMaxTraceMembers = 4096;

}  // namespace

void TraceFramer::add(const EventBatch& chunk, bool parsed) {
  if (parsed && place_ == Place::kEvents && pending_.empty()) {
    offset_ += chunk.text().size();
    deliver(chunk);
    return;
  }
  pending_ += chunk.text();
  if (pending_.size() >= scan_from_bytes_) scan();
}

TraceFile TraceFramer::finish() {
  scan();
  if (place_ == Place::kStart) {
    if (!pending_.empty()) refuse_as_no_trace("it is not JSON");
    refuse("it is empty. The profiler may not have written it yet, or the disk was full.");
  }
  file_.truncated = place_ != Place::kEnd;
  if (bare_array_ ? !has_events_ : !has_event_list_) {
    if (file_.truncated) refuse("it is cut short before its first event. Copy or record it again.");
    refuse_as_no_trace(bare_array_ ? "its array holds no events" : "it has no \"traceEvents\"");
  }
  events_.finish();
  return std::move(file_);
}

void TraceFramer::scan() {
  for (bool more = true; more && skip_filler(at_);) {
    switch (place_) {
      case Place::kStart:
        more = scan_start();
        break;
      case Place::kMembers:
        more = scan_member();
        break;
      case Place::kEvents:
        more = scan_event();
        break;
      case Place::kEnd:
        refuse_as_no_trace(fmt::format("more text follows its JSON, at byte {}", offset_ + at_));
    }
  }
  if (!strict_events_.empty()) {
    std::ranges::copy(strict_events_, repaired_.resize(strict_events_.size()));
    strict_events_.clear();
    if (!repaired_.parse()) refuse_as_malformed(0);
    deliver(repaired_);
  }
  pending_.erase(0, at_);
  offset_ += std::exchange(at_, 0);
  if (pending_.size() > kMaxEventBytes) refuse_as_too_large(0);
  // A value that spans many chunks is tried again only when it has doubled, in linear time overall.
  scan_from_bytes_ = std::min(2 * pending_.size(), kMaxEventBytes + 1);
}

bool TraceFramer::scan_start() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string_view next = std::string_view(pending_).substr(at_, kByteOrderMark.size());
  if (kByteOrderMark.starts_with(next)) {
    if (next != kByteOrderMark) return false;
    at_ += next.size();
    return true;
  }
  if (next.front() != '{' && next.front() != '[') {
    refuse_as_no_trace("it does not begin with a JSON object or array");
  }
  bare_array_ = next.front() == '[';
  place_ = bare_array_ ? Place::kEvents : Place::kMembers;
  ++at_;
  return true;
}

bool TraceFramer::scan_member() {
  if (pending_[at_] == ',' || pending_[at_] == '}') {
    if (pending_[at_++] == '}') place_ = Place::kEnd;
    return true;
  }
  if (pending_[at_] != '"') refuse_as_malformed(at_);
  std::size_t at = at_;
  std::uint64_t repairs = 0;
  std::string key;
  if (!scan_value(at, key, repairs) || !skip_filler(at)) return false;
  if (pending_[at] != ':') refuse_as_malformed(at);
  if (!skip_filler(++at)) return false;

  if (key == "\"traceEvents\"") {
    if (pending_[at++] != '[') refuse_as_no_trace("its \"traceEvents\" is no array");
    place_ = Place::kEvents;
    has_event_list_ = true;
  } else {
    std::string value;
    if (!scan_value(at, value, repairs)) return false;
    member_bytes_ += at - at_;
    if (member_bytes_ > kMaxEventBytes) refuse_as_too_large(at_);
    add_trace_member(file_, key, std::move(value));
    if (file_.members.size() > kMaxTraceMembers) {
      refuse_as_no_trace(fmt::format("it has more than {} top-level keys", kMaxTraceMembers));
    }
  }
  file_.repairs += repairs;
  at_ = at;
  return true;
}

bool TraceFramer::scan_event() {
  if (pending_[at_] == ',' || pending_[at_] == ']') {
    if (pending_[at_++] == ']') place_ = bare_array_ ? Place::kEnd : Place::kMembers;
    return true;
  }
  if (pending_[at_] != '{') {
    if (has_events_ || !strict_events_.empty()) refuse_as_malformed(at_);
    refuse_as_no_trace("its events are no JSON objects");
  }
  if (!scan_value(at_, strict_events_, file_.repairs)) return false;
  strict_events_ += ',';
  return true;
}

bool TraceFramer::scan_value(std::size_t& at, std::string& strict, std::uint64_t& repairs) const {
  const Repaired value = repair_json(std::string_view(pending_).substr(at), strict);
  if (value.status == Repaired::Status::kCutShort) return false;
  if (value.status == Repaired::Status::kMalformed) refuse_as_malformed(at + value.length);
  if (value.status == Repaired::Status::kTooDeep) {
    refuse(fmt::format(
        "the value at byte {} is nested deeper than the limit of {} levels. Remove it, or record "
        "the trace again.",
        offset_ + at, kMaxEventNesting));
  }
  if (value.length > kMaxEventBytes) refuse_as_too_large(at);
  at += value.length;
  repairs += value.repairs;
  return true;
}

bool TraceFramer::skip_filler(std::size_t& at) const {
  while (at < pending_.size() && is_json_filler(pending_[at])) ++at;
  return at < pending_.size();
}

void TraceFramer::deliver(const EventBatch& batch) {
  has_events_ |= !batch.events().empty();
  for (const TraceEvent& event : batch.events()) events_.add(event);
}

void TraceFramer::refuse(std::string_view cause) const {
  throw Error(fmt::format("cannot read {}: {}", path_.string(), cause));
}

void TraceFramer::refuse_as_no_trace(std::string_view cause) const {
  const std::string message = fmt::format(
      "{} is not a trace: {}. Expected a Chrome trace, plain or gzip, as torch.profiler writes it.",
      path_.string(), cause);
  if (has_event_list_ || has_events_) throw Error(message);
  throw NotATrace(message);
}

void TraceFramer::refuse_as_malformed(std::size_t at) const {
  refuse(
      fmt::format("its JSON is malformed at byte {0}. Cut its text there (zcat -f FILE | head -c "
                  "{0}) to read what precedes, "
                  "or record it again.",
                  offset_ + at));
}

void TraceFramer::refuse_as_too_large(std::size_t at) const {
  refuse(fmt::format(
      "the value at byte {} passes the limit of {} MiB for one event or for the header. Remove it, "
      "or record the trace again.",
      offset_ + at, kMaxEventBytes >> 20U));
}

}  // namespace stepscope
