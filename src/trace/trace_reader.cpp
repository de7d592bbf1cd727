#include "trace/trace_reader.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "trace/event_batch.hpp"
#include "trace/input_file.hpp"
#include "trace/json_text.hpp"
#include "trace/trace_framer.hpp"

namespace stepscope {
namespace {

// Where the last event in `text` seems to begin: at the "{" of "}, {". That may lie in a string or
// in an event's arguments, which shows when the text before it fails to parse.
std::size_t guess_last_event(std::string_view text) {
  const auto preceded_by = [&](std::size_t& at, char wanted) {
    while (at > 0 && is_json_space(text[at - 1])) --at;
    return at > 0 && text[--at] == wanted;
  };
  for (std::size_t brace = text.size(); brace-- > 0;) {
    std::size_t at = brace;
    if (text[brace] == '{' && preceded_by(at, ',') && preceded_by(at, '}')) return brace;
  }
  return text.size();
}

// Each thread reads a chunk, parses it, and hands it to the framer when its turn has come. Only
// the parsing, which is most of the work, runs side by side; a chunk stays in one core's cache.
class ChunkPipeline {
 public:
  ChunkPipeline(const fs::path& path, const EventHandler& handle, const ReadOptions& options)
      : options_(options), input_(path), framer_(path, handle) {}

  TraceFile run() {
    const std::uint64_t chunks = input_.size() / options_.chunk_bytes + 1;
    const auto threads =
        std::min(static_cast<std::uint64_t>(std::max(options_.threads, 1)), chunks);
    {
      std::vector<std::jthread> helpers;
      try {
        while (helpers.size() + 1 < threads) helpers.emplace_back([this] { work(); });
      } catch (const std::system_error&) {
        // The threads that did start do the work.
      }
      work();
    }
    if (failure_) std::rethrow_exception(failure_);
    return framer_.finish();
  }

 private:
  struct Ticket {
    std::uint64_t number = 0;
    std::uint64_t position = 0;
  };

  void work() noexcept {
    try {
      EventBatch chunk;
      for (Ticket ticket; read(chunk, ticket);) {
        const bool parsed = ticket.number > 0 && chunk.parse();
        if (!await_turn(ticket)) return;
        framer_.add(chunk, parsed);
        if (options_.progress) options_.progress(ticket.position, input_.size());
        change_turn([&] { ++turn_; });
      }
    } catch (...) {
      change_turn([&] {
        if (!failure_) failure_ = std::current_exception();
      });
    }
  }

  bool read(EventBatch& chunk, Ticket& ticket) {
    const std::scoped_lock lock(input_mutex_);
    if (std::exchange(input_ended_, true)) return false;  // It stays set if reading throws.
    // The first chunk holds the header, so it takes the slow path. It is kept short.
    const std::size_t wanted = options_.chunk_bytes / (chunks_read_ == 0 ? 16 : 1) + 1;
    char* const text = chunk.resize(tail_.size() + wanted);
    const std::size_t count = input_.read(std::ranges::copy(tail_, text).out, wanted);
    const std::string_view all(text, tail_.size() + count);
    const std::size_t cut = count == 0 ? all.size() : guess_last_event(all);
    tail_ = all.substr(cut);
    chunk.resize(cut);
    input_ended_ = count == 0;
    ticket = {chunks_read_++, input_.position()};
    return true;
  }

  // False if another thread has failed.
  bool await_turn(const Ticket& ticket) {
    std::unique_lock lock(turn_mutex_);
    turn_changed_.wait(lock, [&] { return failure_ || turn_ == ticket.number; });
    return !failure_;
  }

  template <typename Change>
  void change_turn(Change&& change) {
    {
      const std::scoped_lock lock(turn_mutex_);
      change();
    }
    turn_changed_.notify_all();
  }

  const ReadOptions& options_;

  std::mutex input_mutex_;
  InputFile input_;
  std::string tail_;  // read, but behind the last cut
  std::uint64_t chunks_read_ = 0;
  bool input_ended_ = false;

  std::mutex turn_mutex_;
  std::condition_variable turn_changed_;
  std::uint64_t turn_ = 0;
  std::exception_ptr failure_;
  TraceFramer framer_;  // belongs to the thread whose turn it is
};

}  // namespace

TraceFile read_trace(const fs::path& path, const EventHandler& handle, const ReadOptions& options) {
  return ChunkPipeline(path, handle, options).run();
}

}  // namespace stepscope
