#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

namespace stepscope::model {

// Events in order, which are read as they are needed. Each loop over a stream starts at its first
// event and sees the same events, so a digest can take several passes and keep none of them.
//
//   for (const Step& step : recording.steps) ...
//
// An event is valid until its iterator moves on. A loop throws Error if the source has changed.
template <typename Event>
class Stream {
 public:
  // Returns the next event, or null after the last.
  using Reader = std::function<const Event*()>;

  class Iterator {
   public:
    using value_type = Event;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Reader reader) : reader_(std::move(reader)), event_(reader_()) {}

    const Event& operator*() const { return *event_; }
    const Event* operator->() const { return event_; }
    Iterator& operator++() {
      event_ = reader_();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return event_ == nullptr; }

   private:
    Reader reader_;
    const Event* event_;
  };

  Stream() = default;

  // `open` is called once for each pass.
  explicit Stream(std::function<Reader()> open) : open_(std::move(open)) {}

  // For events that are in memory already.
  explicit Stream(std::vector<Event> events)
      : open_([all = std::make_shared<const std::vector<Event>>(std::move(events))] {
          return [all, next = std::size_t{0}]() mutable {
            return next < all->size() ? &(*all)[next++] : nullptr;
          };
        }) {}

  Iterator begin() const {
    return Iterator(open_ ? open_() : Reader([]() -> const Event* { return nullptr; }));
  }
  std::default_sentinel_t end() const { return {}; }

 private:
  std::function<Reader()> open_;
};

}  // namespace stepscope::model
