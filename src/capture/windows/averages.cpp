#include "capture/windows/averages.hpp"

#include <algorithm>
#include <utility>

#include "import/vocabulary.hpp"
#include "model/call_stack.hpp"

namespace stepscope {

// Sums one track. A call whose only child has its own name counts once, as the outer one. So
// does one that a dispatch mode has called again.
class Averages::TrackWalk {
 public:
  TrackWalk(Averages& averages, const Timeline& timeline, std::vector<bool>& claimed)
      : averages_(averages), timeline_(timeline), claimed_(claimed), last_(timeline.texts.size()) {
    before_.emplace_back();
    for (const auto& allocation : timeline.allocations) {
      before_.push_back({0, 0, before_.back().host_bytes + allocation.host_bytes,
                         before_.back().device_bytes + allocation.device_bytes});
    }
  }

  void walk(const Timeline::Track& track) {
    const auto on_leave = [this](Stack::Frame& frame, Stack::Frame* parent) {
      leave(frame.data, parent != nullptr ? &parent->data : nullptr);
    };
    Stack stack;
    for (const Timeline::Event& event : track.events) {
      if ((event.flags & (Timeline::kAsync | Timeline::kOnDevice)) != 0) {
        count_unnested(event);
        continue;
      }
      const model::Call call{event.start_ns, event.end_ns, event.name, event.is_dispatch_mode};
      Open& open = stack.enter(call, on_leave).data;
      open.event = &event;
      if (const Stack::Frame* first = stack.intercepted()) {
        const Open& outer = first->data;
        open.intercepted = outer.intercepted != nullptr ? outer.intercepted : outer.event;
      }
    }
    stack.leave_all(on_leave);
  }

 private:
  struct Amounts {
    Nanos host_ns = 0;
    Nanos device_ns = 0;
    std::int64_t host_bytes = 0;
    std::int64_t device_bytes = 0;

    void operator+=(const Amounts& other) {
      host_ns += other.host_ns;
      device_ns += other.device_ns;
      host_bytes += other.host_bytes;
      device_bytes += other.device_bytes;
    }
  };

  struct Call {
    const Timeline::Event* event = nullptr;
    const Timeline::Event* intercepted = nullptr;  // the call of which this is the redispatch
    Amounts total = {};
    Amounts of_children = {};
  };

  struct Open : Call {
    int children = 0;
    Call twin = {};  // a first child with the same name, not yet counted
  };
  using Stack = model::CallStack<Open>;

  void leave(const Open& open, Open* parent) {
    const Timeline::Event& event = *open.event;
    Call call{&event, open.intercepted, allocated_during(event, parent == nullptr),
              open.of_children};
    call.total.host_ns = event.end_ns - event.start_ns;
    call.total.device_ns = event.kernel_ns + open.of_children.device_ns;
    if (open.twin.event != nullptr) call.of_children = open.twin.of_children;
    if (parent == nullptr) return count(call, true);

    parent->of_children += call.total;
    if (++parent->children == 1 && parent->event->name == event.name) {
      parent->twin = call;
      return;
    }
    if (parent->twin.event != nullptr) count(std::exchange(parent->twin, {}), false);
    count(call, false);
  }

  void count_unnested(const Timeline::Event& event) {
    const Nanos duration = event.end_ns - event.start_ns;
    const Amounts total =
        (event.flags & Timeline::kOnDevice) != 0 ? Amounts{0, duration} : Amounts{duration, 0};
    count({&event, nullptr, total, {.host_ns = total.host_ns}}, true);
  }

  Amounts allocated_during(const Timeline::Event& event, bool top_level) {
    const auto& all = timeline_.allocations;
    if (all.empty()) return {};
    const auto time = &Timeline::Allocation::time_ns;
    const auto first = std::ranges::lower_bound(all, event.start_ns, {}, time) - all.begin();
    const auto last = std::ranges::upper_bound(all, event.end_ns, {}, time) - all.begin();
    if (top_level) std::fill(claimed_.begin() + first, claimed_.begin() + last, true);
    const Amounts& from = before_[static_cast<std::size_t>(first)];
    const Amounts& to = before_[static_cast<std::size_t>(last)];
    return {0, 0, to.host_bytes - from.host_bytes, to.device_bytes - from.device_bytes};
  }

  void count(const Call& call, bool top_level) {
    Average& row = row_of(call.intercepted != nullptr ? *call.intercepted : *call.event);
    row.self_host_ns += call.total.host_ns - call.of_children.host_ns;
    row.self_device_ns += call.total.device_ns - call.of_children.device_ns;
    row.self_host_bytes += call.total.host_bytes - call.of_children.host_bytes;
    row.self_device_bytes += call.total.device_bytes - call.of_children.device_bytes;
    if (call.intercepted != nullptr) return;
    if (row.calls++ == 0 || call.event->start_ns < row.first_ns) {
      row.first_ns = call.event->start_ns;
      row.top_level = top_level;
    }
    row.host_ns += call.total.host_ns;
    row.device_ns += call.total.device_ns;
    row.host_bytes += call.total.host_bytes;
    row.device_bytes += call.total.device_bytes;
  }

  Average& row_of(const Timeline::Event& event) {
    const std::uint32_t shapes = averages_.by_shapes_ ? event.shapes : 0;
    const std::uint64_t variant = std::uint64_t{shapes} << 8U | event.flags;
    auto& [last_variant, last_row] = last_[event.name];
    if (last_row != nullptr && last_variant == variant) return *last_row;
    Average*& row = known_[{event.name, variant}];
    if (row == nullptr) {
      row = &averages_.row(timeline_.texts[event.name], timeline_.texts[shapes], event.flags);
    }
    last_variant = variant;
    return *(last_row = row);
  }

  Averages& averages_;
  const Timeline& timeline_;
  std::vector<bool>& claimed_;   // the allocations that fall in some call
  std::vector<Amounts> before_;  // running sums of the allocations, starting with 0
  std::vector<std::pair<std::uint64_t, Average*>> last_;  // by name
  std::map<std::pair<std::uint32_t, std::uint64_t>, Average*> known_;
};

void Averages::add(const Timeline& timeline) {
  std::vector<bool> claimed(timeline.allocations.size());
  TrackWalk walk(*this, timeline, claimed);
  for (const Timeline::Track& track : timeline.tracks) walk.walk(track);
  add_loose_allocations(timeline, claimed);
}

void Averages::add_loose_allocations(const Timeline& timeline, const std::vector<bool>& claimed) {
  for (std::size_t i = 0; i < claimed.size(); ++i) {
    if (claimed[i]) continue;
    Average& loose = row("[memory]", "", 0);
    if (loose.calls++ == 0) loose.first_ns = timeline.allocations[i].time_ns;
    loose.self_host_bytes = loose.host_bytes += timeline.allocations[i].host_bytes;
    loose.self_device_bytes = loose.device_bytes += timeline.allocations[i].device_bytes;
  }
}

Average& Averages::row(std::string_view name, std::string_view shapes, std::uint8_t flags) {
  if (name.starts_with(kStepMarkPrefix)) name = "ProfilerStep*";
  const auto [found, added] =
      rows_.try_emplace({std::string(name), std::string(shapes),
                         flags & (Timeline::kOnDevice | Timeline::kUserRange)});
  if (added)
    found->second = {.name = std::string(name), .shapes = std::string(shapes), .flags = flags};
  return found->second;
}

std::vector<Average> Averages::rows() const {
  std::vector<Average> rows;
  rows.reserve(rows_.size());
  for (const auto& entry : rows_) rows.push_back(entry.second);
  std::ranges::stable_sort(rows, {}, &Average::first_ns);
  return rows;
}

}  // namespace stepscope
