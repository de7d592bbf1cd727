#include "import/chrome/trace_reader.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/input_file.hpp"
#include "import/chrome/event_batch.hpp"
#include "import/chrome/json_text.hpp"
#include "import/chrome/trace_framer.hpp"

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

// Each thread reads a chunk and parses it, which is most of the work. The thread that completes the
// next chunk in order hands it to the framer, with any later ones that are ready. So a chunk mostly
// stays in one core's cache, and no thread waits for another until the spare chunks are used up.
class ChunkPipeline {
 public:
  ChunkPipeline(const fs::path& path, const EventHandler& handle, const ReadOptions& options)
      : options_(options), input_(path), framer_(path, handle) {}

  TraceFile run() {
    const auto allowed =
        static_cast<std::uint64_t>(std::clamp(options_.threads, 1, kMaxReadThreads));
    const std::uint64_t threads = std::min(allowed, input_.size() / (options_.chunk_bytes + 1) + 1);
    std::vector<Chunk> chunks(2 * threads);
    for (Chunk& chunk : chunks) spare_.push_back(&chunk);
    ready_.resize(chunks.size());
    {
      std::vector<std::jthread> helpers;
      try {
        while (helpers.size() + 1 < threads) helpers.emplace_back([this] { work(); });
      } catch (const std::system_error&) {
        // The threads that did start do the work.
      }
      work();
    }
    try {
      if (failure_) std::rethrow_exception(failure_);
      return framer_.finish();
    } catch (const NotATrace&) {
      throw;
    } catch (const Error&) {
      input_.check_rest();  // That would be the cause.
      throw;
    }
  }

 private:
  struct Chunk {
    EventBatch batch;
    std::uint64_t number = 0;
    std::uint64_t position = 0;  // on disk, after it was read
    bool parsed = false;
  };

  void work() noexcept {
    std::exception_ptr failure;
    try {
      for (Chunk* chunk = take_spare(); chunk != nullptr && read(*chunk); chunk = take_spare()) {
        chunk->parsed = chunk->number > 0 && chunk->batch.parse();
        hand_in(*chunk);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(order_mutex_);
    if (!failure_) failure_ = failure;
    stopped_ = true;
    spare_or_stopped_.notify_all();
  }

  // Null once any thread has failed or met the end of the file.
  Chunk* take_spare() {
    std::unique_lock lock(order_mutex_);
    spare_or_stopped_.wait(lock, [&] { return stopped_ || !spare_.empty(); });
    if (stopped_) return nullptr;
    Chunk* const chunk = spare_.back();
    spare_.pop_back();
    return chunk;
  }

  bool read(Chunk& chunk) {
    const std::scoped_lock lock(input_mutex_);
    if (std::exchange(input_ended_, true)) return false;  // It stays set if reading throws.
    // The first chunk holds the header, so it takes the slow path. It is kept short.
    const std::size_t wanted = options_.chunk_bytes / (chunks_read_ == 0 ? 16 : 1) + 1;
    char* const text = chunk.batch.resize(tail_.size() + wanted);
    const std::size_t count = input_.read(std::ranges::copy(tail_, text).out, wanted);
    const std::string_view all(text, tail_.size() + count);
    const std::size_t cut = count == 0 ? all.size() : guess_last_event(all);
    tail_ = all.substr(cut);
    chunk.batch.resize(cut);
    chunk.number = chunks_read_++;
    chunk.position = input_.position();
    input_ended_ = count == 0;
    return true;
  }

  // While a chunk is with the framer, its slot is empty and `next_` still names it. That keeps
  // other threads out, and for good if the framer throws.
  void hand_in(Chunk& parsed) {
    std::unique_lock lock(order_mutex_);
    ready_[parsed.number % ready_.size()] = &parsed;
    while (Chunk* const chunk = std::exchange(ready_[next_ % ready_.size()], nullptr)) {
      lock.unlock();
      framer_.add(chunk->batch, chunk->parsed);
      if (options_.progress) options_.progress(chunk->position, input_.size());
      lock.lock();
      ++next_;
      spare_.push_back(chunk);
      spare_or_stopped_.notify_one();
    }
  }

  const ReadOptions& options_;

  std::mutex input_mutex_;
  InputFile input_;
  std::string tail_;  // read, but behind the last cut
  std::uint64_t chunks_read_ = 0;
  bool input_ended_ = false;

  std::mutex order_mutex_;
  std::condition_variable spare_or_stopped_;
  std::vector<Chunk*> spare_;
  std::vector<Chunk*> ready_;  // a ring by number, with a slot for every chunk
  std::uint64_t next_ = 0;     // the number that the framer takes next
  bool stopped_ = false;
  std::exception_ptr failure_;
  TraceFramer framer_;
};

}  // namespace

TraceFile read_trace(const fs::path& path, const EventHandler& handle, const ReadOptions& options) {
  return ChunkPipeline(path, handle, options).run();
}

}  // namespace stepscope
