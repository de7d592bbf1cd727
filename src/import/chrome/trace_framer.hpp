#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "import/chrome/event_batch.hpp"
#include "import/chrome/pair_joiner.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Follows a trace's outer structure through chunks that may be cut anywhere, and hands on the
// events.
//
// A chunk that parsed by itself is taken as it is, provided that the text before it ended between
// two events. Any other goes through repair_json, so a wrong cut costs time and nothing else.
class TraceFramer {
 public:
  TraceFramer(fs::path path, const EventHandler& handle)
      : path_(std::move(path)), events_(handle) {}

  // In file order. `parsed` is whether the chunk's parse() succeeded.
  void add(const EventBatch& chunk, bool parsed);
  TraceFile finish();

 private:
  enum class Place { kStart, kMembers, kEvents, kEnd };

  void scan();
  // Each reads one thing at `at_`, or returns false since it needs more text.
  bool scan_start();
  bool scan_member();
  bool scan_event();
  bool scan_value(std::size_t& at, std::string& strict, std::uint64_t& repairs) const;
  bool skip_filler(std::size_t& at) const;

  void deliver(const EventBatch& batch);
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_as_no_trace(std::string_view cause) const;
  [[noreturn]] void refuse_as_malformed(std::size_t at) const;
  [[noreturn]] void refuse_as_too_large(std::size_t at) const;

  fs::path path_;
  PairJoiner events_;
  TraceFile file_;
  Place place_ = Place::kStart;
  bool bare_array_ = false;
  bool has_event_list_ = false;
  bool has_events_ = false;
  std::size_t member_bytes_ = 0;

  std::string pending_;       // text that is not yet understood
  std::uint64_t offset_ = 0;  // of `pending_` in the file's text
  std::size_t at_ = 0;        // in `pending_`
  std::size_t scan_from_bytes_ = 0;
  std::string strict_events_;
  EventBatch repaired_;
};

}  // namespace stepscope
